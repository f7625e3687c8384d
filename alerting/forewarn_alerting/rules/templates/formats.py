"""Formatting values as Go and Prometheus do: `%v`, `printf` and the `humanize` functions."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from forewarn_common.exposition import format_value

MAX_WIDTH = 999

_VERB = re.compile(r"%([-+ 0#]*)(\*|\d*)(?:(\.)(\*|\d*))?(?:\[([1-9]\d{0,3})\])?(.?)", re.DOTALL)
# PromQL refuses a bare U+FFFD, which a label has in place of a byte that was not UTF-8.
_QUOTED = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t", "\r": r"\r", "\ufffd": r"\ufffd"})
_TYPES = {float: "float64", str: "string"}


def show(value: Any) -> str:
    """Print a value as Go's `%v` does."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _shortest(value)
    if isinstance(value, dict):
        return "map[" + " ".join(f"{key}:{show(item)}" for key, item in sorted(value.items())) + "]"
    if isinstance(value, list):
        return f"[{' '.join(map(show, value))}]"
    return str(value)


def _shortest(value: float) -> str:
    if not math.isfinite(value) or value == 0 or 1e-4 <= abs(value) < 1e6:
        return format_value(value)
    return f"{value:.{len(Decimal(repr(value)).normalize().as_tuple().digits) - 1}e}"


def _scaled(value: float, base: int, prefixes: list[str]) -> tuple[float, str]:
    used = ""
    for prefix in prefixes:
        if abs(value) < base:
            break
        value, used = value / base, prefix
    return value, used


def _fraction(value: float) -> str:
    used = ""
    for prefix in "munpfazy":
        if abs(value) >= 1 or value == 0:
            break
        value, used = value * 1000, prefix
    return f"{value:.4g}{used}"


def humanize(value: float) -> str:
    if abs(value) < 1:
        return _fraction(value)
    return "{:.4g}{}".format(*_scaled(value, 1000, list("kMGTPEZY")))


def humanize_1024(value: float) -> str:
    return "{:.4g}{}".format(*_scaled(value, 1024, [f"{letter}i" for letter in "kMGTPEZY"]))


def humanize_percentage(value: float) -> str:
    return f"{value * 100:.4g}%"


def humanize_duration(value: float) -> str:
    if abs(value) < 1:
        return _fraction(value) + "s"
    sign, whole = "-" if value < 0 else "", int(abs(value))
    if whole < 60:
        return f"{value:.4g}s"
    parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h"), (whole // 60 % 60, "m"), (whole % 60, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return sign + " ".join(f"{count}{unit}" for count, unit in parts[first:])


def milliseconds(seconds: float) -> int:
    """Prometheus cuts a time off by way of nanoseconds, which can lose a millisecond."""
    return int(abs(seconds) * 1e9) // 10**6 * (-1 if seconds < 0 else 1)


def humanize_timestamp(value: float) -> str:
    time = datetime.fromtimestamp(milliseconds(value) / 1000, UTC)
    return f"{time:%Y-%m-%d %H:%M:%S}{f'.{time:%f}'.rstrip('0').rstrip('.')} +0000 UTC"


def printf(template: str, *values: Any) -> str:
    position = 0

    def take() -> Any:
        nonlocal position
        position += 1
        return values[position - 1] if position <= len(values) else None

    def fill(match: re.Match[str]) -> str:
        nonlocal position
        flags, width, point, precision, index, verb = match.groups("")
        width, precision = (str(take()) if size == "*" else size for size in (width, precision))
        if max(abs(int(width or 0)), int(precision or 0)) > MAX_WIDTH:
            raise ValueError(f"printf takes no width or precision over {MAX_WIDTH}")
        if verb == "%":
            return "%"
        position = int(index) - 1 if index else position
        if (value := take()) is None:
            return f"%!{verb}(MISSING)"
        text = _format_verb(value, verb, flags + width, point + precision)
        return f"%!{verb}({_type(value)}={show(value)})" if text is None else text

    return _VERB.sub(fill, template)


def _format_verb(value: Any, verb: str, width: str, precision: str) -> str | None:
    """Return None if the verb does not go with the value. `width` has the flags before it."""
    if verb == "T":
        return f"%{width}s" % _type(value)
    if isinstance(value, bool):
        return f"%{width}s" % show(value) if verb in ("t", "v") else None
    if isinstance(value, int):
        return _format_integer(value, verb, width, precision)
    if isinstance(value, float):
        if verb not in tuple("eEfFgGv"):
            return None
        if math.isfinite(value) and (precision or verb in "eEfF"):
            return str(f"%{width}{precision}{verb.replace('v', 'g')}" % value)
        return f"%{width}s" % show(value)
    text = f"%{precision}s" % show(value)
    by_verb = {"s": text, "v": text, "q": f'"{text.translate(_QUOTED)}"', "x": text.encode().hex()}
    by_verb["X"] = by_verb["x"].upper()
    return f"%{width}s" % by_verb[verb] if verb in by_verb else None


def _format_integer(number: int, verb: str, width: str, precision: str) -> str | None:
    if verb in tuple("doxXcv"):
        return str(f"%{width}{precision}{verb.replace('v', 'd')}" % number)
    if verb == "b":
        return f"%{width}d" % int(f"{number:b}")
    return None


def _type(value: object) -> str:
    return _TYPES.get(type(value), type(value).__name__)
