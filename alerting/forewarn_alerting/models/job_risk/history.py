"""The store's jobs as a past to look back on."""

import math
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from forewarn_alerting.models.job_risk.lookback import DAY
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import to_table
from forewarn_alerting.store.job_slices import Slice, all_jobs, all_usage, outages
from forewarn_common.slurm.jobs import Job


def whole_past(database: sqlite3.Connection, failures: Collection[str]) -> Past:
    return Past(to_table(all_jobs(database), failures, all_usage(database), outages(database)))


def past_around(part: Slice, recent: Sequence[Job], users: Collection[str], failures: Collection[str]) -> Past:
    """Give a past whose first rows are `recent`. For these users, from an hour after the slice's time, it is as good
    as the whole."""
    attempts: list[tuple[int, int, float]] = []

    def jobs() -> Iterator[tuple[str, Job]]:
        for job in chain(recent, part.older(users)):
            if job.start:
                attempts.append((job.job_id, job.submit, job.end or math.inf))
            yield part.cluster, job

    # The table reads every job before it asks for their usage.
    return Past(to_table(jobs(), failures, part.usage(attempts), outages(part.database, part.since - DAY)))
