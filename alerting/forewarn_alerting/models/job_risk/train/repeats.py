"""Raising the risk of a job that has been tried again and again, and has failed each time.

The members go by failure rates, in which the hundred tasks of one array look like a hundred tries. After one bad array
most users mend the cause, so the members learn to doubt any run of failures, even one that nobody is mending.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from forewarn_alerting.models.job_risk.features import FAILED_TRIES
from forewarn_alerting.models.job_risk.table import Floats, Indices
from forewarn_alerting.models.job_risk.train.dataset import MIN_JOBS, JobDataset
from forewarn_alerting.training.graph import Graph

USUAL_TRIES = 2
"""Up to this many are so common that the members' risks hold."""
POWER_PENALTY = 2
"""A normal prior, with a standard deviation of 0.5, that the power is 1."""
MAX_POWER = 2


def repeats(data: JobDataset) -> Floats:
    """Return the failed tries behind each job as a multiple of USUAL_TRIES, and at least 1."""
    return np.asarray(np.maximum(data.columns([FAILED_TRIES])[:, 0].astype(float) / USUAL_TRIES, 1))


class RepeatedFailures:
    """Divides a job's chance of success by a power of its `repeats`.

    With a power of 1, twice the tries leave half the chance, as in Laplace's rule of succession. The power is fitted
    for each stage, and falls to 0 on a cluster where jobs fail at random.
    """

    def __init__(self, risks: Floats, data: JobDataset, folds: Indices) -> None:
        """`risks` is a column from cross-validation."""
        powers = [_fit_power(risks[own, 0], data.part(own), folds[own]) for own in data.by_stage(MIN_JOBS)]
        self._powers = np.array(powers)[:, None]

    def predict(self, risks: Floats, data: JobDataset) -> Floats:
        return np.asarray(risks + (1 - risks) * (1 - repeats(data)[:, None] ** -self._powers[data.stage]))

    def emit(self, graph: Graph, risks: str) -> str:
        times = graph.op("Max", graph.op("Div", graph.features([FAILED_TRIES]), float(USUAL_TRIES)), 1.0)
        share_lost = graph.op("Sub", 1.0, graph.op("Pow", times, graph.by_stage(-self._powers)))
        return graph.op("Add", risks, graph.op("Mul", graph.op("Sub", 1.0, risks), share_lost))


def _fit_power(risks: Floats, data: JobDataset, folds: Indices) -> float:
    times, weights = repeats(data), data.fold_weights(folds)

    def loss(power: float) -> float:
        success = ((1 - risks) * times**-power).clip(1e-9, 1 - 1e-9)
        fits = np.log(np.where(data.failed == 1, 1 - success, success))
        return float(POWER_PENALTY * (power - 1) ** 2 - weights @ fits / weights.mean())

    return float(minimize_scalar(loss, bounds=(0, MAX_POWER)).x)
