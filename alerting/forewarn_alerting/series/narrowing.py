"""Asking a query about a few jobs or nodes only, so that Prometheus need not read the series of all the others."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

import promql_parser as promql

from forewarn_alerting.series.expressions import STRING, parse_expression, quoted
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_common.problems import BadValueError

SUBJECTS = ("job_id", "node")
MAX_SUBJECTS = 2000
"""To pick more than this by name saves little."""
SAFE_LENGTH = 12_000
"""VictoriaMetrics takes 16 KiB by default, and the alerter's own alerts may still have to be written into the query."""

# Strings, comments and braces are matched so that they are passed over.
_WORD = re.compile(rf"{STRING}|#.*|\{{(?:{STRING}|[^}}\"'`])*\}}|(?P<name>[\w:]+)(?=(?P<brace>\s*\{{)?)")
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


class Narrower:
    def __init__(self) -> None:
        self._takes_long_queries = True

    async def instant(self, source: Source, expr: str, at: float, like: Collection[Labels]) -> Vector:
        """Return the expression's series that have the job or node of one in `like`, and perhaps its others too."""
        query = narrowed(expr, like)
        if query == expr or len(query) <= SAFE_LENGTH:
            return await source.instant(query, at)
        if not self._takes_long_queries:
            return await source.instant(expr, at)
        try:
            return await source.instant(query, at)
        except QueryError:
            vector = await source.instant(expr, at)
            self._takes_long_queries = False
            return vector


def narrowed(expr: str, like: Collection[Labels]) -> str:
    """Write an expression for only the jobs, or else the nodes, of these series. If that cannot be done, it stays."""
    for label in SUBJECTS:
        values = {dict(labels).get(label, "") for labels in like}
        if "" not in values and 0 < len(values) <= MAX_SUBJECTS and (pieces := _split(expr, label)):
            pattern = "|".join(_SPECIAL.sub(r"\\\g<0>", value) for value in sorted(values))
            return f"{label}=~{quoted(pattern)}".join(pieces)
    return expr


def can_narrow(expr: str, label: str) -> bool:
    return bool(_split(expr, label))


@lru_cache(maxsize=1024)
def _split(expr: str, label: str) -> tuple[str, ...]:
    """Cut an expression where a matcher on the label must go. The parser does not say where its selectors are."""
    try:
        selectors = list(_selectors(parse_expression(expr), label, is_narrowed=True))
    except (BadValueError, RecursionError):
        return ()
    names = [selector.name for selector, _ in selectors]
    words = [word for word in _WORD.finditer(expr) if word["name"] and word["name"] in names]
    if [word["name"] for word in words] != names or not any(is_narrowed for _, is_narrowed in selectors):
        return ()
    pieces, start, lead = [], 0, ""
    for word, (_, is_narrowed) in zip(words, selectors, strict=True):
        if is_narrowed:
            pieces.append(f"{lead}{expr[start : word.end()]}{{")
            start = word.end() + len(word["brace"] or "")
            lead = "," if word["brace"] else "}"
    return (*pieces, lead + expr[start:])


def _selectors(node: promql.Expr, label: str, *, is_narrowed: bool) -> Iterator[tuple[promql.VectorSelector, bool]]:
    """Yield each selector in the order of the text, and whether it takes the matcher."""
    is_narrowed = is_narrowed and _follows_matcher(node, label)
    if isinstance(node, promql.VectorSelector):
        yield node, is_narrowed
    for child, shares_label in _children(node, label):
        yield from _selectors(child, label, is_narrowed=is_narrowed and shares_label)


def _follows_matcher(node: promql.Expr, label: str) -> bool:
    """Tell whether each result has the label of a selected series, so that a matcher there leaves out the others."""
    if isinstance(node, promql.VectorSelector):
        return True
    sharing = [_follows_matcher(child, label) for child, shares_label in _children(node, label) if shares_label]
    operator = str(node.op) if isinstance(node, promql.BinaryExpr) else ""
    if operator == "or":
        return sharing == [True, True]
    return sharing[0] if operator == "unless" else any(sharing)


def _children(node: promql.Expr, label: str) -> list[tuple[promql.Expr, bool]]:
    """Return each operand, and whether it bears only on results that have the same value of the label as it has."""
    match node:
        case promql.ParenExpr() | promql.UnaryExpr() | promql.SubqueryExpr():
            return [(node.expr, True)]
        case promql.MatrixSelector():
            return [(node.vector_selector, True)]
        case promql.AggregateExpr(modifier=grouping, param=param):
            keeps = grouping is not None and (label in grouping.labels) == (grouping.type == promql.AggModifierType.By)
            return [*([(param, False)] if param else []), (node.expr, keeps and not _is_text(param, label))]
        case promql.Call(func=function, args=args):
            drops = function.name.startswith(("absent", "scalar", "info")) or any(_is_text(a, label) for a in args[1:2])
            return [(arg, not drops) for arg in args]
        case promql.BinaryExpr():
            left, right = _sharing_sides(node, label)
            return [(node.lhs, left), (node.rhs, right)]
    return []


def _sharing_sides(node: promql.BinaryExpr, label: str) -> tuple[bool, bool]:
    modifier = node.modifier
    if not (modifier and (on := modifier.matching)):
        return True, True
    if label in (modifier.group_labels or ()):
        return False, False
    if (label in on.labels) == (on.type == promql.LabelModifierType.Include):
        return True, True
    is_left = str(node.op) in ("and", "unless") or modifier.card == promql.VectorMatchCardinality.ManyToOne
    return is_left, modifier.card == promql.VectorMatchCardinality.OneToMany


def _is_text(node: promql.Expr | None, text: str) -> bool:
    return isinstance(node, promql.StringLiteral) and node.val == text
