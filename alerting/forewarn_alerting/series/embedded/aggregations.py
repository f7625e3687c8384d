"""PromQL's aggregations, and its other functions that look at several series at once."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from forewarn_alerting.series.columns import Column, Rows, SeriesSet, groups, remembered
from forewarn_alerting.series.embedded.functions import divide
from forewarn_alerting.series.embedded.matching import Projection, unnamed
from forewarn_alerting.series.labels import Labels, without
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.series.table import EMPTY, Floats, Table
from forewarn_common.exposition import format_value

# Buckets whose counts differ by less than this share of their sum differ only by rounding.
_BUCKET_TOLERANCE = 1e-12


def _sum(values: list[float]) -> float:
    try:
        return math.fsum(values)
    except (ValueError, OverflowError):
        return sum(values)


def _mean(values: list[float]) -> float:
    """Divide the plain sum and its rounding error apart. Rule tests compare the last digit with Prometheus'."""
    plain, count = 0.0, len(values)
    for value in values:
        plain += value
    if not math.isfinite(plain):
        return sum(value / count for value in values)
    return plain / count + _sum([-plain, *values]) / count


def variance(values: list[float]) -> float:
    """Welford's method."""
    mean = squares = 0.0
    for count, value in enumerate(values, 1):
        distance = value - mean
        mean += distance / count
        squares += distance * (value - mean)
    return squares / len(values) if squares >= 0 else math.nan


def quantile(values: list[float], share: float) -> float:
    if not 0 <= share <= 1:
        return share * math.inf
    ordered = [value for value in values if math.isnan(value)] + sorted(v for v in values if not math.isnan(v))
    weight, below = math.modf(share * (len(ordered) - 1))
    return ordered[int(below)] * (1 - weight) + ordered[min(int(below) + 1, len(ordered) - 1)] * weight


class _Groups(NamedTuple):
    series: SeriesSet
    order: Rows | slice
    """Puts the members of each group next to each other."""
    edges: Rows
    """Where each group then starts, and where the last one ends."""


@remembered
def _grouped(series: SeriesSet, group_of: Projection) -> _Groups:
    projected = group_of.of(series)
    first, numbers = groups(projected.keys())
    if len(first) == series.size:
        return _Groups(projected, slice(None), np.arange(series.size + 1))
    return _Groups(projected.take(first), numbers.argsort(kind="stable"), np.append(0, np.bincount(numbers).cumsum()))


def _of_each(reduce: Callable[..., float]) -> Callable[..., Floats]:
    def of_groups(values: Floats, edges: Rows, *parameters: float) -> Floats:
        every = values.tolist()
        return np.array([reduce(every[start:end], *parameters) for start, end in pairwise(edges.tolist())], float)

    return of_groups


def _unless_alone(of_groups: Callable[..., Floats]) -> Callable[..., Floats]:
    """Spare the groups of one series, which most jobs are."""

    def of_larger_groups(values: Floats, edges: Rows) -> Floats:
        results, sizes = values[edges[:-1]], edges[1:] - edges[:-1]
        if len(results) < len(values):
            results[sizes > 1] = of_groups(values[np.repeat(sizes > 1, sizes)], np.append(0, sizes[sizes > 1].cumsum()))
        return results

    return of_larger_groups


# Each takes the values in the order of their groups, the groups' edges, and the parameter if it has one.
AGGREGATIONS: dict[str, Callable[..., Floats]] = {
    "sum": _unless_alone(_of_each(_sum)),
    "avg": _unless_alone(_of_each(_mean)),
    "min": lambda values, edges: np.fmin.reduceat(values, edges[:-1]),
    "max": lambda values, edges: np.fmax.reduceat(values, edges[:-1]),
    "count": lambda _, edges: np.subtract(edges[1:], edges[:-1], dtype=float),
    "group": lambda _, edges: np.ones(len(edges) - 1),
    "stdvar": _of_each(variance),
    "stddev": _of_each(lambda values: math.sqrt(variance(values))),
    "quantile": _of_each(quantile),
}


def aggregate(name: str, table: Table, group_of: Projection, *parameters: float) -> Table:
    if not table:
        return EMPTY
    series, order, edges = _grouped(table.series, group_of)
    return Table(series, AGGREGATIONS[name](table.numbers[order], edges, *parameters))


@remembered
def _in_order_of_labels(series: SeriesSet) -> Rows:
    return np.array(sorted(range(series.size), key=series.labels().__getitem__), np.intp)


def _in_order_of_values(table: Table, sign: int) -> Rows:
    """Sort by `sign` times the value, with NaN last. Ties go by labels, so that `topk` does not flap between them."""
    order = _in_order_of_labels(table.series)
    return order.take(np.argsort(sign * table.numbers[order], kind="stable"))


def by_value(table: Table, sign: int) -> Table:
    return table.take(_in_order_of_values(table, sign))


def first_of_groups(table: Table, sign: int, group_of: Projection, count: float) -> Table:
    """Give `topk` or `bottomk`."""
    if table and not count < 2**63:
        raise QueryError(f"`topk` and `bottomk` cannot take {format_value(count)} series")
    if not table or count < 1:
        return EMPTY
    if _grouped(table.series, group_of).series.size == len(table):
        return table
    ordered = by_value(table, sign)
    _, order, edges = _grouped(ordered.series, group_of)
    places = np.arange(len(table)) - np.repeat(edges[:-1], np.diff(edges))
    return ordered.take(np.arange(len(table))[order][places < int(count)])


def count_values(table: Table, group_of: Projection, label: str) -> Table:
    values, codes = np.unique(table.numbers.view(np.int64), return_inverse=True)  # By their bits, as -0 is not 0.
    texts = [
        np.format_float_positional(value, trim="-") if math.isfinite(value) else format_value(value)
        for value in values.view(float).tolist()
    ]
    labelled = SeriesSet(table.series.columns | {label: Column.coded(label, texts, codes)}, len(table))
    return aggregate("count", Table(labelled, table.numbers), group_of)


def histogram_quantile(share: float, table: Table) -> Table:
    """Estimate a quantile from classic buckets. A series whose `le` is no number is passed over."""
    histograms: dict[Labels, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for labels, count in table.items():
        with suppress(ValueError):
            bound = float(dict(labels).get("le", ""))
            histograms[without(labels, ("le",))][bound] += count
    named = Table.of({labels: _from_buckets(share, buckets) for labels, buckets in histograms.items()})
    return Table(unnamed(named.series), named.numbers)


def _from_buckets(share: float, buckets: dict[float, float]) -> float:
    if not 0 <= share <= 1:
        return share * math.inf
    bounds = sorted(buckets)
    counts = _never_falling([buckets[bound] for bound in bounds])
    if len(bounds) < 2 or bounds[-1] != math.inf or counts[-1] == 0:
        return math.nan
    rank = share * counts[-1]
    index = bisect_left(counts, True, hi=len(counts) - 1, key=lambda count: count >= rank)
    if index == len(bounds) - 1:
        return bounds[-2]
    if index == 0 and bounds[0] <= 0:
        return bounds[0]
    start, below = (bounds[index - 1], counts[index - 1]) if index else (0.0, 0.0)
    return start + (bounds[index] - start) * divide(rank - below, counts[index] - below)


def _never_falling(counts: list[float]) -> list[float]:
    mended = counts[:1]
    for count in counts[1:]:
        is_no_rise = count - mended[-1] < _BUCKET_TOLERANCE * (abs(count) + abs(mended[-1]))
        mended.append(mended[-1] if is_no_rise else count)
    return mended
