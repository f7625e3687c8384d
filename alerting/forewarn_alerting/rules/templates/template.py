"""A compiled template, and rendering it for one alert."""

from collections.abc import Collection, Mapping
from typing import Any

from forewarn_alerting.rules.templates.blocks import Parser
from forewarn_alerting.rules.templates.context import Context
from forewarn_alerting.rules.templates.queries import expressions_to_keep
from forewarn_alerting.rules.templates.run import Run
from forewarn_common.text import shorten

_FIELDS = {"$labels": "Labels", "$value": "Value", "$externalLabels": "ExternalLabels", "$externalURL": "ExternalURL"}


class Template:
    def __init__(self, text: str, extra_variables: Collection[str] = ()) -> None:
        """Compile the text, or raise BadValueError. `extra_variables` are named without their `$`."""
        self.text = text
        parser = Parser(text, ("$", *_FIELDS, *(f"${name}" for name in extra_variables)))
        self._body = parser.whole()
        self.expressions = expressions_to_keep(parser.query_literals())
        """What a source must keep for this template's queries."""

    def render(
        self, labels: Mapping[str, str], value: float, extra: Mapping[str, Any], context: Context | None = None
    ) -> str:
        """Fill the template, or raise UnansweredQueryError. A value is never read as a template itself."""
        context = context or Context()
        external = context.external
        dot = {"Labels": labels, "Value": value, "ExternalLabels": external.labels, "ExternalURL": external.url}
        variables = {name: dot[field] for name, field in _FIELDS.items()} | {f"${k}": v for k, v in extra.items()}
        run = Run(context, {".": dot, "$": dot, **variables})
        try:
            self._body(run)
        except (ArithmeticError, AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:
            # As in Prometheus, the alert still goes out.
            return f"<error expanding template: {shorten(str(error), 500)}>"
        return "".join(run.output)
