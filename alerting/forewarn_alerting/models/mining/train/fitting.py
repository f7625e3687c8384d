"""Fitting the mining model, and judging it beside a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES, BaseCard
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import (
    CPUS,
    LEVEL,
    MEMORY,
    READ,
    SHAPES,
    WRITTEN,
    Job,
    Samples,
    feature,
    features_of,
)
from forewarn_alerting.models.mining.model import KIND, LIKENESS
from forewarn_alerting.models.mining.train.examples import is_miner, stretches
from forewarn_alerting.training.graph import Graph

PORTABLE = (
    *(feature(series, shape) for series in (CPUS, MEMORY) for shape in SHAPES),
    *(feature(series, LEVEL) for series in (READ, WRITTEN)),
)
"""The shipped model's features. With each, less can only be more like a miner."""
RECALL = 0.99
"""The model is asked only where there is evidence, so it errs towards yes."""
STEADY = 0.2
"""The baseline takes a job for a miner if the deviation of its load is under this share of the mean."""

_EXAMPLES = 12_000
_MOST_PER_JOB = 100


class Examples(NamedTuple):
    samples: list[Samples]
    are_miners: NDArray[np.bool_]

    @classmethod
    def of(cls, jobs: Sequence[Job], seed: int = 0) -> "Examples":
        random, count = np.random.default_rng(seed), min(_MOST_PER_JOB, max(2, _EXAMPLES // len(jobs)))
        samples = [part for job in jobs for part in stretches(job, count, random)]
        return cls(samples, np.repeat([is_miner(job) for job in jobs], count))


class Figures(NamedTuple):
    found: float
    """The share of the miners that were taken for one."""
    mistaken: float
    """The same, of the other jobs."""
    auc: float

    @classmethod
    def of(cls, scores: Floats, threshold: float, are_miners: NDArray[np.bool_]) -> "Figures":
        scores = np.nan_to_num(scores, nan=threshold - 1000)
        said = scores >= threshold
        return cls(float(said[are_miners].mean()), float(said[~are_miners].mean()), roc_auc_score(are_miners, scores))


def baseline(examples: Examples, series: str = CPUS) -> Figures:
    variation = features_of(examples.samples, [feature(series, "variation")])[:, 0]
    return Figures.of(-variation, -STEADY, examples.are_miners)


def fit(jobs: Sequence[Job], features: Sequence[str]) -> bytes:
    """Give the ONNX file. The jobs must have enough samples, and be of both kinds."""
    examples = Examples.of(jobs)
    rows = features_of(examples.samples, features).astype(np.float32)
    # A split between two neighbouring 32-bit numbers cannot be exported, so the last bits go.
    rows = (rows.view(np.uint32) & 0xFFFFFF00).view(np.float32)
    usable, kept = ~np.isnan(rows).all(axis=1), ~np.isnan(rows).all(axis=0)
    rows, truth, names = rows[usable][:, kept], examples.are_miners[usable], np.array(features)[kept].tolist()
    trees = HistGradientBoostingClassifier(
        max_iter=60,
        max_depth=3,
        l2_regularization=1.0,
        class_weight="balanced",
        monotonic_cst=[-1] * len(names) if features == PORTABLE else None,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1):
        chances = trees.fit(rows, truth).predict_proba(rows)[:, 1]
    # Scale the odds so that the share RECALL of the miners' stretches is over a half.
    edge = min(0.5, 0.999 * float(np.quantile(chances[truth], 1 - RECALL)))
    graph = Graph(names)
    chance = graph.pick(graph.estimator(trees, FEATURES), [1])
    likeness = graph.op("Div", graph.op("Mul", chance, 1 - edge), graph.linear(chance, [[1 - 2 * edge]], [edge]))
    expected = chances * (1 - edge) / (chances * (1 - 2 * edge) + edge)
    return graph.checked(BaseCard(kind=KIND), {FEATURES: rows}, {LIKENESS: (likeness, expected[:, None])})
