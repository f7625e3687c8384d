"""Numbers and times spelled as Go and Prometheus spell them."""

import math
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from forewarn_common.exposition import format_value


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
