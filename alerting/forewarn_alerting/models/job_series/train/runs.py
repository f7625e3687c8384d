"""The finished jobs to learn from, out of a store or a series file."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.samples import Numbers, Samples, stride_at
from forewarn_alerting.models.job_risk.train.examples import FEWEST_OF_A_KIND, TooFewJobsError
from forewarn_alerting.models.job_series.features import samples_of
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.store import Store
from forewarn_alerting.training.split import split_by_time
from forewarn_common.problems import InputError, Problem
from forewarn_common.slurm.jobs import ENDINGS, verdicts
from forewarn_common.text import shorten

FEWEST_JOBS = 12

_WORDS = {
    **dict.fromkeys(("1", "FAIL", "FAILURE", "ERROR"), True),
    **dict.fromkeys(("0", "OK", "SUCCESS", "SUCCEEDED", "COMPLETE"), False),
}
_SPELLINGS = {"CD": "COMPLETED", "F": "FAILED", "TO": "TIMEOUT", "NF": "NODE_FAIL", "CA": "CANCELLED"}
_SPELLINGS |= {"OOM": "OUT_OF_MEMORY", "OUT_OF_ME": "OUT_OF_MEMORY", "CANCELED": "CANCELLED"}
_UNFINISHED = {"", "PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "REQUEUED", "RESIZING"}


class Run(NamedTuple):
    samples: Samples
    failed: bool
    end: float
    attempt: Attempt | None = None

    @property
    def cuts(self) -> Numbers:
        """The samples at which the alerter would have judged it. They depend on the age alone, never on the end."""
        return np.flatnonzero(self.samples.numbers % stride_at(self.samples.numbers) == 0)


def runs_in_store(store: Store, failures: Collection[str]) -> list[Run]:
    has_failed, runs = verdicts(failures), []
    for attempt, end, state, raw in store.usage.finished():
        # A job's series can outlive it by a poll or two.
        if state in has_failed and (kept := Samples.from_bytes(raw)) and kept.is_whole() and kept.times[0] < end:
            runs.append(Run(kept.part(kept.times < end), has_failed[state], end, attempt))
    return runs


def runs_in_file(path: Path, failures: Collection[str]) -> list[Run]:
    jobs, runs = read_jobs(path), []
    has_failed = verdicts(failures) | _WORDS
    fix = "give each job's end state in the column `label`: one of Slurm's, or 1 for failed and 0 for completed"
    if not any(jobs.labels):
        raise InputError(Problem(str(path), None, "no job has a `label`", fix))
    for job_id, label, tracks in zip(jobs.ids, jobs.labels, jobs.tracks, strict=True):
        # As sacct and spreadsheets write them: `CANCELLED by 1000`, `OUT_OF_ME+`, `1.0`.
        state = re.sub(r"[\s-]+", "_", re.sub(r" BY .*|\+$|[.,]0+$", "", label.upper()))
        state = _SPELLINGS.get(state, state)
        if state in has_failed:
            samples = samples_of(tracks)
            runs.append(Run(samples, has_failed[state], samples.times[-1]))
        elif state not in ENDINGS | _UNFINISHED:
            cause = f"job {shorten(job_id)} has the label `{shorten(label)}`, which is not an end state"
            raise InputError(Problem(str(path), None, cause, fix))
    return runs


def split(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Give the jobs to learn from, and those that started last. Raises TooFewJobsError.

    The first had ended before any of the second started, unless that leaves too few. Ties are broken by lot.
    """
    if len(runs) < FEWEST_JOBS:
        raise TooFewJobsError(f"it takes the series of {FEWEST_JOBS} finished jobs, and there are {len(runs)}")
    earlier, later = ([runs[row] for row in rows] for rows in split_by_time([run.samples.times[0] for run in runs]))
    ended = [run for run in earlier if run.end < later[0].samples.times[0]]
    if len(ended) >= 0.75 * len(earlier) and min(kinds_of(ended)) >= FEWEST_OF_A_KIND:
        return ended, later
    if min(kinds := kinds_of(earlier)) < FEWEST_OF_A_KIND:
        found = f"the earlier jobs are {kinds[0]} that failed and {kinds[1]} that did not"
        raise TooFewJobsError(f"{found}; it takes {FEWEST_OF_A_KIND} of each")
    return earlier, later


def kinds_of(runs: Sequence[Run]) -> tuple[int, int]:
    """Give how many failed, and how many did not."""
    failed = sum(run.failed for run in runs)
    return failed, len(runs) - failed
