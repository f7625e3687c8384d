"""The state of one rendering, and the limits on its work.

The limits count steps rather than time, so that a busy machine cannot change an alert's labels.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from forewarn_alerting.rules.templates.values import WrongTypeError, kind_of
from forewarn_alerting.series.source import Vector

MAX_STEPS = 100_000
MAX_TEXT = 50_000
"""The limit on the output, and on a function's arguments or result. A query's series counts as one character."""

RENDERING_ERRORS = (ArithmeticError, LookupError, OSError, RecursionError, ValueError)

_CHARACTERS_A_STEP = 10
_NUMBER_SIZE = 8


@dataclass(frozen=True)
class External:
    """Prometheus' `$externalLabels` and `$externalURL`."""

    labels: Mapping[str, str] = field(default_factory=dict)
    url: str = ""


@dataclass(frozen=True)
class Context:
    """One evaluation of one rule, which all of its templates share."""

    now: float = 0.0
    external: External = field(default_factory=External)
    answers: dict[str, Vector | str] = field(default_factory=dict)
    """Each query's result, or its error message."""


class UnansweredQueryError(Exception):
    """The template needs a query's result. The caller adds it to the context's answers, and renders again."""

    def __init__(self, expr: str) -> None:
        super().__init__(expr)
        self.expr = expr


@dataclass(slots=True)
class Run:
    """One rendering of one template."""

    context: Context
    values: dict[str, Any]
    """Variables by slot. The dot is under `.`."""
    output: list[str] = field(default_factory=list)
    _steps: int = 0
    _written: int = 0

    takes_every_branch: ClassVar[bool] = False

    @property
    def is_spent(self) -> bool:
        return self._steps > MAX_STEPS

    def execute(self, part: Callable[["Run"], str | None]) -> str | None:
        return part(self)

    def take_steps(self, count: int) -> None:
        self._steps += count
        if self.is_spent:
            raise ValueError(f"more than {MAX_STEPS:,} steps")

    def write(self, text: str) -> None:
        self._written += len(text)
        check_size(self._written)
        self.output.append(text)

    def call(self, name: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
        self._handle(sum(map(_size, arguments)))
        try:
            result = function(*arguments)
        except (AttributeError, TypeError):
            kinds = ", ".join(kind_of(argument) for argument in arguments if argument is not self.context)
            fix = "a value that is piped in comes last; `first` takes one series from a query, and `value` its number"
            raise WrongTypeError(f"`{name}` cannot take {kinds}", fix) from None
        self._handle(_size(result))
        return result

    def _handle(self, size: int) -> None:
        check_size(size)
        self.take_steps(1 + size // _CHARACTERS_A_STEP)


def check_size(size: int) -> None:
    if size > MAX_TEXT:
        raise ValueError(f"more than {MAX_TEXT:,} characters or series")


def _size(value: object) -> int:
    if isinstance(value, str | list):
        return len(value) or 1
    # `args` can put a map into a map twice, and so double it at every step.
    return sum(len(key) + _size(item) for key, item in value.items()) if isinstance(value, dict) else _NUMBER_SIZE
