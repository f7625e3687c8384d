"""The ways that jobs take through Slurm's states, over all their attempts."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from forewarn_alerting.models.job_risk.table import count_tasks
from forewarn_alerting.store.store import Store
from forewarn_common.progress import with_progress
from forewarn_common.slurm.jobs import Job
from forewarn_insights.attempts import with_predecessors


class Leg(NamedTuple):
    states: tuple[str, ...]
    repeats: bool
    """Several attempts in a row went this way."""


def count_paths(store: Store, since: float) -> Counter[tuple[Leg, ...]]:
    paths: Counter[tuple[tuple[str, ...], ...]] = Counter()
    path: list[tuple[str, ...]] = []
    tasks = 0
    for _, job, earlier in with_progress(with_predecessors(store, since), "Following jobs"):
        if earlier is None:
            paths[tuple(path)] += tasks
            path = []
        path.append(_states(job, earlier))
        tasks = count_tasks(job)
    paths[tuple(path)] += tasks
    folded: Counter[tuple[Leg, ...]] = Counter()
    for legs, count in (+paths).items():
        folded[tuple(Leg(states, len(list(same)) > 1) for states, same in groupby(legs))] += count
    return folded


def _states(job: Job, earlier: Job | None) -> tuple[str, ...]:
    queued = [] if earlier and earlier.state == "RESIZING" else ["PENDING"]
    return tuple(dict.fromkeys([*queued, *(["RUNNING"] if job.start else []), job.state]))
