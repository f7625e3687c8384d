"""Compiling what stands between `{{` and `}}`: values, calls and pipes."""

import inspect
import json
import re
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from forewarn_alerting.rules.templates.functions import FUNCTIONS
from forewarn_common.problems import BadValueError, closest, suggest

Scope: TypeAlias = dict[str, Any]
"""Variables by name, with their `$`. The dot is under `.`."""
Expression: TypeAlias = Callable[[Scope], Any]

STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
TOKEN = re.compile(rf"{STRING}|:=|[$.][\w.]*|[-+]?\d[\w.]*(?:(?<=[eE])[-+]\d+)?|\w+|\S")

MAX_DEPTH = 20


def compile_pipeline(tokens: list[str], variables: Collection[str]) -> Expression:
    if tokens.count("(") > MAX_DEPTH or tokens.count("|") > MAX_DEPTH:
        raise BadValueError(f"more than {MAX_DEPTH} brackets or pipes in one action", "use variables")
    remaining = tokens[::-1]
    expression = _pipeline(remaining, variables)
    if remaining:
        raise BadValueError("`)` has no `(`", "remove it")
    return expression


def _pipeline(remaining: list[str], variables: Collection[str]) -> Expression:
    result = _command(remaining, variables, [])
    while remaining and remaining[-1] == "|":
        remaining.pop()
        result = _command(remaining, variables, [result])
    return result


def _command(remaining: list[str], variables: Collection[str], piped: list[Expression]) -> Expression:
    name = remaining.pop() if remaining and remaining[-1] in FUNCTIONS else None
    arguments = []
    while remaining and remaining[-1] not in "|)":
        arguments.append(_operand(remaining, variables))
    arguments += piped
    if name is None:
        if len(arguments) != 1 or (piped and arguments == piped):
            raise BadValueError("expected one value, or a function", "write it like `{{ $value | humanize }}`")
        return arguments[0]
    function = FUNCTIONS[name]
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        cause = f"`{name}` does not take {len(arguments)} values"
        raise BadValueError(cause, "count a value that is piped in as the last one") from None
    return lambda scope: function(*[argument(scope) for argument in arguments])


def _operand(remaining: list[str], variables: Collection[str]) -> Expression:
    token = remaining.pop()
    if token == "(":
        inner = _pipeline(remaining, variables)
        if not remaining:
            raise BadValueError("`(` is not closed", "add `)`")
        remaining.pop()
        return inner
    if token[0] not in "$.":
        constant = _constant(token)
        return lambda _: constant
    name, *fields = token.split(".")
    if name and name not in variables:
        raise BadValueError(f"this rule's templates have no `{name}`", suggest(name, sorted(set(variables) - {"$"})))

    def look_up(scope: Scope) -> Any:
        value = scope[name or "."]
        for field in filter(None, fields):
            value = value.get(field, "")
        return value

    return look_up


def _constant(token: str) -> Any:
    if token[0] == "`" and len(token) > 1:
        return token[1:-1]
    if token.isidentifier() and token not in ("true", "false"):
        if token in FUNCTIONS:
            raise BadValueError(f"`{token}` is called inside another call", f"write `({token} ...)`")
        match = closest(token, [*FUNCTIONS, "$labels", "$value"])
        fix = f"did you mean `{match}`?" if match else "see docs/rules.md for the functions there are"
        raise BadValueError(f"`{token}` is not a template function that forewarn has", fix)
    try:
        return json.loads(token.removeprefix("+"))
    except ValueError:
        fix = "use only letters, digits and _ in names; put text in double quotes, or in backquotes if it has \\"
        raise BadValueError(f"unexpected `{token}` in a template", fix) from None
