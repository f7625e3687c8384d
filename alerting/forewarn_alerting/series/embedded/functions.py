"""The arithmetic behind the PromQL subset. Like Prometheus, it gives NaN or infinity and never raises."""

import math
import operator
from collections.abc import Callable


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
    return lambda values: values[0] if len(values) == 1 else pick([v for v in values if v == v] or values)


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
