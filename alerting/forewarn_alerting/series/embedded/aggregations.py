"""PromQL's aggregations, and its other functions that look at several series at once."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from forewarn_alerting.series.embedded.functions import divide
from forewarn_alerting.series.embedded.matching import Projection, dropping, unique, unnamed
from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.series.source import QueryError, Vector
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


def _ignoring_nan(pick: Callable[[list[float]], float]) -> Callable[[list[float]], float]:
    def aggregate(values: list[float]) -> float:
        if len(values) == 1:
            return values[0]
        return pick([value for value in values if not math.isnan(value)] or values)

    return aggregate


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


# Each takes one group's values, and the parameter if it has one.
AGGREGATIONS: dict[str, Callable[..., float]] = {
    "sum": _sum,
    "avg": _mean,
    "min": _ignoring_nan(min),
    "max": _ignoring_nan(max),
    "count": lambda values: float(len(values)),
    "group": lambda _: 1.0,
    "stdvar": variance,
    "stddev": lambda values: math.sqrt(variance(values)),
    "quantile": quantile,
}


def aggregate(name: str, vector: Vector, group_of: Projection, *parameters: float) -> Vector:
    groups: dict[Labels, list[float]] = defaultdict(list)
    for labels, value in vector.items():
        groups[group_of(labels)].append(value)
    reduce = AGGREGATIONS[name]
    return {labels: reduce(values, *parameters) for labels, values in groups.items()}


def by_value(vector: Vector, sign: int) -> Vector:
    """Sort by `sign` times the value, with NaN last. Ties go by labels, so that `topk` does not flap between them."""

    def place(labels: Labels) -> tuple[bool, float, Labels]:
        is_nan = math.isnan(vector[labels])
        return is_nan, 0 if is_nan else sign * vector[labels], labels

    return {labels: vector[labels] for labels in sorted(vector, key=place)}


def first_of_groups(vector: Vector, group_of: Projection, count: float) -> Vector:
    """Give `topk` or `bottomk` of a sorted vector."""
    if vector and not count < 2**63:
        raise QueryError(f"`topk` and `bottomk` cannot take {format_value(count)} series")
    groups: dict[Labels, list[Labels]] = defaultdict(list)
    for labels in vector if count >= 1 else ():
        groups[group_of(labels)].append(labels)
    return {labels: vector[labels] for members in groups.values() for labels in members[: int(count)]}


def count_values(vector: Vector, group_of: Projection, label: str) -> Vector:
    counts: Vector = {}
    for labels, value in vector.items():
        text = np.format_float_positional(value, trim="-") if math.isfinite(value) else format_value(value)
        group = group_of(to_labels(dict(labels) | {label: text}))
        counts[group] = counts.get(group, 0.0) + 1
    return counts


def histogram_quantile(share: float, vector: Vector) -> Vector:
    """Estimate a quantile from classic buckets. A series whose `le` is no number is passed over."""
    histograms: dict[Labels, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    histogram_of = dropping(frozenset({"le"}))
    for labels, count in vector.items():
        with suppress(ValueError):
            bound = float(dict(labels).get("le", ""))
            histograms[histogram_of(labels)][bound] += count
    return unique((unnamed(labels), _from_buckets(share, buckets)) for labels, buckets in histograms.items())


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
