"""PromQL's functions of a range. Each works on all series at once.

Rule tests compare values to the last digit, so the steps come in the order that gives Prometheus' rounding.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.columns import Rows, SeriesSet, groups
from forewarn_alerting.series.embedded.aggregations import quantile, variance
from forewarn_alerting.series.table import Floats, Table


@dataclass(frozen=True)
class RangeSamples:
    """The samples of several series, one series after another. Each has at least one."""

    series: SeriesSet
    counts: Rows
    times: Floats
    values: Floats

    @classmethod
    def joined(cls, parts: Sequence["RangeSamples"]) -> "RangeSamples":
        """Several parts can have the same series. Of two samples at one time, the first stands."""
        if len(parts) == 1:
            return parts[0]
        sets = list(dict.fromkeys(part.series for part in parts))
        every = SeriesSet.joined(*sets)
        first, numbers = groups(every.keys())
        ends = np.cumsum([each.size for each in sets])
        rows_of = dict(zip(sets, np.split(numbers, ends[:-1]), strict=True))
        rows = np.concatenate([rows_of[part.series].repeat(part.counts) for part in parts])
        times, values = np.concatenate([part.times for part in parts]), np.concatenate([part.values for part in parts])
        order = np.lexsort((times, rows))
        order = order[np.append(True, (np.diff(rows[order]) != 0) | (np.diff(times[order]) != 0))]
        return cls(every.take(first), np.bincount(rows[order]), times[order], values[order])

    @classmethod
    def of(cls, series: SeriesSet, times: Floats, block: NDArray[Any]) -> "RangeSamples":
        """Take a row of values for each time, with a column for each series."""
        values = block.T.astype(float, order="C").ravel()
        return cls(series, np.full(series.size, len(times)), np.tile(times, series.size), values)

    @cached_property
    def last(self) -> Rows:
        return np.cumsum(self.counts) - 1

    @cached_property
    def first(self) -> Rows:
        return self.last - self.counts + 1

    def split(self, terms: Floats) -> Iterable[list[float]]:
        return (terms[first : last + 1].tolist() for first, last in zip(self.first, self.last, strict=True))

    def sums(self, *terms: Floats) -> tuple[Floats, Floats]:
        """Return each series' plain sum of each of the terms, and what rounding has lost of it."""
        rows = np.zeros((len(terms), self.series.size, self.counts.max()))
        rows[:, np.arange(rows.shape[2]) < self.counts[:, None]] = terms
        running = rows.cumsum(axis=2)
        before, after = running[..., :-1], running[..., 1:]
        added = after - before
        lost = ((before - (after - added)) + (rows[..., 1:] - added)).sum(axis=2)
        return running[..., -1], np.where(np.isfinite(lost), lost, 0)

    def count_pairs(self, pairs: NDArray[np.bool_]) -> Floats:
        """Count the marked pairs of samples in a row, leaving out those that span two series."""
        padded = np.append(pairs, 0.0)
        padded[self.last] = 0
        return np.add.reduceat(padded, self.first)


class Span(NamedTuple):
    end: float
    length: float
    now: float


def _elapsed(since: Floats | float, until: Floats | float) -> Floats:
    """Prometheus counts whole milliseconds."""
    return np.asarray(np.rint((until - since) * 1000) / 1000)


def _extrapolated(samples: RangeSamples, span: Span, *, is_counter: bool, per: float = 1.0) -> Floats:
    """Estimate the change over the whole range from the samples inside it, as Prometheus 3 does."""
    times, values, first, last = samples.times, samples.values, samples.first, samples.last
    change = values[last] - values[first]
    if is_counter:
        falls = values[1:] < values[:-1]
        falls[last[:-1]] = False
        resets = np.flatnonzero(falls)
        np.add.at(change, last.searchsorted(resets), values[resets])
    sampled = _elapsed(times[first], times[last])
    spacing = sampled / (samples.counts - 1)
    gaps = _elapsed(span.end - span.length, times[first]), _elapsed(times[last], span.end)
    # A series that stops well short of an edge began or ended there.
    lead, trail = (np.where(gap < 1.1 * spacing, gap, spacing / 2) for gap in gaps)
    if is_counter:
        lead = np.where((change > 0) & (values[first] >= 0), np.fmin(lead, sampled * (values[first] / change)), lead)
    return np.asarray(change * ((sampled + lead + trail) / sampled / per))


