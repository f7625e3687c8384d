"""Rendering every branch of a template on made-up data, to learn what it asks for and where it is bound to fail."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from forewarn_alerting.rules.templates.constants import STRING
from forewarn_alerting.rules.templates.run import RENDERING_ERRORS, Run
from forewarn_alerting.rules.templates.values import Sample, UnfitValueError, kind_of
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_common.problems import BadValueError, suggest

_QUOTED = re.compile(rf"{STRING}|'(?:[^'\\]|\\.)*'")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class AnyLabels(dict[str, str]):
    """Has every label, and all have one text."""

    def __init__(self, text: str) -> None:
        super().__init__(label=text)

    def get(self, *_: object) -> str:
        return self["label"]


class OnlyFields(dict[str, Any]):
    """The alert, which in Prometheus is no map: a field that it lacks is an error."""

    def get(self, name: str, *_: object) -> Any:
        if name not in self:
            raise UnfitValueError(f"the alert has no field `{name}`", suggest(name, self))
        return self[name]


@dataclass(slots=True, kw_only=True)
class Trial(Run):
    sample: Sample
    """What every query finds."""
    queries: list[str] = field(default_factory=list)
    faults: list[BadValueError] = field(default_factory=list)
    """Values of the wrong kind, which no data would mend."""
    failures: dict[str, BadValueError] = field(default_factory=dict)
    """By function and arguments, the calls that might have worked with other data."""

    takes_every_branch = True

    def call(self, name: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
        if name == "query" and isinstance(expr := arguments[-1], str):
            self.queries.append(expr)
            return [self.sample]
        if name in _COMPARISONS and len(set(map(kind_of, arguments))) > 1:
            cause = f"`{name}` compares {' with '.join(map(kind_of, arguments))}"
            raise UnfitValueError(cause, 'a label is text: compare it with text, such as "5", and `$value` with 5.0')
        try:
            return Run.call(self, name, function, arguments)
        except UnfitValueError:
            raise
        except ValueError as error:
            if not self.is_spent:
                self.failures[f"{name} {arguments}"] = BadValueError(f"`{name}` fails: {error}", "mend its arguments")
            raise

    def metrics(self) -> frozenset[str]:
        return frozenset().union(*map(metric_names, filter(_parses, self.queries)))

    def execute(self, part: Callable[[Run], str | None]) -> None:
        """Go on after a failure, and past `break` and `continue`."""
        with suppress(*RENDERING_ERRORS):
            try:
                part(self)
            except UnfitValueError as error:
                self.faults.append(error)


def certain_faults(one: Trial, other: Trial, check_query: Callable[[str], object]) -> Iterator[BadValueError]:
    """Give what goes wrong whatever the data, from two trials that have no data in common."""
    yield from one.faults + other.faults
    yield from (error for call, error in one.failures.items() if call in other.failures)
    fixed = set(map(_shape, one.queries)) & set(map(_shape, other.queries))
    for shape, expr in {_shape(expr): expr for expr in one.queries + other.queries}.items():
        # Where a label stands outside quotes, the made-up one may be why the query is no PromQL.
        if shape in fixed or _parses(expr):
            try:
                check_query(expr)
            except BadValueError as error:
                yield error


def _shape(expr: str) -> str:
    return re.sub(r"\d+", "0", _QUOTED.sub('""', expr))


def _parses(expr: str) -> bool:
    with suppress(BadValueError):
        parse_expression(expr)
        return True
    return False
