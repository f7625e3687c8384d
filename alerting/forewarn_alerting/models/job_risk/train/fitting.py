"""Fitting the job-failure model, a stacked ensemble, and the runtime model, which is quantile regression."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import feature_names
from forewarn_alerting.models.job_risk.history import RUN_TIME_OFFSET
from forewarn_alerting.models.job_risk.model import QUANTILES, STAGES, JobCard, JobKind, normalize
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats
from forewarn_alerting.models.job_risk.train.dataset import MIN_JOBS, MIN_PER_CLASS, JobDataset
from forewarn_alerting.models.job_risk.train.members import MEMBERS, BoostedTrees, Member, emit_log_odds, log_odds
from forewarn_alerting.training.graph import Graph

log = logging.getLogger(__name__)

L2_PENALTY = 0.1
"""Members that do about as well share the weight, since which of them won on one validation set is largely luck."""
MIN_SHARE = 0.08
MAX_WEIGHT = 2
"""A validation set on which one member is never wrong would give it an infinite weight."""
GUESS = "kin_expected_run"
"""Trees can only predict constants, so the runtime model's learn how far off this feature is."""


def fit(kind: JobKind, data: JobDataset, trained_until: float) -> bytes:
    """Return the ONNX file. Raises InsufficientDataError and ExportError."""
    # One thread gives the same model on any machine, and on a busy one is many times faster than several.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _fit_runtime(data.labelled(), trained_until) if kind == "runtime" else _fit_failure(data, trained_until)


def _fit_failure(data: JobDataset, trained_until: float) -> bytes:
    """The ensemble has the deep members if the data has their inputs."""
    labelled, fitters = data.labelled(), dict(MEMBERS)
    if len(data.inputs) > 1:
        from forewarn_alerting.models.job_risk.train.deep import DEEP_MEMBERS

        fitters |= DEEP_MEMBERS
    labelled.require_enough("the history")
    training, validation = labelled.split()
    training.require_enough("the training set")
    validation.require_enough("the validation set")
    log.info("Weighting the ensemble: training on %d jobs, validating on %d", training.job_count, validation.job_count)
    predictions = _predict([fit_member(training) for fit_member in fitters.values()], validation)
    biases, weights = _stack(log_odds(predictions), validation)
    log.info("Training on all %d jobs", labelled.job_count)
    members = [fit_member(labelled) for fit_member in fitters.values()]
    with_outcome = data.part(data.outcome != NONE).sample(50_000)
    outcome_trees = BoostedTrees(with_outcome, with_outcome.outcome, 50)
    to_outcomes = np.eye(len(OUTCOMES))[outcome_trees.estimator.classes_]  # One that the history lacks gets zeros.

    graph, sample = Graph(feature_names()), validation.sample()
    each, expected = graph.op("Concat", *(m.emit(graph) for m in members), axis=1), _predict(members, sample)
    weighted = graph.op("Mul", emit_log_odds(graph, each), graph.by_stage(weights))
    odds = graph.op("Add", graph.op("ReduceSum", weighted, np.array([1])), graph.by_stage(biases))
    expected_odds = (log_odds(expected) * weights[sample.stage]).sum(axis=1, keepdims=True) + biases[sample.stage]
    risk = graph.op("Sigmoid", odds)
    outcomes = graph.op("MatMul", outcome_trees.emit(graph), to_outcomes)
    outputs = {
        "risk": (risk, expit(expected_odds)),
        "members": (each, expected),
        "outcomes": (outcomes, outcome_trees.predict(sample) @ to_outcomes),
    }
    of_successes = (column[~np.isnan(column)] for column in labelled.inputs[FEATURES][labelled.failed == 0].T)
    card = JobCard(
        kind="job-failure",
        jobs=labelled.job_count,
        trained_until=trained_until,
        weights=dict(zip(fitters, normalize(weights).T.round(3).tolist(), strict=True)),
        typical=[float(f"{np.median(known):.4g}") if len(known) else None for known in of_successes],
    )
    return graph.checked(card, sample.inputs, outputs)


def _predict(members: Sequence[Member], data: JobDataset) -> Floats:
    return np.hstack([member.predict(data) for member in members])


def _stack(odds: Floats, validation: JobDataset) -> tuple[Floats, Floats]:
    """Return the biases and the members' weights, with a row for each stage. The same fit calibrates the risk."""
    biases, weights = np.empty((len(STAGES), 1)), np.empty((len(STAGES), odds.shape[1]))
    for stage in range(len(STAGES)):
        own = validation.stage == stage
        if not validation.part(own).has_enough(MIN_JOBS):
            own[:] = True
        part = validation.part(own)
        shares = _member_shares(odds[own], part)
        bias, scale = _nonnegative_logistic(odds[own] @ shares[:, None], part.failed, part.stands_for, 0)
        # The members are calibrated on the training set, and a few bursts can sway this one. So each has half the say.
        biases[stage], weights[stage] = bias / 2, (scale + 1) / 2 * shares
    return biases, weights


