"""Reading a date and time, in ISO 8601 or as people and spreadsheets spell it."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from enum import Enum
from functools import lru_cache

# In seconds this is the year 5138, and in milliseconds 1973.
MILLISECONDS_FROM = 1e11
MILLISECONDS_UNTIL = 1e13
MAX_LENGTH = 80

# Dates are matched with a space in place of each separator.
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y")
_IGNORED = re.compile(
    r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*"
    r"|(?<=\d)(?:ST|ND|RD|TH)\b"
    r"|(?<=JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]+"
)
_CLOCK = re.compile(
    r"(?:(?<=\d)T|\bAT |\b)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?:(?P<half>[AP])\.?M\.?)?\s*"
    r"(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hours>1[0-4]|0?\d):?(?P<zone_minutes>[0-5]\d)?(?: [A-Z]{3,5})?)?"
    r"(?![\w:])"
)


class DateOrder(Enum):
    """How to read a date such as 01/02/2025. Each value is the `strptime` formats to try."""

    DAY_FIRST = ("%d %m %Y", "%d %m %y")
    MONTH_FIRST = ("%m %d %Y", "%m %d %y")


def parse_date(text: str, order: DateOrder = DateOrder.DAY_FIRST) -> datetime | None:
    """Return the time, which is naive if the text has no zone, or None if the text is not a date."""
    if len(text) > MAX_LENGTH:
        return None
    text = text.upper()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    clock = _CLOCK.search(text)
    day = _parse_day(_CLOCK.sub(" ", text, count=1), order)
    if day is None:
        return None
    try:
        return datetime.combine(day, _parse_clock(clock) if clock else time())
    except ValueError:
        return None


def _parse_clock(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            raise ValueError(clock[0])
        hour = hour % 12 + (12 if clock["half"] == "P" else 0)
    zone = "Z" if clock["utc"] else ""
    if clock["sign"]:
        zone = f"{clock['sign']}{clock['zone_hours']:0>2}:{clock['zone_minutes'] or '00'}"
    return time.fromisoformat(f"{hour:02}{clock['rest']}{zone}")


@lru_cache(maxsize=4096)
def _parse_day(text: str, order: DateOrder) -> date | None:
    words = " ".join(re.findall(r"[^\s,./-]+", _IGNORED.sub("", text)))
    if "-" in text and re.fullmatch(r"\d\d? \d\d? \d\d", words):  # 24-01-31 is as common as 31-01-24.
        return None
    for layout in (*order.value, *_UNAMBIGUOUS_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(words, layout).date()  # noqa: DTZ007
    return None
