"""Advising local scratch space, where the history shows that writing much to the network goes with failing."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import FAILURES, verdicts
from forewarn_common.text import size
from forewarn_insights.efficiency.facts import MIB, is_too_brief, was_clusters_fault
from forewarn_insights.efficiency.like_jobs import MAX_RECORDS, by_submission, like_jobs
from forewarn_insights.efficiency.scores import network_writes

HEAVY_WRITES = 10 * MIB
"""A second, from each node."""
_PARTITION_JOBS = 3000
_MIN_JOBS = 5
_MIN_RATIO = 2
_MAX_CHANCE = 0.01
_HAS_FAILED = verdicts(FAILURES)


class _Run(NamedTuple):
    """A job, or those of an array's tasks that wrote alike. Tasks fail together, so they are one piece of evidence."""

    user: str
    is_heavy: bool
    has_failed: bool


class _Rates(NamedTuple):
    heavy: int
    heavy_failed: int
    light: int
    light_failed: int

    @classmethod
    def of(cls, runs: Iterable[_Run]) -> "_Rates":
        counts = Counter((run.is_heavy, run.has_failed) for run in runs)
        heavy, light = (counts[kind, True] + counts[kind, False] for kind in (True, False))
        return cls(heavy, counts[True, True], light, counts[False, True])

    @property
    def fails_more(self) -> bool:
        """Check that heavy writers fail twice as often, and that this is no chance, by Fisher's exact test."""
        heavy, heavy_failed, light, light_failed = self
        if min(heavy_failed, light) < _MIN_JOBS or heavy_failed * light < _MIN_RATIO * light_failed * heavy:
            return False
        failed = heavy_failed + light_failed
        ways = sum(math.comb(heavy, n) * math.comb(light, failed - n) for n in range(heavy_failed, failed + 1))
        return ways / math.comb(heavy + light, failed) < _MAX_CHANCE


def scratch_advice(store: Store, records: Sequence[JobRecord]) -> str:
    """Return the advice for a job or an array's tasks with its evidence, or nothing. It names no other user."""
    known = [(rate, record) for record in records if (rate := network_writes(record)) is not None]
    rate, record = max(known, key=lambda pair: pair[0], default=(0, None))
    if record is None or rate < HEAVY_WRITES:
        return ""
    rates = _Rates.of(_runs(like_jobs(store, record.cluster, record.job, MAX_RECORDS), rate))
    which = "Of the same user's like jobs"
    if not rates.fails_more:
        # Enough of the owner's own jobs that write as much, and do well, outweigh what happens to other people's.
        if rates.heavy >= _MIN_JOBS and rates.heavy_failed < rates.heavy / 5:
            return ""
        runs = _runs(store.usage.last_sampled(record.cluster, record.job.partition, _PARTITION_JOBS), rate)
        if not _holds_for_several_users(runs):
            return ""
        rates, which = _Rates.of(runs), "Of the recent jobs in its partition"
    return (
        f"Use local scratch space. It wrote {size(rate)}/s a node to network file systems. {which}, "
        f"{rates.heavy_failed:,} of the {rates.heavy:,} that wrote about as much failed, against "
        f"{rates.light_failed:,} of the {rates.light:,} that wrote less. Write to the node's own disk, "
        "which is often $TMPDIR, and copy the results back at the end."
    )


def _runs(records: Iterable[JobRecord], rate: float) -> list[_Run]:
    """Sort jobs into those that wrote about as much as `rate`, and those that wrote far less.

    Those that wrote far more are left out, since what happens to them need not happen to this one.
    """
    judged = (
        record
        for record in records
        if record.job.state in _HAS_FAILED and not was_clusters_fault(record.job) and not is_too_brief(record.job)
    )
    runs = []
    for tasks in by_submission(judged):
        endings: dict[bool, list[bool]] = {}
        for task in tasks:
            if (writes := network_writes(task)) is not None and writes <= 2 * rate:
                endings.setdefault(writes >= max(HEAVY_WRITES, rate / 4), []).append(_HAS_FAILED[task.job.state])
        runs += [_Run(tasks[0].job.user, kind, sum(failed) >= len(failed) / 2) for kind, failed in endings.items()]
    return runs


def _holds_for_several_users(runs: Sequence[_Run]) -> bool:
    """One user whose program is broken, and happens to write much, must not make the case alone."""
    failures = Counter(run.user for run in runs if run.is_heavy and run.has_failed)
    if not _Rates.of(runs).fails_more:
        return False
    ((worst, _),) = failures.most_common(1)
    return _Rates.of(run for run in runs if run.user != worst).fails_more
