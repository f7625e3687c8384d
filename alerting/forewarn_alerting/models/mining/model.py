"""The model that says how much a job behaves like a miner."""

from collections.abc import Sequence

import numpy as np

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import (
    CPUS,
    LEVEL,
    MIN_SAMPLES,
    SHAPES,
    JobWindow,
    features_of,
    known,
    series_in,
    with_work_as_cpus,
)
from forewarn_common.problems import BadValueError

KIND = "mining"
LIKENESS = "likeness"
ALIKE = 0.5
"""From here up, a job behaves like a miner."""

_MIN_CPUS = 0.02


class MiningModel(TrainedModel[BaseCard]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, BaseCard)
        aspects = {name.rpartition(":")[2] for name in self.features}
        if not aspects or not aspects <= {*SHAPES, LEVEL}:
            raise BadValueError("the model has features that this version does not know", self.remedy)
        self.check_outputs({FEATURES: np.zeros((1, len(self.features)))}, {LIKENESS: (1,)})
        self.series = series_in(self.features)

    def likeness(self, jobs: Sequence[JobWindow]) -> Floats:
        """Return how like a miner each job is, from 0 to 1: NaN with too few samples, and 0 if it is idle."""
        rows = features_of(jobs, self.features)
        result = self.run({FEATURES: rows})[LIKENESS][:, 0].astype(np.float64)
        result[np.isnan(rows).all(axis=1)] = np.nan
        if CPUS in self.series:
            for row, work in enumerate(known(with_work_as_cpus(samples), CPUS) for samples in jobs):
                if len(work) < MIN_SAMPLES:
                    result[row] = np.nan
                elif work.mean() < _MIN_CPUS:
                    result[row] = 0
        return result


def load(raw: bytes) -> MiningModel:
    """Load a model that the alerter can run."""
    model = MiningModel(raw)
    if CPUS not in model.series:
        raise BadValueError(f"the model does not know `{CPUS}`", "train it on a file that has that column")
    return model
