"""The alerter's child process: train each job model, and put it in force only if it wins on the newest jobs."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from forewarn_alerting.models.job_risk.history import whole_past
from forewarn_alerting.models.job_risk.model import QUANTILES, JobModel
from forewarn_alerting.models.job_risk.model_folder import ModelFolder
from forewarn_alerting.models.job_risk.train.examples import FEWEST_OF_A_KIND, Examples, TooFewJobsError, examples_of
from forewarn_alerting.models.job_risk.train.kinds import TRAINERS, require_torch, train
from forewarn_alerting.models.job_risk.train.runtime import log_run_time
from forewarn_alerting.models.job_series.train.command import retrain_series
from forewarn_alerting.models.kinds import JobKind, site_model_path
from forewarn_alerting.models.trained import FEATURES, Arrays
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.child import run_as_child
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.files import write_whole

NEWEST_SHARE = 0.15


def retrain(data_dir: Path, settings: JobRiskConfig) -> list[str]:
    """Give a line on each model."""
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
    raw = train(kind, older if deep else older.without_relatives(), cut)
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


if __name__ == "__main__":
    run_as_child(lambda data_dir, settings: retrain(data_dir, JobRiskConfig.model_construct(**json.loads(settings))))
