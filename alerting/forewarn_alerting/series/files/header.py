"""Finding a series file's header, and reading its separator and column names, Grafana's included."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from forewarn_alerting.series.expressions import parse_series
from forewarn_alerting.series.labels import NAME
from forewarn_common.problems import BadValueError, LineError
from forewarn_common.text import shorten

SEARCHED_LINES = 100
SEPARATORS = ",;\t| "

_FORMS = "name the columns `metric,timestamp,value` and labels, or `timestamp`, labels such as `node`, and metrics"

WIDE_LABELS = ("node", "job_id", "cluster", "label")
METRIC_NAME = re.compile(r"[A-Za-z_:][A-Za-z0-9_:]*")

_FIXED = {name.replace("_", ""): name for name in ("timestamp", "metric", "value", *WIDE_LABELS)}
_OF_A_QUERY = re.compile(r"Value #(\w+)")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    """As written."""
    names: list[str]
    """Empty for a column with no name."""

    @property
    def is_long(self) -> bool:
        return "metric" in self.names

    @property
    def has_subject(self) -> bool:
        return "node" in self.names or "job_id" in self.names

    @property
    def label_columns(self) -> list[str]:
        """Those that tell one row's series from another's, `metric` included."""
        if self.is_long:
            return [name for name in self.names if name not in ("", "timestamp", "value")]
        return [name for name in self.names if name in WIDE_LABELS]

    @property
    def value_columns(self) -> list[str]:
        """In a wide file, some may turn out to hold text."""
        return ["value"] if self.is_long else [n for n in self.names if n not in ("", "timestamp", *WIDE_LABELS)]


def find_header(lines: Iterator[str]) -> tuple[Header, Iterator[str]]:
    """Return the header, and the lines under it. Those above it are titles."""
    top = list(islice(lines, SEARCHED_LINES))
    if not (header := max(_candidates(top), key=lambda header: _likelihood(header, top), default=None)):
        for number, line in enumerate(top, 1):
            if line.strip():
                cause = f"no header has the column `timestamp` or `Time`; the file starts `{shorten(line.strip())}`"
                raise LineError(number, cause, _FORMS)
        raise LineError(None, "is empty", _FORMS)
    if cause := _missing_column(header):
        raise LineError(header.line, cause, _FORMS)
    _check_names(header)
    _check_titles(header, top[: header.line - 1])
    return header, chain(top[header.line :], lines)


def _candidates(top: list[str]) -> Iterator[Header]:
    separators = SEPARATORS
    for number, line in enumerate(top, 1):
        if declared := re.match(r'(?i)"?sep=(.)', line):
            separators = declared[1] + SEPARATORS
        for separator in separators if "time" in line.lower() else ():
            if len(cells := _cells(line, separator)) > 1 and any(map(is_time, cells)):
                yield Header(number, separator, cells, column_names(cells))
                break


def _likelihood(header: Header, top: list[str]) -> tuple[bool, bool, bool]:
    """A title such as "Load over time" reads as a header too, but has no row under it."""
    rows = (_cells(line, header.separator) for line in top[header.line :])
    has_row = _is_row(header, next(filter(any, rows), []))
    return (
        not _missing_column(header),
        has_row or header.separator != " ",
        header.is_long or header.has_subject or has_row,
    )


def _is_row(header: Header, cells: list[str]) -> bool:
    return len(cells) == len(header.cells) and bool(re.search(r"\d", cells[header.names.index("timestamp")]))


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except (csv.Error, ValueError):
        return []


def _missing_column(header: Header) -> str:
    if header.is_long:
        return "" if "value" in header.names else "there is a column `metric` but no `value`"
    return "" if header.value_columns else "no column holds a metric"


def _check_names(header: Header) -> None:
    seen = set()
    for name in filter(None, header.names):
        if name in seen:
            raise LineError(header.line, f"two columns are called `{shorten(name)}`", "rename or remove one")
        if not header.is_long:
            series_named(name, header.line)
        elif not METRIC_NAME.fullmatch(name) or name == NAME or ":" in name:
            cause = f"`{shorten(name)}` cannot be the name of a label"
            raise LineError(header.line, cause, "use letters, digits and _, and no digit first")
        seen.add(name)


def _check_titles(header: Header, titles: list[str]) -> None:
    column = header.names.index("timestamp")
    for number, line in enumerate(titles, 1):
        cells = _cells(line, header.separator)
        is_filled = sum(map(bool, cells)) >= min(3, len(header.cells))
        if len(cells) == len(header.cells) and cells[column][:1].isdigit() and is_filled:
            cause = f"a row of data stands above the header, which is on line {header.line}"
            raise LineError(number, cause, "move the header to the top")


def is_time(cell: str) -> bool:
    return _letters(cell) in ("timestamp", "time")


def column_names(cells: list[str]) -> list[str]:
    """One of the cells must be the time's."""
    time = max(filter(is_time, cells), key=lambda cell: _letters(cell) == "timestamp")

    def name_of(cell: str) -> str:
        if cell == time:
            return "timestamp"
        if "{" in cell:
            return cell
        # Case matters in other names, unless they are words with spaces or have the capitals that the time's has too.
        styles = (str.upper, str.title, str.capitalize)
        is_styled = any(style(cell) == cell and (" " in cell or style(time) == time) for style in styles)
        plain = _OF_A_QUERY.sub(r"value_\1", cell)
        return _FIXED.get(_letters(cell)) or re.sub(r"[\s-]+", "_", plain.lower() if is_styled else plain)

    return _from_grafana(cells, list(map(name_of, cells)))


def series_named(text: str, line: int) -> dict[str, str]:
    """Read a metric's name, with or without labels. Like Grafana, call a series that has only labels `value`."""
    try:
        labels = {NAME: "value"} | parse_series(text)
    except BadValueError:
        labels = {NAME: ""}
    if not METRIC_NAME.fullmatch(labels[NAME]) or labels[NAME] == NAME:
        fix = 'write it like `used` or `used{node="n1"}`; in Grafana, set the query\'s legend to Verbose'
        raise LineError(line, f"`{shorten(text)}` cannot be the name of a metric", fix)
    return labels


def _from_grafana(cells: list[str], names: list[str]) -> list[str]:
    """Its tables have `__name__` and `Value #A`, and its series as rows have `Series`."""
    of_queries = [name for cell, name in zip(cells, names, strict=True) if _OF_A_QUERY.fullmatch(cell)]
    if len(of_queries) == 1 and "value" not in names:
        names = ["value" if name in of_queries else name for name in names]
    if "metric" in names or "value" not in names:
        return names
    aliases = (NAME,) if "node" in names or "job_id" in names else (NAME, "series")
    return ["metric" if name.lower() in aliases else name for name in names]


def _letters(cell: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", cell.lower())
