"""The page of factors: the analysis behind it, and its findings in words. Its size does not grow with the jobs."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forewarn_alerting.store.store import Store
from forewarn_common.durations import format_rounded
from forewarn_common.progress import progress_bar
from forewarn_common.text import counted, percent, size
from forewarn_insights.factors import dots, rates
from forewarn_insights.factors.associations import (
    GROUPINGS,
    Association,
    Ranking,
    best_of_each_series,
    known_at_end,
    known_at_start,
    ranked,
    series_summaries,
)
from forewarn_insights.factors.courses import MAX_JOBS, MIN_SAMPLES, Courses, courses_of
from forewarn_insights.factors.rates import SPANS, Rate
from forewarn_insights.factors.statistics import IntervalEstimate, pearson
from forewarn_insights.factors.table import FactorTable, PathStep, count_paths, read_table
from forewarn_insights.rendering import TEMPLATES

# Among very many jobs, even what hardly matters beats chance.
_MIN_SHARE = 0.01
_STANDING_OUT = {
    "node": "Jobs on the node {} fail more than most.",
    "partition": "Jobs in the partition {} fail more than most.",
    "user": "The jobs of {} fail more than most.",
    "submit_hour": "Jobs submitted in the hour from {} fail more than most.",
}


@dataclass
class Analysis:
    overall: rates.Rate
    failure_states: Counter[str]
    clusters_fault: int
    """How many of the failures were the cluster's."""
    others: Counter[str]
    """The states of the attempts that neither failed nor completed."""
    clusters: list[str]
    span: tuple[float, float] | None
    """The first and the last submission."""
    before: Ranking
    after: Ranking
    series: Ranking
    courses: Courses
    """The most informative series first."""
    dotted: dict[str, dots.DottedChart | None]
    groups: dict[str, rates.Groups]
    bursts: rates.Bursts | None
    wait_against_run: dict[str, list[rates.Rate]]
    wait_correlation: IntervalEstimate | None
    paths: Counter[tuple[PathStep, ...]]


def analyse(store: Store, since: float, failures: Collection[str]) -> Analysis:
    table, paths = read_table(store, since, failures), count_paths(store, since)
    series = ranked(series_summaries(store, since, failures))
    courses = courses_of(store, since, failures)
    order = {each.series: place for place, each in enumerate(best_of_each_series(series))}
    courses.found.sort(key=lambda course: order.get(course.series, len(order)))
    with progress_bar(f"Comparing {len(table):,} jobs"):
        submits, before = table.numbers["submit"], ranked(known_at_start(table))
        owner = "user" if table.keys["user"].names and not table.keys["account"].names else "account"
        nodes, owners = rates.worst_nodes(table), rates.worst_of(table, owner)
        outages = store.outages.between(since)
        return Analysis(
            rates.rate_of(table, "All jobs", np.ones(len(table), bool)),
            +Counter({state: table.states[state] for state in failures}),
            int(table.numbers["clusters_fault"].sum()),
            Counter({state: n for state, n in table.states.items() if state not in ("COMPLETED", *failures)}),
            sorted(cluster for cluster, _ in table.keys["cluster"].names if cluster),
            (submits.min(), submits.max()) if len(table) else None,
            before,
            ranked(known_at_end(table)),
            series,
            courses,
            {owner: dots.by_owner(table, owners), "node": dots.by_node(table, nodes, outages)},
            _agreeing(_rate_tables(table, nodes), before),
            rates.bursts_of(table),
            rates.wait_against_run(table),
            _wait_correlation(table),
            paths,
        )


def _rate_tables(table: FactorTable, nodes: rates.Chosen) -> dict[str, rates.Groups]:
    return {
        "node": rates.by_name(table, nodes),
        "last": rates.by_last_outcome(table),
        **{key: rates.by_name(table, rates.worst_of(table, key)) for key in ("user", "partition", "cluster")},
        **{column: rates.by_hour(table, column) for column in ("submit_hour", "start_hour")},
        **{column: rates.by_use(table, column) for column in ("user_use", "name_use")},
    }


def _agreeing(groups: dict[str, rates.Groups], ranking: Ranking) -> dict[str, rates.Groups]:
    """Clear `standing_out` for factors that the ranking finds insignificant, so that the page is consistent."""
    by_chance = {each.name for each in ranking.found if not each.information.beats_chance}
    return {
        key: each._replace(standing_out=[]) if GROUPINGS.get(key) in by_chance else each for key, each in groups.items()
    }


def _wait_correlation(table: FactorTable) -> IntervalEstimate | None:
    wait, run = np.log1p(table.numbers["wait"]), np.log1p(table.numbers["run"])
    known = ~np.isnan(wait + run)
    return pearson(wait[known], run[known])


def render(analysis: Analysis) -> str:
    TEMPLATES.filters |= {"with_unit": _with_unit, "interval": _interval, "at": lambda share: f"{100 * share:.1f}%"}
    return TEMPLATES.get_template("factors.html").render(
        vars(analysis),
        findings=list(findings(analysis)),
        best_series=best_of_each_series(analysis.series),
        spans=SPANS,
        slots=dots.SLOTS,
        max_jobs=MAX_JOBS,
        min_samples=MIN_SAMPLES,
        zone=time.strftime("%Z", time.localtime(analysis.span[1] if analysis.span else None)),
    )


