"""How a test spells the values of a series."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_NUMBER = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|nan))"
_RUN = re.compile(rf"([-+]?{_NUMBER}|_|stale)(?:([-+]{_NUMBER})?x(\d{{1,18}}))?", re.ASCII)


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


def histograms_refused() -> BadValueError:
    return BadValueError("native histograms are not supported", "use plain series, or test this rule with promtool")


def _number(text: str) -> float:
    # As in PromQL, a whole number that starts with 0 is octal.
    return float(int(text, 8)) if re.fullmatch(r"[-+]?0[0-7]{1,21}", text) else float(text)
