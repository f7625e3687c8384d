"""Training the runtime model: quantiles of a job's run time, and its chance of running into its limit."""

import logging

import numpy as np

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import feature_names
from forewarn_alerting.models.job_risk.model import QUANTILES, STAGES, Card
from forewarn_alerting.models.job_risk.past import SHORTEST
from forewarn_alerting.models.job_risk.table import OUTCOMES, Floats
from forewarn_alerting.models.job_risk.train.examples import FEWEST_JOBS, FEWEST_OF_A_KIND, Examples
from forewarn_alerting.models.job_risk.train.trees import BoostedTrees
from forewarn_alerting.training.graph import Graph

log = logging.getLogger(__name__)

# Trees can only give constants, so they learn how far off this guess is.
GUESS = "kin_expected_run"


def train_runtime(examples: Examples, trained_until: float) -> bytes:
    """Give the ONNX file. Raises TooFewJobsError."""
    examples = examples.judged()
    examples.require_enough("the finished jobs", fewest_of_a_kind=0)
    earlier, later = examples.split()
    earlier.require_enough("the earlier jobs, to learn from,", fewest_of_a_kind=0)
    log.info("Learning run times from %d jobs", examples.job_count)
    margins = _margins(_predictions(_fitted(earlier), later), later)
    trees, graph, sample = _fitted(examples), Graph(feature_names()), later.sample()

    offsets = graph.op("Concat", *(each.emit(graph) for each in trees), axis=1)
    seconds = graph.op("Add", graph.op("Add", offsets, graph.features([GUESS])), graph.by_stage(margins))
    expected = _predictions(trees, sample) + margins[sample.column("stage").astype(int)]
    outputs = {"log_seconds": (seconds, expected), "at_limit": _at_limit(examples, graph, sample)}
    card = Card(kind="runtime", jobs=examples.job_count, trained_until=trained_until)
    return graph.checked(card, {FEATURES: sample.inputs[FEATURES]}, outputs)


def log_run_time(examples: Examples) -> Floats:
    return np.log(examples.run_time + SHORTEST)


def _fitted(examples: Examples) -> list[BoostedTrees]:
    examples = examples.sample(60_000)
    errors = log_run_time(examples) - examples.column(GUESS)
    return [BoostedTrees(examples, errors, 80, quantile) for quantile in QUANTILES]


def _predictions(trees: list[BoostedTrees], examples: Examples) -> Floats:
    return np.hstack([each.predict(examples) for each in trees]) + examples.columns([GUESS])


def _margins(predicted: Floats, later: Examples) -> Floats:
    """Give, by stage, the shifts that make each quantile hold on later jobs. They only ever widen the interval."""
    errors, margins = log_run_time(later)[:, None] - predicted, np.zeros((len(STAGES), len(QUANTILES)))
    for stage, row in enumerate(margins):
        if len(own := errors[later.column("stage") == stage]) >= FEWEST_JOBS:
            row[:] = [np.quantile(column, share) for column, share in zip(own.T, QUANTILES, strict=True)]
    return margins.clip((-np.inf, -np.inf, 0), (0, np.inf, np.inf))


def _at_limit(examples: Examples, graph: Graph, sample: Examples) -> tuple[str, Floats]:
    timed_out = examples.outcome == OUTCOMES.index("TIMEOUT")
    if min(examples.part(side).job_count for side in (timed_out, ~timed_out)) < FEWEST_OF_A_KIND:
        share = timed_out.mean()
        return graph.by_stage(np.full((len(STAGES), 1), share)), np.full((len(sample), 1), share)
    trees = BoostedTrees(examples, timed_out.astype(int), 150)
    return graph.pick(trees.emit(graph), [1]), trees.predict(sample)[:, 1:]
