"""PromQL's operators and its functions of one value. As in Prometheus, they give NaN or infinity and never raise."""

import calendar
import math
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from forewarn_alerting.series.table import Floats


def divide(a: float, b: float) -> float:
    if b:
        return a / b
    return math.copysign(math.inf, a) * math.copysign(1, b) if a and not math.isnan(a) else math.nan


def _power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError) as error:
        if a and isinstance(error, ValueError):
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


# Each takes numbers or arrays. numpy's own power and arctangent can differ in the last digit from one CPU to another.
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "^": np.vectorize(_power, otypes=[float]),
    "atan2": np.vectorize(math.atan2, otypes=[float]),
}

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}


def _round(values: Floats, nearest: float = 1.0) -> Floats:
    per_unit = divide(1, nearest)
    return np.floor(values * per_unit + 0.5) / per_unit


def _of_date(part: Callable[[time.struct_time], int]) -> Callable[[Floats], Floats]:
    def of_one(seconds: float) -> float:
        try:
            return part(time.gmtime(int(seconds)))
        except (ValueError, OverflowError, OSError):
            return math.nan

    return lambda values: np.array([of_one(seconds) for seconds in values.tolist()], float)


def _days_in_month(date: time.struct_time) -> int:
    return calendar.monthrange(2000 + date.tm_year % 400, date.tm_mon)[1]  # The calendar repeats every 400 years.


DATES = {
    "minute": _of_date(lambda date: date.tm_min),
    "hour": _of_date(lambda date: date.tm_hour),
    "day_of_week": _of_date(lambda date: (date.tm_wday + 1) % 7),
    "day_of_month": _of_date(lambda date: date.tm_mday),
    "day_of_year": _of_date(lambda date: date.tm_yday),
    "days_in_month": _of_date(_days_in_month),
    "month": _of_date(lambda date: date.tm_mon),
    "year": _of_date(lambda date: date.tm_year),
}

_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

# Each takes the values of all series, and its scalar arguments. None leaves no series.
ELEMENTWISE: dict[str, Callable[..., Floats | None]] = {
    "abs": np.abs,
    "sgn": np.sign,
    "ceil": np.ceil,
    "floor": np.floor,
    "round": _round,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "ln": np.log,
    "log2": np.log2,
    "log10": lambda values: np.log(values) * math.log10(math.e),  # Rounded as in Go.
    "clamp": lambda values, low, high: None if high < low else np.maximum(np.minimum(values, high), low),
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "deg": lambda values: values * 180 / math.pi,
    "rad": lambda values: values * math.pi / 180,
    **{name: getattr(np, name) for name in _TRIGONOMETRIC},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC},
    **DATES,
}
