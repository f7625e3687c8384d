"""`forewarn train job-series`, and the same on the alerter's schedule."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.job_risk.estimating import ModelFolder
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_risk.train.examples import TooFewJobsError
from forewarn_alerting.models.job_risk.train.fitting import require_torch
from forewarn_alerting.models.job_series.model import KIND
from forewarn_alerting.models.job_series.train.baselines import failure_risks
from forewarn_alerting.models.job_series.train.runs import kinds_of, runs_in_file, runs_in_store
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

if TYPE_CHECKING:
    from forewarn_alerting.models.job_series.train.fitting import Fitted


async def train(request: TrainRequest) -> Trained:
    require_torch(KIND)
    from forewarn_alerting.models.job_series.train.fitting import fit

    settings, source = request.config.alerter.job_risk, str(request.series or request.store)
    failure = None if request.series else ModelFolder(request.store.parent).current().failure
    try:
        if failure:
            fitted = fit_on_store(request.store, failure, settings)
        else:
            fitted = fit(runs_in_file(Path(source), settings.failure_states), None)
    except TooFewJobsError as error:
        fix = "add more jobs" if request.series else "let the alerter watch more jobs run; imported ones have no series"
        raise InputError(Problem(source, None, f"cannot teach a model: {error}", fix)) from None
    return Trained(fitted.raw, list(_report(fitted, failure)))


def retrain_series(data_dir: Path, settings: JobRiskConfig) -> str:
    """Put a new model in force if the failure risk is better with it than as it is. Give a line for the log."""
    folder = ModelFolder(data_dir)
    try:
        fitted = fit_on_store(data_dir / FILE_NAME, folder.current().failure, settings)
    except TooFewJobsError as error:
        return f"no new {KIND} model, since {error}"
    later, holder = fitted.later, folder.series.current()
    present = holder.card.join(later.odds(holder), fitted.without) if holder else fitted.without
    new, old = later.losses(fitted.joined).mean(), later.losses(present).mean()
    figures = f"on the newest {len(later.runs):,} jobs, the risk's loss is {new:.4f} with it and {old:.4f} as it was"
    if not new < old:
        return f"no new {KIND} model: {figures}"
    write_whole(site_model_path(data_dir, KIND), fitted.raw)
    return f"a new {KIND} model is in force, at a weight of {fitted.model.card.weight:g}: {figures}"


def fit_on_store(store: Path, failure: JobModel, settings: JobRiskConfig) -> "Fitted":
    from forewarn_alerting.models.job_series.train.fitting import fit

    with read_store(store) as snapshot:
        return fit(
            runs_in_store(snapshot, settings.failure_states), partial(failure_risks, snapshot, failure, settings)
        )


def _report(fitted: "Fitted", failure: JobModel | None) -> Iterator[str]:
    model, later, first = fitted.model, fitted.later, fitted.later.runs[0].samples.times[0]
    yield f"Learnt from {len(fitted.earlier):,} jobs, of which {kinds_of(fitted.earlier)[0]:,} failed"
    yield f"Series: {', '.join(model.series)}"
    overlap = "" if all(run.end < first for run in fitted.earlier) else ", some while earlier ones still ran"
    yield f"Validation, at {len(later.job):,} moments of {len(later.runs):,} jobs that started last{overlap}:"
    other = "Job-failure model" if failure else "Baseline: the usual failure rate"
    risks = {"LSTM": fitted.alone, "Baseline: forest on the signature": fitted.signature, other: fitted.without}
    yield from later.table(risks | ({"Job-failure model and LSTM, joined": fitted.joined} if failure else {}))
    if failure and failure.card.trained_until > first:
        yield "The job-failure model has learnt from some of these jobs, so its figures flatter it"
    if foreign := [name for name in model.series if name not in SERIES]:
        yield f"It will not join the failure risk, since the alerter samples no `{shorten(foreign[0])}`"
    elif weight := model.card.weight:
        yield f"As models/{KIND}.onnx in the alerter's data_dir, it joins the failure risk at a weight of {weight:g}"
    else:
        yield "It will not join the failure risk, since it did not clearly help on these jobs"
