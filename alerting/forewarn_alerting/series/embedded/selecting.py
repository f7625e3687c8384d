"""Where a query's samples come from: selectors and subqueries, with their `offset` and `@`."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import promql_parser as promql

from forewarn_alerting.series.columns import SeriesSet
from forewarn_alerting.series.embedded.matchers import Matcher, matching
from forewarn_alerting.series.embedded.ranges import RangeSamples
from forewarn_alerting.series.embedded.storage import Readable, Retention
from forewarn_alerting.series.expressions import name_of, name_test
from forewarn_alerting.series.labels import NAME
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.series.table import Floats, Table

DEFAULT_SUBQUERY_STEP = 60.0
# For one query with subqueries. No other rule runs meanwhile.
MAX_SUBQUERY_STEPS = 100_000
MAX_SUBQUERY_SAMPLES = 20_000_000

# Times are floats, so a sample that is exactly on the edge of a range can seem to lie just after it.
_SLACK = 1e-5


@dataclass(slots=True)
class Evaluation:
    """One run of one query."""

    storage: Readable
    now: float
    subquery_step: float
    may_skip: bool
    """Whether to skip a side of `and` or `unless` that cannot change the result, and with it any error there."""
    samples_read: int = 0
    subquery_steps: int = 0


# The parser has checked the types, so each node knows whether its children give a float or a Table.
Node: TypeAlias = Callable[[Evaluation, float], Any]


class Shift(NamedTuple):
    """An `offset` and an `@`. A rule's query has one time, which is both its `start()` and its `end()`."""

    offset: float
    is_fixed: bool
    fixed_time: float | None
    """None for the query's own time."""

    def time(self, run: Evaluation, at: float) -> float:
        if self.is_fixed:
            at = run.now if self.fixed_time is None else self.fixed_time
        return at - self.offset


class Window(NamedTuple):
    """The times at which a part of a query is evaluated, or from which it reads."""

    origin: float | None = None
    """None for the query's own time."""
    nearest: float = 0.0
    farthest: float = 0.0
    """Both are seconds before the origin."""

    def looking_back(self, shift: Shift, seconds: float) -> "Window":
        origin, nearest, farthest = Window(shift.fixed_time) if shift.is_fixed else self
        return Window(origin, nearest + shift.offset, farthest + shift.offset + seconds)

    @property
    def retention(self) -> Retention:
        if self.origin is None:
            return Retention(max(self.farthest, 1.0))
        return Retention(0.0, fixed=frozenset({(self.origin - self.farthest, self.origin - self.nearest)}))


class Selector:
    def __init__(self, node: promql.VectorSelector, shift: Shift) -> None:
        self.shift = shift
        self.name = name_of(node)
        """Empty if it can select several metrics."""
        self.takes_metric = lru_cache(maxsize=4096)(name_test(node))
        self._matchers = [each for each in node.matchers.matchers if each.name != NAME]
        self._matches = frozenset(map(Matcher.of, self._matchers))

    def latest(self, run: Evaluation, at: float, *, times: bool = False) -> Table:
        time = self.shift.time(run, at) + _SLACK
        table = Table.joined([run.storage.latest(metric, time, times=times) for metric in self._metrics(run)])
        run.samples_read += len(table)
        return table.only(matching(table.series, self._matches))

    def between(self, run: Evaluation, after: float, end: float, *, with_repeats: bool) -> list[RangeSamples]:
        parts = [
            part
            for name in self._metrics(run)
            for part in run.storage.between(
                name, after + _SLACK, end + _SLACK, self._matches, with_repeats=with_repeats
            )
        ]
        run.samples_read += sum(len(part.values) for part in parts)
        return parts

    def labels_if_absent(self) -> dict[str, str]:
        """Return the labels that `absent` gives: those that an `=` sets and no later matcher questions."""
        labels: dict[str, str] = {}
        for each in self._matchers:
            if each.name in labels:
                labels[each.name] = ""
            elif each.op == promql.MatchOp.Equal:
                labels[each.name] = each.value
        return labels

    def _metrics(self, run: Evaluation) -> list[str]:
        if self.name:
            return [self.name] if self.takes_metric(self.name) else []
        return list(filter(self.takes_metric, sorted(run.storage.metrics())))


@dataclass(frozen=True)
class Subquery:
    inner: Node
    step: float | None
    shift: Shift

    def between(self, run: Evaluation, after: float, end: float, *, with_repeats: bool) -> list[RangeSamples]:
        """Evaluate at each multiple of the step, counted from 1970."""
        step = max(round((self.step or run.subquery_step) * 1000), 1)
        first, last = (round(time * 1000) // step for time in (after, end))
        run.subquery_steps += last - first
        if run.subquery_steps > MAX_SUBQUERY_STEPS:
            raise QueryError(f"its subqueries take more than {MAX_SUBQUERY_STEPS:,} steps: write a longer step")
        steps: dict[SeriesSet, dict[float, Floats]] = defaultdict(dict)
        for at in (index * step / 1000 for index in range(first + 1, last + 1)):
            if table := self.inner(run, at):
                steps[table.series][at] = table.numbers
            if run.samples_read > MAX_SUBQUERY_SAMPLES:
                cause = f"with its subqueries it reads more than {MAX_SUBQUERY_SAMPLES:,} samples"
                raise QueryError(f"{cause}: write a longer step, or record the inner expression")
        return [RangeSamples.of(each, np.array(list(by)), np.array(list(by.values()))) for each, by in steps.items()]