def _idelta(samples: RangeSamples, _: Span) -> Floats:
    return samples.values[samples.last] - samples.values[samples.last - 1]


def _irate(samples: RangeSamples, span: Span) -> Floats:
    change, last = _idelta(samples, span), samples.last
    return np.where(change < 0, samples.values[last], change) / _elapsed(samples.times[last - 1], samples.times[last])


def _line(samples: RangeSamples, origin: Floats | float) -> tuple[Floats, Floats]:
    """Return each series' least-squares slope, and the line's value at `origin`."""
    x, y, count = _elapsed(origin, samples.times), samples.values, samples.counts
    sum_x, sum_y, sum_xy, sum_xx = np.add(*samples.sums(x, y, x * y, x * x))
    slope = (sum_xy - sum_x * sum_y / count) / (sum_xx - sum_x * sum_x / count)
    is_flat = (samples.count_pairs(y[1:] != y[:-1]) == 0) & np.isfinite(y[samples.first])
    return np.where(is_flat, 0, slope), np.where(is_flat, y[samples.first], sum_y / count - slope * sum_x / count)


def _predict_linear(samples: RangeSamples, span: Span, ahead: float) -> Floats:
    slope, value = _line(samples, span.now)
    return slope * ahead + value


def _changes(samples: RangeSamples, _: Span) -> Floats:
    before, after = samples.values[:-1], samples.values[1:]
    return samples.count_pairs((before != after) & ~(np.isnan(before) & np.isnan(after)))


def _mean(samples: RangeSamples, _: Span) -> Floats:
    (plain,), (lost,) = samples.sums(samples.values)
    # A sum can be too large for a float where the mean is not.
    in_shares = np.add.reduceat(samples.values / np.repeat(samples.counts, samples.counts), samples.first)
    return np.where(np.isfinite(plain), plain / samples.counts + lost / samples.counts, in_shares)


def _of_each(function: Callable[..., float]) -> Callable[..., Floats]:
    return lambda samples, _, *extra: np.array([function(values, *extra) for values in samples.split(samples.values)])


NEED_TWO_SAMPLES: dict[str, Callable[..., Floats]] = {
    "rate": lambda samples, span: _extrapolated(samples, span, is_counter=True, per=span.length),
    "increase": lambda samples, span: _extrapolated(samples, span, is_counter=True),
    "delta": lambda samples, span: _extrapolated(samples, span, is_counter=False),
    "irate": _irate,
    "idelta": _idelta,
    "deriv": lambda samples, _: _line(samples, np.repeat(samples.times[samples.first], samples.counts))[0],
    "predict_linear": _predict_linear,
}

OVER_RANGE: dict[str, Callable[..., Floats]] = {
    **NEED_TWO_SAMPLES,
    "changes": _changes,
    "resets": lambda samples, _: samples.count_pairs(samples.values[1:] < samples.values[:-1]),
    "last_over_time": lambda samples, _: samples.values[samples.last],
    "present_over_time": lambda samples, _: np.ones(samples.series.size),
    "count_over_time": lambda samples, _: samples.counts.astype(float),
    "sum_over_time": lambda samples, _: np.add(*samples.sums(samples.values))[0],
    "avg_over_time": _mean,
    "min_over_time": lambda samples, _: np.fmin.reduceat(samples.values, samples.first),
    "max_over_time": lambda samples, _: np.fmax.reduceat(samples.values, samples.first),
    "stdvar_over_time": _of_each(variance),
    "stddev_over_time": lambda samples, span: np.sqrt(_of_each(variance)(samples, span)),
    "quantile_over_time": _of_each(quantile),
}

BLIND_TO_REPEATS = frozenset(
    {"changes", "resets", "last_over_time", "present_over_time", "min_over_time", "max_over_time"}
)
"""Most long ranges are of flags that seldom change, which these functions then need not read again and again."""


def over_range(name: str, samples: RangeSamples, span: Span, *parameters: float) -> Table:
    results = Table(samples.series, OVER_RANGE[name](samples, span, *parameters))
    return results.where(samples.counts > 1) if name in NEED_TWO_SAMPLES else results
