"""A compiled template: rendering it for an alert, and checking it with a dry run on made-up data."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from forewarn_alerting.rules.templates.parser import STRING, Parser
from forewarn_alerting.rules.templates.run import RENDERING_ERRORS, Context, External, Run
from forewarn_alerting.rules.templates.values import Sample, WrongTypeError, kind_of
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.storage import LOOKBACK
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_common.durations import parse_duration
from forewarn_common.problems import BadValueError, suggest
from forewarn_common.text import shorten

_FIELDS = {"$labels": "Labels", "$value": "Value", "$externalLabels": "ExternalLabels", "$externalURL": "ExternalURL"}

_QUOTED = re.compile(rf"{STRING}|'(?:[^'\\]|\\.)*'")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_NOT_METRICS = re.compile(r"%[-+#.\d]*\w|\{[^{}]*\}|\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)")
_NAME = re.compile(r"(?<![\w:.])[A-Za-z_:][\w:]*+(?!\s*\()", re.ASCII)


class _AnyLabels(dict[str, str]):
    """Made-up labels in which every name has the same value."""

    def __init__(self, text: str) -> None:
        super().__init__(label=text)

    def get(self, *_: object) -> str:
        return self["label"]


class _OnlyFields(dict[str, Any]):
    """The alert as `.`. In Prometheus it is a struct, so an unknown field is an error."""

    def get(self, name: str, *_: object) -> Any:
        if name not in self:
            raise WrongTypeError(f"the alert has no field `{name}`", suggest(name, self))
        return self[name]


@dataclass(slots=True, kw_only=True)
class _DryRun(Run):
    """Renders every branch on made-up data, to learn what a template queries and where it is bound to fail."""

    sample: Sample
    """What every query finds."""
    queries: list[str] = field(default_factory=list)
    faults: list[BadValueError] = field(default_factory=list)
    """Values of the wrong kind, which are wrong whatever the data."""
    failures: dict[str, BadValueError] = field(default_factory=dict)
    """By function and arguments, the calls that might have worked with other data."""

    takes_every_branch = True

    def call(self, name: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
        if name == "query" and isinstance(expr := arguments[-1], str):
            self.queries.append(expr)
            return [self.sample]
        if name in _COMPARISONS and len(set(map(kind_of, arguments))) > 1:
            cause = f"`{name}` compares {' with '.join(map(kind_of, arguments))}"
            raise WrongTypeError(cause, 'a label is text: compare it with text, such as "5", and `$value` with 5.0')
        try:
            return Run.call(self, name, function, arguments)
        except WrongTypeError:
            raise
        except ValueError as error:
            if not self.is_spent:
                self.failures[f"{name} {arguments}"] = BadValueError(f"`{name}` fails: {error}", "fix its arguments")
            raise

    def metrics(self) -> frozenset[str]:
        return frozenset().union(*map(metric_names, filter(_parses, self.queries)))

    def execute(self, part: Callable[[Run], str | None]) -> None:
        """Go on after a failure, and past `break` and `continue`."""
        with suppress(*RENDERING_ERRORS):
            try:
                part(self)
            except WrongTypeError as error:
                self.faults.append(error)


class Template:
    """A label or an annotation of a rule."""

    def __init__(self, text: str, extra_variables: Collection[str] = ()) -> None:
        """Compile the text, or raise BadValueError. `extra_variables` are named without their `$`."""
        self.text, self._extra_variables = text, extra_variables
        parser = Parser(text, ("$", *_FIELDS, *(f"${name}" for name in extra_variables)))
        self._body = parser.compile()
        literals = list(parser.query_literals())
        queries = self._dry_run("1", 1.0).queries if literals else []
        self.expressions = (*filter(_compiles, queries), *_expressions_to_keep([*literals, *queries]))
        """What a source must keep for this template's queries."""

    def render(
        self, labels: Mapping[str, str], value: float, extra: Mapping[str, Any], context: Context | None = None
    ) -> str:
        """Fill the template, or raise UnansweredQueryError. A value is never read as a template itself."""
        context = context or Context()
        run = Run(context, _variables(_alert(labels, value, context), extra))
        try:
            self._body(run)
        except RENDERING_ERRORS as error:
            # As in Prometheus, the alert still goes out.
            return f"<error expanding template: {shorten(str(error), 500)}>"
        return "".join(run.output)

    def faults(self, check_query: Callable[[str], object], numbers: Container[str] = ()) -> list[BadValueError]:
        """Return the errors that any alert would meet. `numbers` names the extra variables that are numeric."""
        found = _certain_faults(*self._dry_runs(numbers), check_query)
        return list({error.cause: error for error in found}.values())

    def metrics(self) -> frozenset[str]:
        """Return the metrics that the template's queries read, whatever the alert's labels are."""
        one, other = self._dry_runs()
        return one.metrics() & other.metrics()

    def _dry_runs(self, numbers: Container[str] = ()) -> tuple[_DryRun, _DryRun]:
        return self._dry_run("1", 1.0, numbers), self._dry_run("a", 2.0, numbers)

    def _dry_run(self, text: str, number: float, numbers: Container[str] = ()) -> _DryRun:
        labels = _AnyLabels(text)
        context = Context(number, External(labels, f"/{text}"))
        extra = {name: number if name in numbers else text for name in self._extra_variables}
        variables = _variables(_OnlyFields(_alert(labels, number, context)), extra)
        run = _DryRun(context, variables, sample=Sample(labels, number))
        run.execute(self._body)
        return run


def _alert(labels: Mapping[str, str], value: float, context: Context) -> dict[str, Any]:
    external = context.external
    return {"Labels": labels, "Value": value, "ExternalLabels": external.labels, "ExternalURL": external.url}


def _variables(alert: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    named = {name: alert[field] for name, field in _FIELDS.items()} | {f"${k}": v for k, v in extra.items()}
    return {".": alert, "$": alert, **named}


def _certain_faults(one: _DryRun, other: _DryRun, check_query: Callable[[str], object]) -> Iterator[BadValueError]:
    """Yield the errors that do not depend on the data, by comparing two dry runs with different data."""
    yield from one.faults + other.faults
    yield from (error for call, error in one.failures.items() if call in other.failures)
    fixed = set(map(_shape, one.queries)) & set(map(_shape, other.queries))
    for shape, expr in {_shape(expr): expr for expr in one.queries + other.queries}.items():
        # Where a label stands outside quotes, the made-up one may be why the query does not parse.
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


def _compiles(expr: str) -> bool:
    with suppress(BadValueError):
        compile_query(expr)
        return True
    return False


def _expressions_to_keep(literals: Iterable[str]) -> tuple[str, ...]:
    """Return an expression for each word that could be a metric. Queries are built while rendering, so this guesses."""
    text = _NOT_METRICS.sub(" ", " ; ".join(literals))
    reach = max(round(LOOKBACK), _longest(r"\[\s*(\w+)", text)) + _longest(r"\boffset\s+(\w+)", text)
    expressions = []
    for name in sorted(set(_NAME.findall(text)) - {"and", "or", "unless", "offset", "bool"}):
        with suppress(BadValueError):
            if metric_names(expr := f"last_over_time({name}[{reach}s])"):
                expressions.append(expr)
    return tuple(expressions)


def _longest(pattern: str, text: str) -> int:
    longest = 0
    for duration in re.findall(pattern, text):
        with suppress(BadValueError):
            longest = max(longest, round(parse_duration(f"{duration}s" if duration.isdigit() else duration)))
    return longest
