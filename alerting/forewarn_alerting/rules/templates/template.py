"""A compiled template, and rendering it for one alert."""

from collections.abc import Callable, Collection, Container, Mapping
from typing import Any

from forewarn_alerting.rules.templates.blocks import Parser
from forewarn_alerting.rules.templates.context import Context, External
from forewarn_alerting.rules.templates.queries import expressions_to_keep
from forewarn_alerting.rules.templates.run import RENDERING_ERRORS, Run
from forewarn_alerting.rules.templates.trial import AnyLabels, OnlyFields, Trial, certain_faults
from forewarn_alerting.rules.templates.values import Sample
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_FIELDS = {"$labels": "Labels", "$value": "Value", "$externalLabels": "ExternalLabels", "$externalURL": "ExternalURL"}


class Template:
    def __init__(self, text: str, extra_variables: Collection[str] = ()) -> None:
        """Compile the text, or raise BadValueError. `extra_variables` are named without their `$`."""
        self.text, self._extra_variables = text, extra_variables
        parser = Parser(text, ("$", *_FIELDS, *(f"${name}" for name in extra_variables)))
        self._body = parser.whole()
        literals = list(parser.query_literals())
        self.expressions = expressions_to_keep([*literals, *self._trial("1", 1.0).queries] if literals else [])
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
        """Give what would fail in any alert that came to it. `numbers` are the extra variables that are no text."""
        found = certain_faults(*self._trials(numbers), check_query)
        return list({error.cause: error for error in found}.values())

    def metrics(self) -> frozenset[str]:
        """Name those that its queries read whatever the alert's labels are."""
        one, other = self._trials()
        return one.metrics() & other.metrics()

    def _trials(self, numbers: Container[str] = ()) -> tuple[Trial, Trial]:
        return self._trial("1", 1.0, numbers), self._trial("a", 2.0, numbers)

    def _trial(self, text: str, number: float, numbers: Container[str] = ()) -> Trial:
        labels = AnyLabels(text)
        context = Context(number, External(labels, f"/{text}"))
        extra = {name: number if name in numbers else text for name in self._extra_variables}
        variables = _variables(OnlyFields(_alert(labels, number, context)), extra)
        trial = Trial(context, variables, sample=Sample(labels, number))
        trial.execute(self._body)
        return trial


def _alert(labels: Mapping[str, str], value: float, context: Context) -> dict[str, Any]:
    external = context.external
    return {"Labels": labels, "Value": value, "ExternalLabels": external.labels, "ExternalURL": external.url}


def _variables(alert: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    named = {name: alert[field] for name, field in _FIELDS.items()} | {f"${k}": v for k, v in extra.items()}
    return {".": alert, "$": alert, **named}