class Conclusion(NamedTuple):
    claim: str
    detail: str
    section: str = ""


def findings(analysis: Analysis) -> Iterator[Conclusion]:
    overall = analysis.overall
    if not overall.jobs:
        yield Conclusion("No job has completed or failed yet.", "There is nothing to compare.")
        return
    likely = _interval(overall.estimate)
    if overall.failures in (0, overall.jobs):
        claim = f"{'Every' if overall.failures else 'No'} job failed, of {overall.jobs:,}."
        yield Conclusion(claim, f"There is nothing to compare. The underlying rate is probably {likely}.")
        return
    states = ", ".join(f"{count:,} {state}" for state, count in analysis.failure_states.most_common())
    claim = f"{overall.failures:,} of {overall.jobs:,} jobs failed: {percent(overall.estimate.value)} ({likely})."
    yield Conclusion(claim, f"By state: {states}.")
    if analysis.clusters_fault:
        claim = f"The cluster caused {analysis.clusters_fault:,} of the failures."
        yield Conclusion(claim, "They count against their nodes, but against no user or account.", "node")
    yield from _bursts(analysis)
    yield _at_start(analysis)
    yield from _groups(analysis)
    yield from _first_use(analysis)
    yield from _at_end(analysis)


def _bursts(analysis: Analysis) -> Iterator[Conclusion]:
    last, bursts = analysis.groups["last"], analysis.bursts
    if bursts and bursts.is_beyond_users and last.total == 2 and last.shown[0] in last.standing_out:
        after_failure, after_success = (percent(rate.estimate.value) for rate in last.shown)
        days = counted(bursts.days, "day")
        yield Conclusion(
            "Failures come in bursts.",
            f"If the user's last job failed, {after_failure} of jobs fail; if it completed, {after_success}. Counting "
            f"each user's days apart, half the failures fall in {bursts.holding_half:,} of {days}.",
            "bursts",
        )


def _at_start(analysis: Analysis) -> Conclusion:
    best = _informative(analysis.before.found)[:3]
    if not best:
        return Conclusion(
            "Nothing known at a job's start says much about whether it fails.",
            "A longer history may show more.",
            "factors",
        )
    shares = ", ".join(f"“{each.name}” {percent(each.information.share)}" for each in best)
    detail = f"The share of the uncertainty about the outcome that each removes alone: {shares}."
    return Conclusion(
        f"Of what is known at a job's start, “{best[0].name}” is most strongly linked to failure.", detail, "factors"
    )


def _groups(analysis: Analysis) -> Iterator[Conclusion]:
    for key, claim in _STANDING_OUT.items():
        for rate in analysis.groups[key].standing_out[:1]:
            yield Conclusion(claim.format(rate.label), _evidence(rate), key)


def _first_use(analysis: Analysis) -> Iterator[Conclusion]:
    claims = {"user_use": "A new user's first job", "name_use": "A user's first job of a new name"}
    for key, subject in claims.items():
        for rate in analysis.groups[key].standing_out:
            if rate.label == "First":
                yield Conclusion(f"{subject} fails more than most.", _evidence(rate), key)


def _at_end(analysis: Analysis) -> Iterator[Conclusion]:
    for best in _informative(best_of_each_series(analysis.series))[:1]:
        detail = f"{_medians(best)} It may be a symptom of the failure."
        yield Conclusion(f"Of the jobs' series, “{best.name}” is most strongly linked to failure.", detail, "series")
    for each in analysis.after.found:
        if each.name == "Run time" and each.information.beats_chance:
            detail = f"A crash cuts a job short, and a timeout runs to the limit. {_medians(each)}"
            yield Conclusion("Run time is a consequence of failing, not a cause.", detail, "afterwards")


def _informative(found: list[Association]) -> list[Association]:
    return [each for each in found if each.information.beats_chance and each.information.share >= _MIN_SHARE]


def _medians(association: Association) -> str:
    assert association.boxes is not None
    for place, name in enumerate(("median", "75th percentile", "95th percentile"), start=2):
        completed, failed = (_with_unit(box[place], association.unit) for box in association.boxes[:2])
        if completed != failed:
            return f"The {name} is {failed} for failed jobs, and {completed} for completed ones."
    return "Most failed jobs have about the same as completed ones."


def _evidence(rate: Rate) -> str:
    text = f"{rate.failures:,} of {rate.jobs:,} failed: {percent(rate.estimate.value)} ({_interval(rate.estimate)})."
    if rate.largest_burst and rate.largest_burst >= 0.25:
        text += f" But {percent(rate.largest_burst)} of those were one user's on one day, so it may be a burst."
    return text


def _interval(estimate: IntervalEstimate) -> str:
    low, high = percent(estimate.low), percent(estimate.high)
    return f"about {low}" if low == high else f"{low} to {high}"


def _with_unit(value: float, unit: str) -> str:
    if unit == "seconds":
        return format_rounded(value)
    if unit == "share":
        return percent(value)
    if unit == "bytes":
        return size(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
