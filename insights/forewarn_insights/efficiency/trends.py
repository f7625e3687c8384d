"""Whether a user's scores are changing. Jobs that were submitted together count as one batch."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from statistics import correlation, fmean
from typing import NamedTuple

from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency.scores import NOT_MEASURED, TITLES, Scores

MIN_BATCHES = 8
_BATCH_SECONDS = 3600
# Neighbouring batches are alike, so thousands of them would make any wobble look sure.
_MAX_PERIODS = 12
_MIN_T = 3.5
_MIN_CHANGE = 10


class Period(NamedTuple):
    start: int
    end: int
    mean: float


class Trend(NamedTuple):
    score: str
    trend: str
    jobs: int = 0
    batches: int = 0
    mean: float | None = None
    earlier: float | None = None
    lately: float | None = None
    periods: tuple[Period, ...] = ()


@dataclass(slots=True)
class _Tally:
    submit: int
    total: int = 0
    jobs: int = 0


class Trajectory:
    """One user's scores. Give it their jobs in the order of submission."""

    def __init__(self) -> None:
        self._began: dict[Hashable, int] = {}
        self._knows_memory = False
        self._tallies: dict[str, dict[Hashable, _Tally]] = defaultdict(dict)

    def add(self, cluster: str, job: Job, scores: Scores) -> None:
        batch = self._batch(cluster, job)
        self._knows_memory |= scores.memory.efficiency is not None
        for name, score in zip(TITLES, scores, strict=True):
            if score.value is not None:
                tally = self._tallies[name].setdefault(batch, _Tally(job.submit))
                tally.total += score.value
                tally.jobs += 1

    def trends(self) -> list[Trend]:
        # With no record of memory, only the jobs that ran out of it have a score, and their mean is always 0.
        tallies = self._tallies if self._knows_memory else self._tallies | {"memory": {}}
        return [_trend(name, list(tallies.get(name, {}).values())) for name in TITLES]

    def _batch(self, cluster: str, job: Job) -> Hashable:
        """Return the job's batch: its array, or the jobs with the same request within an hour, as from a loop."""
        if job.array_job_id is not None:
            return cluster, job.array_job_id
        kind = cluster, job.time_limit, job.cpus, job.memory_bytes
        if job.submit - self._began.setdefault(kind, job.submit) >= _BATCH_SECONDS:
            self._began[kind] = job.submit
        return kind, self._began[kind]


def _trend(name: str, batches: list[_Tally]) -> Trend:
    if not batches:
        return Trend(name, NOT_MEASURED)
    count = min(len(batches), _MAX_PERIODS)
    groups = [batches[start:end] for start, end in pairwise(len(batches) * i // count for i in range(count + 1))]
    periods = tuple(Period(group[0].submit, group[-1].submit, round(_mean(group), 1)) for group in groups)
    known = Trend(name, "too few jobs", sum(b.jobs for b in batches), len(batches), round(_mean(batches), 1))
    if len(batches) < MIN_BATCHES:
        return known._replace(periods=periods)
    means = [period.mean for period in periods]
    earlier, lately = fmean(means[: count // 3]), fmean(means[-(count // 3) :])
    trend = _direction(means) if abs(lately - earlier) >= _MIN_CHANGE else "stable"
    return known._replace(trend=trend, earlier=round(earlier, 1), lately=round(lately, 1), periods=periods)


def _direction(means: list[float]) -> str:
    """Student's test of the slope of a straight line."""
    r = correlation(range(len(means)), means)
    if abs(r) < _MIN_T / math.sqrt(_MIN_T**2 + len(means) - 2):
        return "stable"
    return "improving" if r > 0 else "declining"


def _mean(batches: list[_Tally]) -> float:
    return fmean(batch.total / batch.jobs for batch in batches)
