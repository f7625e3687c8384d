"""What the alerter says of its job models on /metrics."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, generate_latest

from forewarn_alerting.models.gauges import gauges_in
from forewarn_alerting.models.job_risk.scorer import Scorer
from forewarn_alerting.models.schedule import Schedule

GAUGES = {
    "forewarn_job_risk_judged_jobs": (
        "Of the last 10,000 jobs to end, those given a risk at submit or start.",
        ("at",),
    ),
    "forewarn_job_risk_precision_ratio": (
        "Of those whose risk was over the alert's threshold, the share that failed.",
        ("at",),
    ),
    "forewarn_job_risk_recall_ratio": ("Of those that failed, the share whose risk was over the threshold.", ("at",)),
    "forewarn_model_trained_until_timestamp_seconds": (
        "The time up to which the model in force has learnt. 0 if shipped.",
        ("model",),
    ),
    "forewarn_training_up": ("0 if the last training failed. A model that loses is no failure.", ("model",)),
}


def render_risk_metrics(scorer: Scorer, schedules: Iterable[Schedule]) -> bytes:
    registry = CollectorRegistry()
    judged, precision, recall, trained_until, training_up = gauges_in(registry, GAUGES).values()
    for record in scorer.records:
        for gauge, value in ((judged, record.jobs), (precision, record.precision), (recall, record.recall)):
            if value is not None:
                gauge.labels(record.at).set(value)
    for kind, time in scorer.trained_until.items():
        trained_until.labels(kind).set(time)
    for schedule in schedules:
        training_up.labels(schedule.name).set(not schedule.error)
    return generate_latest(registry)
