"""One spelling for each job id and label, whatever a spreadsheet or a typist made of it."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from forewarn_alerting.series.files.table import Table

_WHOLE = re.compile(r"(\d+)[.,]0+")
_WITH_POINT = re.compile(r"\d+[.,]\w+")


def respelled(table: Table, label_columns: Sequence[str]) -> Table:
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
