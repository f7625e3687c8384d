"""How a test spells a series, its values and a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import promql_parser as promql

from forewarn_alerting.series.labels import NAME
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_NUMBER = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|nan))"
_RUN = re.compile(rf"([-+]?{_NUMBER}|_|stale)(?:([-+]{_NUMBER})?x(\d{{1,18}}))?", re.ASCII)
_SERIES = re.compile(r"([A-Za-z_:][A-Za-z0-9_:]*)?\s*(?:\{(.*)\})?", re.DOTALL)
_LABEL = re.compile(r"""\s*([A-Za-z_]\w*)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)\s*(?:,\s*|$)""", re.ASCII)


@dataclass(frozen=True)
class Run:
    """`count` values from position `start` on. It is expanded only as far as a test looks."""

    start: int
    count: int
    first: float | None
    """None marks the series stale."""
    step: float = 0.0

    def expand(self, last: int) -> Iterator[tuple[int, float | None]]:
        value = self.first
        for position in range(self.start, min(self.start + self.count, last + 1)):
            yield position, value
            # Added up and not multiplied, to round as promtool does.
            value = value + self.step if value is not None and self.step else value


def parse_values(text: str) -> tuple[Run, ...]:
    if "{{" in text:
        raise histograms_refused()
    runs, position = [], 0
    for word in text.split():
        match = _RUN.fullmatch(word)
        if match is None or (match[1] == "_" and match[2]) or (match[1] == "stale" and match[3]):
            fix = "separate values with spaces, and write each like `1.5`, `7x3`, `10+5x3`, `_`, `_x3` or `stale`"
            raise BadValueError(f"`{shorten(word)}` is not a value or a run of values", fix)
        first, step, repeats = match.groups()
        if first == "_":
            position += int(repeats or 1)
            continue
        count = int(repeats or 0) + 1
        runs.append(Run(position, count, None if first == "stale" else _number(first), _number(step or "0")))
        position += count
    return tuple(runs)


def parse_series(text: str) -> dict[str, str]:
    """Read `name{label="value"}`. Either part may be left out."""
    error = BadValueError(f"`{shorten(text)}` is not a series", 'write it like `hpc_node_up{node="n1"}`')
    series = _SERIES.fullmatch(text.strip())
    if series is None:
        raise error
    labels, pairs, position = {NAME: series[1]} if series[1] else {}, (series[2] or "").strip(), 0
    while position < len(pairs):
        pair = _LABEL.match(pairs, position)
        if pair is None:
            raise error
        if pair[1] in labels:
            raise BadValueError(f"the series has the label `{pair[1]}` twice", "keep one")
        labels[pair[1]], position = _unquoted(pair[2]), pair.end()
    return labels


def histograms_refused() -> BadValueError:
    return BadValueError("native histograms are not supported", "use plain series, or test this rule with promtool")


def _number(text: str) -> float:
    # As in PromQL, a whole number that starts with 0 is octal.
    return float(int(text, 8)) if re.fullmatch(r"[-+]?0[0-7]{1,21}", text) else float(text)


def _unquoted(literal: str) -> str:
    if literal[0] == "`" or "\\" not in literal:
        return literal[1:-1]
    try:
        parsed = promql.parse(literal)
    except ValueError:
        raise BadValueError(f"{shorten(literal)} has an unknown escape", "write a backslash as `\\\\`") from None
    assert isinstance(parsed, promql.StringLiteral)
    return parsed.val
