"""Fitting imported jobs to those in the store: under which cluster name, and whether the time zone agrees."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from forewarn_alerting.store.store import Store
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.repeated_hour import is_repeated_hour
from forewarn_common.slurm.sacct import Attempt
from forewarn_common.text import printable

MIN_SHIFTED_JOBS = 10
_TRIED_PER_BATCH = 100
_ZONE_STEP = 900
_MAX_SHIFT = 26 * 3600


def live_clusters(store: Store, expected: str | None) -> set[str]:
    """Return the names in the alerter's feeds, or else the one that it is expected to use."""
    return store.history.live_clusters() or (set() if expected is None else {expected})


def choose_names(store: Store, cells: Collection[str], live: set[str], default: str) -> dict[str, str]:
    """Map each Cluster cell to a name in the store, and remember that, so that a later import does the same.

    Slurm's name for a cluster need not be the site's `cluster`, which is often unset. So the files' only cluster is
    taken to be the alerter's only cluster, unless an earlier import has shown that to be another.
    """
    only = next(iter(live)) if len(live) == 1 else None
    names = set(cells) - {""}
    chosen = store.history.imported_clusters()
    for name in names - chosen.keys():
        chosen[name] = only if only is not None and len(names) == 1 and only not in chosen.values() else name
    store.history.add_imported_clusters(chosen)
    return {cell: chosen[cell] if cell else default or only or "" for cell in cells}


def describe_cluster(cell: str, name: str, live: set[str]) -> str:
    """Say where the jobs went, and how to have it otherwise."""
    text = f"under {_cluster_phrase(name)}"
    if name in live:
        text += ", with the alerter's own jobs"
        if cell and cell != name:
            text += f" (Slurm calls it `{cell}`; if that is another cluster, it needs --cluster {cell})"
    elif live:
        other = min(live)
        text += (
            f", apart from the alerter's jobs under {_cluster_phrase(other)} (to join them, use --cluster '{other}')"
        )
    return printable(text)


def _cluster_phrase(name: str) -> str:
    return f"the cluster `{name}`" if name else "no cluster name"


def zone_shift(store: Store, batches: Iterable[list[Attempt]], names: Mapping[str, str]) -> int:
    """Return the seconds by which the files' times are later than those that the store has for the same jobs, or 0."""
    if not store.jobs.clusters():
        return 0
    shifted_ids = defaultdict[int, set[int]](set)
    for batch in batches:
        for cell, job in batch[:: len(batch) // _TRIED_PER_BATCH + 1]:
            if shift := _shift_of(store, names[cell], job):
                shifted_ids[shift].add(job.job_id)
                if len(shifted_ids[shift]) == MIN_SHIFTED_JOBS:
                    return shift
    return 0


def _shift_of(store: Store, cluster: str, job: Job) -> int:
    if job.clocks_back_at or is_repeated_hour(job.submit):
        return 0
    # With several attempts it may be scrontab's, which does run again at such steps.
    match store.jobs.last_attempts(cluster, job.job_id, 2):
        case [Job(submit=submit, end=int(end), clocks_back_at=None)] if job.end:
            shift = job.submit - submit
            if job.end - end == shift and shift % _ZONE_STEP == 0 and abs(shift) <= _MAX_SHIFT:
                return shift
    return 0
