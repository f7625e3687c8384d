"""The job-series model. No rule names it: what it sees in a running job is added to the job-failure model's risk."""

from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import check_file_metrics, read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.job_series.features import samples_of
from forewarn_alerting.models.job_series.model import KIND, SeriesModel, expit


def score_file(model_path: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`."""
    model, jobs = read_model(model_path, SeriesModel), read_jobs(series)
    check_file_metrics(series, jobs.metrics, model.series)
    heading, *clusters = jobs.cluster_column()
    yield "job_id", "timestamp", "score", *heading
    for job_id, tracks, cluster in zip(jobs.ids, jobs.tracks, clusters, strict=True):
        samples = samples_of(tracks)
        scores = expit(model.odds_at(samples, samples.numbers))
        for time, score in zip(samples.times.tolist(), scores.tolist(), strict=True):
            yield job_id, int(time) if time.is_integer() else time, round(score, 6), *cluster


JOB_SERIES = ModelKind(
    name=KIND,
    load=SeriesModel,
    trainer="forewarn_alerting.models.job_risk.train.series",
    train_options=("db", "series"),
    score_file=score_file,
)
