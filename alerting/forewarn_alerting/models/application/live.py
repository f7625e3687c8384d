"""Telling what each running job is, and how unlike the application that its name gives."""

import asyncio
import math
import os
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.application.judging import judge
from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.interface import LiveModel, ModelContext
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.jobs import Attempt

APPLICATION_INFO = Gauge(
    "forewarn_job_application_info",
    "1 for the application that a running job behaves like, which may be `unknown`.",
    ("cluster", "job_id", "application"),
)

FEWEST_JOBS = 20
FIRST_TRAINING_INTERVAL, TRAINING_INTERVAL = 3600, 86400


class LiveApplication(LiveModel[ApplicationModel]):
    def __init__(self, file: ModelFile[ApplicationModel], context: ModelContext) -> None:
        super().__init__(file, context)
        self._lock = asyncio.Lock()
        self._scores: list[Score] = []
        self._labels: dict[Attempt, str] = {}
        self._judged_at = -math.inf

    def on_reload(self) -> None:
        self._labels, self._judged_at = {}, -math.inf

    async def scores(self, source: Source, now: float) -> list[Score]:
        async with self._lock:
            # Jobs are judged no more often than they are sampled.
            if not 0 <= now - self._judged_at <= SECONDS_PER_JOB * len(self._labels):
                model = await self.model()
                self._scores, self._labels = await self._judge(model, now) if model else ([], {})
                self._judged_at = now
            return self._scores

    def metrics(self) -> Iterator[GaugeMetricFamily]:
        yield APPLICATION_INFO.values(
            {(cluster, str(job_id), label): 1 for (cluster, job_id, _), label in self._labels.items()}
        )

    def retrain_interval(self) -> float | None:
        if not self.context.config.alerter.applications:
            return None
        # Path.exists would raise for a folder that cannot be entered.
        return TRAINING_INTERVAL if os.path.exists(self.file.path) else FIRST_TRAINING_INTERVAL  # noqa: PTH110

    def can_retrain(self) -> bool:
        return self.context.store.usage.has_signatures(FEWEST_JOBS)

    async def _judge(self, model: ApplicationModel, now: float) -> tuple[list[Score], dict[Attempt, str]]:
        names = self.context.store.jobs.running_names(now)
        return await judge(model, self.context.config, names, self._summaries())

    def _summaries(self) -> Summaries:
        """After a restart, rules are evaluated before the sampler has read its summaries back."""
        if self.context.summaries.attempts():
            return self.context.summaries
        stored = Summaries()
        for attempt, _, summary in self.context.store.usage.summaries():
            stored.restore(attempt, summary)
        return stored
