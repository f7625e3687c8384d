"""The job-series model. No rule names it: what it sees in a running job is added to the job-failure model's risk."""

import logging
from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.job_series.features import samples_of
from forewarn_alerting.models.job_series.model import KIND, SeriesModel, expit
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable, shorten

log = logging.getLogger(__name__)


def score_file(model: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`."""
    reader, jobs = read_model(model, SeriesModel), read_jobs(series)
    lacking = [name for name in reader.series if name not in jobs.metrics]
    names = printable(shorten(", ".join(lacking), 200))
    if len(lacking) == len(reader.series):
        raise InputError(Problem(str(series), None, "has none of the model's series", f"it reads {names}"))
    if lacking:
        log.warning("Scoring without %s, which the file lacks", names)
    heading, *clusters = jobs.cluster_column()
    yield "job_id", "timestamp", "score", *heading
    for job_id, tracks, cluster in zip(jobs.ids, jobs.tracks, clusters, strict=True):
        samples = samples_of(tracks)
        scores = expit(reader.odds_at(samples, samples.numbers))
        for time, score in zip(samples.times.tolist(), scores.tolist(), strict=True):
            yield job_id, int(time) if time.is_integer() else time, round(score, 6), *cluster


JOB_SERIES = ModelKind(
    name=KIND,
    load=SeriesModel,
    trainer=f"{__package__}.train.command",
    train_options=("db", "series"),
    score_file=score_file,
)
