"""Compiling the PromQL subset into functions over the storage. Anything outside it is refused by name."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import promql_parser as promql

from forewarn_alerting.series.embedded import functions
from forewarn_alerting.series.embedded.matching import Matching, Operation, dropping, keeping, unique, unnamed
from forewarn_alerting.series.embedded.storage import LOOKBACK, Readable
from forewarn_alerting.series.expressions import fold_durations, parse_expression
from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import Vector
from forewarn_common.config.regexes import compile_regex
from forewarn_common.problems import BadValueError

MAX_DEPTH = 100

# The parser has checked the types, so each node knows whether its children give a float or a Vector.
Node: TypeAlias = Callable[[Readable, float], Any]


@dataclass(frozen=True)
class CompiledQuery:
    root: Node
    reach: dict[str, float]
    """How many seconds back the query reads, by metric."""

    def evaluate(self, storage: Readable, at: float) -> Vector:
        result: Vector | float = self.root(storage, at)
        return result if isinstance(result, dict) else {(): result}


@lru_cache(maxsize=4096)
def compile_query(text: str) -> CompiledQuery:
    compiler, tree = _Compiler(), parse_expression(text)
    if fold_durations(text) != text:
        raise _refused("arithmetic in a range or an offset")
    return CompiledQuery(compiler.compile(tree), dict(compiler.reach))


class OutsideSubsetError(BadValueError):
    """Valid PromQL that only Prometheus can run."""


def _refused(feature: str) -> OutsideSubsetError:
    return OutsideSubsetError(
        f"{feature} is outside the embedded source's PromQL subset",
        "set `alerter.prometheus` to use all of PromQL, or see docs/sources.md for the subset",
    )


class _Compiler:
    def __init__(self) -> None:
        self.reach: dict[str, float] = defaultdict(float)
        self._depth = 0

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
                return lambda _storage, _at: number
            case promql.VectorSelector():
                return self._instant_selector(node)
            case promql.UnaryExpr():
                return _mapped(lambda value: -value, self.compile(node.expr), [])
            case promql.AggregateExpr():
                return self._aggregation(node)
            case promql.BinaryExpr():
                return self._binary(node)
            case promql.Call():
                return self._call(node)
        raise _refused(f"`{node}`")

    def _selector(self, node: promql.VectorSelector, span: float) -> tuple[str, float, Callable[[Labels], bool]]:
        offset = node.offset.total_seconds() if node.offset else 0.0
        if node.name is None:
            raise _refused("a selector that does not start with a metric name")
        if node.at is not None:
            raise _refused("`@`")
        if offset < 0:
            raise _refused("a negative `offset`")
        if node.matchers.or_matchers:
            raise _refused("`or` between labels")
        self.reach[node.name] = max(self.reach[node.name], span + offset)
        tests = [(matcher.name, _value_test(matcher)) for matcher in node.matchers.matchers]
        tested = keeping(frozenset(name for name, _ in tests))

        @lru_cache(maxsize=1024)
        def passes(labels: Labels) -> bool:
            return all(test(dict(labels).get(name, "")) for name, test in tests)

        def matches(labels: Labels) -> bool:
            return not tests or passes(tested(labels))

        return node.name, offset, matches

    def _instant_selector(self, node: promql.VectorSelector) -> Node:
        metric, offset, matches = self._selector(node, LOOKBACK)
        if not node.matchers.matchers:
            return lambda storage, at: storage.latest(metric, at - offset)
        return lambda storage, at: {
            labels: value for labels, value in storage.latest(metric, at - offset).items() if matches(labels)
        }

    def _aggregation(self, node: promql.AggregateExpr) -> Node:
        if str(node.op) not in functions.AGGREGATIONS:
            raise _refused(f"`{node.op}`")
        reduce, inner = functions.AGGREGATIONS[str(node.op)], self.compile(node.expr)
        names = frozenset(node.modifier.labels if node.modifier else ())
        is_without = node.modifier and node.modifier.type == promql.AggModifierType.Without
        project = dropping(names | {NAME}) if is_without else keeping(names)

        def evaluate(storage: Readable, at: float) -> Vector:
            groups: dict[Labels, list[float]] = defaultdict(list)
            for labels, value in inner(storage, at).items():
                groups[project(labels)].append(value)
            return {labels: reduce(values) for labels, values in groups.items()}

        return evaluate

    def _binary(self, node: promql.BinaryExpr) -> Node:
        symbol, matching = str(node.op), _matching(node.modifier)
        left, right = self.compile(node.lhs), self.compile(node.rhs)
        if symbol in ("and", "or", "unless"):
            return _set_operation(symbol, matching, left, right)
        filters = symbol in functions.COMPARISONS and not (node.modifier and node.modifier.return_bool)
        operation = _operation(symbol, filters=filters)

        def evaluate(storage: Readable, at: float) -> Vector | float | None:
            a, b = left(storage, at), right(storage, at)
            if isinstance(a, dict) and isinstance(b, dict):
                return matching.combine(operation, a, b, keep_name=filters)
            if not isinstance(a, dict) and not isinstance(b, dict):
                return operation(a, b)
            vector = a if isinstance(a, dict) else b
            results = [operation(value, b) if vector is a else operation(a, value) for value in vector.values()]
            if filters:
                return {s: v for (s, v), kept in zip(vector.items(), results, strict=True) if kept is not None}
            return unique(zip(map(unnamed, vector), results, strict=True))  # type: ignore[arg-type]

        return evaluate

    def _call(self, node: promql.Call) -> Node:
        name = node.func.name
        if name in functions.OVER_RANGE:
            return self._range_call(name, node.args)
        if name not in (*functions.ELEMENTWISE, "time", "vector", "absent"):
            raise _refused(f"`{name}`")
        if name == "time":
            return lambda _storage, at: at
        first, *others = map(self.compile, node.args)
        if name == "vector":
            return lambda storage, at: {(): first(storage, at)}
        if name == "absent":
            labels = _fixed_labels(_unwrapped(node.args[0]))
            return lambda storage, at: {} if first(storage, at) else {labels: 1.0}
        return _mapped(functions.ELEMENTWISE[name], first, others)

    def _range_call(self, name: str, args: list[promql.Expr]) -> Node:
        matrix = _unwrapped(args[0])
        if not isinstance(matrix, promql.MatrixSelector):
            raise _refused("a subquery")
        span = matrix.range.total_seconds()
        metric, offset, matches = self._selector(matrix.vector_selector, span)
        parameters = [self.compile(arg) for arg in args[1:]]
        relabel = unnamed if name != "last_over_time" else lambda labels: labels

        def evaluate(storage: Readable, at: float) -> Vector:
            end, extra = at - offset, [parameter(storage, at) for parameter in parameters]
            if (samples := storage.between(metric, end - span, end, matches)) is None:
                return {}
            results = functions.over_range(name, samples, functions.Span(end - span, end, at), *extra)
            return unique((relabel(labels), value) for labels, value in results)

        return evaluate


def _unwrapped(node: promql.Expr) -> promql.Expr:
    while isinstance(node, promql.ParenExpr):
        node = node.expr
    return node


def _mapped(function: Callable[..., float], inner: Node, parameters: list[Node]) -> Node:
    def evaluate(storage: Readable, at: float) -> Vector | float:
        operand, extra = inner(storage, at), [parameter(storage, at) for parameter in parameters]
        if not isinstance(operand, dict):
            return function(operand, *extra)
        return unique((unnamed(labels), function(value, *extra)) for labels, value in operand.items())

    return evaluate


def _set_operation(symbol: str, matching: Matching, left: Node, right: Node) -> Node:
    """Rules put a costly range behind a guard that is nearly always empty, so skip what cannot matter."""

    def evaluate(storage: Readable, at: float) -> Vector:
        if symbol == "and":
            guard = right(storage, at)
            return matching.set_operation(symbol, left(storage, at), guard) if guard else {}
        found = left(storage, at)
        return matching.set_operation(symbol, found, right(storage, at)) if found or symbol == "or" else {}

    return evaluate


def _operation(symbol: str, *, filters: bool) -> Operation:
    if symbol in functions.ARITHMETIC:
        return functions.ARITHMETIC[symbol]
    if symbol not in functions.COMPARISONS:
        raise _refused(f"`{symbol}`")
    compare = functions.COMPARISONS[symbol]
    return (lambda a, b: a if compare(a, b) else None) if filters else (lambda a, b: float(compare(a, b)))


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


def _value_test(matcher: promql.Matcher) -> Callable[[str], bool]:
    wanted, expected = matcher.op in (promql.MatchOp.Equal, promql.MatchOp.Re), matcher.value
    if matcher.op in (promql.MatchOp.Equal, promql.MatchOp.NotEqual):
        return lambda value: (value == expected) == wanted
    pattern = compile_regex(expected, dot_matches_newline=True)
    return lambda value: (pattern.fullmatch(value) is not None) == wanted


def _fixed_labels(node: promql.Expr) -> Labels:
    """Return the labels that `absent` takes from a selector: those matched once, with `=`."""
    matchers = node.matchers.matchers if isinstance(node, promql.VectorSelector) else []
    names = [matcher.name for matcher in matchers]
    return to_labels({m.name: m.value for m in matchers if m.op == promql.MatchOp.Equal and names.count(m.name) == 1})
