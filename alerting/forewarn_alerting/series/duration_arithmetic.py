"""Prometheus 3 can work out a range or an offset, as in `[2*5m]` and `offset (1h/2)`. The parser cannot."""

import operator
import re
from collections.abc import Callable

import promql_parser as promql

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""

# Strings and comments are matched so that they are passed over.
_DURATIONS = re.compile(
    rf"{STRING}|#.*|\[(?P<ranges>[^][\"'`#]*)\]|(?<=\boffset)\s*(?P<offset>-?\s*\((?:[^()]|\([^()]*\))*\))"
)
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "^": operator.pow,
}


def worked_out(text: str) -> str:
    """Put its result in the place of each such sum. What is no sum is left for the parser to refuse."""
    return _DURATIONS.sub(_replacement, text)


def _replacement(match: re.Match[str]) -> str:
    if match["offset"]:
        return f" {_duration(match['offset'])}"
    return f"[{':'.join(map(_duration, match['ranges'].split(':')))}]" if match["ranges"] else match[0]


def _duration(text: str) -> str:
    if not re.search(r"[-+*/%^(]", text):
        return text
    try:
        return f"{round(_seconds(promql.parse(text)) * 1000)}ms"
    except (ValueError, TypeError, KeyError, ArithmeticError, RecursionError):
        return text


def _seconds(node: promql.Expr) -> float:
    match node:
        case promql.NumberLiteral():
            return node.val
        case promql.ParenExpr():
            return _seconds(node.expr)
        case promql.UnaryExpr():
            return -_seconds(node.expr)
        case promql.BinaryExpr():
            return _OPERATORS[str(node.op)](_seconds(node.lhs), _seconds(node.rhs))
    raise ValueError
