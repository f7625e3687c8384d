"""Compiling what stands between `{{` and `}}`: values, calls and pipes."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from forewarn_alerting.rules.templates.constants import CHARACTER, NUMBER, STRING, constant, string
from forewarn_alerting.rules.templates.functions import FUNCTIONS, TAKE_CONTEXT, TAKE_REGEX
from forewarn_alerting.rules.templates.run import Run
from forewarn_alerting.rules.templates.values import TAKE_ARGUMENTS, member
from forewarn_common.problems import BadValueError, closest, suggest
from forewarn_common.regexes import compile_regex

TOKEN = re.compile(rf"{STRING}|{CHARACTER}|{NUMBER}|:=|[$.][\w.]*|\)(?:\.\w+)*|\w+|\S")

MAX_DEPTH = 20


Expression: TypeAlias = Callable[[Run], Any]
Slots: TypeAlias = Mapping[str, str]
"""By name, with its `$`, where each visible variable is kept."""


def compile_pipeline(tokens: list[str], slots: Slots) -> Expression:
    if tokens.count("(") > MAX_DEPTH or tokens.count("|") > MAX_DEPTH:
        raise BadValueError(f"more than {MAX_DEPTH} brackets or pipes in one action", "use variables")
    remaining = tokens[::-1]
    expression = _pipeline(remaining, slots)
    if remaining:
        raise BadValueError("`)` has no `(`", "remove it")
    return expression


def slot_of(name: str, slots: Slots) -> str:
    if name not in slots:
        fix = suggest(name, sorted(set(slots) - {"$"})) if len(slots) > 1 else "pass it to `template`, and use `.`"
        raise BadValueError(f"this rule's templates have no `{name}`", fix)
    return slots[name]


def _literal(token: str) -> Any:
    if token in ("true", "false"):
        return token == "true"
    if token in FUNCTIONS:
        raise BadValueError(f"`{token}` is called inside another call", f"write `({token} ...)`")
    if token.isidentifier():
        match = closest(token, [*FUNCTIONS, "$labels", "$value"])
        fix = f"did you mean `{match}`?" if match else "see docs/rules.md for the functions there are"
        raise BadValueError(f"`{token}` is not a template function that forewarn has", fix)
    return constant(token)


def _pipeline(remaining: list[str], slots: Slots) -> Expression:
    result = _command(remaining, slots, [])
    while remaining and remaining[-1] == "|":
        remaining.pop()
        result = _command(remaining, slots, [result])
    return result


def _command(remaining: list[str], slots: Slots, piped: list[Expression]) -> Expression:
    name = remaining.pop() if remaining and remaining[-1] in FUNCTIONS else None
    if name in TAKE_REGEX and remaining and remaining[-1][0] in '"`':
        compile_regex(string(remaining[-1]))
    operands = []
    while remaining and remaining[-1][0] not in "|)":
        operands.append(_operand(remaining, slots))
    arguments = [_with_fields(*operand, []) for operand in operands] + piped
    if name:
        return _call(name, arguments)
    if operands:
        base, fields = operands[0]
        if len(arguments) == 1 or (fields and fields[-1] in TAKE_ARGUMENTS):
            return _with_fields(base, fields, arguments[1:])
    raise BadValueError("expected one value, or a function", "write it like `{{ $value | humanize }}`")


def _call(name: str, arguments: list[Expression]) -> Expression:
    function, given = FUNCTIONS[name], len(arguments)
    if name in TAKE_CONTEXT:
        arguments = [lambda run: run.context, *arguments]
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        cause = f"`{name}` does not take {given} values"
        raise BadValueError(cause, "count a value that is piped in as the last one") from None
    if name in ("and", "or"):
        return partial(_short_circuit, function, arguments)
    return lambda run: run.call(name, function, [argument(run) for argument in arguments])


def _short_circuit(function: Callable[..., Any], arguments: list[Expression], run: Run) -> Any:
    if run.takes_every_branch:
        for argument in arguments:
            run.execute(argument)
    return function(*[partial(argument, run) for argument in arguments])


def _operand(remaining: list[str], slots: Slots) -> tuple[Expression, list[str]]:
    """Give a value, and the fields that follow it."""
    token = remaining.pop()
    if token == "(":
        inner = _pipeline(remaining, slots)
        if not remaining:
            raise BadValueError("`(` is not closed", "add `)`")
        return inner, remaining.pop().split(".")[1:]
    if token in TAKE_CONTEXT and token != "query":
        return _call(token, []), []
    if token[0] not in "$." or re.fullmatch(NUMBER, token):
        value = _literal(token)
        return lambda _: value, []
    name, *fields = token.split(".")
    slot = slot_of(name, slots) if name else "."
    return lambda run: run.values[slot], list(filter(None, fields))


def _with_fields(base: Expression, fields: list[str], arguments: list[Expression]) -> Expression:
    def look_up(run: Run) -> Any:
        value = base(run)
        for name in fields[:-1]:
            value = member(value, name)
        if not arguments:
            return member(value, fields[-1])
        return run.call(fields[-1], partial(member, value, fields[-1]), [argument(run) for argument in arguments])

    return look_up if fields else base
