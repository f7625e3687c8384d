"""The synthetic job history of a large site: about 50,000 jobs run on 5,000 nodes, and 200 end every 30 seconds."""

import random
from itertools import islice

from forewarn_alerting.store.history import Position
from forewarn_alerting.store.usage import USAGE
from forewarn_common.slurm.events import Event
from tests.support.histories import DAY, as_of, synthetic_jobs

NODES, USERS, INTERVAL = 5000, 500, 30
JOBS_A_DAY = 200 * DAY // INTERVAL
BUSY_SECONDS = 36 * 3600
# Of the month before, the risk model reads each user's last 50 jobs of a day, and nothing else reads any.
EARLIER_DAYS, EARLIER_JOBS_A_DAY = 30, 50 * USERS
WIDE_SHARE, STRETCH = 0.03, 2.9
FEED = "synthetic"


def site_jobs(now, ahead):
    """Yield the jobs that are submitted until about `ahead` seconds after `now`."""
    rng, busy_from, job_id = random.Random(0), now - BUSY_SECONDS, 0
    for start, end, rate in (
        (busy_from - EARLIER_DAYS * DAY, busy_from, EARLIER_JOBS_A_DAY),
        (busy_from, now + ahead, JOBS_A_DAY),
    ):
        first_id = job_id
        for job in synthetic_jobs(10**9, users=USERS, jobs_a_day=rate, start=start):
            if job.submit >= end:
                break
            job_id, count = first_id + job.job_id, rng.choice([2, 4, 16]) if rng.random() < WIDE_SHARE else 1
            node = rng.randrange(NODES - count + 1)
            yield job._replace(
                job_id=job_id,
                array_job_id=job.array_job_id and first_id + job.array_job_id,
                end=job.start + int(STRETCH * (job.end - job.start)),
                time_limit=STRETCH * job.time_limit,
                node_count=count,
                nodes=f"n{node:04}" if count == 1 else f"n[{node:04}-{node + count - 1:04}]",
            )


def fill(store, now, ahead):
    """Store the history up to `now`, with a row of usage for each job that ran. Return the jobs that go on after it."""
    jobs, later = site_jobs(now, ahead), []
    while batch := list(islice(jobs, 20_000)):
        later += [job for job in batch if job.end > now]
        events = [Event("update", 0, job, accounted=True) for job in as_of(batch, now)]
        store.history.add_live(FEED, "", events, Position(now, now), None)
    with store.database.transaction() as connection:
        usage = ", ".join(["job_id % 97 / 100.0"] * len(USAGE))
        connection.execute(
            f"INSERT INTO job_usage SELECT cluster, job_id, submit, start, {usage} FROM jobs WHERE start"
        )
    store.jobs.note_search("", now - 3600)
    return later


def events_between(jobs, since, until):
    """Return what the feed would give for an interval."""
    return [
        Event(kind, when, next(as_of([job], when)), accounted=kind == "end")
        for job in jobs
        for kind, when in (("submit", job.submit), ("start", job.start), ("end", job.end))
        if since < when <= until
    ]
