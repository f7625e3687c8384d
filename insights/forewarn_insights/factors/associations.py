"""How each job field, and each summary of a series, goes with failure."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import STALLS
from forewarn_common.progress import with_progress
from forewarn_insights.factors.statistics import (
    Floats,
    Information,
    IntervalEstimate,
    Mask,
    binned,
    mutual_information,
    pearson,
)
from forewarn_insights.factors.table import FactorTable

MAX_SIGNATURES = 100_000
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
GROUP, FLAG = "group", "flag"
"""The units of factors that are not amounts."""
GROUPINGS = {
    "user": "User",
    "partition": "Partition",
    "last": "The user's last job failed",
    "submit_hour": "Hour of submission",
    "start_hour": "Hour of start",
}
"""The names of the factors that also have a table of failure rates, by that table's key."""

# `count` is only the run time again, and `p50` is `median`.
_STATISTICS = {
    "mean": "mean",
    "max": "peak",
    "median": "median",
    "std": "variation in",
    "skewness": "skewness of",
    "kurtosis": "kurtosis of",
    **{f"p{n}": f"{n}th percentile of" for n in (5, 25, 75, 95)},
}
_PLAIN, _NEARLY = ("mean", "max"), 0.75
_SERIES_TITLES = {
    "cpus_busy": "busy CPUs",
    "cpu_efficiency": "CPU efficiency",
    "memory_bytes": "memory use",
    "memory_share": "memory use against the limit",
    "read_bytes_per_second": "reads per second",
    "written_bytes_per_second": "writes per second",
    "local_bytes_per_second": "local writes per second",
    "network_bytes_per_second": "network writes per second",
    "io_wait": "I/O wait",
    "io_stall": "stalls on I/O",
    "memory_stall": "stalls on memory",
    "cpu_stall": "waits for a CPU",
    "gpu_utilization": "GPU utilisation",
    "gpu_memory_bytes": "GPU memory use",
    "gpu_power_watts": "GPU power in watts",
    "virtual_memory_bytes": "virtual memory",
    "node_load": "node load per CPU",
    "node_free_memory": "free memory on the node",
    "node_power_watts": "node power in watts",
}
_SHARES = ("cpu_efficiency", "memory_share", "io_wait", "gpu_utilization", "node_free_memory", *STALLS)


class Factor(NamedTuple):
    name: str
    unit: str
    values: Floats
    failed: Mask
    series: str = ""
    statistic: str = ""


class Boxes(NamedTuple):
    completed: list[float]
    failed: list[float]
    """QUANTILES of each outcome's values."""
    unit: str

    def place(self, value: float) -> float:
        """Return a value's place on the axis, from 0 to 1."""
        low, high, here = map(self._scaled, (*self.span, value))
        return (here - low) / (high - low) if high > low else 0.5

    @property
    def span(self) -> tuple[float, float]:
        return min(self.completed[0], self.failed[0]), max(self.completed[-1], self.failed[-1])

    @property
    def is_logarithmic(self) -> bool:
        return self.unit != "share" and self.span[0] >= 0 and self.span[1] > 30 * self._smallest

    @property
    def _smallest(self) -> float:
        return min((value for value in (*self.completed, *self.failed) if value > 0), default=1)

    def _scaled(self, value: float) -> float:
        return math.asinh(value / self._smallest) if self.is_logarithmic else value  # A logarithm that allows 0.


class Association(NamedTuple):
    name: str
    unit: str
    jobs: int
    information: Information
    correlation: IntervalEstimate | None
    boxes: Boxes | None
    series: str = ""
    statistic: str = ""


@dataclass
class Ranking:
    found: list[Association]
    """The most informative first."""
    not_measured: list[str]
    unvarying: list[str]


def ranked(factors: Iterator[Factor]) -> Ranking:
    ranking = Ranking([], [], [])
    for name, unit, values, failed, series, statistic in factors:
        known = np.isfinite(values)
        values, failed = values[known], failed[known]
        if failed.all() or not failed.any():
            ranking.not_measured.append(name)
        elif np.ptp(values) == 0:
            ranking.unvarying.append(name)
        else:
            ranking.found.append(_association(name, unit, values, failed)._replace(series=series, statistic=statistic))
    ranking.found.sort(key=_rank)
    return ranking


