"""A site's changes to rules that it does not own: the config's `overrides` and `planned_reasons`."""

import json
import re
from collections.abc import Callable

from forewarn_alerting.rules import maintenance
from forewarn_alerting.rules.engine import SELF_CHECK_NAME
from forewarn_alerting.rules.files import bundled_alerts
from forewarn_alerting.rules.schema import RuleSpec
from forewarn_alerting.rules.templates import Template
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Location
from forewarn_common.problems import BadValueError, InputError, Problems, suggest

_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A PromQL comment marks the last value on its line as one that the config may set.
_THRESHOLD = re.compile(rf"(?<![\w.]){_NUMBER}(?=[ \t,)]*#[ \t]*threshold(?: \(share\))?[ \t]*$)", re.MULTILINE)
_PLANNED = re.compile(r'"(?:[^"\\\n]|\\.)*"(?=[ \t,})]*#[ \t]*planned_reasons[ \t]*$)', re.MULTILINE)


def planned_reasons(config: Config) -> str:
    """Return the pattern as a PromQL string. Without `(?s)`, only in Prometheus 3 does `.` span a reason's lines."""
    own = config.alerter.planned_reasons
    return json.dumps(maintenance.USUAL_PLANNED_REASONS if own is None else f"(?s){own}", ensure_ascii=False)


def _is_about_a_share(rule: RuleSpec) -> bool:
    if rule.model:
        return rule.model.scores_to_one
    return rule.forecast.reaches == 1 if rule.forecast else "# threshold (share)" in rule.expr


class Overrides:
    def __init__(self, config: Config, check_expression: Callable[[str], object]) -> None:
        self._config = config
        self._check_expression = check_expression
        self._names: set[str] = set()
        self._planned = config.alerter.planned_reasons
        if self._planned is not None:
            try:
                check_expression(f"up{{reason=~{planned_reasons(config)}}}")
            except BadValueError:
                cause = "`planned_reasons` is not a regular expression that the source can run"
                raise self._error(("planned_reasons",), cause, "write it like `(?i)(upgrade|bios).*`") from None

    def apply(self, rule: RuleSpec, *, is_bundled: bool) -> RuleSpec | None:
        """Return the rule as the site wants it, or None if it is turned off. Raises InputError or BadValueError."""
        self._names.add(rule.alert)
        rule = rule.model_copy(update={"expr": self._expanded(rule.expr)})
        if rule.model:
            inputs = {name: self._expanded(expr) for name, expr in rule.model.inputs.items()}
            rule = rule.model_copy(update={"model": rule.model.model_copy(update={"inputs": inputs})})
        if (override := self._config.alerter.overrides.get(rule.alert)) is None:
            return rule
        # A site that turns a bundled rule off, and writes its own under that name, means to replace it.
        if not (override.enabled or is_bundled) and rule.alert in bundled_alerts(self._config):
            return rule
        for name, text in override.labels.items():
            try:
                Template(text, rule.variables)
            except BadValueError as error:
                raise self._error(("overrides", rule.alert, "labels", name), error.cause, error.fix) from None
        changes: dict[str, object] = {"labels": rule.labels | override.labels}
        if override.hold is not None:
            changes["hold"] = override.hold
        if override.threshold is not None:
            changes |= self._with_threshold(rule, override.threshold)
        return rule.model_copy(update=changes) if override.enabled else None

    def check_all_applied(self) -> None:
        problems = Problems()
        for name in sorted(self._config.alerter.overrides.keys() - self._names):
            cause = f"no rule is called `{name}`"
            fix = suggest(name, sorted(self._names - {""})) if self._names else "remove it"
            if name == SELF_CHECK_NAME:
                cause, fix = f"{name} comes from no rule file, and cannot be changed", "route or silence it instead"
            problems.add(self._config.problem(("alerter", "overrides", name), cause, fix))
        problems.raise_if_any()

    def _expanded(self, expr: str) -> str:
        literal = planned_reasons(self._config)
        if self._planned is not None:
            expr = _PLANNED.sub(lambda _: literal, expr)
        if (expanded := maintenance.expand(expr, literal)) != expr:
            self._check_expression(expanded)
        return expanded

    def _with_threshold(self, rule: RuleSpec, threshold: float) -> dict[str, object]:
        if threshold > 1 and _is_about_a_share(rule):  # It could never fire, or never stop.
            cause = f"{rule.alert}'s threshold is a share from 0 to 1, not {threshold:g}"
            raise self._error(("overrides", rule.alert, "threshold"), cause, "write 90% as 0.9")
        if rule.model:
            return {"model": rule.model.model_copy(update={"above": threshold})}
        if rule.forecast:
            limit = "reaches" if rule.forecast.falls_to is None else "falls_to"
            return {"forecast": rule.forecast.model_copy(update={limit: threshold})}
        if not _THRESHOLD.search(rule.expr):
            fix = "remove the key; in your own rule, write `expr: |` and end the number's line with `# threshold`"
            raise self._error(("overrides", rule.alert, "threshold"), f"{rule.alert} has no threshold", fix)
        return {"expr": _THRESHOLD.sub(repr(threshold).removesuffix(".0"), rule.expr)}

    def _error(self, place: Location, cause: str, fix: str) -> InputError:
        return InputError(self._config.problem(("alerter", *place), cause, fix))
