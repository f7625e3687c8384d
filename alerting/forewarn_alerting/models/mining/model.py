"""The model that says how much a job behaves like a miner, or that it has seen nothing like the job."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import (
    CPUS,
    GPU,
    IMBALANCE,
    LEVEL,
    MIN_CPUS,
    MIN_SAMPLES,
    SHAPES,
    JobWindow,
    features_of,
    known,
    sample_count,
    series_in,
    with_work_as_cpus,
)
from forewarn_common.problems import BadValueError

KIND = "mining"
LIKENESS = "likeness"
ALIKE = 0.5
"""From here up, a job behaves like a miner."""


class Range(BaseModel):
    """The values of a feature for which the model has an answer."""

    low: float
    high: float
    may_be_missing: bool


class Card(BaseCard):
    """The defaults are for the files of 0.1.0, which answer for every job."""

    ranges: dict[str, Range] = Field(default_factory=dict)
    min_samples: int = MIN_SAMPLES
    knows_gpus: bool = True
    has_weight: bool = True
    """Whether it did well enough in validation for the alerter to take its word."""


class MiningModel(TrainedModel[Card]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, Card)
        aspects = {name.rpartition(":")[2] for name in self.features}
        if not aspects or not aspects <= {*SHAPES, LEVEL}:
            raise BadValueError("the model has features that this version does not know", self.remedy)
        self.check_outputs({FEATURES: np.zeros((1, len(self.features)))}, {LIKENESS: (1,)})
        self.series = [name for name in series_in(self.features) if name != IMBALANCE]

    def likeness(self, jobs: Sequence[JobWindow]) -> Floats:
        """Return how like a miner each job is, from 0 to 1. It is 0 if the job is idle.

        It is NaN with too few samples, and for a job that is unlike all that the model was trained on.
        """
        rows = features_of(jobs, self.features)
        result = self.run({FEATURES: rows})[LIKENESS][:, 0].astype(np.float64)
        counts = np.array([sample_count(with_work_as_cpus(samples), self.series) for samples in jobs])
        result[(counts < self.card.min_samples) | self._are_out_of_range(rows)] = np.nan
        if CPUS in self.series:
            for row, work in enumerate(known(with_work_as_cpus(samples), CPUS) for samples in jobs):
                if len(work) < MIN_SAMPLES:
                    result[row] = np.nan
                elif work.mean() < MIN_CPUS:
                    result[row] = 0
        if not self.card.knows_gpus:
            result[[bool(known(samples, GPU).any()) for samples in jobs]] = np.nan
        return result

    def _are_out_of_range(self, rows: Floats) -> NDArray[np.bool_]:
        outside = np.zeros(len(rows), bool)
        for name, values in zip(self.features, rows.T, strict=True):
            if own := self.card.ranges.get(name):
                outside |= (values < own.low) | (values > own.high) | (np.isnan(values) & (not own.may_be_missing))
        return outside


def load(raw: bytes) -> MiningModel:
    """Load a model that the alerter can run."""
    model = MiningModel(raw)
    if CPUS not in model.series:
        raise BadValueError(f"the model does not know `{CPUS}`", "train it on a file that has that column")
    return model
