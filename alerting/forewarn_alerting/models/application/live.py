"""The live application model: what each running job behaves like, and how unlike its name that is."""

import asyncio
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from glob import escape

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.jobs.sampling.queries import JobReader, window_of
from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB, add_sample, ready_for_sample
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.application.features import COUNT, MIN_SAMPLES
from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.interface import LiveModel, ModelContext
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.jobs import Attempt, PastJob
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.applications import UNKNOWN, Patterns
from forewarn_common.config.settings import Config

APPLICATION_INFO = Gauge(
    "forewarn_job_application_info",
    "1 for the application that a running job behaves like, which may be `unknown`.",
    ("cluster", "job_id", "application"),
)

MIN_JOBS = 20
FIRST_TRAINING_INTERVAL, TRAINING_INTERVAL = 3600, 86400

_BATCH = 250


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
                if model is None:
                    self._scores, self._labels = [], {}
                else:
                    names = self.context.store.jobs.running_names(now)
                    self._scores, self._labels = await _judge(model, self.context.config, names, self._stored)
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
        return self.context.store.usage.has_signatures(MIN_JOBS)

    def _stored(self, attempts: list[Attempt]) -> Summaries:
        stored = Summaries()
        stored.restore({attempt: raw for attempt, _, raw in self.context.store.usage.summaries_of(attempts)})
        return stored


class ReplayedApplication:
    """Scores a source's past, for a backtest. The store says which jobs ran, and their names."""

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
        if ready := ready_for_sample((job.running for job in self._started), self._window, now):
            add_sample(self._summaries, ready, await JobReader(source, self._window, now).read(), int(now))
        names = {job.running.attempt: job.name for job in self._started}
        self._scores, _ = await _judge(self._model, self._config, names, lambda _: self._summaries)
        return self._scores


async def _judge(
    model: ApplicationModel,
    config: Config,
    names: Mapping[Attempt, str],
    summaries_of: Callable[[list[Attempt]], Summaries],
) -> tuple[list[Score], dict[Attempt, str]]:
    """Return a score for each job that is named like a known application, and what every job behaves like."""
    patterns = Patterns(config.alerter.applications or {name: [escape(name)] for name in model.card.classes})
    scores, labels = list[Score](), dict[Attempt, str]()

    def judge_batch(attempts: list[Attempt], statistics: Floats) -> None:
        own = model.own_part(statistics, SERIES)
        answers = model.answers(own)
        for row, attempt in enumerate(attempts):
            if statistics[row, :, COUNT].max() < MIN_SAMPLES:
                continue
            labels[attempt] = label = answers.labels[row]
            expected = patterns.label_of([names[attempt]])
            if expected in model.card.classes:
                reasons = model.differences(own[row], expected) or ["its series vary in another way"]
                if label not in (UNKNOWN, expected):
                    reasons.append(f"it behaves like {label}")
                job = to_labels({"cluster": attempt[0], "job_id": str(attempt[1]), "application": expected})
                score = float(answers.unlikeness[row, model.card.classes.index(expected)])
                scores.append(Score(job, score, "; ".join(reasons)))

    running = list(names)
    for first in range(0, len(running), _BATCH):
        summaries = summaries_of(batch := running[first : first + _BATCH])
        if attempts := [attempt for attempt in batch if attempt in summaries]:
            await asyncio.to_thread(judge_batch, attempts, summaries.statistics(attempts))
    return scores, labels
