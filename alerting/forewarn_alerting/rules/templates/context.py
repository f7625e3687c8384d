"""What a template can see beyond its own alert."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from forewarn_alerting.series.source import Vector


@dataclass(frozen=True)
class External:
    """Prometheus' `$externalLabels` and `$externalURL`."""

    labels: Mapping[str, str] = field(default_factory=dict)
    url: str = ""


@dataclass(frozen=True)
class Context:
    """One evaluation of one rule, which all of its templates share."""

    now: float = 0.0
    external: External = field(default_factory=External)
    answers: dict[str, Vector | str] = field(default_factory=dict)
    """By query, its result or why it has none."""


class UnansweredQueryError(Exception):
    """Rendering does no I/O. The caller adds this query to the context's answers, and renders again."""

    def __init__(self, expr: str) -> None:
        super().__init__(expr)
        self.expr = expr
