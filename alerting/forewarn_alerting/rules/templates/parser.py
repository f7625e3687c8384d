"""Compiling a template into Python functions: its blocks, the pipelines in its actions, and Go's literals."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from typing import Any, TypeAlias

from forewarn_alerting.rules.templates.formats import show
from forewarn_alerting.rules.templates.functions import FUNCTIONS, TAKE_CONTEXT, TAKE_REGEX
from forewarn_alerting.rules.templates.predefined import PREDEFINED
from forewarn_alerting.rules.templates.run import Run
from forewarn_alerting.rules.templates.values import TAKE_ARGUMENTS, WrongTypeError, kind_of, member
from forewarn_common.config.regexes import compile_regex
from forewarn_common.problems import BadValueError, closest, suggest

MAX_DEPTH = 50
MAX_PIPES = 20

STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
CHARACTER = r"'(?:[^'\\\n]|\\[^'\n]+|\\')'"
NUMBER = r"[-+]?\.?\d(?:[eEpP][-+]\d|[\w.])*"

_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL)
_LETTERS = dict(zip(b"abfnrtv\\\"'", b"\a\b\f\n\r\t\v\\\"'", strict=True))

_ACTION = re.compile(rf"\{{\{{(-\s)?(\s*/\*.*?\*/\s*?|(?:{STRING}|[^\"`])*?)(\s-)?\}}\}}", re.DOTALL)
TOKEN = re.compile(rf"{STRING}|{CHARACTER}|{NUMBER}|:=|[$.][\w.]*|\)(?:\.\w+)*|\w+|\S")

Part: TypeAlias = Callable[[Run], str | None]
"""A compiled piece of a template. It writes its output, and returns `break` or `continue` if it met one."""
Expression: TypeAlias = Callable[[Run], Any]
Slots: TypeAlias = Mapping[str, str]
"""Maps each visible variable's name, with its `$`, to its key in `Run.values`."""


def _split(text: str) -> list[str | list[str]]:
    """Cut the template into literal text and the tokens of each action."""
    pieces: list[str | list[str]] = []
    position, trim = 0, False
    while (start := text.find("{{", position)) >= 0:
        match = _ACTION.match(text, start)
        if match is None:
            raise BadValueError("`{{` is not closed", "add `}}`, and close any quote before it")
        literal = text[position:start].lstrip() if trim else text[position:start]
        pieces.append(literal.rstrip() if match[1] else literal)
        if not match[2].lstrip().startswith("/*"):
            pieces.append(TOKEN.findall(match[2]))
        position, trim = match.end(), bool(match[3])
    return [*pieces, text[position:].lstrip() if trim else text[position:]]