def _member_shares(odds: Floats, data: JobDataset) -> Floats:
    """A member that would add under MIN_SHARE gets nothing. If no member helps, the first stands alone."""
    kept = np.ones(odds.shape[1], bool)
    while True:
        weights = kept * _nonnegative_logistic(odds * kept, data.failed, data.weight, L2_PENALTY)[1:]
        effects = weights * odds.std(axis=0)
        too_small = kept & (effects < MIN_SHARE * effects.sum())
        if not too_small.any():
            return np.asarray(weights / weights.sum() if weights.any() else np.eye(len(weights))[0])
        kept &= ~too_small


def _nonnegative_logistic(odds: Floats, failed: Floats, weights: Floats, penalty: float) -> Floats:
    """Return the bias, then the coefficients. scikit-learn's logistic regression cannot bound them."""
    columns, weights = np.column_stack([np.ones(len(odds)), odds]), weights / weights.sum()

    def loss_and_gradient(fit: Floats) -> tuple[float, Floats]:
        scores, shrinkage = columns @ fit, penalty * np.append(0, fit[1:])
        loss = weights @ (np.logaddexp(0, scores) - failed * scores) + shrinkage @ fit
        return loss, columns.T @ (weights * (expit(scores) - failed)) + 2 * shrinkage

    bounds = [(None, None)] + [(0, MAX_WEIGHT)] * odds.shape[1]
    return np.asarray(minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


def _fit_runtime(data: JobDataset, trained_until: float) -> bytes:
    data.require_enough("the history", min_per_class=0)
    training, validation = data.split()
    training.require_enough("the training set", min_per_class=0)
    log.info("Training on the run times of %d jobs", data.job_count)
    trial = _predict(_quantile_trees(training), validation) + validation.columns([GUESS])
    margins = _margins(log_run_time(validation) - trial, validation)
    trees = _quantile_trees(data)

    graph, sample = Graph(feature_names()), validation.sample()
    offsets = graph.op("Concat", *(each.emit(graph) for each in trees), axis=1)
    seconds = graph.op("Add", graph.op("Add", offsets, graph.features([GUESS])), graph.by_stage(margins))
    expected = _predict(trees, sample) + sample.columns([GUESS]) + margins[sample.stage]
    outputs = {"log_seconds": (seconds, expected), "at_limit": _at_limit(data, graph, sample)}
    card = JobCard(kind="runtime", jobs=data.job_count, trained_until=trained_until)
    return graph.checked(card, {FEATURES: sample.inputs[FEATURES]}, outputs)


def log_run_time(data: JobDataset) -> Floats:
    """Return the runtime model's target, as one column."""
    return np.log(data.run_time + RUN_TIME_OFFSET)[:, None]


def _quantile_trees(data: JobDataset) -> list[BoostedTrees]:
    data = data.sample(60_000)
    errors = np.ravel(log_run_time(data) - data.columns([GUESS]))
    return [BoostedTrees(data, errors, 80, quantile) for quantile in QUANTILES]


def _margins(errors: Floats, validation: JobDataset) -> Floats:
    """Return, by stage, the shifts that make each quantile hold on the validation set. They never narrow the range."""
    margins = np.zeros((len(STAGES), len(QUANTILES)))
    for stage in range(len(STAGES)):
        own = errors[validation.stage == stage]
        if len(own) >= MIN_JOBS:
            margins[stage] = [np.quantile(column, share) for column, share in zip(own.T, QUANTILES, strict=True)]
    return margins.clip((-np.inf, -np.inf, 0), (0, np.inf, np.inf))


def _at_limit(data: JobDataset, graph: Graph, sample: JobDataset) -> tuple[str, Floats]:
    """Return the output for the chance of reaching the time limit, and its expected values for `sample`."""
    timed_out = data.outcome == OUTCOMES.index("TIMEOUT")
    if min(data.part(side).job_count for side in (timed_out, ~timed_out)) < MIN_PER_CLASS:
        share = timed_out.mean()
        return graph.by_stage(np.full((len(STAGES), 1), share)), np.full((len(sample), 1), share)
    trees = BoostedTrees(data, timed_out, 150)
    return trees.emit(graph), trees.predict(sample)
