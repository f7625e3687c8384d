"""Telling what each running job is, and how unlike the application that its name gives."""

import asyncio
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping
from glob import escape

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.jobs.sampling.sampler import SECONDS_PER_JOB, add_sample
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.application.features import COUNT, FEWEST_SAMPLES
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

FEWEST_JOBS = 20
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
        await add_sample(self._summaries, (job.running for job in self._started), source, self._window, now)
        names = {job.running.attempt: job.name for job in self._started}
        self._scores, _ = await judge(self._model, self._config, names, self._summaries)
        return self._scores


async def judge(
    model: ApplicationModel, config: Config, names: Mapping[Attempt, str], summaries: Summaries
) -> tuple[list[Score], dict[Attempt, str]]:
    """Also give what each job behaves like."""
    patterns = Patterns(config.alerter.applications or {name: [escape(name)] for name in model.card.classes})
    running, scores, labels = list(names), [], dict[Attempt, str]()
    for first in range(0, len(running), _BATCH):
        # The sampler changes the summaries between awaits, so they are read here and not in the thread.
        sampled = set(summaries.attempts())
        if attempts := [attempt for attempt in running[first : first + _BATCH] if attempt in sampled]:
            named = {attempt: patterns.label_of([names[attempt]]) for attempt in attempts}
            found, called = await asyncio.to_thread(_judge_batch, model, named, summaries.statistics(attempts))
            scores += found
            labels |= called
    return scores, labels


def _judge_batch(
    model: ApplicationModel, named: dict[Attempt, str], statistics: Floats
) -> tuple[list[Score], dict[Attempt, str]]:
    own = model.own_part(statistics, SERIES)
    answers, scores, labels = model.answers(own), [], {}
    for row, (attempt, expected) in enumerate(named.items()):
        if statistics[row, :, COUNT].max() < FEWEST_SAMPLES:
            continue
        labels[attempt] = label = answers.labels[row]
        if expected in model.card.classes:
            reasons = model.differences(own[row], expected) or ["its series vary in another way"]
            reasons += [f"it behaves like {label}"] * (label not in (UNKNOWN, expected))
            about = to_labels({"cluster": attempt[0], "job_id": str(attempt[1]), "application": expected})
            score = float(answers.unlikeness[row, model.card.classes.index(expected)])
            scores.append(Score(about, score, "; ".join(reasons)))
    return scores, labels
