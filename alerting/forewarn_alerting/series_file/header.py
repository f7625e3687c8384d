"""Finding the header, and what it says of the separator and the columns."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from forewarn_alerting.labels import NAME
from forewarn_alerting.series_file.errors import LineError
from forewarn_common.text import shorten

SEARCHED_LINES = 100
SEPARATORS = ",;\t| "
WIDE_LABELS = ("node", "job_id", "cluster", "label")
METRIC_NAME = re.compile(r"[A-Za-z_:][A-Za-z0-9_:]*")

_FIXED = ("timestamp", "metric", "value", *WIDE_LABELS)
_FORMS = "name the columns `metric,timestamp,value` and labels, or `timestamp`, `node` or `job_id`, and metrics"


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
    def label_columns(self) -> list[str]:
        """Those that tell one row's series from another's, `metric` included."""
        if self.is_long:
            return [name for name in self.names if name not in ("", "timestamp", "value")]
        return [name for name in self.names if name in WIDE_LABELS]

    @property
    def value_columns(self) -> list[str]:
        return ["value"] if self.is_long else [n for n in self.names if n not in ("", "timestamp", *WIDE_LABELS)]


def find_header(lines: Iterator[str]) -> Header:
    """Consume lines up to the header. Those above it are titles."""
    separators, titles = SEPARATORS, dict[int, str]()
    nearest: LineError | None = None
    for number, line in enumerate(islice(lines, SEARCHED_LINES), 1):
        if declared := re.match(r'(?i)"?sep=(.)', line):
            separators = declared[1] + SEPARATORS
        for separator in separators:
            cells = _cells(line, separator)
            if "timestamp" not in map(_fixed_name, cells) or len(cells) < 2:
                continue
            header = Header(number, separator, cells, _names(cells))
            if cause := _missing_column(header):  # A title can have the word in it, so look further.
                nearest = LineError(number, cause, _FORMS)
                break
            _check_names(header)
            _check_titles(header, titles)
            return header
        if line.strip():
            titles[number] = line
    if nearest or not titles:
        raise nearest or LineError(None, "is empty", _FORMS)
    number, line = next(iter(titles.items()))
    raise LineError(number, f"no header has the column `timestamp`; the file starts `{shorten(line.strip())}`", _FORMS)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except (csv.Error, ValueError):
        return []


def _fixed_name(cell: str) -> str | None:
    letters = re.sub(r"[\s_\ufeff-]", "", cell.lower())
    return next((name for name in _FIXED if name.replace("_", "") == letters), None)


def _names(cells: list[str]) -> list[str]:
    # Case matters in other names, unless they are words with spaces or have the capitals that `timestamp` has too.
    timestamp = next(cell for cell in cells if _fixed_name(cell) == "timestamp")

    def is_styled(cell: str) -> bool:
        styles = (str.upper, str.title, str.capitalize)
        return any(style(cell) == cell and (" " in cell or style(timestamp) == timestamp) for style in styles)

    plain = (cell.lower() if is_styled(cell) else cell for cell in cells)
    return [_fixed_name(cell) or re.sub(r"[\s-]+", "_", cell) for cell in plain]


def _missing_column(header: Header) -> str:
    if header.is_long:
        return "" if "value" in header.names else "there is a column `metric` but no `value`"
    if "node" not in header.names and "job_id" not in header.names:
        return "there is no column `metric`, `node` or `job_id`"
    return "" if header.value_columns else "no column holds a metric"


def _check_names(header: Header) -> None:
    seen = set()
    for name in filter(None, header.names):
        if name in seen:
            raise LineError(header.line, f"two columns are called `{shorten(name)}`", "rename or remove one")
        if not METRIC_NAME.fullmatch(name) or name == NAME or (header.is_long and ":" in name):
            cause = f"`{shorten(name)}` cannot be the name of a {'label' if header.is_long else 'metric'}"
            raise LineError(header.line, cause, "use letters, digits and _, and no digit first")
        seen.add(name)


def _check_titles(header: Header, titles: dict[int, str]) -> None:
    column = header.names.index("timestamp")
    for number, line in titles.items():
        cells = _cells(line, header.separator)
        if len(cells) == len(header.cells) and cells[column][:1].isdigit() and sum(map(bool, cells)) > 2:
            cause = f"a row of data stands above the header, which is on line {header.line}"
            raise LineError(number, cause, "move the header to the top")
