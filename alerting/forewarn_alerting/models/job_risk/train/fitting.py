"""Fitting the job-failure model, a stacked ensemble, and the runtime model, which is quantile regression."""

import logging
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import feature_names
from forewarn_alerting.models.job_risk.history import RUN_TIME_OFFSET
from forewarn_alerting.models.job_risk.model import QUANTILES, STAGES, JobCard, JobKind, normalize
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats, Indices
from forewarn_alerting.models.job_risk.train.dataset import MIN_JOBS, MIN_PER_CLASS, JobDataset
from forewarn_alerting.models.job_risk.train.members import (
    MEMBERS,
    NARROW_MEMBERS,
    BoostedTrees,
    ByStage,
    FitMember,
    MeanRate,
    Member,
    log_odds,
    rising_trees,
)
from forewarn_alerting.models.job_risk.train.repeats import RepeatedFailures
from forewarn_alerting.models.job_risk.train.stacking import Pool, stack
from forewarn_alerting.training.graph import Graph

log = logging.getLogger(__name__)

FOLDS = 3
SIGNS_OF_TIMEOUT = ("_timeout_share", "_timeout_rate", "_overran", "_run_share", "time_share_used")
PEERS_SHARE = np.array([1 / 3, 1 / 3, 0])
"""By stage, the say of a job's peers in its chance of a timeout. They steady the trees, but know nothing of its age."""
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
    log.info("Weighting the ensemble, by cross-validation in %d folds", FOLDS)
    folds, is_broad = labelled.folds(FOLDS), np.array([name not in NARROW_MEMBERS for name in fitters])
    unseen = _cross_validate(fitters.values(), labelled, folds)
    pool = stack(log_odds(unseen), labelled, folds, is_broad)
    repeated = RepeatedFailures(pool.predict(unseen, labelled.stage), labelled, folds)
    log.info("Training on all %d jobs", labelled.job_count)
    members = [fit_member(labelled) for fit_member in fitters.values()]
    with_outcome = data.part(data.outcome != NONE).sample(50_000)
    outcome_trees = BoostedTrees(with_outcome, with_outcome.outcome, 50)
    to_outcomes = np.eye(len(OUTCOMES))[outcome_trees.estimator.classes_]  # One that the history lacks gets zeros.

    graph, sample = Graph(feature_names()), labelled.sample()
    each, expected = graph.op("Concat", *(m.emit(graph) for m in members), axis=1), _predict(members, sample)
    outcomes = graph.op("MatMul", outcome_trees.emit(graph), to_outcomes)
    pooled = pool.predict(expected, sample.stage)
    outputs = {
        "risk": (repeated.emit(graph, pool.emit(graph, each)), repeated.predict(pooled, sample)),
        "members": (each, expected),
        "outcomes": (outcomes, outcome_trees.predict(sample) @ to_outcomes),
    }
    of_successes = (column[~np.isnan(column)] for column in labelled.inputs[FEATURES][labelled.failed == 0].T)
    card = JobCard(
        kind="job-failure",
        jobs=labelled.job_count,
        trained_until=trained_until,
        weights=dict(zip(fitters, normalize(pool.weights).T.round(3).tolist(), strict=True)),
        typical=[float(f"{np.median(known):.4g}") if len(known) else None for known in of_successes],
    )
    return graph.checked(card, sample.inputs, outputs)


def _predict(members: Sequence[Member], data: JobDataset) -> Floats:
    return np.hstack([member.predict(data) for member in members])


def _cross_validate(fitters: Collection[FitMember], data: JobDataset, folds: Indices) -> Floats:
    """Predict each fold with members that were trained on the others."""
    predictions = np.empty((len(data), len(fitters)))
    for fold in range(FOLDS):
        training, validation = data.part(folds != fold), data.part(folds == fold)
        training.require_enough("the training set")
        validation.require_enough("the validation set", min_per_class=0)
        predictions[folds == fold] = _predict([fit_member(training) for fit_member in fitters], validation)
    return predictions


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
    trees = ByStage(lambda part: rising_trees(part, SIGNS_OF_TIMEOUT), replace(data, failed=1.0 * timed_out))
    members, pool = (trees, MeanRate(["kin_timeout_rate"])), Pool(np.column_stack([1 - PEERS_SHARE, PEERS_SHARE]))
    each = graph.op("Concat", *(member.emit(graph) for member in members), axis=1)
    return pool.emit(graph, each), pool.predict(_predict(members, sample), sample.stage)
