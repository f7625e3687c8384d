"""What an alert rule looks for. Threshold, forecast and model rules differ only in their condition."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import promql_parser as promql
from numpy.typing import NDArray

from forewarn_alerting.rules.state import Alerts, Breach
from forewarn_alerting.series.embedded.functions import COMPARISONS
from forewarn_alerting.series.embedded.storage import LabelFilter
from forewarn_alerting.series.expressions import Parts, may_have_label, parse_expression
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Source, Vector

NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Finding:
    """One series for which a condition holds."""

    labels: Labels
    value: float
    variables: Mapping[str, float | str] = field(default_factory=dict)
    """What templates get besides `$labels` and `$value`."""
    can_start: bool = True
    """False for a finding that keeps an alert going but is too weak to begin one."""
    since: float | None = None
    """When it began, if that is known. The rule's `for` then counts from there."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Texts that templates find in `$labels`, though they are no labels. Prometheus takes such a template as it is."""


class Prediction(NamedTuple):
    """Where one series is heading."""

    value: float
    probability: float
    time_left: float
    rate: float
    acceleration: float

    @property
    def eta(self) -> float:
        """The time left in whole seconds. 0 says that the limit is reached."""
        return max(round(self.time_left, 0), 1.0) if self.time_left else 0.0


class Condition(ABC):
    """The defaults are those of a condition that only asks its source about the present."""

    key = "expr"
    """The key of the rule under which `expressions` are written."""
    expressions: tuple[str, ...] = ()
    other_queries: tuple[str, ...] = ()
    """What it may ask of the source besides those."""
    history = 0.0
    """How many seconds of the expressions' past it looks at."""
    limit = math.nan
    """The value at which it alerts, if there is one."""
    model_name = ""
    """The built-in model that it reads, if any."""

    may_stall = False
    """Whether `find` can take long without waiting for the source."""
    needs_source = True
    """Whether `find` always fails while the source is down."""
    aggregates = False
    """Whether one finding can stand for several series of the first expression."""

    within = 0.0
    """How many seconds it looks ahead."""
    near: Mapping[Labels, Prediction] = {}
    """The predictions that are near enough to the limit to keep an alert going."""

    gauges: tuple[Gauge, ...] = ()
    """The metrics that `samples` has values of."""
    served_variables: Mapping[str, Gauge] = {}
    """The template variables that an exported rule looks up in those metrics."""
    fixed_variables: Mapping[str, str] = {}
    """The other template variables, each with the Go expression that stands for it in an exported rule."""

    @abstractmethod
    async def find(self, source: Source, now: float, wanted: LabelFilter | None = None) -> list[Finding]:
        """Return the series for which the condition holds. Raises QueryError if it cannot tell.

        A series that is not `wanted` is another condition's matter, and may be left out.
        """

    @abstractmethod
    async def values(self, source: Source, now: float) -> Vector:
        """Return every series that `find` has just compared with the limit, for a plot."""

    @abstractmethod
    def to_promql(self, served: Callable[[Gauge], str], is_active: str) -> str:
        """Write it for Prometheus. `served` selects a gauge, and `and {is_active}` keeps series that have an alert."""

    @property
    def latest(self) -> Mapping[Labels, Prediction]:
        return {}

    def may_have_label(self, name: str) -> bool:
        """Say whether a finding can have this label. In doubt, it can."""
        return any(_may_have_label(expr, name) for expr in self.expressions)

    def samples(self) -> Iterable[tuple[Gauge, Vector]]:
        """Return what the last `find` worked out, to be served as metrics."""
        return ()

    def past_of(self, labels: Labels) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the times and values that it remembers of a series."""
        return np.empty(0), np.empty(0)

    def needs_more_samples(self, breach: Breach, seconds_since: float) -> bool:
        """Say whether it is too soon to resolve a firing alert that was last found `seconds_since` ago."""
        return False

    def cannot_tell(self, breach: Breach) -> bool:
        """Say whether the last `find` left an alert out only for lack of data that does not come from the source."""
        return False

    def deduplicate(self, alerts: Alerts, now: float) -> Alerts:
        """Return the rule's alerts without those that another of them replaces."""
        return alerts

    def with_given_scores(self, query: str) -> "Condition":
        """Return the condition as a rule test needs it, with a model's scores read from `query`."""
        return self

    def take_over(self, old: "Condition") -> None:  # noqa: B027
        """Keep what the same rule knew before a reload."""

    def forget(self) -> None:  # noqa: B027
        """Drop what it remembers of the past, so that the next evaluation fetches it again."""

    def tolerate_gaps(self) -> None:  # noqa: B027
        """Never take a series to have ended because it has had no samples for long."""


class Threshold(Condition):
    """The plain Prometheus rule: every series that the expression returns is a finding."""

    def __init__(self, expr: str) -> None:
        self.expressions = (expr,)
        self.limit = _limit_of(expr)

    async def find(self, source: Source, now: float, wanted: LabelFilter | None = None) -> list[Finding]:
        vector = await source.instant(self.expressions[0], now)
        return [Finding(labels, value) for labels, value in vector.items()]

    async def values(self, source: Source, now: float) -> Vector:
        return await source.instant(self._compared, now)

    @cached_property
    def _compared(self) -> str:
        parts = Parts(self.expressions[0])
        compared, limit = _comparison_in(parts.tree)
        return (not math.isnan(limit) and parts.text_of(compared)) or self.expressions[0]

    def to_promql(self, served: Callable[[Gauge], str], is_active: str) -> str:
        return self.expressions[0]


# Parsed expressions are not kept, and a long one takes a tenth of a second to parse.
@lru_cache(maxsize=4096)
def _may_have_label(expr: str, name: str) -> bool:
    return may_have_label(parse_expression(expr), name)


@lru_cache(maxsize=4096)
def _limit_of(expr: str) -> float:
    return _comparison_in(parse_expression(expr))[1]


def _comparison_in(node: promql.Expr) -> tuple[promql.Expr, float]:
    """Return what an expression compares, and with which number. Of `x > 1 unless y` they are `x` and 1."""
    while True:
        match node:
            case promql.ParenExpr():
                node = node.expr
            case promql.BinaryExpr() if str(node.op) in ("and", "unless"):
                node = node.lhs
            case promql.BinaryExpr(rhs=promql.NumberLiteral(val=limit)) if str(node.op) in COMPARISONS:
                return node.lhs, limit
            case _:
                return node, math.nan
