"""`forewarn train` and `evaluate` on a store, and the alerter's own retraining."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np

from forewarn_alerting.inference import FEATURES, Arrays
from forewarn_alerting.models.files import shipped_path, site_model_path
from forewarn_alerting.models.job_risk.estimating import ModelFolder
from forewarn_alerting.models.job_risk.history import whole_past
from forewarn_alerting.models.job_risk.model import QUANTILES, JobModel, load_model
from forewarn_alerting.models.job_risk.outlook import JobKind
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.train.evaluation import Evaluation, evaluate
from forewarn_alerting.models.job_risk.train.examples import FEWEST_OF_A_KIND, Examples, TooFewJobsError, examples_of
from forewarn_alerting.models.job_risk.train.fitting import TRAINERS, fit, require_torch
from forewarn_alerting.models.job_risk.train.runtime import log_run_time
from forewarn_alerting.models.job_series.train.command import retrain_series
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.export import telling_export_errors
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.settings import BUILTIN, AlerterConfig, JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem

log = logging.getLogger(__name__)

TEST_PERCENT = 30
NEWEST_SHARE = 0.15
_IMPORT_MORE = "load more history with `forewarn import`; until then the shipped model serves"


async def train(request: TrainRequest) -> Trained:
    kind, store = cast(JobKind, request.kind), request.store
    settings = with_deep(request.config.alerter.job_risk, request.deep)
    if settings.deep and kind == "job-failure":
        require_torch()
    past = _past(store, settings)
    try:
        raw = _trained(kind, past, settings, float(past.table.end[past.ends.rows].max(initial=0)) + 1, store)
    except TooFewJobsError as error:
        raise InputError(Problem(str(store), None, f"cannot teach a model: {error}", _IMPORT_MORE)) from None
    card = JobModel(raw, kind).card
    return Trained(raw, [f"Learnt from {card.jobs:,} of {len(past.ends.rows):,} finished jobs"])


def with_deep(settings: JobRiskConfig, deep: bool) -> JobRiskConfig:
    """Apply the option `--deep`."""
    return settings.model_copy(update={"deep": settings.deep or deep})


def evaluate_store(
    store: Path, settings: JobRiskConfig, at: str, test_from: float | None, model_name: str | None, threshold: float
) -> Evaluation:
    kind: JobKind = "job-failure"
    model = load_model(shipped_path(kind) if model_name == BUILTIN else Path(model_name), kind) if model_name else None
    if settings.deep and model is None:
        require_torch()
    past = _past(store, settings)
    submits = past.table.submit
    cut = float(submits[len(submits) * (100 - TEST_PERCENT) // 100]) if test_from is None else test_from
    if submits[-1] < cut:
        last = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(submits[-1]))
        raise InputError(Problem("--test-from", None, "no job was submitted from then on", f"the last was at {last}"))
    try:
        model = model or JobModel(_trained(kind, past, settings, cut, store), kind)
    except TooFewJobsError as error:
        log.warning("Using the shipped model, since too few jobs had ended by then: %s", error)
        model = load_model(shipped_path(kind), kind)
    if model.card.trained_until > cut:
        log.warning("The model has learnt from jobs of the test period, so these figures flatter it")
    return evaluate(model, past, settings, np.flatnonzero(submits >= cut), at, threshold)


def _past(store: Path, settings: JobRiskConfig) -> Past:
    with read_store(store) as snapshot:
        past = whole_past(snapshot, settings.failure_states)
    if not len(past.table):
        raise InputError(Problem(str(store), None, "has no jobs", "load some with `forewarn import`"))
    log.info("Read %s jobs", f"{len(past.table):,}")
    return past


def _trained(kind: JobKind, past: Past, settings: JobRiskConfig, until: float, store: Path) -> bytes:
    examples = examples_of(past, until, settings.similarity, deep=settings.deep and kind == "job-failure")
    with telling_export_errors(store):
        # One job dated far ahead must not keep later models from being compared with this one.
        return fit(kind, examples, min(until, time.time()))


def retrain(alerter: AlerterConfig) -> list[str]:
    """Train each job model, and keep it only if it beats the current one on the newest jobs."""
    data_dir, settings = alerter.data_dir, alerter.job_risk
    if not settings.deep:
        return _retrain_on_history(data_dir, settings)
    require_torch()
    # Last, since it is weighed against the job-failure model that is then in force.
    return [*_retrain_on_history(data_dir, settings), retrain_series(data_dir, settings)]


def _retrain_on_history(data_dir: Path, settings: JobRiskConfig) -> list[str]:
    paths = {kind: site_model_path(data_dir, kind) for kind in TRAINERS}
    holders = {model.card.kind: model for model in ModelFolder(data_dir).current()}
    with read_store(data_dir / FILE_NAME) as store:
        past = whole_past(store, settings.failure_states)
    try:
        examples = examples_of(past, np.inf, settings.similarity, deep=settings.deep or holders["job-failure"].is_deep)
    except TooFewJobsError as error:
        return [f"the models in force stay, since {error}"]
    lines = []
    for kind, holder in holders.items():
        try:
            lines.append(_challenge(kind, holder, examples, paths[kind], deep=settings.deep))
        except TooFewJobsError as error:
            lines.append(f"the {kind} model in force stays, since {error}")
    return lines


def _challenge(kind: JobKind, holder: JobModel, examples: Examples, path: Path, *, deep: bool) -> str:
    """Neither model has seen the jobs on which they are compared."""
    cut = max(float(np.quantile(examples.submit, 1 - NEWEST_SHARE)), holder.card.trained_until)
    newest, older = examples.part(examples.submit >= cut).judged(), examples.part(examples.end < cut)
    newest.require_enough("the newest jobs, to compare on,", 0 if kind == "runtime" else FEWEST_OF_A_KIND)
    raw = fit(kind, older if deep else older.without_relatives(), cut)
    new, old = (_LOSSES[kind](_outputs(model, newest), newest) for model in (JobModel(raw, kind), holder))
    figures = f"on the newest {newest.job_count:,} jobs, the new one's loss is {new:.4f} and the old one's {old:.4f}"
    if not new < old:
        return f"the {kind} model in force stays: {figures}"
    write_whole(path, raw)
    return f"a new {kind} model is in force: {figures}"


def _outputs(model: JobModel, examples: Examples) -> Arrays:
    return model.run(examples.inputs | {FEATURES: examples.columns(model.features)})


def _log_loss(outputs: Arrays, examples: Examples) -> float:
    chance = np.abs(1 - examples.failed - outputs["risk"][:, 0])
    return float(np.average(-np.log(chance.clip(1e-4)), weights=examples.weight))


def _pinball_loss(outputs: Arrays, examples: Examples) -> float:
    errors = log_run_time(examples)[:, None] - outputs["log_seconds"]
    return float(np.average((errors * (np.array(QUANTILES) - (errors < 0))).mean(axis=1), weights=examples.weight))


_LOSSES: dict[JobKind, Callable[[Arrays, Examples], float]] = {"job-failure": _log_loss, "runtime": _pinball_loss}
