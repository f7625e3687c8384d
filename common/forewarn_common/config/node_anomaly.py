"""The settings under `alerter.node_anomaly`."""

from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat

from forewarn_common.problems import BadValueError
from forewarn_common.schema import Duration, PositiveDuration, Section

MONTH = 30 * 86400.0


def _within_what_is_kept(seconds: float) -> float:
    if seconds > MONTH:
        raise BadValueError("no more than 30 days of samples are kept", "write `30d` or less")
    return seconds


class NodeAnomalyConfig(Section):
    false_alerts_per_node_month: FiniteFloat = Field(default=0.1, gt=0)
    learn_for: Annotated[PositiveDuration, AfterValidator(_within_what_is_kept)] = 7 * 86400.0
    retrain_interval: Duration = 86400.0
