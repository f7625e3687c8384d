"""`forewarn train job-series` and the alerter's retraining: fit the LSTM, compare it with baselines, and weight it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from forewarn_alerting.jobs.sampling.samples import KEPT_SAMPLES, Numbers, Samples, stride_at
from forewarn_alerting.jobs.sampling.signature import Floats, statistics_of
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.job_risk.features import feature_batches
from forewarn_alerting.models.job_risk.history import load_history
from forewarn_alerting.models.job_risk.model import JobModel, ModelFolder, risks
from forewarn_alerting.models.job_series.model import KIND, VERSION, SeriesCard, SeriesModel, logit
from forewarn_alerting.models.job_series.train import dataset
from forewarn_alerting.models.job_series.train.dataset import LabelledRun, TrainingPrefixes, ValidationSet
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest, require_torch
from forewarn_alerting.training.split import InsufficientDataError
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

MAX_FOREST_INPUT = 1e30
"""The forest adds up its inputs in 32 bits."""


@dataclass(frozen=True)
class SeriesFit:
    """A new model, and several risks for the validation set."""

    raw: bytes
    model: SeriesModel
    training: list[LabelledRun]
    validation: ValidationSet
    lstm_risks: Floats
    forest_risks: Floats
    base_risks: Floats
    """The job-failure model's, or with none the usual failure rate."""
    combined_risks: Floats


async def train(request: TrainRequest) -> Trained:
    require_torch(KIND)
    settings, failure = request.config.alerter.job_risk, None
    try:
        if request.series:
            fitted = _fit(dataset.runs_in_file(request.series, settings.failure_states), None)
        else:
            failure = ModelFolder(request.store.parent).current().failure
            fitted = fit_on_store(request.store, failure, settings)
    except InsufficientDataError as error:
        source = str(request.series or request.store)
        fix = "add more jobs" if request.series else "let the alerter watch more jobs run; imported ones have no series"
        raise InputError(Problem(source, None, f"cannot train a model: {error}", fix)) from None
    return Trained(fitted.raw, list(_report(fitted, failure)))


def retrain_series(data_dir: Path, settings: JobRiskConfig) -> str:
    """Switch to a new model if the failure risk is better with it than as it is. Return a line for the log."""
    folder = ModelFolder(data_dir)
    try:
        fitted = fit_on_store(data_dir / FILE_NAME, folder.current().failure, settings)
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


def fit_on_store(path: Path, failure: JobModel, settings: JobRiskConfig) -> SeriesFit:
    def failure_risks(runs: Sequence[LabelledRun]) -> Floats:
        wanted, history = {run.attempt for run in runs}, load_history(store, settings.failure_states)
        attempts = ((cluster, *job.key) for cluster, job in store.jobs.by_submit())
        row_of = {attempt: row for row, attempt in enumerate(attempts) if attempt in wanted}
        rows = np.repeat([row_of[run.attempt] for run in runs if run.attempt], [len(run.cuts) for run in runs])
        moments = history.table.at(rows, np.concatenate([run.samples.times[run.cuts] for run in runs]))
        batches = feature_batches(history, moments, settings.similarity)
        return np.concatenate([risks(failure, batch) for batch in batches])

    with read_store(path) as store:  # A snapshot, so each reading gives the same rows.
        return _fit(dataset.runs_in_store(store, settings.failure_states), failure_risks)


def _fit(runs: Sequence[LabelledRun], base_risks_of: Callable[[Sequence[LabelledRun]], Floats] | None) -> SeriesFit:
    """Raises InsufficientDataError and ExportError."""
    from forewarn_alerting.models.job_series.train.network import Network  # It needs torch.

    earlier, later = dataset.split(runs)
    training, validation = TrainingPrefixes(earlier), ValidationSet(later)
    with threadpool_limits(1):
        network, forest = Network(training), _forest_risks(training, validation)
    card = SeriesCard(
        kind=KIND,
        version=VERSION,
        jobs=len(earlier),
        trained_until=min(max(run.end for run in earlier), time.time()),
        scales=network.scales,
        usual_odds=float(logit(training.failed.mean())),
        weight=0,
    )
    odds = validation.odds(SeriesModel(network.export(card)))
    base = base_risks_of(validation.runs) if base_risks_of else np.full(len(odds), training.failed.mean())
    if set(training.series) <= set(SERIES):
        card = validation.tune(card, odds, base)
    raw = network.export(card)
    return SeriesFit(raw, SeriesModel(raw), earlier, validation, expit(odds), forest, base, card.combine(odds, base))


def _forest_risks(training: TrainingPrefixes, validation: ValidationSet) -> Floats:
    """Predict with the baseline: a random forest on the signature of each prefix."""
    forest = RandomForestClassifier(60, min_samples_leaf=5, max_samples=len(training.failed) // 2, random_state=0)
    inputs = [_signatures(run.samples.of(training.series), cuts) for run, cuts in training.prefixes]
    forest.fit(np.concatenate(inputs), training.failed)
    inputs = [_signatures(run.samples.of(training.series), run.cuts) for run in validation.runs]
    return np.asarray(forest.predict_proba(np.concatenate(inputs))[:, 1])


def _signatures(samples: Samples, cuts: Numbers) -> Floats:
    last = samples.numbers[cuts, None]
    held = np.arange(KEPT_SAMPLES) * stride_at(last)
    values = np.where(held <= last, samples.values[:, samples.numbers.searchsorted(np.minimum(held, last))], np.nan)
    statistics = statistics_of(values.transpose(1, 0, 2)).reshape(len(cuts), -1)
    ages = samples.times[cuts] - samples.times[0]
    return np.asarray(np.column_stack([statistics, ages]).clip(-MAX_FOREST_INPUT, MAX_FOREST_INPUT), np.float32)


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
    yield from validation.table(rows)
    if failure and failure.card.trained_until > first_start:
        yield "The job-failure model was trained on some of these jobs, so its figures are too optimistic"
    if unsampled := [name for name in model.series if name not in SERIES]:
        yield f"The failure risk will not use it, since the alerter does not sample `{shorten(unsampled[0])}`"
    elif weight := model.card.weight:
        yield f"As models/{KIND}.onnx in the alerter's data_dir, it adds to the failure risk with weight {weight:g}"
    else:
        yield "The failure risk will not use it, since it did not clearly help on these jobs"
