"""Turning rule files into rules, reporting everything that is wrong with them at once."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from forewarn_alerting.inference import MAX_MODEL_BYTES, OnnxModel
from forewarn_alerting.rules.condition import Condition, Threshold
from forewarn_alerting.rules.files import is_bundled
from forewarn_alerting.rules.forecast import condition as forecast
from forewarn_alerting.rules.forecast.job_memory import JobMemoryForecast, LikeJobs
from forewarn_alerting.rules.forecast.predict import WINDOW_IN_HORIZONS
from forewarn_alerting.rules.history import MARK, History, HistoryCondition
from forewarn_alerting.rules.model import Model, ModelCondition, Resolver, file_model
from forewarn_alerting.rules.overrides import Overrides, Variant
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.schema import GroupSpec, ModelSpec, RuleFileSpec, RuleSpec
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.rules.templates.predefined import JOB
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
    history: History,
    like_jobs: LikeJobs,
) -> list[Group]:
    """Load the files. `check_expression` raises BadValueError for PromQL that the source cannot run."""
    groups: list[Group] = []
    problems, files = Problems(), []
    for path in {path.resolve(): path for path in paths}.values():
        with problems.gathering():
            document = read_yaml(path)
            spec = validate(document, RuleFileSpec, check_expression=check_expression, resolve_model=resolve_model)
            files.append((document, spec))
    own = (spec for document, spec in files if not is_bundled(Path(document.file)))
    names, keys = {rule.alert for spec in own for group in spec.groups for rule in group.rules}, _Keys()
    for document, spec in files:
        with problems.gathering():
            loader = _FileLoader(document, interval, overrides, history, like_jobs, names, keys, problems)
            groups += loader.groups(spec)
    problems.raise_if_any()
    return groups


@dataclass
class _Keys:
    """Identifies rules by what their alerts are called, so that moving or retuning one keeps them."""

    current: Counter[str] = field(default_factory=Counter)
    released: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def take(taken: Counter[str], rule: RuleSpec, group: GroupSpec) -> str:
        identity = json.dumps([rule.alert or rule.record, group.labels | rule.labels], sort_keys=True)
        taken[identity] += 1
        return f"{identity} {taken[identity]}"


@dataclass
class _FileLoader:
    _document: Document
    _interval: float
    _overrides: Overrides
    _history: History
    _like_jobs: LikeJobs
    _site_alerts: set[str]
    _keys: _Keys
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
            default, has_namesake = None, written.alert in self._site_alerts
            with (
                self._problems.gathering(),
                self._reporting_at((*place, "rules", index, "model" if written.model else "expr")),
            ):
                default = self._overrides.apply(written, is_bundled=bundled, has_namesake=has_namesake)
            if default is None:
                continue
            key, rule = _Keys.take(self._keys.current, written, spec), default.spec
            if rule.record:
                recordings.append(RecordingRule(rule.record, key, rule.expr, spec.labels | rule.labels, index))
                continue
            keys = ("model", "path") if written.model else ("expr",)
            with self._problems.gathering(), self._reporting_at((*place, "rules", index, *keys)):
                alerts.append(self._alert(written, default, key, spec, place, index))
        return Group(spec.name, file, interval, tuple(alerts), tuple(recordings), spec.limit, spec.query_offset)

    def _alert(
        self, written: RuleSpec, default: Variant, key: str, group: GroupSpec, group_place: Location, index: int
    ) -> AlertRule:
        place, variables, interval = (*group_place, "rules", index), written.variables, group.interval or self._interval
        group_labels = self._templates(group.labels, (*group_place, "labels"), variables)

        def loaded(variant: Variant, condition: Condition) -> AlertRule:
            return AlertRule(
                written.alert,
                key,
                condition,
                variant.spec.hold,
                written.keep_firing_for,
                group_labels | self._templates(variant.spec.labels, (*place, "labels"), variables),
                self._templates(variant.spec.annotations, (*place, "annotations"), variables),
                index,
                is_enabled=variant.is_enabled,
                written_labels=group.labels | written.labels,
                variables=variables,
                places=variant.places,
                names_owner=any(f'"{JOB}"' in text for text in written.annotations.values()),
            )

        first = _condition(default.spec, interval, self._history, self._like_jobs)
        conditions, cases = {_tuning(default.spec): first}, []
        for variant, match in self._overrides.cases(default, group.labels | default.spec.labels, first):
            spec = variant.spec if variant.is_enabled else default.spec
            if _tuning(spec) not in conditions:
                conditions[_tuning(spec)] = (
                    first.with_limit(spec.model.above)
                    if spec.model and isinstance(first, ModelCondition)
                    else _condition(spec, interval, self._history, self._like_jobs)
                )
            cases.append(replace(loaded(variant, conditions[_tuning(spec)]), match=match))
        released_key = _Keys.take(self._keys.released, default.spec, group)
        return replace(loaded(default, first), cases=tuple(cases), released_key=released_key)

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


def _tuning(spec: RuleSpec) -> tuple[object, ...]:
    """Return all that an override can change about a rule's condition."""
    return spec.expr, spec.forecast, spec.model and spec.model.above


def _condition(spec: RuleSpec, interval: float, history: History, like_jobs: LikeJobs) -> Condition:
    if spec.model:
        return ModelCondition(spec.model.built_in or _file_model(spec.model), spec.model.above)
    if (settings := spec.forecast) is None:
        return HistoryCondition(spec.expr, history) if MARK.search(spec.expr) else Threshold(spec.expr)
    limit = settings.reaches if settings.falls_to is None else settings.falls_to
    assert limit is not None
    window = settings.window or settings.within * WINDOW_IN_HORIZONS
    kind = partial(JobMemoryForecast, like_jobs=like_jobs) if settings.like_jobs else forecast.Forecast
    return kind(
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