class Parser:
    """Compiles a template's text, its actions, and the blocks `if`, `with`, `range` and `define`."""

    def __init__(self, text: str, variables: Iterable[str]) -> None:
        pieces = _split(text)
        self._pieces = iter(pieces)
        self._tokens = [token for piece in pieces if isinstance(piece, list) for token in piece]
        # Each `:=` gets a slot of its own, so a variable in a block hides an outer one and leaves it as it was.
        self._slots = {name: name for name in variables}
        self._numbers = count()
        self._defined: dict[str, Part] = {}
        self._called: list[str] = []

    def compile(self) -> Part:
        body, ending = self._block(0, in_range=False)
        if ending:
            raise BadValueError(f"`{{{{ {ending[0]} }}}}` has no `if`, `with` or `range`", "remove it")
        for name in self._called:
            if name not in self._defined:
                raise BadValueError(f"there is no template `{name}`", "`define` it in the same label or annotation")
        return body

    def query_literals(self) -> Iterator[str]:
        """Yield the strings that could be part of a query."""
        for before, token in pairwise(["", *self._tokens] if "query" in self._tokens else []):
            if token[0] in '"`' and before not in ("label", "sortByLabel", "define", "template"):
                yield _string(token)

    def _block(self, depth: int, *, in_range: bool) -> tuple[Part, list[str]]:
        """Compile up to the next `else` or `end`, and return that action too. It is empty at the text's end."""
        if depth > MAX_DEPTH:
            raise BadValueError(f"blocks are nested more than {MAX_DEPTH} deep", "flatten them")
        parts, ending = [], []
        outer = dict(self._slots)
        for piece in self._pieces:
            if isinstance(piece, list) and piece[:1] in (["else"], ["end"]):
                ending = piece
                break
            parts.append(self._part(piece, depth, in_range))
        self._slots = outer

        def execute(run: Run) -> str | None:
            run.take_steps(len(parts) or 1)
            for part in parts:
                if jump := run.execute(part):
                    return jump
            return None

        return execute, ending

    def _part(self, piece: str | list[str], depth: int, in_range: bool) -> Part:
        match piece:
            case str():
                return lambda run: run.write(piece)
            case ["if" | "with" | "range", *_]:
                return self._branch(piece, depth + 1, in_range)
            case ["break" | "continue" as jump]:
                if not in_range:
                    raise BadValueError(f"`{jump}` is outside any `range`", "remove it")
                return lambda _: jump
            case ["define", name] if name[0] in '"`':
                self._define(_string(name), depth + 1)
                return lambda _: None
            case ["template", name, *argument] if name[0] in '"`':
                return self._call(_string(name), argument)
        slots, expression = self._declaration(piece)
        if slots:
            return lambda run: run.values.update(dict.fromkeys(slots, expression(run)))
        return lambda run: run.write(show(expression(run)))

    def _declaration(self, tokens: list[str]) -> tuple[list[str], Expression]:
        """Compile a pipeline that may start with `$a :=`, `$a =` or `$a, $b :=`."""
        match tokens:
            case [name, ":=" | "=" as sign, *rest] if name[0] == "$":
                names = [name]
            case [key, ",", name, ":=" | "=" as sign, *rest] if key[0] == name[0] == "$":
                names = [key, name]
            case _:
                return [], _compile_pipeline(tokens, self._slots)
        expression = _compile_pipeline(rest, self._slots)
        if sign == ":=":
            self._slots |= {name: f"{name} {next(self._numbers)}" for name in names}
        return [_slot_of(name, self._slots) for name in names], expression

    def _branch(self, tokens: list[str], depth: int, in_range: bool) -> Part:
        keyword, outer = tokens[0], dict(self._slots)
        slots, expression = self._declaration(tokens[1:])
        body, ending = self._block(depth, in_range=in_range or keyword == "range")
        otherwise: Part = lambda _: None  # noqa: E731
        if ending[:2] in (["else", "if"], ["else", "with"]):
            otherwise, ending = self._branch(ending[1:], depth + 1, in_range), ["end"]
        elif ending == ["else"]:
            otherwise, ending = self._block(depth, in_range=in_range)
        if ending != ["end"]:
            raise BadValueError(f"`{keyword}` is not closed", "add `{{ end }}`")
        self._slots = outer

        def execute(run: Run) -> str | None:
            value = expression(run)
            dot = run.values["."]
            jump = None
            run.values.update(dict.fromkeys(slots, value))
            if run.takes_every_branch:
                otherwise(run)
                if not value and (keyword != "if" or value in ("", [])):  # The body may count on having something.
                    return None
            elif not value:
                return otherwise(run)
            for key, item in _items(value) if keyword == "range" else [("", value)]:
                run.values.update(zip(reversed(slots), (item, key), strict=False))
                run.values["."] = dot if keyword == "if" else item
                if (jump := body(run)) == "break":
                    break
            run.values["."] = dot
            return None if keyword == "range" else jump

        return execute

    def _define(self, name: str, depth: int) -> None:
        outer, self._slots = self._slots, {"$": "$"}
        self._defined[name], ending = self._block(depth, in_range=False)
        if ending != ["end"]:
            raise BadValueError("`define` is not closed", "add `{{ end }}`")
        self._slots = outer

    def _call(self, name: str, tokens: list[str]) -> Part:
        argument = _compile_pipeline(tokens or ['""'], self._slots)
        if name in PREDEFINED:
            return lambda run: run.write(run.call(name, PREDEFINED[name].function, [argument(run)]))
        self._called.append(name)

        def execute(run: Run) -> None:
            outer, run.values = run.values, dict.fromkeys(".$", argument(run))
            self._defined[name](run)
            run.values = outer

        return execute


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, list):
        return enumerate(value)
    if isinstance(value, Mapping):
        return sorted(value.items())
    if type(value) is int:
        return enumerate(range(value))
    raise WrongTypeError(f"range can't iterate over {kind_of(value)}", "give it a query's result, or `$labels`")


def _compile_pipeline(tokens: list[str], slots: Slots) -> Expression:
    if tokens.count("(") > MAX_PIPES or tokens.count("|") > MAX_PIPES:
        raise BadValueError(f"more than {MAX_PIPES} brackets or pipes in one action", "use variables")
    remaining = tokens[::-1]
    expression = _pipeline(remaining, slots)
    if remaining:
        raise BadValueError("`)` has no `(`", "remove it")
    return expression


def _slot_of(name: str, slots: Slots) -> str:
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
        fix = f"did you mean `{match}`?" if match else "docs/rules.md lists the functions"
        raise BadValueError(f"`{token}` is not a template function that forewarn has", fix)
    return _constant(token)


def _pipeline(remaining: list[str], slots: Slots) -> Expression:
    result = _command(remaining, slots, [])
    while remaining and remaining[-1] == "|":
        remaining.pop()
        result = _command(remaining, slots, [result])
    return result


def _command(remaining: list[str], slots: Slots, piped: list[Expression]) -> Expression:
    name = remaining.pop() if remaining and remaining[-1] in FUNCTIONS else None
    if name in TAKE_REGEX and remaining and remaining[-1][0] in '"`':
        compile_regex(_string(remaining[-1]))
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
    """Return a value, and the fields that follow it."""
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
    slot = _slot_of(name, slots) if name else "."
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


def _constant(token: str) -> str | int | float:
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        if re.fullmatch(STRING, token):
            return token[1:-1] if token[0] == "`" else _unescaped(token[1:-1])
        if re.fullmatch(CHARACTER, token):
            return ord(_unescaped(token[1:-1]))
        if re.fullmatch(NUMBER, token, re.ASCII):
            return _number(token.lower())
    fix = "use only letters, digits and _ in names; put text in double quotes, or in backquotes if it has \\"
    raise BadValueError(f"unexpected `{token}` in a template", fix)


def _string(token: str) -> str:
    return str(_constant(token))


def _number(text: str) -> int | float:
    if "x" in text:
        return float.fromhex(text) if "p" in text else int(text, 16)
    if "." in text or "e" in text:
        return float(text)
    return int(text, 8 if re.match(r"[-+]?0[\d_]", text) else 0)


def _unescaped(text: str) -> str:
    def meaning(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, short, long, letter = match.groups()
        if short or long:
            return chr(int(short or long, 16)).encode()
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16) if hexadecimal else _LETTERS[letter[0]]])

    return _ESCAPE.sub(meaning, text.encode()).decode(errors="replace")
