"""Training the job-series model. It adds to the failure risk, so it is weighted against the job-failure model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.job_risk.features import feature_batches
from forewarn_alerting.models.job_risk.history import load_history
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD, JobModel, ModelFolder, risks
from forewarn_alerting.models.job_series.model import KIND
from forewarn_alerting.models.job_series.train import dataset
from forewarn_alerting.models.job_series.train.dataset import LabelledRun
from forewarn_alerting.models.job_series.train.fitting import SeriesFit, fit
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest, require_torch
from forewarn_alerting.training.split import InsufficientDataError
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten


async def train(request: TrainRequest) -> Trained:
    require_torch(KIND)
    settings, failure = request.config.alerter.job_risk, None
    try:
        if request.series:
            fitted = fit(dataset.runs_in_file(request.series, settings.failure_states), None)
        else:
            failure = ModelFolder(request.store.parent).current().failure
            fitted = fit_on_store(request.store, failure, settings, request.config.alerter.planned_reasons)
    except InsufficientDataError as error:
        source = str(request.series or request.store)
        fix = "add more jobs" if request.series else "let the alerter watch more jobs run; imported ones have no series"
        raise InputError(Problem(source, None, f"cannot train a model: {error}", fix)) from None
    return Trained(fitted.raw, list(_report(fitted, failure)))


def retrain_series(data_dir: Path, settings: JobRiskConfig, planned_reasons: str | None = None) -> str:
    """Switch to a new model if the failure risk is better with it than as it is. Return a line for the log."""
    folder = ModelFolder(data_dir)
    try:
        fitted = fit_on_store(data_dir / FILE_NAME, folder.current().failure, settings, planned_reasons)
    except InsufficientDataError as error:
        return f"no new {KIND} model: {error}"
    validation, current = fitted.validation, folder.series.current()
    before = current.card.combine(validation.odds(current), fitted.base_risks) if current else fitted.base_risks
    new, old = validation.losses(fitted.combined_risks).mean(), validation.losses(before).mean()
    figures = f"on the newest {len(validation.runs):,} jobs, the risk's loss is {new:.3f} with it and {old:.3f} before"
    if not new < old:
        return f"no new {KIND} model: {figures}"
    write_whole(site_model_path(data_dir, KIND), fitted.raw)
    return f"switched to a new {KIND} model, with a weight of {fitted.model.card.weight:g}: {figures}"


def fit_on_store(
    path: Path, failure: JobModel, settings: JobRiskConfig, planned_reasons: str | None = None
) -> SeriesFit:
    def failure_risks(runs: Sequence[LabelledRun]) -> Floats:
        wanted = {run.attempt for run in runs}
        history = load_history(store, settings.failure_states, planned_reasons=planned_reasons)
        attempts = ((cluster, *job.key) for cluster, job in store.jobs.by_submit())
        row_of = {attempt: row for row, attempt in enumerate(attempts) if attempt in wanted}
        rows = np.repeat([row_of[run.attempt] for run in runs if run.attempt], [len(run.cuts) for run in runs])
        moments = history.table.at(rows, np.concatenate([run.samples.times[run.cuts] for run in runs]))
        batches = feature_batches(history, moments, settings.similarity)
        return np.concatenate([risks(failure, batch) for batch in batches])

    with read_store(path) as store:  # A snapshot, so each reading gives the same rows.
        return fit(dataset.runs_in_store(store, settings.failure_states), failure_risks)


def _report(fitted: SeriesFit, failure: JobModel | None) -> Iterator[str]:
    model, validation = fitted.model, fitted.validation
    first_start = validation.runs[0].samples.times[0]
    yield f"Trained on {len(fitted.training):,} jobs, of which {dataset.class_sizes(fitted.training)[0]:,} failed"
    yield f"Series: {', '.join(model.series)}"
    overlap = "" if all(run.end < first_start for run in fitted.training) else ", some while earlier ones still ran"
    yield f"Validation, at {len(validation.job):,} moments of {len(validation.runs):,} jobs that started last{overlap}:"
    rows = {"LSTM": fitted.lstm_risks, "Baseline: forest on the signature": fitted.forest_risks}
    if failure:
        rows |= {"Job-failure model": fitted.base_risks, "Job-failure model and LSTM, combined": fitted.combined_risks}
    else:
        rows["Baseline: the usual failure rate"] = fitted.base_risks
    yield from validation.table(rows, DEFAULT_THRESHOLD)
    if failure and failure.card.trained_until > first_start:
        yield "The job-failure model was trained on some of these jobs, so its figures are too optimistic"
    if unsampled := [name for name in model.series if name not in SERIES]:
        yield f"The failure risk will not use it, since the alerter does not sample `{shorten(unsampled[0])}`"
    elif weight := model.card.weight:
        yield f"As models/{KIND}.onnx in the alerter's data_dir, it adds to the failure risk with weight {weight:g}"
    else:
        yield "The failure risk will not use it, since it did not clearly help on these jobs"
