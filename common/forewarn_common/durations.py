"""Durations, as Prometheus writes them and as people read them."""

import re

from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

HOUR, DAY = 3600, 86400

_UNIT_SECONDS = {"y": 365 * DAY, "w": 7 * DAY, "d": DAY, "h": HOUR, "m": 60, "s": 1, "ms": 0.001}
_DURATION = re.compile("".join(rf"(?:([0-9]{{1,9}}){unit})?" for unit in _UNIT_SECONDS))
_MAX_SECONDS = 100 * _UNIT_SECONDS["y"]


def parse_duration(text: str) -> float:
    """Read `1h30m` as seconds."""
    if text == "0":
        return 0.0
    match = _DURATION.fullmatch(text)
    if not text or match is None:
        if text.isdigit():
            raise BadValueError(f"`{text}` has no unit", f"write `{text}s` for seconds or `{text}m` for minutes")
        raise BadValueError(
            f"`{shorten(text)}` is not a duration",
            "write whole numbers with the units y, w, d, h, m, s, ms in that order, as in `1h30m`",
        )
    seconds = sum(int(n) * unit for n, unit in zip(match.groups("0"), _UNIT_SECONDS.values(), strict=True))
    if seconds > _MAX_SECONDS:
        raise BadValueError(f"`{text}` is more than 100 years", "write a shorter duration")
    return float(seconds)


def format_duration(seconds: float) -> str:
    """Spell seconds as `parse_duration` reads them, in days at most."""
    left, text = round(seconds * 1000), ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, left = divmod(left, round(_UNIT_SECONDS[unit] * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def format_ago(seconds: float) -> str:
    return "just now" if seconds < 60 else f"{format_rounded(seconds)} ago"


def format_rounded(seconds: float) -> str:
    """Spell seconds for people, in one unit: `45 seconds`, `1.5 hours`, `4.7 days`, `12 days`."""
    amount, unit = round(seconds, 0), "second"
    for name, size in (("minute", 60), ("hour", 3600), ("day", 86400)):
        if round(seconds / size, 2) >= 1:
            amount, unit = seconds / size, name
    number = f"{amount:.1f}".removesuffix(".0") if amount < 10 else f"{amount:,.0f}"
    return f"{number} {unit}" if number == "1" else f"{number} {unit}s"
