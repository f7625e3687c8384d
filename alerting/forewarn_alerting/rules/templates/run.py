"""One rendering, and the limits on its work. They count, and do not time, so a busy machine changes no label."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from forewarn_alerting.rules.templates.context import Context
from forewarn_alerting.rules.templates.values import UnfitValueError, kind_of

MAX_STEPS = 100_000
MAX_TEXT = 50_000
"""For the output, and for what one function takes or gives. A query's series counts as one character."""

RENDERING_ERRORS = (ArithmeticError, LookupError, OSError, RecursionError, ValueError)

_CHARACTERS_A_STEP = 10
_NUMBER_SIZE = 8


@dataclass(slots=True)
class Run:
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
            raise UnfitValueError(f"`{name}` cannot take {kinds}", fix) from None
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
