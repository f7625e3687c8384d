"""Synthetic job histories, and stores that hold them."""

import random

from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job

DAY = 86400
START = 1_700_000_000
BAD_NODE = "n13"


def synthetic_jobs(count, *, users=20, jobs_a_day=300, seed=0, start=START):
    """Users run a few scripts, alone or as arrays. A script breaks now and then, and one node kills most jobs."""
    rng, now, made = random.Random(seed), float(start), 0
    scripts = [_Script(rng, f"u{user}", number) for user in range(users) for number in range(3)]
    while made < count:
        script, size = rng.choice(scripts), min(rng.choice([1] * 8 + [4, 18]), count - made)
        script.age(rng)
        for task in range(size):
            yield script.run(rng, made + task + 1, int(now), (made + 1, str(task)) if size > 1 else (None, ""))
        made, now = made + size, now + rng.expovariate(jobs_a_day / DAY) * size


class _Script:
    def __init__(self, rng, user, number):
        self.user, self.name, self.fault = user, f"step{number}", None
        self.limit, self.cpus = rng.choice([1800, 3600, 4 * 3600]), rng.choice([1, 4, 32])
        self.share, self.frailty = rng.uniform(0.1, 0.7), rng.choice([0.01, 0.02, 0.1])

    def age(self, rng):
        if rng.random() < (0.2 if self.fault else self.frailty):
            self.fault = None if self.fault else rng.choice(["FAILED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"])

    def run(self, rng, job_id, submit, array):
        node, start = f"n{rng.randrange(30)}", submit + int(rng.expovariate(1 / 1800))
        state = self.fault if self.fault and rng.random() < 0.95 else "COMPLETED"
        if node == BAD_NODE and rng.random() < 0.8:
            state = "FAILED"
        state = rng.choices([state, "CANCELLED", "FAILED"], [96, 2, 2])[0]
        shares = {"TIMEOUT": 1, "FAILED": rng.uniform(0, 0.05), "COMPLETED": self.share * rng.uniform(0.8, 1.2)}
        end = start + int(self.limit * shares.get(state, rng.uniform(0, self.share)))
        return Job(
            *(job_id, submit, state, self.user, f"a{self.user[-1]}", "batch", "", self.name, *array),
            start=start,
            end=end,
            time_limit=float(self.limit),
            cpus=self.cpus,
            nodes=node,
            requested_cpus=self.cpus,
            requested_memory_bytes=self.cpus << 30,
            requested_nodes=1,
        )


def jobs_without_bursts(count, *, users=80, seed=0):
    """Each job fails on its own. Only the request says anything of that, and little."""
    rng, now = random.Random(seed), float(START)
    for job_id in range(1, count + 1):
        now += rng.expovariate(300 / DAY)
        cpus, gibibytes, limit = 2 ** rng.randrange(7), 2 ** rng.randrange(4), 900 * 2 ** rng.randrange(7)
        chance = 0.14 + 0.14 * (gibibytes == 1) + 0.1 * (limit == 900 and cpus < 8)
        start = int(now + rng.expovariate(1 / 900))
        yield Job(
            *(job_id, int(now), "FAILED" if rng.random() < chance else "COMPLETED", f"u{rng.randrange(users)}"),
            start=start,
            end=start + int(limit * rng.uniform(0.01, 0.8)),
            time_limit=float(limit),
            requested_cpus=cpus,
            requested_memory_bytes=cpus * gibibytes << 30,
        )


def array_on_a_black_hole(start, now, *, seconds=2, slots=2):
    """Give alice's 150 tasks as they stood at `now`. Six run for an hour on sound nodes, and n2 fails the rest."""
    common = {"user": "alice", "account": "bio", "partition": "batch", "name": "sweep", "array_job_id": 1000}
    common |= {"time_limit": 7200.0, "cpus": 1, "requested_cpus": 1}
    tasks = []
    for task in range(150):
        if task < 6:
            run = {"state": "COMPLETED", "start": start, "end": start + 3600, "nodes": f"n{3 + task // 2}"}
        else:
            began = start + (task - 6) // slots * (seconds + 1)
            run = {"state": "FAILED", "start": began, "end": began + seconds, "nodes": "n2", "exit_code": 127}
        tasks.append(Job(1001 + task, start, array_tasks=str(task), **run, **common))
    return list(as_of(tasks, now))


def as_of(jobs, now):
    """Give the jobs as the feed would have had them at that time."""
    for job in jobs:
        if job.end <= now:
            yield job
        elif job.start <= now:
            yield job._replace(state="RUNNING", end=None)
        elif job.submit <= now:
            yield job._replace(state="PENDING", start=None, end=None, nodes="")


def record(store, jobs, cluster=""):
    events = [Event("update", 0, job, accounted=True) for job in jobs]
    store.history.add_live("synthetic", cluster, events, Position(0, 0), None)


def store_of(folder, jobs, cluster=""):
    with open_store(folder) as store:
        record(store, jobs, cluster)
    return folder / FILE_NAME
