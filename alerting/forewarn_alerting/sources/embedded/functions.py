"""The arithmetic behind the PromQL subset. Like Prometheus, it gives NaN or infinity and never raises."""

import math
import operator
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple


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
    return lambda values: pick([value for value in values if value == value] or values)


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


class Window(NamedTuple):
    """One series' samples in a range, which are at least one."""

    times: list[float]
    values: list[float]
    start: float
    end: float
    now: float


def _extrapolated(window: Window, *, is_counter: bool) -> float | None:
    """Estimate the change over the whole range from the samples inside it, as Prometheus 3 does."""
    times, values = window.times, window.values
    if len(times) < 2:
        return None
    change = values[-1] - values[0]
    if is_counter:
        change += sum([before for before, after in pairwise(values) if after < before])
    sampled = times[-1] - times[0]
    spacing = sampled / (len(times) - 1)
    # A series that stops well short of an edge began or ended there.
    lead, trail = (
        gap if gap < 1.1 * spacing else spacing / 2 for gap in (times[0] - window.start, window.end - times[-1])
    )
    if is_counter and change > 0 and values[0] >= 0:
        lead = min(lead, sampled * values[0] / change)
    return change * (sampled + lead + trail) / sampled


def _rate(window: Window) -> float | None:
    increase = _extrapolated(window, is_counter=True)
    return None if increase is None else increase / (window.end - window.start)


def _slope(window: Window) -> float | None:
    if len(window.times) < 2:
        return None
    mid_time, mid_value = _mean(window.times), _mean(window.values)
    offsets = [time - mid_time for time in window.times]
    covariance = sum([dt * (value - mid_value) for dt, value in zip(offsets, window.values, strict=True)])
    return covariance / sum([dt * dt for dt in offsets])


def _predict_linear(window: Window, ahead: float) -> float | None:
    slope = _slope(window)
    return None if slope is None else _mean(window.values) + slope * (window.now + ahead - _mean(window.times))


def _changes(window: Window) -> float:
    return float(sum([a != b and (a == a or b == b) for a, b in pairwise(window.values)]))


def _over_time(reduce: Callable[[list[float]], float]) -> Callable[[Window], float]:
    return lambda window: reduce(window.values)


OVER_RANGE: dict[str, Callable[..., float | None]] = {
    "rate": _rate,
    "increase": lambda window: _extrapolated(window, is_counter=True),
    "delta": lambda window: _extrapolated(window, is_counter=False),
    "deriv": _slope,
    "predict_linear": _predict_linear,
    "changes": _changes,
    "last_over_time": lambda window: window.values[-1],
    **{f"{name}_over_time": _over_time(reduce) for name, reduce in AGGREGATIONS.items()},
}
