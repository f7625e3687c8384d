"""The store's jobs as a past to look back on."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise

from forewarn_alerting.models.job_risk.lookback import CLUSTER_JOBS, DAY, DAYS, JOBS_A_DAY, USER_JOBS
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import to_table
from forewarn_alerting.store.store import Store
from forewarn_common.slurm.jobs import Job


class Slice:
    """One cluster's jobs around the time `since`: only what a look back from then can reach."""

    def __init__(self, store: Store, cluster: str, since: float) -> None:
        self.store, self.cluster, self.since = store, cluster, since

    def recent(self, user: str | None = None) -> list[Job]:
        """Return the jobs that had not ended by then. Of those that never started, only `user`'s if one is named."""
        return self.store.jobs.not_ended_by(self.cluster, self.since, user)

    def older(self, users: Iterable[str]) -> Iterator[Job]:
        """Yield, once each, the other jobs that these users' features can depend on."""
        seen: set[tuple[int, int]] = set()
        of_everyone = self.store.jobs.last_run(self.cluster, CLUSTER_JOBS, before=self.since)
        for job in chain(of_everyone, *map(self._of_user, users)):
            if job.key not in seen:
                seen.add(job.key)
                yield job

    def last_of(self, user: str) -> list[Job]:
        return list(self.store.jobs.last_run(self.cluster, USER_JOBS, user))

    def _of_user(self, user: str) -> Iterator[Job]:
        latest = list(self.store.jobs.last_run(self.cluster, USER_JOBS, user, before=self.since))
        yield from latest
        if len(latest) == USER_JOBS:
            midnights = (DAY * (self.since // DAY + 1 - days) for days in range(DAYS + 1))
            for end, start in pairwise(midnights):
                if start <= (latest[-1].end or 0):
                    yield from self.store.jobs.last_run(self.cluster, JOBS_A_DAY, user, start, min(end, self.since))


def whole_past(store: Store, failures: Collection[str]) -> Past:
    return Past(to_table(store.jobs.by_submit(), failures, store.usage.all_rows(), store.history.outages()))


def past_around(part: Slice, recent: Sequence[Job], users: Collection[str], failures: Collection[str]) -> Past:
    """Give a past whose first rows are `recent`. For these users, from an hour after the slice's time, it is as good
    as the whole."""
    attempts: list[tuple[int, int, float]] = []

    def jobs() -> Iterator[tuple[str, Job]]:
        for job in chain(recent, part.older(users)):
            if job.start:
                attempts.append((job.job_id, job.submit, job.end or math.inf))
            yield part.cluster, job

    usage, outages = part.store.usage.last_rows(part.cluster, attempts), part.store.history.outages(part.since - DAY)
    # The table reads every job before it asks for their usage.
    return Past(to_table(jobs(), failures, usage, outages))
