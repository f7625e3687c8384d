"""Jobs' likeness to their names over a source's past, for a backtest. The store says which ran, and their names."""

import math
from collections import deque

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB, add_sample
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.application.judging import judge
from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.jobs import PastJob
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.settings import Config


class ReplayedApplication:
    def __init__(self, model: ApplicationModel, config: Config, start: float, end: float) -> None:
        self._config, self._model, self._window = config, model, window_of(config)
        with read_store(config.alerter.data_dir / FILE_NAME, "it has the jobs' names") as store:
            jobs = store.jobs.ran_between(start, end)
        self._coming, self._started = deque(jobs), list[PastJob]()
        self._summaries, self._due = Summaries(), -math.inf
        self._scores: list[Score] = []

    async def __call__(self, source: Source, now: float) -> list[Score]:
        if now <= self._due:
            return self._scores
        while self._coming and self._coming[0].running.start <= now:
            self._started.append(self._coming.popleft())
        self._summaries.drop(job.running.attempt for job in self._started if job.end <= now)
        self._started = [job for job in self._started if job.end > now]
        self._due = now + SECONDS_PER_JOB * sum(job.running.node_count for job in self._started)
        await add_sample(self._summaries, (job.running for job in self._started), source, self._window, now)
        names = {job.running.attempt: job.name for job in self._started}
        self._scores, _ = await judge(self._model, self._config, names, self._summaries)
        return self._scores
