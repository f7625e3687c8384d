"""The timestamp column: epoch numbers or dates. The file as a whole settles the order of day and month."""

import re

import numpy as np

from forewarn_alerting.series.files.dates import parse_date
from forewarn_alerting.series.files.numbers import Floats, parse_number
from forewarn_alerting.series.files.table import Column

# In seconds this is the year 5138, and in milliseconds 1973.
MILLISECONDS_FROM = 1e11
MILLISECONDS_UNTIL = 1e13
# A spreadsheet's count of days, from 2000 to 2050.
SERIAL_DAYS = (36526, 54789)

_FIX = "write epoch seconds, or ISO 8601 such as `2025-01-31T12:00:00Z`"
_NOT_PLAIN = re.compile(r"^(?![0-9]{10}(?:\.?[0-9]{3})?$)", re.MULTILINE)
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?")


def parse_times(column: Column, mark: str) -> Floats:
    cells = column.cells()
    if not _NOT_PLAIN.search(column.text):  # Nearly every file, and several times faster.
        times = np.array(list(map(float, cells)))
        return np.where(times >= MILLISECONDS_FROM, times / 1000, times)
    distinct = list(dict.fromkeys(cells))
    if all(map(_COMPACT.fullmatch, distinct)):  # As epoch times, these would be before 1977 or after 2500.
        seconds = _dates({cell: f"{cell[:8]}T{cell[8:] or '00'}" for cell in distinct}, column)
    else:
        seconds = _epochs(distinct, column, mark)
        seconds |= _dates({cell: cell for cell in distinct if cell not in seconds}, column)
    return np.array([seconds[cell] for cell in cells])


def _epochs(cells: list[str], column: Column, mark: str) -> dict[str, float]:
    seconds = {}
    for cell in cells:
        if ":" in cell:
            continue
        try:
            number = float(cell) if cell.isdigit() else parse_number(cell, mark)
        except ValueError:
            continue
        if not 0 <= number < MILLISECONDS_UNTIL:
            raise column.error(cell, "is neither epoch seconds nor milliseconds", _FIX)
        if ("e" in cell or "E" in cell) and len(re.split("[eE]", cell)[0]) <= 7 and number > 1e6:
            raise column.error(cell, "has lost digits, as a spreadsheet shortens long numbers", _FIX)
        seconds[cell] = number / 1000 if number >= MILLISECONDS_FROM else number
    if seconds and all(SERIAL_DAYS[0] <= time < SERIAL_DAYS[1] for time in seconds.values()):
        raise column.error(next(iter(seconds)), "could be seconds or a spreadsheet's count of days", _FIX)
    return seconds


def _dates(texts: dict[str, str], column: Column) -> dict[str, float]:
    readings = {}
    for cell, text in texts.items():
        readings[cell] = both = parse_date(text)
        if both == (None, None):
            raise column.error(cell, "is not a time" if cell else "is empty", f"{_FIX}; give a zone as an offset")
    day_first = next((cell for cell, (_, other) in readings.items() if other is None), None)
    month_first = next((cell for cell, (other, _) in readings.items() if other is None), None)
    if day_first and month_first:
        line = column.lines[column.cells().index(day_first)]
        raise column.error(month_first, f"has the month first, but `{day_first}` on line {line} has the day", _FIX)
    if not day_first and not month_first and (unsure := next((c for c, (a, b) in readings.items() if a != b), None)):
        raise column.error(unsure, "could have the day or the month first, and no other row settles it", _FIX)
    return {cell: time for cell, both in readings.items() if (time := both[bool(month_first)]) is not None}
