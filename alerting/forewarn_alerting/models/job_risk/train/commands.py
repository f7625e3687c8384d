"""`train` and `evaluate`, on a store."""

import logging
import time
from pathlib import Path

import numpy as np

from forewarn_alerting.models.job_risk.history import whole_past
from forewarn_alerting.models.job_risk.model import JobModel, load_model
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.train.evaluation import Evaluation, evaluate
from forewarn_alerting.models.job_risk.train.examples import TooFewJobsError, examples_of
from forewarn_alerting.models.job_risk.train.kinds import require_torch, train
from forewarn_alerting.models.kinds import JobKind, shipped_path
from forewarn_alerting.store.store import read_store
from forewarn_alerting.training.export import telling_export_errors
from forewarn_alerting.training.order import Trained
from forewarn_common.config.settings import BUILTIN, JobRiskConfig
from forewarn_common.problems import InputError, Problem

log = logging.getLogger(__name__)

TEST_PERCENT = 30
_IMPORT_MORE = "load more history with `forewarn import`; until then the shipped model serves"


def train_on_store(kind: JobKind, store: Path, settings: JobRiskConfig) -> Trained:
    if settings.deep and kind == "job-failure":
        require_torch()
    past = _past(store, settings)
    try:
        raw = _trained(kind, past, settings, float(past.table.end[past.ends.rows].max(initial=0)) + 1, store)
    except TooFewJobsError as error:
        raise InputError(Problem(str(store), None, f"cannot teach a model: {error}", _IMPORT_MORE)) from None
    card = JobModel(raw, kind).card
    return Trained(raw, [f"Learnt from {card.jobs:,} of {len(past.ends.rows):,} finished jobs"])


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
        return train(kind, examples, min(until, time.time()))
