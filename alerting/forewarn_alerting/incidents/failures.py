"""The attempts that ended badly in a period, by node and by time, and how their users had fared before."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from forewarn_alerting.store.outlines import WideJob
from forewarn_alerting.store.store import Store
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import FAILURES, LOST, Job

_STATES = tuple(sorted({*FAILURES, *LOST, "REQUEUED"}))
_RECENT_RUNS, _RECENT = 20, 86400


def ended_at(job: Job) -> int:
    return job.end or 0


def owner_of(job: Job) -> str:
    """Where users' names are left out, accounts still tell some of them apart."""
    return job.user or job.account


def script_of(job: Job) -> object:
    return (job.name, job.requested_cpus, job.gpus) if job.array_job_id is None else job.array_job_id


def is_same_script(one: Job, other: Job) -> bool:
    return script_of(one) == script_of(other)


def by_node(jobs: Iterable[WideJob]) -> dict[str, list[WideJob]]:
    found = defaultdict(list)
    for job in jobs:
        for node in hosts_in(job.nodes):
            found[node].append(job)
    return found


class Failures:
    """They are read only when they are asked for, since a large cluster has 100,000 a day."""

    def __init__(self, store: Store, cluster: str, since: float, until: float) -> None:
        self.store, self.cluster, self.since, self.until = store, cluster, since, until
        self._before = cache(
            lambda user, time: list(store.jobs.last_run(cluster, _RECENT_RUNS, user, time - _RECENT, time))
        )
        # No index finds a node in these jobs' lists, so they are read once for all nodes.
        self._wide = cache(lambda first, last: by_node(store.outlines.wide_ended_as(cluster, _STATES, first, last)))
        self._attempt = cache(lambda job_id, submit: store.jobs.attempt((cluster, job_id, submit)))

    def within(self, node: str, first: float, last: float) -> Sequence[Job]:
        """Return those of the period that ended in a span, in that order. An empty name stands for any node."""
        return self.around(node, max(first, self.since), last)

    def around(self, node: str, first: float, last: float) -> Sequence[Job]:
        """Do the same for a short span, which may lie before the period."""
        last = min(last, self.until)
        if not node:
            return list(self.store.jobs.ended_as(self.cluster, _STATES, first, last))
        wide = self.wide_on(node) if first >= self.since else self._wide(first, last).get(node, ())
        jobs = self.store.jobs.ended_alone_as(self.cluster, node, _STATES, first, last)
        jobs += filter(None, (self._attempt(job.job_id, job.submit) for job in wide if first <= (job.end or 0) <= last))
        return sorted(jobs, key=lambda job: (job.end, job.key))

    def wide_on(self, node: str) -> Sequence[WideJob]:
        """Return those of the period that had other nodes too."""
        return self._wide(self.since, self.until).get(node, ())

    def by_their_nodes(self) -> list[Job]:
        """Return those whose own records say that a node failed."""
        return [
            job for job in self.store.jobs.ended_by_nodes(self.cluster, self.since, self.until) if job.state in _STATES
        ]

    def was_failing(self, job: Job, before: float) -> bool:
        """Tell whether the job's script, or else its user's work as a whole, already failed half of the time."""
        ended = [each for each in self._before(job.user, before) if each.state in ("COMPLETED", job.state)]
        like = [each for each in ended if is_same_script(each, job)] or (ended if len(ended) >= 4 else [])
        return bool(like) and 2 * sum(each.state == job.state for each in like) >= len(like)
