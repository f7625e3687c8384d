"""One date and time, in ISO 8601 or a common spelling. No zone means UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

_MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
_CLOCK = re.compile(
    r"(?:(?<=\d)T|\bAT |\b)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?"
    r"\s*(?:Z|UTC|GMT)?(?:([-+])(\d\d?):?([0-5]\d)?(?: [A-Z]{3,5})?)?(?![\w:])"
)
_WEEKDAY = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*")
MAX_LENGTH = 80

Readings = tuple[float | None, float | None]
"""Epoch seconds if the day comes before the month, and if it comes after. None where that is no date."""


def parse_date(text: str) -> Readings:
    if len(text) > MAX_LENGTH:
        return None, None
    text = text.upper()
    try:
        return _iso(text) or _spelled(text)
    except (ValueError, OverflowError):
        return None, None


def _iso(text: str) -> Readings | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return seconds, seconds


def _spelled(text: str) -> Readings:
    clock = _CLOCK.search(text)
    seconds = _since_midnight(clock) if clock else 0.0
    first, second = _midnights(f"{text[: clock.start()]} {text[clock.end() :]}" if clock else text)
    return None if first is None else first + seconds, None if second is None else second + seconds


def _since_midnight(clock: re.Match[str]) -> float:
    hours, minutes, seconds = int(clock[1]), int(clock[2]), float((clock[3] or "0").replace(",", "."))
    if hours > (12 if clock[4] else 23) or minutes > 59 or seconds >= 60 or int(clock[6] or 0) > 14:
        raise ValueError(clock[0])
    if clock[4]:
        hours = hours % 12 + (12 if clock[4] == "P" else 0)
    offset = int(clock[6] or 0) * 3600 + int(clock[7] or 0) * 60
    return hours * 3600 + minutes * 60 + seconds + (offset if clock[5] == "-" else -offset)


@lru_cache(maxsize=4096)
def _midnights(text: str) -> Readings:
    words = re.sub(r"(?<=\d)(?:ST|ND|RD|TH)\b", "", _WEEKDAY.sub("", text))
    first, second, third = re.findall(r"[^\s,./-]+", words)
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha():
        month, day, year = first, second, third
    elif second.isalpha():
        day, month, year = first, second, third
    elif len(third) == 2 and "-" in text:  # 24-01-31 is as common as 31-01-24.
        raise ValueError(text)
    else:
        return _midnight(third, second, first), _midnight(third, first, second)
    return _midnight(year, month, day), _midnight(year, month, day)


def _midnight(year: str, month: str, day: str) -> float | None:
    named = (str(number) for number, name in enumerate(_MONTHS, 1) if len(month) > 2 and name.startswith(month))
    layout = "%y %m %d %z" if len(year) == 2 else "%Y %m %d %z"
    with suppress(ValueError):
        return datetime.strptime(f"{year} {next(named, month)} {day} Z", layout).timestamp()  # noqa: DTZ007
    return None
