"""Telling what each running job is, and how unlike the application that its name gives."""

import asyncio
import math
from contextlib import suppress
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, generate_latest

from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.application.judging import judge
from forewarn_alerting.models.gauges import gauges_in
from forewarn_alerting.models.in_force import InForce
from forewarn_alerting.models.kinds import site_model_path
from forewarn_alerting.models.schedule import Schedule
from forewarn_alerting.models.watch import Watch
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError

if TYPE_CHECKING:
    from forewarn_alerting.models.application.model import ApplicationModel

GAUGES = {
    "forewarn_job_application_info": (
        "1 for what a running job behaves like, which may be `unknown`.",
        ("cluster", "job_id", "application"),
    ),
}

FEWEST_JOBS = 20
FIRST_TRAINING_INTERVAL, TRAINING_INTERVAL = 3600, 86400


class ApplicationWatch(Watch):
    def __init__(self, config: Config, store: Store, summaries: Summaries) -> None:
        super().__init__(config, store, summaries)
        self._model = InForce(config.alerter.data_dir, "application", load)
        self._schedule = Schedule(config.alerter.data_dir, "application", "application.train.retrain")
        self._lock = asyncio.Lock()
        self._verdicts: list[Verdict] = []
        self.configure(config)

    def configure(self, config: Config) -> None:
        super().configure(config)
        self.schedule = self._schedule if config.alerter.applications and not config.alerter.models_from else None
        self._exposition, self._judged_at, self._pause = b"", -math.inf, 0.0

    def exposition(self) -> bytes:
        return self._exposition

    async def run(self) -> None:
        while True:
            settings = self.config.alerter
            with suppress(StoreError, OSError):
                has_model = site_model_path(settings.data_dir, "application").exists()
                interval = TRAINING_INTERVAL if has_model else FIRST_TRAINING_INTERVAL
                if self.schedule and self.schedule.is_due(interval) and self.store.usage.has_signatures(FEWEST_JOBS):
                    await self.schedule.train(settings.model_dump_json(include={"applications"}))
            await asyncio.sleep(settings.interval)

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        async with self._lock:
            # Jobs are judged no more often than they are sampled.
            if not 0 <= now - self._judged_at <= self._pause:
                model = await asyncio.to_thread(self._model.current)
                self._model.check()
                verdicts, labels = await self._judge(model, now) if model else ([], {})
                self._verdicts, self._exposition = verdicts, await asyncio.to_thread(_render, labels)
                self._judged_at, self._pause = now, SECONDS_PER_JOB * len(labels)
            return self._verdicts

    async def _judge(self, model: "ApplicationModel", now: float) -> tuple[list[Verdict], dict[Attempt, str]]:
        names = self.store.jobs.running_names(now)
        return await judge(model, self.config, names, self._summaries())

    def _summaries(self) -> Summaries:
        """After a restart, rules are evaluated before the sampler has read its summaries back."""
        if self.summaries.attempts():
            return self.summaries
        stored = Summaries()
        for attempt, _, summary in self.store.usage.summaries():
            stored.restore(attempt, summary)
        return stored


def load(raw: bytes) -> "ApplicationModel":
    from forewarn_alerting.models.application.model import ApplicationModel

    model = ApplicationModel(raw)
    if not set(model.metrics) & set(SERIES):
        raise BadValueError("running jobs have none of its metrics", "name them as docs/models.md does")
    return model


def _render(labels: dict[Attempt, str]) -> bytes:
    registry = CollectorRegistry()
    (info,) = gauges_in(registry, GAUGES).values()
    for (cluster, job_id, _), label in labels.items():
        info.labels(cluster, job_id, label).set(1)
    return generate_latest(registry) if labels else b""
