"""Sampling the running jobs after an evaluation, and saving their summaries."""

import asyncio
import logging
import math
from collections.abc import Iterable, Iterator, Sequence

from forewarn_alerting.jobs.sampling.queries import JobReader, Reading, match_attempts, window_of
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.series.source import QueryError, Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.jobs import Attempt, Running
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import Progress
from forewarn_alerting.turns import in_batches
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change

log = logging.getLogger(__name__)

SECONDS_PER_JOB = 0.04
"""The time between samplings, for each running job on each of its nodes. This keeps their mean cost constant."""
FIRST_DOUBLING = 60
"""A row of usage is kept each time that a job's age doubles, from this many seconds on."""
BATCH, ENDED_BATCH = 100, 25
"""How many jobs are saved at a time. In between, the alerter answers its callers."""


class Sampler:
    def __init__(self) -> None:
        self.store_error = ""
        self._error = ""
        self._unsaved = Summaries()
        """Those of the batch in hand, and any that could not be saved. Those of 50,000 jobs would take 260 MB."""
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
        if int(now) == self._sampled_at // 1 or self._is_resting(config, now):  # Rows are keyed by whole seconds.
            return
        self.store_error = error = ""
        try:
            await self._sample(store, source, config, now)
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

    async def _sample(self, store: Store, source: Source, config: Config, now: float) -> None:
        running = await asyncio.to_thread(_running_in, store)
        self._pause = SECONDS_PER_JOB * sum(job.node_count for job in running)
        if self._sampled_at == -math.inf:  # A restart is no reason to sample a large cluster early.
            self._sampled_at = store.usage.last_begun_at() or now - self._pause
            if self._is_resting(config, now):
                return
        self._sampled_at, window = now, window_of(config)
        try:
            ready = ready_for_sample(running, window, now)
            reading = await JobReader(source, window, now).read() if ready else None
        finally:
            await self._finish(store, {job.attempt for job in running})  # This needs no source.
        if reading:
            await self._advance_all(store, reading, ready, int(now))

    async def _advance_all(self, store: Store, reading: Reading, jobs: list[Running], time: int) -> None:
        failure = None
        async for batch in in_batches(jobs, BATCH):
            try:
                self._advance(store, reading, batch, time)
            except StoreError as error:  # The other jobs must get this reading too.
                failure = error
        if failure:
            raise failure

    def _is_resting(self, config: Config, now: float) -> bool:
        return (
            0 < now - self._sampled_at < self._pause - config.alerter.interval / 2
        )  # Evaluations are a little uneven.

    def _load(self, store: Store, attempts: Iterable[Attempt]) -> dict[Attempt, int]:
        """Return, for each stored attempt, the time of its last row of usage that will not be replaced."""
        stored = list(store.usage.summaries_of(attempts))
        self._unsaved.restore({attempt: raw for attempt, _, raw in stored if attempt not in self._unsaved})
        return {attempt: kept_at for attempt, kept_at, _ in stored}

    async def _finish(self, store: Store, running: set[Attempt]) -> None:
        every = dict.fromkeys((*store.usage.unfinished(), *self._unsaved.attempts()))
        all_ended = [attempt for attempt in every if attempt not in running]
        async for ended in in_batches(all_ended, ENDED_BATCH):
            self._load(store, ended)
            sampled = [attempt for attempt in ended if attempt in self._unsaved]
            store.usage.keep_samples(self._all_samples(store, sampled))
            store.usage.finish(ended, zip(sampled, self._unsaved.signatures(sampled), strict=True))
            self._unsaved.drop(ended)
        if all_ended:
            store.usage.drop_oldest_samples()

    def _advance(self, store: Store, reading: Reading, batch: Sequence[Running], time: int) -> None:
        summaries, before = self._unsaved, self._load(store, (job.attempt for job in batch))
        sampled = add_sample(summaries, batch, reading, time)
        jobs = [job for job in sampled if time > before.get(job.attempt, 0)]  # Not so if the clock was set back.
        attempts = [job.attempt for job in jobs]

        def progress() -> Iterator[Progress]:
            for job, attempt, usage in zip(jobs, attempts, summaries.usage(attempts).tolist(), strict=True):
                last = before.get(attempt, 0)
                is_kept = not last or _doublings(time - job.start) > _doublings(last - job.start)
                yield Progress(attempt, usage, last, time if is_kept else last, summaries.to_bytes(attempt))

        store.usage.advance(time, progress())
        if filled := summaries.filled_at(attempts, time):
            store.usage.keep_samples(self._all_samples(store, filled))
        summaries.drop(job.attempt for job in batch)

    def _all_samples(self, store: Store, attempts: Iterable[Attempt]) -> Iterator[tuple[Attempt, bytes]]:
        """Join the samples in a summary with the stored ones that thinning has since dropped.

        With only the thinned samples, their spacing would give away to a model how long the job went on.
        """
        for attempt in attempts:
            held, earlier = self._unsaved.held(attempt), Samples.from_bytes(store.usage.samples(attempt))
            yield attempt, (held.after(earlier) if earlier else held).to_bytes()


def ready_for_sample(running: Iterable[Running], window: int, now: float) -> list[Running]:
    """Until the window has passed, a requeued job's rates hold its last attempt's samples."""
    return [job for job in running if job.requeued_at <= now - window]


def add_sample(summaries: Summaries, running: Sequence[Running], reading: Reading, time: int) -> list[Running]:
    """Add one reading to the running jobs' summaries, and return the jobs that had series."""
    first_sampled = summaries.first_sampled([job.attempt for job in running if job.attempt in summaries])
    jobs, values = match_attempts(reading, running, first_sampled)
    summaries.add([job.attempt for job in jobs], time, values)
    return jobs


def _running_in(store: Store) -> list[Running]:
    with store.snapshot() as snapshot:
        return snapshot.jobs.running()


def _doublings(age: int) -> int:
    return (max(age, 0) // FIRST_DOUBLING).bit_length()
