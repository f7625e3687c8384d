"""The prefixes that the model and its baseline learn from."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Numbers, Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.job_risk.train.examples import FEWEST_OF_A_KIND, TooFewJobsError
from forewarn_alerting.models.job_series.train.runs import Run

MOST_SERIES = 40
MOST_PREFIXES = 30_000


class Lessons(NamedTuple):
    series: tuple[str, ...]
    prefixes: list[tuple[Samples, Numbers]]
    """Each job's samples, and where they are cut."""
    job: Numbers
    failed: Floats
    """This and `job` have a value for each prefix."""


def lessons_of(runs: Sequence[Run]) -> Lessons:
    """Every prefix has the same chance and weight. A fixed number for each job would tell the model their lengths."""
    random, series = np.random.default_rng(0), _common_series(runs)
    rate = MOST_PREFIXES / sum(len(run.cuts) for run in runs)
    drawn = [(run, cuts) for run in runs if len(cuts := run.cuts[random.random(len(run.cuts)) < rate])]
    job = np.repeat(np.arange(len(drawn)), [len(cuts) for _, cuts in drawn])
    failed = np.array([run.failed for run, _ in drawn], float)[job]
    if failed.min() == failed.max():
        raise TooFewJobsError("nearly all the samples are of jobs that ended in the same way")
    return Lessons(series, [(run.samples, cuts) for run, cuts in drawn], job, failed)


def _common_series(runs: Sequence[Run]) -> tuple[str, ...]:
    counts = Counter(name for run in runs for name in run.samples.known().names)
    if not (common := [name for name, count in counts.most_common(MOST_SERIES) if count >= FEWEST_OF_A_KIND]):
        raise TooFewJobsError(f"no series has values for {FEWEST_OF_A_KIND} of the earlier jobs")
    return tuple(sorted(common))
