"""A site's changes to rules that it does not own: the config's `overrides` and `planned_reasons`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from forewarn_alerting.rules import idle_jobs, maintenance
from forewarn_alerting.rules.condition import NUMBER, Condition
from forewarn_alerting.rules.engine import SELF_CHECK_NAME
from forewarn_alerting.rules.files import bundled_alerts
from forewarn_alerting.rules.guards import with_guard_changed
from forewarn_alerting.rules.matching import LOOKUPS, Matcher, matches
from forewarn_alerting.rules.schema import RuleSpec
from forewarn_alerting.rules.templates import Template
from forewarn_common.config.overrides import RuleOverride
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Location
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import BadValueError, InputError, Problems, closest, suggest

# A PromQL comment marks the last value on its line as one that the config may set.
_THRESHOLD = re.compile(rf"(?<![\w.]){NUMBER}(?=[ \t,)]*#[ \t]*threshold(?: \(share\))?[ \t]*$)", re.MULTILINE)
_PLANNED = re.compile(r'"(?:[^"\\\n]|\\.)*"(?=[ \t,})]*#[ \t]*planned_reasons[ \t]*$)', re.MULTILINE)
_USER = re.compile(r"(?:[\w.@-]|\\[.-])+")
_PSEUDONYM = re.compile(r"[0-9a-f]{12}|\.[*+]")
_USUAL_LABELS = ("node", "partition", "job_id", "user", "account", "gpu", "mountpoint", "source", "cluster")
_GROUPING = re.compile(r"\bby\s*\(([^)]*)\)")


def planned_reasons(config: Config) -> str:
    """Return the pattern as a PromQL string. Without `(?s)`, only in Prometheus 3 does `.` span a reason's lines."""
    own = config.alerter.planned_reasons
    return json.dumps(maintenance.USUAL_PLANNED_REASONS if own is None else f"(?s){own}", ensure_ascii=False)


def _is_about_a_share(rule: RuleSpec) -> bool:
    if rule.model:
        return rule.model.scores_to_one
    return rule.forecast.reaches == 1 if rule.forecast else "# threshold (share)" in rule.expr


class Entry(NamedTuple):
    """One override, and its place in the alerter's config."""

    override: RuleOverride
    place: Location


class Variant(NamedTuple):
    """A rule, as some overrides have changed it."""

    spec: RuleSpec
    is_enabled: bool = True
    places: Mapping[Location, Location] = {}
    """Where the config has each label and annotation that they set."""


