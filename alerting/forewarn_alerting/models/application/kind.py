"""The application model."""

from forewarn_alerting.models.application.live import APPLICATION_INFO, LiveApplication
from forewarn_alerting.models.application.model import KIND, load
from forewarn_alerting.models.application.replay import ReplayedApplication
from forewarn_alerting.models.application.scoring import score_file
from forewarn_alerting.models.interface import ModelKind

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
