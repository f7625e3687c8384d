"""How much a page shows: which span of the past, and which part of a long list."""

import math
import time
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from forewarn_common.durations import DAY
from forewarn_common.text import counted, shorten
from forewarn_insights.rendering import day
from forewarn_insights.web.request import NotFoundError, PageRequest

DEFAULT_DAYS = 7
MAX_DAYS = 366
PERIOD = ("days", "until")
"""The parameters that `period_of` reads."""

T = TypeVar("T")


class Period(NamedTuple):
    days: int
    since: float
    until: float
    """Infinite if it reaches the present."""

    @property
    def last_day(self) -> str:
        """The parameter `until` that gives this period."""
        return day(self.until) if self.until < math.inf else ""

    @property
    def words(self) -> str:
        days = counted(self.days, "day").removeprefix("1 ")
        return f"the {days} up to {self.last_day}" if self.last_day else f"the last {days}"


def period_of(request: PageRequest) -> Period:
    days, last_day = request.params["days"].strip() or str(DEFAULT_DAYS), request.params["until"].strip()
    if not (days.isdecimal() and len(days) < 4 and 1 <= int(days) <= MAX_DAYS):
        raise NotFoundError(f"A page covers from 1 to {MAX_DAYS} days, so `days` cannot be “{shorten(days)}”.")
    try:
        until = time.mktime(time.strptime(f"{last_day} 23:59:59", "%Y-%m-%d %H:%M:%S")) if last_day else math.inf
    except (OverflowError, ValueError):
        raise NotFoundError(f"“{shorten(last_day)}” is not a date. Write `until` like 2026-03-01.") from None
    return Period(int(days), min(until, request.now) - int(days) * DAY, until if until < request.now else math.inf)


def day_showing(moment: float, now: float) -> str:
    """Return the parameter `until` with which a page covers a moment, and the day after it."""
    return day(moment + DAY) if moment < now - (DEFAULT_DAYS - 1) * DAY else ""


class Paged(NamedTuple, Generic[T]):
    shown: Sequence[T]
    total: int
    current: int
    last: int


def paged(request: PageRequest, items: Sequence[T], size: int) -> Paged[T]:
    number, last = request.params["page"], max(math.ceil(len(items) / size), 1)
    current = min(max(int(number[:9]) if number.isdecimal() else 1, 1), last)
    return Paged(items[(current - 1) * size :][:size], len(items), current, last)
