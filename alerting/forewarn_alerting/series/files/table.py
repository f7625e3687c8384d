"""A series file's lines, and the rows under its header as columns."""

import csv
import io
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from forewarn_alerting.series.files.header import Header
from forewarn_common.files import read_compressed_text
from forewarn_common.problems import LineError
from forewarn_common.text import counted, shorten

MAX_CELLS = 50_000_000
_CELLS_IN_BATCH = 20_000

MAX_BYTES = 256 << 20
MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 1_000_000

_SPLIT_IT = "check that this is the right file, or cut it down to fewer series or a shorter time"

_WHOLE = re.compile(r"(\d+)[.,]0+")
_WITH_POINT = re.compile(r"\d+[.,]\w+")


@dataclass(frozen=True)
class Column:
    name: str
    text: str
    """One cell a line. As one string it is small, and can be searched whole."""
    lines: Sequence[int]
    """Each row's line in the file."""

    def cells(self) -> list[str]:
        return self.text.split("\n")

    def line_at(self, position: int) -> int:
        return self.lines[self.text.count("\n", 0, position)]

    def error(self, cell: str, fault: str, fix: str) -> LineError:
        """Blame the first row that has this cell."""
        subject = f"`{shorten(cell)}`" if cell else "the cell"
        return LineError(self.lines[self.cells().index(cell)], f"{self.name}: {subject} {fault}", fix)


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    """The timestamps and values."""
    keys: list[tuple[str, ...]]
    """Each distinct combination of the label columns' cells."""
    key_of_row: "array[int]"
    lines: "array[int]"


def read_table(lines: Iterator[str], header: Header, max_series: int) -> Table:
    numbers, key_of_row = array("q"), array("q")
    keys: dict[tuple[str, ...], int] = {}
    parts: dict[str, list[str]] = {name: [] for name in ("timestamp", *header.value_columns)}
    rows, width = _rows(lines, header, numbers), len(header.names)
    while batch := list(islice(rows, _CELLS_IN_BATCH // width + 1)):
        if len(numbers) * width > MAX_CELLS:
            raise LineError(None, f"has more than the limit of {MAX_CELLS:,} cells", _SPLIT_IT)
        cells = dict(zip(header.names, zip(*batch, strict=True), strict=True))
        for name, texts in parts.items():
            texts.append(_joined(cells[name]))
        labels = zip(*(map(str.strip, cells[name]) for name in header.label_columns), strict=True)
        key_of_row.extend([keys.setdefault(key, len(keys)) for key in list(labels) or [()] * len(batch)])
        check_series_count(len(keys) * len(header.value_columns), max_series)
    if not numbers:
        raise LineError(header.line, "there are no rows under the header", "check that this is the right file")
    columns = {name: Column(name, "\n".join(parts.pop(name)), numbers) for name in list(parts)}
    return Table(columns, list(keys), key_of_row, numbers)


def check_series_count(count: int, limit: int) -> None:
    if count > limit:
        raise LineError(None, f"has more than the limit of {limit:,} series", _SPLIT_IT)


def _joined(cells: tuple[str, ...]) -> str:
    text = "\n".join(map(str.strip, cells))
    return text if text.count("\n") < len(cells) else "\n".join(cell.strip().replace("\n", "\\n") for cell in cells)


def _rows(lines: Iterator[str], header: Header, numbers: "array[int]") -> Iterator[list[str]]:
    """Return the rows of data, all as wide as the header, and add their lines to `numbers`."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, time = len(header.names), header.names.index("timestamp")
    has_unnamed, line = "" in header.names, header.line + 1
    try:
        for row in reader:
            is_plain = len(row) == width and not has_unnamed and row[time][:1].isdigit()
            if is_plain or _is_data(row, header, line):
                numbers.append(line)
                yield row if is_plain else (row + [""] * width)[:width]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        fix = 'close the quote right before the separator, and write a quote inside a cell as ""'
        raise LineError(line, f"not valid CSV: {error}", fix) from None


def _is_data(row: list[str], header: Header, line: int) -> bool:
    cells = [cell.strip().lstrip("\ufeff") for cell in row]
    # Files that were joined repeat their header.
    if not any(cells) or cells == header.cells:
        return False
    if any(cells[len(header.names) :]) or any(header.names[len(cells) :]):
        cause = f"the row has {counted(len(cells), 'cell')}, and the header has {len(header.names)}"
        if len(cells) > len(header.names):
            raise LineError(line, cause, f"put quotes around a cell that has {header.separator!r} in it")
        raise LineError(line, cause, "add the missing cells, even if empty, or remove the line if it is not data")
    for number, (name, cell) in enumerate(zip(header.names, cells, strict=False), 1):
        if cell and not name:
            cause = f"`{shorten(cell)}` is in column {number}, which has no name"
            raise LineError(line, cause, "name the column in the header, or remove it")
    return True


def read_lines(path: Path) -> Iterator[str]:
    """Return a series file's lines, once it is known to be text within the limits."""
    text = read_compressed_text(path, MAX_BYTES)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(line, "has a NUL byte, so it is damaged or is not text", "save it as CSV, not as a workbook")
    if text.count("\n") > MAX_LINES:
        raise LineError(None, f"has more than the limit of {MAX_LINES:,} lines", _SPLIT_IT)
    raw = text.encode()
    if max(map(len, io.BytesIO(raw)), default=0) > MAX_LINE_LENGTH:
        raise LineError(None, f"has a line of more than the limit of {MAX_LINE_LENGTH:,} bytes", _SPLIT_IT)
    return io.TextIOWrapper(io.BytesIO(raw), "utf-8")  # A StringIO would take four bytes a character.


def merge_spellings(table: Table, label_columns: Sequence[str]) -> Table:
    """Join the rows whose `job_id` or `label` differs only in how it is written."""
    if not label_columns:
        return table
    columns: dict[str, Sequence[str]] = dict(zip(label_columns, zip(*table.keys, strict=True), strict=True))
    for name in columns.keys() & {"job_id", "label"}:
        columns[name] = _whole_numbers(columns[name])
    if "label" in columns:
        columns["label"] = _in_commonest_spelling(columns["label"], Counter(table.key_of_row))
    keys: dict[tuple[str, ...], int] = {}
    places = [keys.setdefault(key, len(keys)) for key in zip(*columns.values(), strict=True)]
    if len(keys) == len(places):
        return replace(table, keys=list(keys))
    return replace(table, keys=list(keys), key_of_row=array("q", map(places.__getitem__, table.key_of_row)))


def _whole_numbers(cells: Sequence[str]) -> Sequence[str]:
    # Beside `12.1` or `12.batch`, `12.0` is a job's step.
    if any(_WITH_POINT.fullmatch(cell) and not _WHOLE.fullmatch(cell) for cell in set(cells)):
        return cells
    return [whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell for cell in cells]


def _in_commonest_spelling(cells: Sequence[str], rows_by_key: Counter[int]) -> list[str]:
    rows: Counter[str] = Counter()
    for key, cell in enumerate(cells):
        rows[cell] += rows_by_key[key]
    folded = {cell: unicodedata.normalize("NFKC", cell).casefold() for cell in rows}
    chosen = {folded[cell]: cell for cell in sorted(rows, key=lambda cell: (rows[cell], cell))}
    return [chosen[folded[cell]] for cell in cells]
