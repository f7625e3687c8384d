"""The condition of a model rule: a model scores nodes or jobs, and each score above a limit is a finding."""

import json
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from forewarn_alerting.inference import OnnxModel
from forewarn_alerting.rules.condition import Condition, Finding
from forewarn_alerting.rules.job_owners import OWNER_LABELS, job_of
from forewarn_alerting.rules.state import Alert, Alerts
from forewarn_alerting.rules.templates.formats import humanize
from forewarn_alerting.series.embedded.storage import LabelFilter
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import NAME, Labels, only, unnamed, without
from forewarn_alerting.series.source import QueryError, Source, Vector
from forewarn_common.exposition import format_value

SCORE = Gauge("forewarn_model_score", "The score that a model gave at the last evaluation.")
MODEL_VARIABLES = ("score", "reasons")
MAX_ROWS = 1_000_000
_CRITICAL = ("severity", "critical")

Rows = list[tuple[Labels, tuple[float, ...]]]


class Score(NamedTuple):
    """What a model says of one node, job or user."""

    labels: Labels
    value: float
    reasons: str = ""
    variables: Callable[[float], Mapping[str, str]] | None = None
    """Words further template variables, given the rule's limit. It is called only for a score above that."""


Scorer = Callable[[Source, float], Awaitable[list[Score]]]
"""Scores everything as of a time. Raises QueryError if it cannot tell, so that alerts are held."""


@dataclass(frozen=True)
class Model:
    """A model, as a rule sees it."""

    scores: Scorer
    name: str = ""
    """Empty for an ONNX file that a rule names by its path."""
    expressions: tuple[str, ...] = ()
    """All that it asks of the source. Their metrics decide which `up` series can hold its alerts."""
    history: float = 0.0
    variables: Mapping[str, str] = field(default_factory=dict)
    """Its own template variables, each with the text to use where only the score is known."""
    is_probability: bool = False
    labels: tuple[str, ...] = ()
    """All that its scores can have besides `cluster`, if that is known."""


Resolver = Callable[[str], Model]
"""Finds a built-in model by its name. Raises BadValueError if there is none."""


class ModelCondition(Condition):
    key = "model"
    may_stall = True
    needs_source = False  # Some models work from the store alone.
    aggregates = True  # A model may give one score for all of a job's nodes.
    gauges = (SCORE,)

    def __init__(self, model: Model, above: float) -> None:
        self.model_name, self.expressions, self.history = model.name, model.expressions, model.history
        self.limit = above
        self.fixed_variables = {"score": "$value", "reasons": '"not known to Prometheus"'}
        self.fixed_variables |= {name: json.dumps(text) for name, text in model.variables.items()}
        self._model = model
        self._scores: list[Score] = []

    async def find(self, source: Source, now: float, wanted: LabelFilter | None = None) -> list[Finding]:
        self._scores = []
        self._scores = [score for score in await self._model.scores(source, now) if math.isfinite(score.value)]
        return [self._finding(score) for score in self._scores if score.value > self.limit]

    def with_limit(self, above: float) -> "ModelCondition":
        """Return a condition that compares this one's latest scores with another limit."""
        return ModelCondition(replace(self._model, scores=self._latest_scores), above)

    async def _latest_scores(self, source: Source, now: float) -> list[Score]:
        return self._scores

    def may_have_label(self, name: str) -> bool:
        if self._model.labels:
            return name in ("cluster", *self._model.labels)
        return bool(self.model_name) or super().may_have_label(name)

    def _finding(self, score: Score) -> Finding:
        variables: dict[str, float | str] = {"score": score.value, "reasons": score.reasons, **self._model.variables}
        if score.variables:
            variables.update(score.variables(self.limit))
        return Finding(score.labels, score.value, variables)

    async def values(self, source: Source, now: float) -> Vector:
        return {score.labels: score.value for score in self._scores}

    def samples(self) -> Iterator[tuple[Gauge, Vector]]:
        yield SCORE, {score.labels: score.value for score in self._scores}

    def to_promql(self, served: Callable[[Gauge], str], is_active: str) -> str:
        return f"{served(SCORE)} > {format_value(self.limit)}"

    def with_given_scores(self, query: str) -> Condition:
        async def given(source: Source, now: float) -> list[Score]:
            vector = await source.instant(query, now)
            return [Score(without(labels, (NAME, "rule")), value) for labels, value in vector.items()]

        # The model's inputs stay listed: they decide which `up` series can hold its alerts.
        return ModelCondition(replace(self._model, scores=given, expressions=(query, *self.expressions)), self.limit)

    def deduplicate(self, alerts: Alerts, now: float) -> Alerts:
        """Let a critical alert replace a milder one on the same subject, and last for as long as either is found.

        A score can decide the severity. That is a label, so Alertmanager would see one alert end and another start.
        """
        critical = {
            _subject(labels): labels
            for labels, alert in alerts.items()
            if _CRITICAL in labels and alert.fired_at is not None and alert.resolved_at in (None, now)
        }
        result = dict(alerts)
        for labels, alert in alerts.items():
            graver = critical.get(_subject(labels), labels)
            if graver == labels or alert.resolved_at is not None:
                continue
            if alert.seen_at == now:
                result[graver] = replace(alerts[graver], seen_at=now, clear_at=None, resolved_at=None, held_at=None)
            if alert.fired_at in (None, now):
                del result[labels]
            else:
                result[labels] = _replaced(alert, now)
        return result


