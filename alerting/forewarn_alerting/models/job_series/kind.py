"""The job-series model. No rule names it: what it sees in a running job is added to the job-failure model's risk."""

from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.job_series.model import KIND, SeriesModel
from forewarn_alerting.models.job_series.scoring import score_file

JOB_SERIES = ModelKind(
    name=KIND,
    load=SeriesModel,
    trainer=f"{__package__}.train.command",
    train_options=("db", "series"),
    score_file=score_file,
)
