"""`forewarn train` for the job-failure and runtime models, and the alerter's own retraining of them."""

import logging
import time
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.metrics import log_loss, mean_pinball_loss

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.job_risk.history import JobHistoryIndex, load_history
from forewarn_alerting.models.job_risk.model import QUANTILES, JobKind, JobModel, ModelFolder
from forewarn_alerting.models.job_risk.train.dataset import MIN_PER_CLASS, JobDataset, make_dataset
from forewarn_alerting.models.job_risk.train.fitting import fit, log_run_time
from forewarn_alerting.models.job_risk.train.series import retrain_series
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.export import reporting_export_errors
from forewarn_alerting.training.request import Trained, TrainRequest, require_torch
from forewarn_alerting.training.split import InsufficientDataError
from forewarn_common.config.settings import AlerterConfig, JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem

log = logging.getLogger(__name__)

COMPARISON_SHARE = 0.15
MAX_HISTORY = 500_000
"""The newest jobs that the alerter's own training reads. A large site's whole history would not fit in memory."""


async def train(request: TrainRequest) -> Trained:
    kind, store = cast(JobKind, request.kind), request.store
    settings = request.config.alerter.job_risk
    deep = (settings.deep or request.deep) and kind == "job-failure"
    if deep:
        require_torch("deep")
    history = read_history(store, settings, request.config.alerter.planned_reasons)
    times = np.append(history.table.end[history.ended], history.table.clusters_fault_at)
    until = float(times[times < np.inf].max(initial=0)) + 1
    try:
        with reporting_export_errors(store):
            raw = train_until(kind, history, until, settings, deep)
    except InsufficientDataError as error:
        fix = "load more history with `forewarn import`; until then the shipped model is used"
        raise InputError(Problem(str(store), None, f"cannot train a model: {error}", fix)) from None
    return Trained(raw, [f"Trained on {JobModel(raw, kind).card.jobs:,} of {len(history.ended):,} finished jobs"])


def read_history(store: Path, settings: JobRiskConfig, planned_reasons: str | None) -> JobHistoryIndex:
    with read_store(store) as snapshot:
        history = load_history(snapshot, settings.failure_states, planned_reasons=planned_reasons)
    if not len(history.table):
        raise InputError(Problem(str(store), None, "has no jobs", "load some with `forewarn import`"))
    log.info("Read %s jobs", f"{len(history.table):,}")
    return history


def train_until(kind: JobKind, history: JobHistoryIndex, until: float, settings: JobRiskConfig, deep: bool) -> bytes:
    # One job dated far ahead must not keep later models from being compared with this one.
    return fit(kind, make_dataset(history, until, settings.similarity, deep=deep), min(until, time.time()))


def retrain(alerter: AlerterConfig) -> list[str]:
    """Train each job model, and keep it only if it beats the current one on the newest jobs."""
    data_dir, settings = alerter.data_dir, alerter.job_risk
    if not settings.deep:
        return _retrain_on_history(alerter)
    require_torch("deep")
    # The job-series model goes last, since it is weighted against the job-failure model that is then current.
    return [*_retrain_on_history(alerter), retrain_series(data_dir, settings, alerter.planned_reasons)]


def _retrain_on_history(alerter: AlerterConfig) -> list[str]:
    data_dir, settings = alerter.data_dir, alerter.job_risk
    models = ModelFolder(data_dir).current()
    try:
        data = _newest_examples(alerter, deep=settings.deep or bool(models.failure.deep_inputs))
    except InsufficientDataError as error:
        return [f"keeping the current job models: {error}"]
    lines = []
    for current in models:
        try:
            lines.append(_replace_if_better(current, data, data_dir, deep=settings.deep))
        except InsufficientDataError as error:
            lines.append(f"keeping the current {current.card.kind} model: {error}")
    return lines


def _newest_examples(alerter: AlerterConfig, *, deep: bool) -> JobDataset:
    """The history takes far more memory than its examples, so it is let go before the fitting."""
    with read_store(alerter.data_dir / FILE_NAME) as store:
        after = store.jobs.submit_before_newest(MAX_HISTORY)
        history = load_history(store, alerter.job_risk.failure_states, after, alerter.planned_reasons)
    return make_dataset(history, np.inf, alerter.job_risk.similarity, deep=deep)


def _replace_if_better(current: JobModel, data: JobDataset, data_dir: Path, *, deep: bool) -> str:
    """Train a new model, and compare the two on jobs that neither has seen. Return a line for the log."""
    kind = current.card.kind
    cut = max(float(np.quantile(data.submit, 1 - COMPARISON_SHARE)), current.card.trained_until)
    newest, older = data.part(data.submit >= cut).labelled(), data.part(data.end < cut)
    newest.require_enough("the test set of the newest jobs", 0 if kind == "runtime" else MIN_PER_CLASS)
    raw = fit(kind, older if deep else older.without_deep_inputs(), cut)
    new, old = _loss(JobModel(raw, kind), newest), _loss(current, newest)
    figures = f"on the newest {newest.job_count:,} jobs, the new one's loss is {new:.3f} and the old one's {old:.3f}"
    if not new < old:
        return f"keeping the current {kind} model: {figures}"
    write_whole(site_model_path(data_dir, kind), raw)
    return f"switched to a new {kind} model: {figures}"


def _loss(model: JobModel, data: JobDataset) -> float:
    outputs = model.run(data.inputs | {FEATURES: data.columns(model.features)})
    if model.card.kind == "job-failure":
        return float(log_loss(data.failed, outputs["risk"].clip(1e-4, 1 - 1e-4), sample_weight=data.weight))
    losses = [
        mean_pinball_loss(log_run_time(data), predicted, sample_weight=data.weight, alpha=quantile)
        for predicted, quantile in zip(outputs["log_seconds"].T, QUANTILES, strict=True)
    ]
    return float(np.mean(losses))