def _subject(labels: Labels) -> Labels:
    """Of two alerts about one job, the earlier may have begun before its owner was known."""
    return without(labels, ("severity", *OWNER_LABELS) if job_of(labels).job_id else ("severity",))


def _replaced(alert: Alert, now: float) -> Alert:
    """Whoever hears of its end must not take that for good news."""
    texts = alert.breach.annotations
    summary = f"Not over, but now critical: {texts.get('summary', 'see the new alert')}"
    return replace(alert, resolved_at=now, breach=replace(alert.breach, annotations={**texts, "summary": summary}))


def file_model(onnx: OnnxModel, inputs: Mapping[str, str]) -> Model:
    """Return a site's own model, which scores rows with a column from each expression in `inputs`."""
    expressions = tuple(inputs[column] for column in onnx.columns)

    async def scores(source: Source, now: float) -> list[Score]:
        rows: Rows = [((), ())]
        for expr in expressions:
            rows = _join(rows, await source.instant(expr, now))
        if not rows:
            return []
        results = onnx.score(np.array([values for _, values in rows])).tolist()
        return [
            Score(labels, result, variables=partial(_reasons, onnx.columns, values))
            for (labels, values), result in zip(rows, results, strict=True)
        ]

    return Model(scores, expressions=expressions)


def _reasons(columns: Sequence[str], values: Sequence[float], _limit: float) -> dict[str, str]:
    spelled = (humanize(value) if 1000 <= abs(value) < math.inf else f"{value:.4g}" for value in values)
    return {"reasons": ", ".join(f"{name} is {text}" for name, text in zip(columns, spelled, strict=True))}


def _join(rows: Rows, vector: Vector) -> Rows:
    """Pair each row with every series that agrees with it on the labels that both have."""
    shapes: dict[frozenset[str], dict[Labels, float]] = defaultdict(dict)
    for labels, value in vector.items():
        shapes[frozenset(dict(unnamed(labels)))][unnamed(labels)] = value
    indexes: dict[tuple[frozenset[str], frozenset[str]], dict[Labels, list[Labels]]] = {}
    joined: Rows = []
    for labels, values in rows:
        for shape, series in shapes.items():
            shared = shape.intersection(dict(labels))
            if (shape, shared) not in indexes:
                indexes[shape, shared] = defaultdict(list)
                for candidate in series:
                    indexes[shape, shared][only(candidate, shared)].append(candidate)
            for match in indexes[shape, shared].get(only(labels, shared), ()):
                joined.append((tuple(sorted({*labels, *match})), (*values, series[match])))
        if len(joined) > MAX_ROWS:
            raise QueryError(f"the inputs pair up into more than {MAX_ROWS:,} rows; give them a label in common")
    return joined
