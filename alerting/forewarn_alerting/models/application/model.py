"""An application model's file, and what it says of jobs."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.application.features import COUNT, MEAN, feature_names, features_of
from forewarn_alerting.rules.templates.formats import humanize
from forewarn_common.config.applications import UNKNOWN
from forewarn_common.problems import BadValueError

KIND = "application"
MIN_LEAD = 0.1
"""By this much the likeliest class must be more probable than the next."""
CELLS_IN_BATCH = 2000
"""Each cell of the input is compared with about a thousand training jobs at once."""
MAX_REASONS = 3
MIN_GAP, MIN_GAP_IN_BYTES = 0.01, 1024
"""A metric's scale can be tiny, as where a class is idle. A difference under this is no reason to give."""


class MetricRanges(BaseModel):
    name: str
    scale: float = Field(gt=0)
    usual: dict[str, tuple[float, float]]
    """By class, the range that holds the mean of nine jobs in ten."""


class ApplicationCard(BaseCard):
    classes: Annotated[list[str], Field(min_length=2)]
    metrics: Annotated[list[MetricRanges], Field(min_length=1)]
    classifier: str


class Answers(NamedTuple):
    labels: list[str]
    scores: Floats
    """That of the likeliest class."""
    class_scores: Floats
    """Jobs by classes: the class's probability, times how like its training jobs the job is."""
    unlikeness: Floats
    """Jobs by classes, from 0 to 1. Over 0.5, a job is too far from the class's training jobs to be one of them."""


class ApplicationModel(TrainedModel[ApplicationCard]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, ApplicationCard)
        self.metrics = [metric.name for metric in self.card.metrics]
        if self.features != feature_names(self.metrics):
            raise BadValueError("the model's features are not those of this forewarn", self.remedy)
        shape = (len(self.card.classes),)
        self.check_outputs({FEATURES: np.zeros((1, len(self.features)))}, {"probabilities": shape, "distances": shape})

    def own_part(self, statistics: Floats, names: Sequence[str]) -> Floats:
        """Pick the model's metrics, in its order, from an array of jobs by `names` by STATISTICS."""
        padded = np.append(statistics, np.full((len(statistics), 1, len(STATISTICS)), np.nan), axis=1)
        return padded[:, [names.index(name) if name in names else -1 for name in self.metrics]]

    def answers(self, statistics: Floats) -> Answers:
        """Judge one or more jobs, by the model's metrics by STATISTICS."""
        rows = features_of(statistics, [metric.scale for metric in self.card.metrics])
        size = max(1, CELLS_IN_BATCH // len(self.features))
        parts = [self.run({FEATURES: rows[first : first + size]}) for first in range(0, len(rows), size)]
        probabilities = np.vstack([part["probabilities"] for part in parts])
        distances = np.vstack([part["distances"] for part in parts])
        unlikeness = 1 - 1 / (1 + distances.astype(np.float64) ** 4)
        # A job with next to nothing to compare would fit every class.
        is_seen = (statistics[..., COUNT] > 0).sum(axis=1) * 4 >= len(self.metrics)
        unlikeness[~is_seen] = np.nan
        best = probabilities.argmax(axis=1)
        second, top = np.sort(probabilities)[:, -2:].T
        likeness = np.nan_to_num(1 - unlikeness[np.arange(len(best)), best])
        is_sure = (likeness >= 0.5) & (top - second >= MIN_LEAD)
        labels = [self.card.classes[index] if sure else UNKNOWN for index, sure in zip(best, is_sure, strict=True)]
        scores = (probabilities * np.nan_to_num(1 - unlikeness)).clip(0, 1)
        return Answers(labels, scores[np.arange(len(best)), best], scores, unlikeness)

    def differences(self, statistics: Floats, label: str) -> list[str]:
        """Name the metrics of one job that are furthest outside what is usual for a class."""
        found = []
        for metric, mean in zip(self.card.metrics, statistics[:, MEAN].tolist(), strict=True):
            low, high = metric.usual.get(label, (0, 0))
            value, start, end = np.arcsinh(np.array([mean, low, high]) / metric.scale)
            matters = max(low - mean, mean - high) >= (MIN_GAP_IN_BYTES if "bytes" in metric.name else MIN_GAP)
            excess = max(start - value, value - end)
            if matters and excess > 0.1:
                usual = " to ".join(dict.fromkeys(map(_short, (low, high))))
                found.append((excess, f"{metric.name} averages {_short(mean)}, not {usual}"))
        return [text for _, text in sorted(found, reverse=True)[:MAX_REASONS]]


def load(raw: bytes) -> ApplicationModel:
    """Load a model that the alerter can run."""
    model = ApplicationModel(raw)
    if not set(model.metrics) & set(SERIES):
        raise BadValueError("running jobs have none of its metrics", "name them as docs/models.md does")
    return model


def _short(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return humanize(rounded) if abs(rounded) >= 1000 else f"{rounded:g}"
