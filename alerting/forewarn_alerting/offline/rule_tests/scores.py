"""A model rule's scores given as input series, so that a test does not depend on what the model has learnt."""

import math

from forewarn_alerting.rules.job_model import JOB_VARIABLES
from forewarn_alerting.rules.model import Scored
from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.series.labels import NAME, format_labels, to_labels, without
from forewarn_alerting.series.source import Source
from forewarn_alerting.server.predictions import SCORE


class GivenScores(Scored):
    def __init__(self, rule: str, model: Scored) -> None:
        # The model's inputs stay listed: they decide which `up` series can hold its alerts.
        super().__init__((format_labels(to_labels({NAME: SCORE, "rule": rule})), *model.expressions), model.above)

    async def find(self, source: Source, now: float) -> list[Finding]:
        return [
            Finding(without(labels, (NAME, "rule")), score, {"score": score, "reasons": "", **JOB_VARIABLES})
            for labels, score in (await source.instant(self.expressions[0], now)).items()
            if math.isfinite(score) and score > self.above
        ]
