"""Columns of numbers and times. The whole file decides the decimal mark, and the order of day and month."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.files.dates import MILLISECONDS_FROM, MILLISECONDS_UNTIL, DateOrder, parse_date
from forewarn_alerting.series.files.table import Column
from forewarn_common.problems import LineError

Floats = NDArray[np.float64]

_MISSING = frozenset(("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "undefined"))
_FIRST_CHARACTERS = 10_000
_SPACES = " \xa0\u202f'\u2019"
_OTHER = {".": ",", ",": "."}
# By decimal mark. The other mark, like a space, may only group thousands.
_FORMS = {
    mark: rf"[-+\u2212]?(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    for mark, other in _OTHER.items()
}
_PATTERNS = {mark: re.compile(rf"{form}|[-+]?(?i:inf|infinity|nan)") for mark, form in _FORMS.items()}
_NUMBER = rf"(?=.*\d)(?:{_FORMS['.']}|{_FORMS[',']})"
_ANY_NUMBER = re.compile(rf"^(?:{_NUMBER}|[-+]?(?i:inf|infinity|nan))$", re.MULTILINE)
_QUANTITY = re.compile(rf"[$\u20ac\xa3]?{_NUMBER}\D*")
_TO_PYTHON = {mark: str.maketrans(f"{mark}\u2212", ".-", other + _SPACES) for mark, other in _OTHER.items()}

# A spreadsheet's count of days, from 2000 to 2050.
SERIAL_DAYS = (36526, 54789)

_FIX = "write epoch seconds, or ISO 8601 such as `2025-01-31T12:00:00Z`"
_NOT_PLAIN = re.compile(r"^(?![0-9]{10}(?:\.?[0-9]{3})?$)", re.MULTILINE)
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?")


def decimal_mark(columns: Collection[Column]) -> str:
    if not any("," in column.text or re.search(r"\.\d{3}\.", column.text) for column in columns):
        return "."
    point, comma = (_first(rf"(?!{_FORMS[_OTHER[mark]]}$){_FORMS[mark]}", columns) for mark in ".,")
    if point and comma:
        cause = f"`{comma[1]}` has a decimal comma, but `{point[1]}` on line {point[0]} has a decimal point"
        raise LineError(comma[0], cause, "write all numbers with a decimal point, and no mark between thousands")
    if not point and not comma and (unsure := _first(r"[-+\u2212]?\d+,\d{3}", columns)):
        line, cell = unsure
        cause = f"`{cell}` could be {cell.replace(',', '.')} or {cell.replace(',', '')}, and no other number settles it"
        raise LineError(line, cause, "write numbers with a decimal point, and no mark between thousands")
    return "," if comma else "."


def holds_text(column: Column) -> bool:
    """A slip among numbers makes no text of them, and nor do units: both are to be reported."""
    if _ANY_NUMBER.search(column.text):
        # Some names are numbers, as a rack's or a job's can be. The first rows tell whether most are.
        first = set(column.text[:_FIRST_CHARACTERS].split("\n")) - _MISSING
        return 2 * sum(not (_ANY_NUMBER.match(cell) or _QUANTITY.fullmatch(cell)) for cell in first) > len(first) + 1
    return not all(_QUANTITY.fullmatch(cell) for cell in set(column.cells()) - _MISSING)


def parse_number(cell: str, mark: str) -> float:
    if not _PATTERNS[mark].fullmatch(cell):
        raise ValueError(cell)
    return float(cell.translate(_TO_PYTHON[mark]))


def parse_values(column: Column, mark: str) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each row's value, and whether it has one."""
    cells = column.cells()
    present = np.array([cell not in _MISSING for cell in cells])
    values = np.zeros(len(cells))
    values[present] = _floats([cell for cell in cells if cell not in _MISSING], column, mark)
    return values, present


def _floats(cells: list[str], column: Column, mark: str) -> list[float]:
    if _OTHER[mark] not in column.text and "_" not in column.text:
        with suppress(ValueError):  # Nearly every column, and several times faster.
            return list(map(float, cells if mark == "." else [cell.replace(",", ".") for cell in cells]))
    values = []
    for cell in cells:
        try:
            values.append(parse_number(cell, mark))
        except ValueError:
            fix = "write a number with no unit or %, or leave the cell empty"
            if _QUANTITY.fullmatch(cell):
                fix += "; in Grafana, turn off Formatted data"
            elif column.name != "value":
                fix += "; a label that can be a number needs a file with the columns `metric` and `value`"
            raise column.error(cell, "is not a number", fix) from None
    return values


def _first(pattern: str, columns: Collection[Column]) -> tuple[int, str] | None:
    """Find the line and text of a cell that matches."""
    for column in columns:
        if match := re.search(rf"^(?=.*\d){pattern}$", column.text, re.MULTILINE):
            return column.line_at(match.start()), match[0]
    return None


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
    """Read the whole column in each order of day and month, and take the order that fits every cell."""
    day_first = _dates_in_order(texts, DateOrder.DAY_FIRST)
    month_first = _dates_in_order(texts, DateOrder.MONTH_FIRST)
    for cell in texts:
        if cell not in day_first and cell not in month_first:
            raise column.error(cell, "is not a time" if cell else "is empty", f"{_FIX}; give a zone as an offset")
    needs_day_first = next((cell for cell in texts if cell not in month_first), None)
    needs_month_first = next((cell for cell in texts if cell not in day_first), None)
    if needs_day_first and needs_month_first:
        line = column.lines[column.cells().index(needs_day_first)]
        fault = f"has the month first, but `{needs_day_first}` on line {line} has the day"
        raise column.error(needs_month_first, fault, _FIX)
    if needs_month_first:
        return month_first
    if not needs_day_first and day_first != month_first:
        ambiguous = next(cell for cell in texts if day_first[cell] != month_first[cell])
        raise column.error(ambiguous, "could have the day or the month first, and no other row settles it", _FIX)
    return day_first


def _dates_in_order(texts: dict[str, str], order: DateOrder) -> dict[str, float]:
    """Return the epoch seconds of each cell that is a date in this order. No zone means UTC."""
    seconds = {}
    for cell, text in texts.items():
        if moment := parse_date(text, order):
            seconds[cell] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds
