"""The analysis behind the page of factors. Its size does not grow with the number of jobs."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from forewarn_alerting.store.store import Store
from forewarn_common.progress import progress_bar
from forewarn_insights.factors import rates
from forewarn_insights.factors.associations import (
    GROUPINGS,
    Ranking,
    known_at_end,
    known_at_start,
    ranked,
    series_summaries,
)
from forewarn_insights.factors.statistics import Estimate, pearson
from forewarn_insights.factors.table import JobTable, PathStep, count_paths, read_table


@dataclass
class Analysis:
    overall: rates.Rate
    failure_states: Counter[str]
    others: Counter[str]
    """The states of the attempts that neither failed nor completed."""
    clusters: list[str]
    span: tuple[float, float] | None
    """The first and the last submission."""
    before: Ranking
    after: Ranking
    series: Ranking
    groups: dict[str, rates.Groups]
    bursts: rates.Bursts | None
    wait_against_run: dict[str, list[rates.Rate]]
    wait_correlation: Estimate | None
    paths: Counter[tuple[PathStep, ...]]


def analyse(store: Store, since: float, failures: Collection[str]) -> Analysis:
    table, paths = read_table(store, since, failures), count_paths(store, since)
    series = ranked(series_summaries(store, since, failures))
    with progress_bar(f"Comparing {len(table):,} jobs"):
        submits, before = table.numbers["submit"], ranked(known_at_start(table))
        return Analysis(
            rates.rate_of(table, "All jobs", np.ones(len(table), bool)),
            +Counter({state: table.states[state] for state in failures}),
            Counter({state: n for state, n in table.states.items() if state not in ("COMPLETED", *failures)}),
            sorted(cluster for cluster, _ in table.keys["cluster"].names if cluster),
            (submits.min(), submits.max()) if len(table) else None,
            before,
            ranked(known_at_end(table)),
            series,
            _agreeing(_groups(table), before),
            rates.bursts_of(table),
            rates.wait_against_run(table),
            _wait_correlation(table),
            paths,
        )


def _groups(table: JobTable) -> dict[str, rates.Groups]:
    return {
        "node": rates.by_node(table),
        "last": rates.by_last_outcome(table),
        **{key: rates.by_key(table, key) for key in ("user", "partition", "cluster")},
        **{column: rates.by_hour(table, column) for column in ("submit_hour", "start_hour")},
        **{column: rates.by_use(table, column) for column in ("user_use", "name_use")},
    }


def _agreeing(groups: dict[str, rates.Groups], ranking: Ranking) -> dict[str, rates.Groups]:
    """Clear `standing_out` for factors that the ranking finds insignificant, so that the page is consistent."""
    by_chance = {each.name for each in ranking.found if not each.information.beats_chance}
    return {
        key: each._replace(standing_out=[]) if GROUPINGS.get(key) in by_chance else each for key, each in groups.items()
    }


def _wait_correlation(table: JobTable) -> Estimate | None:
    wait, run = np.log1p(table.numbers["wait"]), np.log1p(table.numbers["run"])
    known = ~np.isnan(wait + run)
    return pearson(wait[known], run[known])
