"""Turning rule files into rules, reporting everything that is wrong with them at once."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from forewarn_alerting.inference import MAX_MODEL_BYTES, OnnxModel
from forewarn_alerting.rules.condition import Condition, Threshold
from forewarn_alerting.rules.files import is_bundled
from forewarn_alerting.rules.forecast import condition as forecast
from forewarn_alerting.rules.forecast.predict import WINDOW_IN_HORIZONS
from forewarn_alerting.rules.model import Model, ModelCondition, Resolver, file_model
from forewarn_alerting.rules.overrides import Overrides
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.schema import GroupSpec, ModelSpec, RuleFileSpec, RuleSpec
from forewarn_alerting.rules.templates import Template
from forewarn_common.config.schema import validate
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.files import read_bytes
from forewarn_common.problems import BadValueError, InputError, Problems


def load_rules(
    paths: Iterable[Path],
    interval: float,
    check_expression: Callable[[str], object],
    resolve_model: Resolver,
    overrides: Overrides,
) -> list[Group]:
    """Load the files. `check_expression` raises BadValueError for PromQL that the source cannot run."""
    groups: list[Group] = []
    problems, keys = Problems(), Counter[str]()
    for path in {path.resolve(): path for path in paths}.values():
        with problems.gathering():
            document = read_yaml(path)
            spec = validate(document, RuleFileSpec, check_expression=check_expression, resolve_model=resolve_model)
            groups += _FileLoader(document, interval, overrides, keys, problems).groups(spec)
    problems.raise_if_any()
    return groups


@dataclass
class _FileLoader:
    _document: Document
    _interval: float
    _overrides: Overrides
    _keys: Counter[str]
    _problems: Problems

    def groups(self, file: RuleFileSpec) -> Iterator[Group]:
        first_index: dict[str, int] = {}
        for index, spec in enumerate(file.groups):
            with self._reporting_at(("groups", index, "name")):
                if first_index.setdefault(spec.name, index) != index:
                    raise BadValueError(f"the file already has a group `{spec.name}`", "rename or merge them")
            yield self._group(spec, ("groups", index))

    def _group(self, spec: GroupSpec, place: Location) -> Group:
        file, interval = self._document.file, spec.interval or self._interval
        bundled = is_bundled(Path(file))
        alerts, recordings = [], []
        for index, written in enumerate(spec.rules):
            rule = None
            with self._reporting_at((*place, "rules", index, "model" if written.model else "expr")):
                rule = self._overrides.apply(written, is_bundled=bundled)
            if rule is None:
                continue
            key = self._key(rule, spec)
            if rule.record:
                recordings.append(RecordingRule(rule.record, key, rule.expr, spec.labels | rule.labels, index))
            elif alert := self._alert(rule, key, spec, place, index):
                alerts.append(alert)
        return Group(spec.name, file, interval, tuple(alerts), tuple(recordings), spec.limit, spec.query_offset)

    def _key(self, rule: RuleSpec, group: GroupSpec) -> str:
        """Identify a rule by what its alerts are called, so that moving or retuning it keeps them."""
        identity = json.dumps([rule.alert or rule.record, group.labels | rule.labels], sort_keys=True)
        self._keys[identity] += 1
        return f"{identity} {self._keys[identity]}"

    def _alert(self, spec: RuleSpec, key: str, group: GroupSpec, group_place: Location, index: int) -> AlertRule | None:
        place = (*group_place, "rules", index)
        variables = spec.variables
        labels = self._templates(group.labels, (*group_place, "labels"), variables)
        labels |= self._templates(spec.labels, (*place, "labels"), variables)
        annotations = self._templates(spec.annotations, (*place, "annotations"), variables)
        with self._reporting_at((*place, "model", "path")):
            condition = _condition(spec, group.interval or self._interval)
            return AlertRule(spec.alert, key, condition, spec.hold, spec.keep_firing_for, labels, annotations, index)
        return None

    def _templates(self, texts: dict[str, str], place: Location, variables: tuple[str, ...]) -> dict[str, Template]:
        templates = {}
        for name, text in texts.items():
            with self._reporting_at((*place, name)):
                templates[name] = Template(text, variables)
        return templates

    @contextmanager
    def _reporting_at(self, place: Location) -> Iterator[None]:
        try:
            yield
        except BadValueError as error:
            self._problems.add(self._document.problem(place, f"{place[-1]}: {error.cause}", error.fix))


def _condition(spec: RuleSpec, interval: float) -> Condition:
    if spec.model:
        return ModelCondition(spec.model.built_in or _file_model(spec.model), spec.model.above)
    if (settings := spec.forecast) is None:
        return Threshold(spec.expr)
    limit = settings.reaches if settings.falls_to is None else settings.falls_to
    assert limit is not None
    window = settings.window or settings.within * WINDOW_IN_HORIZONS
    return forecast.Forecast(
        spec.expr,
        limit=limit,
        rising=settings.falls_to is None,
        within=settings.within,
        window=max(window, forecast.MIN_WINDOW_EVALUATIONS * interval),
        confidence=settings.confidence,
        interval=interval,
    )


def _file_model(spec: ModelSpec) -> Model:
    assert spec.path
    try:
        raw = read_bytes(spec.path, MAX_MODEL_BYTES)
    except InputError as error:
        cause = f"{spec.path} {error.problems[0].cause}"
        raise BadValueError(cause, "name an ONNX file; a relative path starts at the rule file's folder") from None
    return file_model(OnnxModel(raw, list(spec.inputs)), spec.inputs)
