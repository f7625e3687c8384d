"""Failure rates of groups of jobs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from forewarn_common.durations import DAY
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_insights.factors.statistics import IntervalEstimate, Mask, wilson, wilson_low
from forewarn_insights.factors.table import FactorTable

SHOWN = 10
HEAVIEST = 5
_SIGMAS = 1.96
# Wilson's interval is too narrow with only one or two failures.
MIN_FAILURES = 5
SPANS = {"Under 1 min": 0, "1-10 min": 60, "10-60 min": 600, "1-6 h": 3600, "6-24 h": 6 * 3600, "Over 1 day": DAY}
_USES = {"First": 1, "2nd to 10th": 2, "11th to 100th": 11, "Later": 101}

Name = tuple[str, str]


class Rate(NamedTuple):
    label: str
    jobs: int
    failures: int
    largest_burst: float | None
    """The greatest share of the failures that one user had on one day."""

    @property
    def estimate(self) -> IntervalEstimate:
        return wilson(self.failures, self.jobs)


class Groups(NamedTuple):
    shown: list[Rate]
    total: int
    standing_out: list[Rate]
    """Those of `shown` whose failure rate is significantly above the overall one."""


class Chosen(NamedTuple):
    """The users, nodes or the like that are worth showing."""

    masks: dict[Name, Mask]
    """Each one's jobs."""
    total: int
    known: Mask
    """The jobs that have any, shown or not."""


class Bursts(NamedTuple):
    holding_half: int
    """How few of the days, counted for each user, hold half of the failures."""
    days: int
    is_beyond_users: bool
    """Whether failures follow each other more often than each user's own rate explains."""


def rate_of(table: FactorTable, label: str, chosen: Mask) -> Rate:
    bursts = table.bursts[chosen & table.failed]
    sizes = np.unique(bursts[bursts >= 0], return_counts=True)[1]
    return Rate(label, int(chosen.sum()), len(bursts), int(sizes.max()) / len(bursts) if len(sizes) else None)


def worst_of(table: FactorTable, key: str) -> Chosen:
    codes, names = table.keys[key]
    counts = dict(zip(names, _counts(table, key), strict=True))
    return Chosen({name: codes == names.index(name) for name in _worst(counts)}, len(counts), codes >= 0)


def worst_nodes(table: FactorTable) -> Chosen:
    """A job counts on each of its nodes."""
    codes, hostlists = table.keys["nodes"]
    failures, jobs = Counter[Name](), Counter[Name]()
    for (cluster, hostlist), (its_failures, its_jobs) in zip(hostlists, _counts(table, "nodes"), strict=True):
        for node in hosts_in(hostlist):
            failures[cluster, node] += its_failures
            jobs[cluster, node] += its_jobs
    lists_of: dict[Name, list[int]] = {name: [] for name in _worst({n: (failures[n], jobs[n]) for n in jobs})}
    wanted = {node for _, node in lists_of}
    for code, (cluster, hostlist) in enumerate(hostlists):
        for node in wanted.intersection(hosts_in(hostlist)):
            lists_of.get((cluster, node), []).append(code)
    return Chosen({name: np.isin(codes, lists) for name, lists in lists_of.items()}, len(jobs), codes >= 0)


def by_name(table: FactorTable, chosen: Chosen) -> Groups:
    shown = [rate_of(table, table.label(*name), mask) for name, mask in chosen.masks.items()]
    return _groups(table, shown, chosen.total, chosen.known)


def by_hour(table: FactorTable, column: str) -> Groups:
    hours = table.numbers[column]
    return _in_order(table, ((f"{hour:02}:00", hours == hour) for hour in range(24)))


def by_use(table: FactorTable, column: str) -> Groups:
    uses = table.numbers[column]
    return _in_order(table, [*_between(table, column, _USES), ("There from the start", np.isinf(uses))])


def by_last_outcome(table: FactorTable) -> Groups:
    last = table.numbers["last_failed"]
    return _in_order(table, [("After a failure", last == 1), ("After a completed job", last == 0)])


def wait_against_run(table: FactorTable) -> dict[str, list[Rate]]:
    """Return a row for each span of waits that has jobs, with a rate for each span of run times."""
    runs = _between(table, "run", SPANS)
    rows = {
        label: [rate_of(table, name, waited & ran) for name, ran in runs]
        for label, waited in _between(table, "wait", SPANS)
    }
    return {label: row for label, row in rows.items() if any(rate.jobs for rate in row)}


def bursts_of(table: FactorTable) -> Bursts | None:
    known = table.bursts >= 0
    sizes = np.sort(np.unique(table.bursts[known & table.failed], return_counts=True)[1])[::-1]
    if not len(sizes):
        return None
    holding_half = int(np.searchsorted(sizes.cumsum(), sizes.sum() / 2)) + 1
    return Bursts(holding_half, len(np.unique(table.bursts[known])), _follow_beyond_users_rates(table))


def _follow_beyond_users_rates(table: FactorTable) -> bool:
    users, after_failure = table.keys["user"].codes + 1, table.numbers["last_failed"] == 1
    chances = (np.bincount(users, table.failed) / np.bincount(users).clip(1))[users[after_failure]]
    excess = table.failed[after_failure].sum() - chances.sum()
    return bool(excess > _SIGMAS * math.sqrt((chances * (1 - chances)).sum()))


def _counts(table: FactorTable, key: str) -> Iterable[tuple[int, int]]:
    codes, names = table.keys[key]
    failures, jobs = (np.bincount(some + 1, minlength=len(names) + 1)[1:] for some in (codes[table.failed], codes))
    return zip(failures.tolist(), jobs.tolist(), strict=True)


def _worst(counts: Mapping[Name, tuple[int, int]]) -> list[Name]:
    """Rank by the interval's low end. A busy group can hold most failures at a modest rate, so those are kept too."""
    names = sorted(counts, key=lambda name: (-wilson_low(*counts[name]), -counts[name][1], name))
    heaviest = set(sorted(names, key=lambda name: -counts[name][0])[:HEAVIEST])
    return [name for place, name in enumerate(names) if place < SHOWN or name in heaviest]


def _between(table: FactorTable, column: str, starts: Mapping[str, int]) -> list[tuple[str, Mask]]:
    values, bounds = table.numbers[column], pairwise([*starts.values(), math.inf])
    return [(label, (low <= values) & (values < high)) for label, (low, high) in zip(starts, bounds, strict=True)]


def _in_order(table: FactorTable, groups: Iterable[tuple[str, Mask]]) -> Groups:
    masks = {label: chosen for label, chosen in groups if chosen.any()}
    rates = [rate_of(table, label, chosen) for label, chosen in masks.items()]
    return _groups(table, rates, len(rates), np.any(list(masks.values()), axis=0))


def _groups(table: FactorTable, shown: list[Rate], count: int, known: Mask) -> Groups:
    if not shown:
        return Groups([], 0, [])
    usual = table.failed[known].mean()
    high = [r for r in shown if r.failures >= MIN_FAILURES and wilson_low(r.failures, r.jobs, count) > usual]
    return Groups(shown, count, sorted(high, key=lambda rate: -rate.estimate.low))
