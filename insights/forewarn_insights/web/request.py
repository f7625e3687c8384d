"""What a page is made from: the alerter's view, the reader and their query parameters, the source and the store."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from forewarn_alerting.models.job_risk.features import FeatureBatch
from forewarn_alerting.models.job_risk.history import load_history_slice
from forewarn_alerting.series.source import QueryError, Vector
from forewarn_alerting.server.view import View
from forewarn_alerting.store.store import Store, read_store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.net.callers import Caller
from forewarn_common.problems import BadValueError, InputError
from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency.explanation import Explanation, explain_stored
from forewarn_insights.efficiency.facts import label_of
from forewarn_insights.efficiency.lookup import parse_job

QUERY_SECONDS = 5.0

T = TypeVar("T")
Variables = dict[str, object]
"""A template's variables."""


class StoredJob(NamedTuple):
    cluster: str
    job: Job

    @property
    def label(self) -> str:
        return label_of(self.job)


class SampledJob(NamedTuple):
    job_id: int
    state: str
    user: str
    means: list[float | None]


class VisibleJobs:
    """The stored jobs that one reader may see. Pages have no other way into the store."""

    def __init__(self, store: Store, caller: Caller) -> None:
        self._store = store
        self._user = None if caller.sees_everything else caller.user

    def clusters(self) -> list[str]:
        return self._store.jobs.clusters()

    def explanations(self, text: str) -> dict[str, list[Explanation]]:
        """Return what `explain` says of this id, in each cluster that has it. The newest is first."""
        try:
            wanted = parse_job(text)
        except InputError:
            return {}
        found = filter(None, (explain_stored(self._store, name, wanted, self._user) for name in self.clusters()))
        return {parts[0].cluster: parts for parts in sorted(found, key=lambda parts: -parts[0].job.submit)}

    def given_risks(self, stored: StoredJob) -> tuple[float | None, ...]:
        return self._store.risks.given((stored.cluster, *stored.job.key))

    def last_attempt(self, cluster: str, job_id: int) -> StoredJob | None:
        jobs = self._store.jobs.last_attempts(cluster, job_id, 1, self._user)
        return StoredJob(cluster, jobs[0]) if jobs else None

    def current(self, since: float) -> list[tuple[str, int]]:
        """Return the cluster and id of each job that had not ended by then."""
        return [
            (cluster, job.job_id)
            for cluster in self.clusters()
            for job in self._store.jobs.latest_not_ended_by(cluster, since, self._user)
        ]

    def recently_ended(self, count: int) -> list[StoredJob]:
        jobs = [
            StoredJob(cluster, job)
            for cluster in self.clusters()
            for job in self._store.jobs.last_ended(cluster, count, self._user)
        ]
        return sorted(jobs, key=lambda stored: -(stored.job.end or 0))[:count]

    def sampled(self, cluster: str, series: Iterable[str], count: int) -> list[SampledJob]:
        """Return those of the last `count` jobs to end that have series, or sacct's totals of I/O."""
        rows = self._store.usage.last_means(cluster, series, count, self._user)
        return [SampledJob(job_id, state, user, means) for job_id, _, state, user, *means in rows]

    def similar_to(self, stored: StoredJob, settings: JobRiskConfig, now: float) -> list[tuple[StoredJob, float]]:
        """Return the risk model's neighbours of a job, with their similarity, among the jobs that ended before it."""
        cluster, job = stored
        moment = job.end or max(int(now), job.start or job.submit)
        past = load_history_slice(self._store, cluster, moment, [job], [job.user], settings.failure_states)
        table = past.table
        moments = table.at(np.arange(1), np.array([float(moment)]))
        rows, cosines = FeatureBatch(past, moments, settings.similarity).neighbours
        similar = []
        for row, cosine in zip(rows[0].tolist(), cosines[0].tolist(), strict=True):
            if cosine > 0:
                attempt = cluster, int(table.job_id[row]), int(table.submit[row])
                if other := self._store.jobs.attempt(attempt, self._user):
                    similar.append((StoredJob(cluster, other), cosine))
        return similar


class NotFoundError(Exception):
    """Its text is for the reader."""


@dataclass(frozen=True)
class PageRequest:
    view: View
    caller: Caller
    params: Mapping[str, str]
    now: float
    """The time of the last evaluation, so that all parts of a page show one moment."""
    workers: Executor

    async def query(self, *queries: str) -> list[Vector]:
        """Query the source, or raise QueryError. The results are not filtered for the caller."""
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                return [await self.view.source.instant(query, self.now) for query in queries]
        except TimeoutError:
            raise QueryError(f"the source gave no answer in {QUERY_SECONDS:g} s") from None
        except BadValueError as error:
            raise QueryError(error.cause) from None

    @contextmanager
    def history(self) -> Iterator[VisibleJobs]:
        """Open the store, or raise InputError. Use it inside `in_thread`."""
        with read_store(self.view.store) as store:
            yield VisibleJobs(store, self.caller)

    async def in_thread(self, function: Callable[[], T]) -> T:
        """Run a function in the pages' own threads, so that readers delay neither the event loop nor scoring."""
        return await asyncio.get_running_loop().run_in_executor(self.workers, function)


def threaded(page: Callable[[PageRequest], Variables]) -> Callable[[PageRequest], Awaitable[Variables]]:
    """Decorate a page that has nothing to await, to run all of it with `in_thread`."""
    return lambda request: request.in_thread(lambda: page(request))