def _rank(association: Association) -> tuple[bool, float]:
    return not association.information.beats_chance, -association.information.share


def _association(name: str, unit: str, values: Floats, failed: Mask) -> Association:
    is_amount = unit not in (GROUP, FLAG)
    information = mutual_information(binned(values) if is_amount else values.astype(np.intp), failed)
    correlation = None if unit == GROUP else pearson(values, failed.astype(np.float64))
    good, bad = (np.quantile(values[side], QUANTILES).tolist() for side in (~failed, failed))
    boxes = Boxes(good, bad, unit) if is_amount else None
    return Association(name, unit, len(values), information, correlation, boxes)


def known_at_start(table: FactorTable) -> Iterator[Factor]:
    numbers, failed = table.numbers, table.failed
    names = GROUPINGS | {"account": "Account", "qos": "QOS"}
    for key in ("user", "account", "partition", "qos"):
        yield Factor(names[key], GROUP, np.where(table.keys[key].codes < 0, np.nan, table.keys[key].codes), failed)
    for name, unit, values in (
        (names["last"], FLAG, numbers["last_failed"]),
        (names["submit_hour"], GROUP, numbers["submit_hour"]),
        (names["start_hour"], GROUP, numbers["start_hour"]),
        ("Time limit", "seconds", numbers["limit"]),
        ("CPUs", "", numbers["cpus"]),
        ("Number of nodes", "", numbers["nodes"]),
        ("GPUs", "", numbers["gpus"]),
        ("Memory", "bytes", numbers["memory"]),
        ("Memory per CPU", "bytes", _ratio(numbers["memory"], numbers["cpus"])),
        ("Task of an array", FLAG, numbers["is_task"]),
        ("Wait", "seconds", numbers["wait"]),
    ):
        yield Factor(name, unit, values, failed)


def known_at_end(table: FactorTable) -> Iterator[Factor]:
    numbers = table.numbers
    for name, unit, values in (
        ("Run time", "seconds", numbers["run"]),
        ("Time limit used", "share", _ratio(numbers["run"], numbers["limit"])),
        ("CPU efficiency", "share", _ratio(numbers["cpu_seconds"], numbers["run"] * numbers["cpus"])),
        ("Peak memory of a task", "bytes", numbers["peak_memory"]),
    ):
        yield Factor(name, unit, values, table.failed)


def series_summaries(store: Store, since: float, failures: Collection[str]) -> Iterator[Factor]:
    rows: defaultdict[str, array[float]] = defaultdict(lambda: array("f"))
    for state, signature in with_progress(store.usage.last_signatures(since, MAX_SIGNATURES), "Reading series"):
        if state == "COMPLETED" or state in failures:
            for series, summary in signature.items():
                rows[series].extend([state in failures, *(summary.get(name, math.nan) for name in _STATISTICS)])
    for series, values in rows.items():
        failed, *columns = np.array(values, np.float64).reshape(-1, 1 + len(_STATISTICS)).T
        for statistic, column in zip(_STATISTICS, columns, strict=True):
            name = f"{_STATISTICS[statistic]} {series_title(series)}"
            unit = "" if statistic in ("skewness", "kurtosis") else series_unit(series)
            yield Factor(name[0].upper() + name[1:], unit, column, failed == 1, series, statistic)


def best_of_each_series(ranking: Ranking) -> list[Association]:
    """Pick each series' most informative summary, unless a plain one tells nearly as much."""
    by_series = defaultdict(list)
    for association in ranking.found:
        by_series[association.series].append(association)
    return sorted(map(_plainest, by_series.values()), key=_rank)


def _plainest(summaries: list[Association]) -> Association:
    best = summaries[0].information
    nearly_as_good = {
        each.statistic: each
        for each in summaries
        if each.information.beats_chance == best.beats_chance and each.information.share >= _NEARLY * best.share
    }
    return next((nearly_as_good[name] for name in _PLAIN if name in nearly_as_good), summaries[0])


def series_title(series: str) -> str:
    return _SERIES_TITLES.get(series, series.replace("_", " "))


def series_unit(series: str) -> str:
    return "share" if series in _SHARES else "bytes" if "bytes" in series else ""


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
