"""Compiling the PromQL subset into functions over the storage. Anything outside it is refused by name."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import promql_parser as promql

from forewarn_alerting.series.embedded import aggregations, functions, ranges
from forewarn_alerting.series.embedded.matching import Matching, Operation, dropping, keeping, unnamed
from forewarn_alerting.series.embedded.relabelling import RELABELLINGS, relabelled
from forewarn_alerting.series.embedded.selecting import (
    DEFAULT_SUBQUERY_STEP,
    MAX_SUBQUERY_STEPS,
    Evaluation,
    Node,
    Selector,
    Shift,
    Subquery,
    Window,
)
from forewarn_alerting.series.embedded.storage import LOOKBACK, Readable, Retention
from forewarn_alerting.series.expressions import fold_durations, has_time_before_1970, parse_expression
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.series.table import EMPTY, Table
from forewarn_common.config.schema import label_name
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

MAX_DEPTH = 100

# The functions that have no table of their own. Each takes the time, and then its arguments' values.
_OTHERS: dict[str, Callable[..., Table | float]] = {
    "time": lambda at: at,
    "pi": lambda _: math.pi,
    "vector": lambda _, value: Table.of({(): value}),
    "scalar": lambda _, vector: float(vector.numbers[0]) if len(vector) == 1 else math.nan,
    "sort": lambda _, vector: aggregations.by_value(vector, 1),
    "sort_desc": lambda _, vector: aggregations.by_value(vector, -1),
    "timestamp": lambda at, vector: Table(unnamed(vector.series), np.full(len(vector), float(at))),
    "histogram_quantile": lambda _, share, vector: aggregations.histogram_quantile(share, vector),
}
_SIGNS = {"topk": -1, "bottomk": 1}


@dataclass(frozen=True)
class CompiledQuery:
    root: Node
    reads: list[tuple[Selector, Retention]]

    def evaluate(
        self, storage: Readable, at: float, subquery_step: float = DEFAULT_SUBQUERY_STEP, *, may_skip: bool = True
    ) -> Table:
        with np.errstate(all="ignore"):
            result: Table | float = self.root(Evaluation(storage, at, subquery_step, may_skip), at)
        return result if isinstance(result, Table) else Table.of({(): result})

    @property
    def names_all_metrics(self) -> bool:
        return all(selector.name for selector, _ in self.reads)

    def retentions(self, metrics: Iterable[str] = ()) -> Iterator[tuple[str, Retention]]:
        """Say what must be kept of each metric that it names, and of those `metrics` that it selects with no name."""
        for selector, retention in self.reads:
            names = [selector.name] if selector.name else filter(selector.takes_metric, metrics)
            yield from ((name, retention) for name in names)


@lru_cache(maxsize=4096)
def compile_query(text: str) -> CompiledQuery:
    compiler, tree = _Compiler(), parse_expression(text)
    if fold_durations(text) != text:
        raise _refused("arithmetic in a range or an offset")
    if has_time_before_1970(text):
        raise _refused("`@` with a time before 1970")
    return CompiledQuery(compiler.compile(tree), compiler.reads)


class OutsideSubsetError(BadValueError):
    """Valid PromQL that only Prometheus can run."""


def _refused(feature: str) -> OutsideSubsetError:
    return OutsideSubsetError(
        f"{feature} is outside the embedded source's PromQL subset",
        "set `alerter.prometheus` to use all of PromQL, or see docs/sources.md for the subset",
    )


class _Compiler:
    def __init__(self) -> None:
        self.reads: list[tuple[Selector, Retention]] = []
        self._depth = 0
        # When, and how many times, the subqueries around the current node evaluate it.
        self._window, self._steps = Window(), 1.0

    def compile(self, node: promql.Expr) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refused(f"nesting deeper than {MAX_DEPTH} levels")
        compiled = self._dispatch(_unwrapped(node))
        self._depth -= 1
        return compiled

    def _dispatch(self, node: promql.Expr) -> Node:
        match node:
            case promql.NumberLiteral(val=number):
                return lambda _run, _at: number
            case promql.VectorSelector():
                return self._selector(node, LOOKBACK).latest
            case promql.UnaryExpr():
                return _mapped(np.negative, self.compile(node.expr))
            case promql.AggregateExpr():
                return self._aggregation(node)
            case promql.BinaryExpr():
                return self._binary(node)
            case promql.Call():
                return self._call(node.func.name, list(map(_unwrapped, node.args)))
        raise _refused(f"`{node}`")

    def _selector(self, node: promql.VectorSelector, length: float) -> Selector:
        if node.matchers.or_matchers:
            raise _refused("`or` between labels")
        selector = Selector(node, _shift(node))
        if not re.fullmatch(r"[\w:]*", selector.name, re.ASCII):
            raise _refused(f"the quoted metric name `{shorten(selector.name)}`")
        self.reads.append((selector, self._window.looking_back(selector.shift, length).retention))
        return selector

    def _range(self, node: Any) -> tuple[Selector | Subquery, float]:
        """Compile a range selector or a subquery, and return it with its length."""
        length = node.range.total_seconds()
        if isinstance(node, promql.MatrixSelector):
            return self._selector(node.vector_selector, length), length
        step, shift, outer = node.step.total_seconds() if node.step else None, _shift(node), (self._window, self._steps)
        self._window = self._window.looking_back(shift, length)
        self._steps *= max(length / (step or DEFAULT_SUBQUERY_STEP), 1)
        if self._steps > MAX_SUBQUERY_STEPS:
            cause = f"a subquery takes {self._steps:,.0f} steps, and the limit is {MAX_SUBQUERY_STEPS:,}"
            raise BadValueError(cause, "write a longer step after the colon, as in `[30d:5m]`")
        inner = self.compile(node.expr)
        self._window, self._steps = outer
        return Subquery(inner, step, shift), length

    def _aggregation(self, node: promql.AggregateExpr) -> Node:
        name = str(node.op)
        if name not in (*aggregations.AGGREGATIONS, *_SIGNS, "count_values"):
            raise _refused(f"`{name}`")
        inner, names = self.compile(node.expr), frozenset(node.modifier.labels if node.modifier else ())
        is_without = node.modifier and node.modifier.type == promql.AggModifierType.Without
        group_of = dropping(names | {NAME}) if is_without else keeping(names)
        if name == "count_values":
            label = _new_label(node.param)
            with_label = group_of if is_without else keeping(names | {label})
            return lambda run, at: aggregations.count_values(inner(run, at), with_label, label)
        if node.param is None:
            return lambda run, at: aggregations.aggregate(name, inner(run, at), group_of)
        parameter = self.compile(node.param)
        if name in _SIGNS:
            sign = _SIGNS[name]
            return lambda run, at: aggregations.first_of_groups(inner(run, at), sign, group_of, parameter(run, at))
        return lambda run, at: aggregations.aggregate(name, inner(run, at), group_of, parameter(run, at))

    def _binary(self, node: promql.BinaryExpr) -> Node:
        symbol, matching = str(node.op), _matching(node.modifier)
        left, right = self.compile(node.lhs), self.compile(node.rhs)
        if symbol in ("and", "or", "unless"):
            return _set_operation(symbol, matching, left, right)
        filters = symbol in functions.COMPARISONS and not (node.modifier and node.modifier.return_bool)
        operation = _operation(symbol)

        def evaluate(run: Evaluation, at: float) -> Table | float:
            a, b = left(run, at), right(run, at)
            if isinstance(a, Table) and isinstance(b, Table):
                return matching.combine(operation, a, b, filters=filters)
            if not isinstance(a, Table) and not isinstance(b, Table):
                return float(operation(a, b))
            if not (table := a if isinstance(a, Table) else b):
                return EMPTY
            results = operation(table.numbers, b) if table is a else operation(a, table.numbers)
            return table.where(results) if filters else Table(unnamed(table.series), results.astype(float, copy=False))

        return evaluate

    def _call(self, name: str, args: list[Any]) -> Node:
        if name in ranges.OVER_RANGE:
            return self._range_call(name, args)
        if name in ("absent", "absent_over_time"):
            return self._absence(args[0])
        if name in RELABELLINGS:
            inner = self.compile(args[0])
            change = RELABELLINGS[name](_new_label(args[1]), *(arg.val for arg in args[2:]))
            return lambda run, at: (table := inner(run, at)) and Table(relabelled(table.series, change), table.numbers)
        if name == "timestamp" and isinstance(args[0], promql.VectorSelector):
            selector = self._selector(args[0], LOOKBACK)
            return _mapped(np.positive, lambda run, at: selector.latest(run, at, times=True))
        if name not in (*functions.ELEMENTWISE, *_OTHERS):
            raise _refused(f"`{name}`")
        operands = list(map(self.compile, args))
        if name in _OTHERS:
            return lambda run, at: _OTHERS[name](at, *(operand(run, at) for operand in operands))
        # A function of a date that is given none takes the present.
        return _mapped(functions.ELEMENTWISE[name], *(operands or [lambda _run, at: Table.of({(): at})]))

    def _range_call(self, name: str, args: list[promql.Expr]) -> Node:
        samples_of, length = self._range(next(filter(_is_range, args)))
        parameters = [self.compile(arg) for arg in args if not _is_range(arg)]
        with_repeats = name not in ranges.BLIND_TO_REPEATS

        def evaluate(run: Evaluation, at: float) -> Table:
            end, extra = samples_of.shift.time(run, at), [parameter(run, at) for parameter in parameters]
            if not (parts := samples_of.between(run, end - length, end, with_repeats=with_repeats)):
                return EMPTY
            table = ranges.over_range(name, ranges.RangeSamples.joined(parts), ranges.Span(end, length, at), *extra)
            return table if name == "last_over_time" else Table(unnamed(table.series), table.numbers)

        return evaluate

    def _absence(self, node: promql.Expr) -> Node:
        inner = self._range_call("last_over_time", [node]) if _is_range(node) else self.compile(node)
        is_selector = isinstance(node, promql.VectorSelector | promql.MatrixSelector)
        labels = to_labels(self.reads[-1][0].labels_if_absent() if is_selector else {})
        return lambda run, at: EMPTY if inner(run, at) else Table.of({labels: 1.0})


def _unwrapped(node: promql.Expr) -> promql.Expr:
    while isinstance(node, promql.ParenExpr):
        node = node.expr
    return node


def _is_range(node: promql.Expr) -> bool:
    return isinstance(node, promql.MatrixSelector | promql.SubqueryExpr)


def _shift(node: promql.VectorSelector | promql.SubqueryExpr) -> Shift:
    try:
        fixed = node.at.at if node.at else None
    except (ValueError, OverflowError):
        raise _refused("`@` with a time after the year 9999") from None
    offset = node.offset.total_seconds() if node.offset else 0.0
    return Shift(offset, node.at is not None, fixed.timestamp() if fixed else None)


def _new_label(node: Any) -> str:
    """Read the name of a label that a query sets."""
    literal = _unwrapped(node)
    assert isinstance(literal, promql.StringLiteral)
    return NAME if literal.val == NAME else label_name(literal.val)


def _mapped(function: Callable[..., Any], inner: Node, *parameters: Node) -> Node:
    def evaluate(run: Evaluation, at: float) -> Table | float:
        operand, extra = inner(run, at), [parameter(run, at) for parameter in parameters]
        if not isinstance(operand, Table):
            return float(function(operand, *extra))
        results = function(operand.numbers, *extra) if operand else None
        return EMPTY if results is None else Table(unnamed(operand.series), results)

    return evaluate


def _set_operation(symbol: str, matching: Matching, left: Node, right: Node) -> Node:
    """Rules put a costly range behind a guard that is nearly always empty, so skip what cannot matter."""

    def evaluate(run: Evaluation, at: float) -> Table:
        if symbol == "and":
            guard = right(run, at)
            return matching.set_operation(symbol, left(run, at), guard) if guard or not run.may_skip else EMPTY
        found = left(run, at)
        is_needed = found or symbol == "or" or not run.may_skip
        return matching.set_operation(symbol, found, right(run, at)) if is_needed else EMPTY

    return evaluate


def _operation(symbol: str) -> Operation:
    if operation := functions.ARITHMETIC.get(symbol) or functions.COMPARISONS.get(symbol):
        return operation
    raise _refused(f"`{symbol}`")


def _matching(modifier: promql.BinModifier | None) -> Matching:
    if modifier is None:
        return Matching()
    if modifier.fill_values.lhs is not None or modifier.fill_values.rhs is not None:
        raise _refused("`fill`")
    names = frozenset(modifier.matching.labels if modifier.matching else ())
    is_on = modifier.matching is not None and modifier.matching.type == promql.LabelModifierType.Include
    many: Literal["left", "right"] | None = None
    if modifier.card == promql.VectorMatchCardinality.ManyToOne:
        many = "left"
    elif modifier.card == promql.VectorMatchCardinality.OneToMany:
        many = "right"
    return Matching(
        on=names if is_on else None,
        ignoring=frozenset() if is_on else names,
        many=many,
        copied=frozenset(modifier.group_labels or ()),
    )
