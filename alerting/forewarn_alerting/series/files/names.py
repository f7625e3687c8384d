"""What columns and series are called, by people and in Grafana's exports."""

import re

from forewarn_alerting.offline.rule_tests.notation import parse_series
from forewarn_alerting.series.files.errors import LineError
from forewarn_alerting.series.labels import NAME
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

WIDE_LABELS = ("node", "job_id", "cluster", "label")
METRIC_NAME = re.compile(r"[A-Za-z_:][A-Za-z0-9_:]*")

_FIXED = {name.replace("_", ""): name for name in ("timestamp", "metric", "value", *WIDE_LABELS)}
_OF_A_QUERY = re.compile(r"Value #(\w+)")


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
