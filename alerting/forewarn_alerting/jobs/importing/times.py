"""Times as sacct prints them, or as a spreadsheet has spelled them since."""

import re
import time
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from forewarn_alerting.series.files.dates import parse_date
from forewarn_alerting.series.files.times import MILLISECONDS_FROM, MILLISECONDS_UNTIL
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.repeated_hour import HOUR

_FIX = "run sacct with SLURM_TIME_FORMAT=%s, or write times like 2025-01-31T12:00:00"
_ZONE = re.compile(r":\d\d(?:[.,]\d+)?\s*(?:[AP]M\s*)?(?:Z|UTC|GMT|[-+]\d)", re.IGNORECASE)
_EITHER_ORDER = re.compile(r"(?<![\d/-])\d\d?[/-]\d\d?[/-]\d\d")


@lru_cache(maxsize=4096)
def epoch_seconds(text: str) -> int | None:
    """Read a cell that has the shape of a time. With no zone it is local, as in Slurm. Raises BadValueError."""
    if text.isdecimal() and len(text) < 20 and (number := int(text)) < MILLISECONDS_UNTIL:
        return (number // 1000 if number >= MILLISECONDS_FROM else number) or None
    if ":" not in text and not text.isdecimal():
        return None
    with suppress(ValueError, OverflowError, OSError):
        if not text.isdecimal() and (seconds := int(_moment(text).timestamp())) >= 0:
            return seconds or None
    # Rows are read one by one, and a guess from some would leave the others wrong or missing.
    doubt = "is not a time"
    if _EITHER_ORDER.search(text):
        doubt = "is in a form in which other rows could have the day or the month first"
    raise BadValueError(f"`{text[:60]}` {doubt}", _FIX)


def _moment(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    seconds, _ = parse_date(text)  # With dots, the day comes first everywhere.
    if seconds is None or _EITHER_ORDER.search(text):
        raise ValueError(text)
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment if _ZONE.search(text) else moment.replace(tzinfo=None)


@lru_cache(maxsize=4096)
def clocks_back_at(text: str) -> int | None:
    """If a time has no zone and is in the hour that comes twice, give the moment between the two."""
    if ":" not in text or (first := epoch_seconds(text)) is None:
        return None
    offset = time.localtime(first).tm_gmtoff
    if time.localtime(first + HOUR).tm_gmtoff != offset - HOUR or _moment(text).tzinfo:
        return None
    return first + bisect_left(range(first, first + HOUR), True, key=lambda at: time.localtime(at).tm_gmtoff != offset)
