"""Sampling the running jobs after an evaluation, and saving their summaries."""

import asyncio
import logging
import math
from collections.abc import Iterable, Iterator

from forewarn_alerting.jobs.sampling.queries import JobReader, match_attempts, window_of
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.series.source import QueryError, Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.jobs import Attempt, Running
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import Progress
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change

log = logging.getLogger(__name__)

SECONDS_PER_JOB = 0.04
"""The time between samplings, for each running job on each of its nodes. This keeps their mean cost constant."""
FIRST_DOUBLING = 60
"""A row of usage is kept each time that a job's age doubles, from this many seconds on."""


class Sampler:
    def __init__(self) -> None:
        self.summaries = Summaries()
        self.store_error = ""
        self._error = ""
        self._kept_at: dict[Attempt, int] = {}
        """For each stored attempt, the time of its last row of usage that will not be replaced."""
        self._is_restored = False
        self._sampled_at, self._pause = -math.inf, 0.0
        self._evaluations: asyncio.Queue[tuple[Source, Config, float]] = asyncio.Queue(1)

    def evaluated(self, source: Source, config: Config, now: float) -> None:
        """Wake `run`. It is a separate task, so that a slow answer delays no rule."""
        if self._evaluations.full():
            self._evaluations.get_nowait()
        self._evaluations.put_nowait((source, config, now))

    async def run(self, store: Store) -> None:
        while True:
            await self.sample(store, *await self._evaluations.get())

    async def sample(self, store: Store, source: Source, config: Config, now: float) -> None:
        """Take a sample if one is due. Never raises."""
        if int(now) == self._sampled_at // 1:  # Rows are keyed by whole seconds.
            return
        if 0 < now - self._sampled_at < self._pause - config.alerter.interval / 2:  # Evaluations are a little uneven.
            return
        self._sampled_at = now
        self.store_error = error = ""
        try:
            await self._sample(store, source, window_of(config), now)
        except QueryError as failure:
            error = str(failure)
        except StoreError as failure:
            error = self.store_error = str(failure)
        except Exception as failure:  # Alerts must go on, whatever the series or the store hold.
            log.debug("Sampling jobs failed", exc_info=True)
            error = f"{type(failure).__name__}: {failure}"
        failed, recovered = "Jobs' series are not being recorded", "Jobs' series are recorded again"
        log_error_change(log, self._error, error, failed=failed, recovered=recovered)
        self._error = error

    async def _sample(self, store: Store, source: Source, window: int, now: float) -> None:
        self._restore(store)
        running = store.jobs.running()
        self._pause = SECONDS_PER_JOB * sum(job.node_count for job in running)
        try:
            jobs = await add_sample(self.summaries, running, source, window, now)
        finally:
            self._finish(store, {job.attempt for job in running})  # This needs no source.
        self._save(store, jobs, int(now))

    def _restore(self, store: Store) -> None:
        if not self._is_restored:
            for attempt, kept_at, summary in store.usage.summaries():
                self._kept_at[attempt] = kept_at
                self.summaries.restore(attempt, summary)
            self._is_restored = True

    def _finish(self, store: Store, running: set[Attempt]) -> None:
        sampled = [attempt for attempt in self.summaries.attempts() if attempt not in running]
        if ended := {*sampled, *self._kept_at} - running:
            store.usage.keep_samples(self._all_samples(store, sampled))
            store.usage.finish(ended, zip(sampled, self.summaries.signatures(sampled), strict=True))
            self.summaries.drop(ended)
            self._kept_at = {attempt: time for attempt, time in self._kept_at.items() if attempt in running}

    def _save(self, store: Store, jobs: list[Running], time: int) -> None:
        before = self._kept_at
        jobs = [job for job in jobs if time > before.get(job.attempt, 0)]  # Not so if the clock was set back.
        attempts = [job.attempt for job in jobs]
        after = before | {
            attempt: time
            for attempt, job in zip(attempts, jobs, strict=True)
            if attempt not in before or _doublings(time - job.start) > _doublings(before[attempt] - job.start)
        }

        def progress() -> Iterator[Progress]:
            for attempt, usage in zip(attempts, self.summaries.usage(attempts).tolist(), strict=True):
                yield Progress(attempt, usage, before.get(attempt, 0), after[attempt], self.summaries.to_bytes(attempt))

        store.usage.advance(time, progress())
        self._kept_at = after
        if filled := self.summaries.filled_at(attempts, time):
            store.usage.keep_samples(self._all_samples(store, filled))

    def _all_samples(self, store: Store, attempts: Iterable[Attempt]) -> Iterator[tuple[Attempt, bytes]]:
        """Join the samples in memory with the stored ones that thinning has since dropped.

        With only the thinned samples, their spacing would give away to a model how long the job went on.
        """
        for attempt in attempts:
            held, earlier = self.summaries.held(attempt), Samples.from_bytes(store.usage.samples(attempt))
            yield attempt, (held.after(earlier) if earlier else held).to_bytes()


async def add_sample(
    summaries: Summaries, running: Iterable[Running], source: Source, window: int, now: float
) -> list[Running]:
    """Add one reading to the running jobs' summaries, and return the jobs that had series."""
    # Until the window has passed, a requeued job's rates hold its last attempt's samples.
    ready = [job for job in running if job.requeued_at <= now - window]
    if not ready:
        return []
    reading = await JobReader(source, window, now).read()
    jobs, values = match_attempts(reading, ready, summaries.first_sampled())
    summaries.add([job.attempt for job in jobs], int(now), values)
    return jobs


def _doublings(age: int) -> int:
    return (max(age, 0) // FIRST_DOUBLING).bit_length()
