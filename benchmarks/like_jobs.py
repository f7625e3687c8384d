"""What earlier jobs add to an evaluation of the memory forecast, with 50,000 running and a million in the store."""

import asyncio
import random
import statistics
import time

from benchmarks.measuring import report, scratch_folder
from forewarn_alerting.jobs.precedents import PrecedentFinder
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import open_store
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job

ENDED, RUNNING, USERS, NOW, MONTH = 1_000_000, 50_000, 1000, 1_700_000_000, 30 * 86400
# This many jobs are near an alert, and this many of them are new at each evaluation.
NEAR, NEW = 1000, 25
INTERVAL, EVALUATIONS = 30, 40


def synthetic_job(rng, job_id):
    """Each user has five scripts. One user in three runs out of memory now and then, and one in fifty always does."""
    user, script = rng.randrange(USERS), rng.choice("abcde")
    start = NOW - 300 if job_id > ENDED else NOW - 4000 - MONTH * (ENDED - job_id) // ENDED
    job = Job(job_id, start, "RUNNING", f"u{user}", name=f"{script}-{job_id}", start=start, cpus=4, node_count=1)
    job = job._replace(memory_bytes=8 << 30)
    if job_id > ENDED:
        return job
    has_died = user % 50 == 0 or (user % 3 == 0 and rng.random() < 0.03)
    return job._replace(state="OUT_OF_MEMORY" if has_died else "COMPLETED", end=start + 3600, max_rss_bytes=7 << 30)


def fill(store):
    rng = random.Random(0)
    for first in range(1, ENDED + RUNNING, 25_000):
        jobs = (synthetic_job(rng, job_id) for job_id in range(first, first + 25_000))
        events = [Event("update", NOW, job, accounted=job.end is not None) for job in jobs]
        store.history.add_live("synthetic", "", events, Position(NOW, NOW), None)


async def measure(finder):
    waits, started = [], 0
    for turn in range(EVALUATIONS + 1):
        near = [str(ENDED + 1 + turn * NEW + number) for number in range(NEAR)]
        asked = time.perf_counter()
        await finder.precedents("", near, NOW + turn * INTERVAL)
        waits.append(time.perf_counter() - asked)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # A search ends within the interval.
        started = started or time.process_time()
    report("Like jobs: the first evaluation waits", waits[0], "s")
    report("Like jobs: CPU in an interval", (time.process_time() - started) / EVALUATIONS, "s")
    report("Like jobs: a later evaluation waits, at most", max(waits[1:]), "s")
    return report("Like jobs: a later evaluation waits, at the median", statistics.median(waits[1:]), "s", 0.3)


def run():
    with scratch_folder() as folder, open_store(folder) as store:
        fill(store)
        return asyncio.run(measure(PrecedentFinder(store)))
