"""A template's text, its actions, and the blocks `if`, `with`, `range` and `define`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, pairwise
from typing import Any, TypeAlias

from forewarn_alerting.rules.templates.constants import STRING, string
from forewarn_alerting.rules.templates.formats import show
from forewarn_alerting.rules.templates.pipeline import TOKEN, Expression, compile_pipeline, slot_of
from forewarn_alerting.rules.templates.run import Run
from forewarn_alerting.rules.templates.values import UnfitValueError, kind_of
from forewarn_common.problems import BadValueError

MAX_DEPTH = 50

_ACTION = re.compile(rf"\{{\{{(-\s)?(\s*/\*.*?\*/\s*?|(?:{STRING}|[^\"`])*?)(\s-)?\}}\}}", re.DOTALL)

Part: TypeAlias = Callable[[Run], str | None]
"""Adds to the output. Gives `break` or `continue` if it met one, for the `range` around it."""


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
    def __init__(self, text: str, variables: Iterable[str]) -> None:
        pieces = _split(text)
        self._pieces = iter(pieces)
        self._tokens = [token for piece in pieces if isinstance(piece, list) for token in piece]
        # Each `:=` gets a slot of its own, so a variable in a block hides an outer one and leaves it as it was.
        self._slots = {name: name for name in variables}
        self._numbers = count()
        self._defined: dict[str, Part] = {}
        self._called: list[str] = []

    def whole(self) -> Part:
        body, ending = self._block(0, in_range=False)
        if ending:
            raise BadValueError(f"`{{{{ {ending[0]} }}}}` has no `if`, `with` or `range`", "remove it")
        for name in self._called:
            if name not in self._defined:
                raise BadValueError(f"there is no template `{name}`", "`define` it in the same label or annotation")
        return body

    def query_literals(self) -> Iterator[str]:
        """Give the strings that could be part of a query."""
        for before, token in pairwise(["", *self._tokens] if "query" in self._tokens else []):
            if token[0] in '"`' and before not in ("label", "sortByLabel", "define", "template"):
                yield string(token)

    def _block(self, depth: int, *, in_range: bool) -> tuple[Part, list[str]]:
        """Compile up to the next `else` or `end`, and give that action too. It is empty at the text's end."""
        if depth > MAX_DEPTH:
            raise BadValueError(f"blocks are nested more than {MAX_DEPTH} deep", "flatten them")
        parts, ending, outer = [], [], dict(self._slots)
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
                self._define(string(name), depth + 1)
                return lambda _: None
            case ["template", name, *argument] if name[0] in '"`':
                return self._call(string(name), argument)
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
                return [], compile_pipeline(tokens, self._slots)
        expression = compile_pipeline(rest, self._slots)
        if sign == ":=":
            self._slots |= {name: f"{name} {next(self._numbers)}" for name in names}
        return [slot_of(name, self._slots) for name in names], expression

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
            value, dot, jump = expression(run), run.values["."], None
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
        argument = compile_pipeline(tokens or ['""'], self._slots)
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
    raise UnfitValueError(f"range can't iterate over {kind_of(value)}", "give it a query's result, or `$labels`")
