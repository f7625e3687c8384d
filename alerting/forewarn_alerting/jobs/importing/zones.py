"""Noticing a file that is read in another time zone than the store's jobs were, before it doubles every one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from forewarn_alerting.store.store import Store
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.repeated_hour import is_repeated_hour
from forewarn_common.slurm.sacct import Attempt

FEWEST_TWINS = 10
_TRIED_PER_BATCH = 100
_ZONE_STEP, _WIDEST_SHIFT = 900, 26 * 3600


def zone_shift(store: Store, batches: Iterable[list[Attempt]], names: Mapping[str, str]) -> int:
    """Give the seconds by which the files' times are later than those that the store has for the same jobs, or 0."""
    if not store.jobs.clusters():
        return 0
    twins = defaultdict[int, set[int]](set)
    for batch in batches:
        for cell, job in batch[:: len(batch) // _TRIED_PER_BATCH + 1]:
            if shift := _shift_of(store, names[cell], job):
                twins[shift].add(job.job_id)
                if len(twins[shift]) == FEWEST_TWINS:
                    return shift
    return 0


def _shift_of(store: Store, cluster: str, job: Job) -> int:
    if job.clocks_back_at or is_repeated_hour(job.submit):
        return 0
    # With several attempts it may be scrontab's, which does run again at such steps.
    match store.jobs.last_attempts(cluster, job.job_id, 2):
        case [Job(submit=submit, end=int(end), clocks_back_at=None)] if job.end:
            shift = job.submit - submit
            if job.end - end == shift and shift % _ZONE_STEP == 0 and abs(shift) <= _WIDEST_SHIFT:
                return shift
    return 0
