"""The model rule: an ONNX model scores each row of inputs, and a score above a bar is a finding."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.rules.templates.formats import humanize
from forewarn_alerting.series.labels import Labels, only, unnamed
from forewarn_alerting.series.source import QueryError, Source, Vector

if TYPE_CHECKING:
    from forewarn_alerting.models.onnx_model import OnnxModel

MODEL_VARIABLES = ("score", "reasons")

MAX_ROWS = 1_000_000

Rows = list[tuple[Labels, tuple[float, ...]]]


class Scored:
    """A condition whose scores are served as metrics."""

    history = 0.0

    def __init__(self, expressions: tuple[str, ...], above: float) -> None:
        self.expressions, self.above = expressions, above
        self.latest: Vector = {}


class ModelScore(Scored):
    def __init__(self, model: "OnnxModel", inputs: Mapping[str, str], above: float) -> None:
        super().__init__(tuple(inputs[column] for column in model.columns), above)
        self._model = model

    async def find(self, source: Source, now: float) -> list[Finding]:
        self.latest = {}
        rows: Rows = [((), ())]
        for expr in self.expressions:
            rows = _join(rows, await source.instant(expr, now))
        if not rows:
            return []
        scores = self._model.score(np.array([values for _, values in rows])).tolist()
        self.latest = {labels: score for (labels, _), score in zip(rows, scores, strict=True) if math.isfinite(score)}
        return [
            Finding(labels, score, {"score": score, "reasons": self._reasons(values)})
            for (labels, values), score in zip(rows, scores, strict=True)
            if self.above < score < math.inf
        ]

    def _reasons(self, values: tuple[float, ...]) -> str:
        spelled = (f"{value:.4g}" if not 1000 <= abs(value) < np.inf else humanize(value) for value in values)
        return ", ".join(f"{name} is {text}" for name, text in zip(self._model.columns, spelled, strict=True))


def _join(rows: Rows, vector: Vector) -> Rows:
    """Pair each row with every series that agrees with it on the labels that both have."""
    shapes: dict[frozenset[str], Vector] = defaultdict(dict)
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
