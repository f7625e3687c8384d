"""Which metrics a template's queries may read. They are often put together as it renders, so this guesses widely."""

import re
from collections.abc import Iterable
from contextlib import suppress

from forewarn_alerting.series.embedded.storage import LOOKBACK
from forewarn_alerting.series.expressions import metric_names
from forewarn_common.durations import parse_duration
from forewarn_common.problems import BadValueError

_NOT_METRICS = re.compile(r"%[-+#.\d]*\w|\{[^{}]*\}|\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)")
_NAME = re.compile(r"(?<![\w:.])[A-Za-z_:][\w:]*+(?!\s*\()", re.ASCII)


def expressions_to_keep(literals: Iterable[str]) -> tuple[str, ...]:
    """Give an expression for each word that could be a metric, reaching as far back as any of the queries could."""
    text = _NOT_METRICS.sub(" ", " ; ".join(literals))
    reach = max(round(LOOKBACK), _longest(r"\[\s*(\w+)", text)) + _longest(r"\boffset\s+(\w+)", text)
    expressions = []
    for name in sorted(set(_NAME.findall(text)) - {"and", "or", "unless", "offset", "bool"}):
        with suppress(BadValueError):
            if metric_names(expr := f"last_over_time({name}[{reach}s])"):
                expressions.append(expr)
    return tuple(expressions)


def _longest(pattern: str, text: str) -> int:
    longest = 0
    for duration in re.findall(pattern, text):
        with suppress(BadValueError):
            longest = max(longest, round(parse_duration(f"{duration}s" if duration.isdigit() else duration)))
    return longest
