"""PromQL's operators and functions. As in Prometheus, they give NaN or infinity and never raise.

Functions over a range work on all series at once.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.labels import Labels

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def divide(a: float, b: float) -> float:
    if b:
        return a / b
    return math.copysign(math.inf, a) * math.copysign(1, b) if a and not math.isnan(a) else math.nan


def _modulo(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def _power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError) as error:
        if a and isinstance(error, ValueError):
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def _ignoring_nan(pick: Callable[[list[float]], float]) -> Callable[[list[float]], float]:
    def aggregate(values: list[float]) -> float:
        if len(values) == 1:
            return values[0]
        return pick([value for value in values if not math.isnan(value)] or values)

    return aggregate


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)


ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": _modulo,
    "^": _power,
}

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}

AGGREGATIONS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "avg": _mean,
    "min": _ignoring_nan(min),
    "max": _ignoring_nan(max),
    "count": lambda values: float(len(values)),
}

ELEMENTWISE: dict[str, Callable[..., float]] = {
    "abs": abs,
    "clamp_min": lambda value, low: math.nan if math.isnan(low) else max(value, low),
    "clamp_max": lambda value, high: math.nan if math.isnan(high) else min(value, high),
}


@dataclass(frozen=True)
class RangeSamples:
    """The samples of several series, one series after another. Each has at least one."""

    series: list[Labels]
    counts: Indices
    times: Floats
    values: Floats

    @classmethod
    def joined(cls, parts: Iterable["RangeSamples"]) -> "RangeSamples | None":
        parts = [part for part in parts if part.series]
        if len(parts) < 2:
            return parts[0] if parts else None
        arrays = zip(*((part.counts, part.times, part.values) for part in parts), strict=True)
        return cls([labels for part in parts for labels in part.series], *map(np.concatenate, arrays))

    @cached_property
    def last(self) -> Indices:
        return np.cumsum(self.counts) - 1

    @cached_property
    def first(self) -> Indices:
        return self.last - self.counts + 1

    def total(self, terms: Floats) -> Floats:
        return np.add.reduceat(terms, self.first)

    def total_of_pairs(self, terms: Floats) -> Floats:
        """Sum a term for each two samples in a row, leaving out the pairs that span two series."""
        terms = np.append(terms, 0)
        terms[self.last] = 0
        return self.total(terms)


class Span(NamedTuple):
    start: float
    end: float
    now: float


def _extrapolated(samples: RangeSamples, span: Span, *, is_counter: bool) -> Floats:
    """Estimate the change over the whole range from the samples inside it, as Prometheus 3 does."""
    times, values, first, last = samples.times, samples.values, samples.first, samples.last
    change = values[last] - values[first]
    if is_counter:
        change += samples.total_of_pairs(np.where(values[1:] < values[:-1], values[:-1], 0))
    sampled = times[last] - times[first]
    spacing = sampled / (samples.counts - 1)
    # A series that stops well short of an edge began or ended there.
    lead, trail = (
        np.where(gap < 1.1 * spacing, gap, spacing / 2) for gap in (times[first] - span.start, span.end - times[last])
    )
    if is_counter:
        lead = np.where((change > 0) & (values[first] >= 0), np.fmin(lead, sampled * values[first] / change), lead)
    return np.asarray(change * ((sampled + lead + trail) / sampled))


def _line(samples: RangeSamples, now: float) -> tuple[Floats, Floats]:
    """Return each series' least-squares slope, and the line's value at `now`."""
    times, base = samples.times - now, samples.values[samples.first]
    values = samples.values - np.repeat(base, samples.counts)  # A constant series then has a slope of exactly 0.
    mid_time, mid_value = samples.total(times) / samples.counts, samples.total(values) / samples.counts
    offsets = times - np.repeat(mid_time, samples.counts)
    slope = samples.total(offsets * values) / samples.total(offsets * offsets)
    slope[np.isinf(slope)] = np.nan  # As Prometheus' sums give with an infinite sample.
    return slope, base + mid_value - slope * mid_time


def _changes(samples: RangeSamples, _: Span) -> Floats:
    before, after = samples.values[:-1], samples.values[1:]
    both_nan = np.isnan(before) & np.isnan(after)
    return samples.total_of_pairs(((before != after) & ~both_nan).astype(float))


NEED_TWO_SAMPLES: dict[str, Callable[..., Floats]] = {
    "rate": lambda samples, span: _extrapolated(samples, span, is_counter=True) / (span.end - span.start),
    "increase": lambda samples, span: _extrapolated(samples, span, is_counter=True),
    "delta": lambda samples, span: _extrapolated(samples, span, is_counter=False),
    "deriv": lambda samples, span: _line(samples, span.now)[0],
    "predict_linear": lambda samples, span, ahead: _line(samples, span.now + ahead)[1],
}

OVER_RANGE: dict[str, Callable[..., Floats]] = {
    **NEED_TWO_SAMPLES,
    "changes": _changes,
    "last_over_time": lambda samples, _: samples.values[samples.last],
    "sum_over_time": lambda samples, _: samples.total(samples.values),
    "avg_over_time": lambda samples, _: samples.total(samples.values) / samples.counts,
    "min_over_time": lambda samples, _: np.fmin.reduceat(samples.values, samples.first),
    "max_over_time": lambda samples, _: np.fmax.reduceat(samples.values, samples.first),
    "count_over_time": lambda samples, _: samples.counts.astype(float),
}


def over_range(name: str, samples: RangeSamples, span: Span, *parameters: float) -> Iterable[tuple[Labels, float]]:
    with np.errstate(all="ignore"):
        results = OVER_RANGE[name](samples, span, *parameters).tolist()
    min_samples = 2 if name in NEED_TWO_SAMPLES else 1
    counts = samples.counts.tolist()
    return [
        (s, result) for s, result, count in zip(samples.series, results, counts, strict=True) if count >= min_samples
    ]