def entries_for(config: Config, name: str) -> list[Entry]:
    written = config.alerter.overrides.get(name, ())
    if isinstance(written, RuleOverride):
        return [Entry(written, ("overrides", name))]
    return [Entry(override, ("overrides", name, index)) for index, override in enumerate(written)]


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

    def apply(self, rule: RuleSpec, *, is_bundled: bool, has_namesake: bool) -> Variant | None:
        """Apply the entries with no `match`. Return None if the rule is off for every series.

        `has_namesake` says that the site has a rule of this name. Raises InputError or BadValueError.
        """
        self._names.add(rule.alert)
        rule = rule.model_copy(update={"expr": self._expanded(rule.expr)})
        if rule.model:
            inputs = {name: self._expanded(expr) for name, expr in rule.model.inputs.items()}
            rule = rule.model_copy(update={"model": rule.model.model_copy(update={"inputs": inputs})})
        entries = entries_for(self._config, rule.alert)
        general = [entry for entry in entries if not entry.override.match]
        is_enabled = all(entry.override.enabled for entry in general)
        # A site that turns a bundled rule off, and writes its own under that name, means to replace it.
        if not is_enabled and has_namesake and rule.alert in bundled_alerts(self._config):
            return None if is_bundled else Variant(rule)
        variant = Variant(rule)
        for entry in reversed(general):
            variant = self._changed(variant, entry)
        is_used = is_enabled or any(entry.override.match and entry.override.enabled for entry in entries)
        return variant._replace(is_enabled=is_enabled) if is_used else None

    def cases(
        self, default: Variant, labels: Mapping[str, str], condition: Condition
    ) -> list[tuple[Variant, tuple[Matcher, ...]]]:
        """Apply each entry with a `match`, to a rule that sets these `labels`. Raises InputError."""
        name, problems, cases, seen = default.spec.alert, Problems(), [], []
        fixed = {label: text for label, text in labels.items() if text and "{{" not in text} | {"alertname": name}
        for entry in entries_for(self._config, name):
            if not (match := entry.override.match):
                continue
            with problems.gathering():
                if match in seen:
                    cause = "an earlier entry has the same `match`, so this one would never apply"
                    raise self._error((*entry.place, "match"), cause, "merge the two")
                seen.append(match)
                for label in sorted(match.keys() & labels.keys() - fixed.keys()):
                    if labels[label] and not condition.may_have_label(label):
                        cause = f"{name}'s `{label}` comes from a template, which is filled in after `match`"
                        raise self._error((*entry.place, "match", label), cause, "match on another label")
                matchers = tuple(self._matcher(name, entry, label, condition) for label in match if label not in fixed)
                variant = self._changed(default, entry)
                if all(matches(match[label], fixed[label]) for label in match.keys() & fixed):
                    cases.append((variant, matchers))
        problems.raise_if_any()
        return cases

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
        if self._planned is not None:
            expr = _PLANNED.sub(lambda _: planned_reasons(self._config), expr)
        return with_guard_changed(self._with_names_expanded(expr), self._with_names_expanded)

    def _with_names_expanded(self, expr: str) -> str:
        if (expanded := maintenance.expand(idle_jobs.expand(expr), planned_reasons(self._config))) != expr:
            self._check_expression(expanded)
        return expanded

    def _changed(self, variant: Variant, entry: Entry) -> Variant:
        rule, places, (override, place) = variant.spec, dict(variant.places), entry
        for part, texts in (("labels", override.labels), ("annotations", override.annotations)):
            for name, text in texts.items():
                places[part, name] = ("alerter", *place, part, name)
                try:
                    Template(text, rule.variables)
                except BadValueError as error:
                    raise self._error((*place, part, name), error.cause, error.fix) from None
        if override.within is not None:
            if rule.forecast is None:
                raise self._error((*place, "within"), f"{rule.alert} is no forecast", "remove `within`, or use `for`")
            rule = rule.model_copy(update={"forecast": rule.forecast.model_copy(update={"within": override.within})})
        changes: dict[str, object] = {"labels": rule.labels | override.labels}
        changes["annotations"] = rule.annotations | override.annotations
        if override.hold is not None:
            changes["hold"] = override.hold
        if override.threshold is not None:
            changes |= self._with_threshold(rule, override.threshold, (*place, "threshold"))
        return Variant(rule.model_copy(update=changes), override.enabled, places)

    def _matcher(self, name: str, entry: Entry, label: str, condition: Condition) -> Matcher:
        place, pattern = (*entry.place, "match", label), entry.override.match[label]
        usable = [lookup for lookup in LOOKUPS if condition.may_have_label(lookup.subject)]
        lookups = tuple(lookup for lookup in usable if label in lookup.labels)
        if not (lookups or condition.may_have_label(label)):
            looked_up = {each for lookup in usable for each in lookup.labels}
            grouped = re.findall(r"\w+", " ".join(_GROUPING.findall(" ".join(condition.expressions))))
            likely = dict.fromkeys((*_USUAL_LABELS, *grouped))
            choices = [each for each in likely if each in looked_up or condition.may_have_label(each)]
            fix = f"match on another, such as `{'`, `'.join(choices)}`" if choices else "remove `match`"
            if label not in _USUAL_LABELS and (near := closest(label, choices)):
                fix = f"did you mean `{near}`?"
            raise self._error(place, f"{name}'s alerts have no label `{label}` to match on", fix)
        if label == "user":
            pattern = self._users(pattern, place)
        elif label in ("name", "account") and self._config.exporter.user_labels != "plain":
            return Matcher(label, self._with_pseudonyms(pattern), lookups, is_private=True)
        return Matcher(label, pattern, lookups)

    def _with_pseudonyms(self, pattern: str) -> str:
        """A quota or an account may be named after a user, and then has the user's hash."""
        names = [name for name in pattern.split("|") if _USER.fullmatch(name)]
        if self._config.exporter.user_labels != "hashed" or not (pseudonymize := load_pseudonymizer(self._config)):
            return pattern
        return "|".join([pattern, *(pseudonymize(name.replace("\\", "")) for name in names)])

    def _users(self, pattern: str, place: Location) -> str:
        """Return the pattern for users as the metrics name them."""
        if self._config.exporter.user_labels == "none":
            cause = "no series names a user, since `exporter.user_labels` is `none`"
            raise self._error(place, cause, "match on `account` or `partition`")
        names = pattern.split("|")
        if all(map(_PSEUDONYM.fullmatch, names)) or not (pseudonymize := load_pseudonymizer(self._config)):
            return pattern
        if not all(map(_USER.fullmatch, names)):
            cause = "a pattern cannot match names that `exporter.user_labels` has hashed"
            raise self._error(place, cause, 'list whole names, as in "ana|bo"')
        return "|".join(name if _PSEUDONYM.fullmatch(name) else pseudonymize(name.replace("\\", "")) for name in names)

    def _with_threshold(self, rule: RuleSpec, threshold: float, place: Location) -> dict[str, object]:
        if threshold > 1 and _is_about_a_share(rule):  # It could never fire, or never stop.
            cause = f"{rule.alert}'s threshold is a share from 0 to 1, not {threshold:g}"
            raise self._error(place, cause, "write 90% as 0.9")
        if rule.model:
            return {"model": rule.model.model_copy(update={"above": threshold})}
        if rule.forecast:
            limit = "reaches" if rule.forecast.falls_to is None else "falls_to"
            return {"forecast": rule.forecast.model_copy(update={limit: threshold})}
        if not _THRESHOLD.search(rule.expr):
            fix = "remove the key; in your own rule, write `expr: |` and end the number's line with `# threshold`"
            raise self._error(place, f"{rule.alert} has no threshold", fix)
        return {"expr": _THRESHOLD.sub(repr(threshold).removesuffix(".0"), rule.expr)}

    def _error(self, place: Location, cause: str, fix: str) -> InputError:
        return InputError(self._config.problem(("alerter", *place), cause, fix))
