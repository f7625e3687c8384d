"""Numbers, with a decimal point or comma. The file as a whole settles which."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.files.errors import LineError
from forewarn_alerting.series.files.table import Column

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
    """Give each row's value, and whether it has one."""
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
