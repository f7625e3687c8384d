"""The application model."""

import logging
from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.application.live import APPLICATION_INFO, LiveApplication, ReplayedApplication
from forewarn_alerting.models.application.model import KIND, ApplicationModel, load
from forewarn_alerting.models.interface import ModelKind
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

log = logging.getLogger(__name__)


def score_file(model: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`."""
    trained, jobs = read_model(model, ApplicationModel), read_jobs(series)
    lacking = [name for name in trained.metrics if name not in jobs.metrics]
    names = shorten(", ".join(lacking), 300)
    if lacking == trained.metrics:
        raise InputError(
            Problem(str(series), None, "has none of the model's metrics", f"name them as it does: {names}")
        )
    if lacking:
        log.warning("The file lacks metrics that the model knows: %s", names)
    answers = trained.answers(jobs.statistics(trained.metrics))
    rows = [("job_id", "label", "score"), *zip(jobs.ids, answers.labels, answers.scores.round(4).tolist(), strict=True)]
    yield from ((*row, *cluster) for row, cluster in zip(rows, jobs.cluster_column(), strict=True))


APPLICATION = ModelKind(
    name=KIND,
    load=load,
    trainer=f"{__package__}.train.command",
    train_options=("db", "series", "plot"),
    score_file=score_file,
    live=LiveApplication,
    gauges=(APPLICATION_INFO,),
    replay=ReplayedApplication,
    needs="series such as `hpc_job_memory_bytes`, of a stored job that is named like a learnt application",
)
