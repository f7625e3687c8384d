"""The application model."""

from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import check_file_metrics, read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.application.live import APPLICATION_INFO, LiveApplication, ReplayedApplication
from forewarn_alerting.models.application.model import KIND, ApplicationModel, load
from forewarn_alerting.models.interface import ModelKind


def score_file(model: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`."""
    trained, jobs = read_model(model, ApplicationModel), read_jobs(series)
    check_file_metrics(series, jobs.metrics, trained.metrics)
    answers = trained.answers(jobs.statistics(trained.metrics))
    rows = [("job_id", "label", "score"), *zip(jobs.ids, answers.labels, answers.scores.round(4).tolist(), strict=True)]
    yield from ((*row, *cluster) for row, cluster in zip(rows, jobs.cluster_column(), strict=True))


APPLICATION = ModelKind(
    name=KIND,
    load=load,
    trainer=f"{__package__}.train.fitting",
    train_options=("db", "series", "plot"),
    score_file=score_file,
    live=LiveApplication,
    labels=("job_id", "application"),
    gauges=(APPLICATION_INFO,),
    replay=ReplayedApplication,
    needs="series such as `hpc_job_memory_bytes`, of a stored job that is named like a known application",
)
