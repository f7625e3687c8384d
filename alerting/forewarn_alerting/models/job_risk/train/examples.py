"""Choosing the moments of past jobs to learn from, and holding what was known at each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.inference import FEATURES, Arrays
from forewarn_alerting.models.job_risk import relatives
from forewarn_alerting.models.job_risk.features import feature_names, views
from forewarn_alerting.models.job_risk.lookback import DAY
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import NONE, Floats, Indices, JobTable, Matrix, Moments, codes_of
from forewarn_alerting.training.split import VALIDATION_SHARE

# An array's thousand tasks are one piece of evidence and not a thousand. About this many of a user's day are kept.
JOBS_A_BURST = 100
MOST_JOBS = 40_000
FEWEST_JOBS = 40
FEWEST_OF_A_KIND = 3
LONGEST_WAIT = 2 * DAY


class TooFewJobsError(Exception):
    """The history cannot teach a model, or cannot judge one."""


@dataclass(frozen=True)
class Examples:
    """A row for each moment."""

    inputs: Arrays
    job: Indices
    cluster: Indices
    submit: Floats
    end: Floats
    failed: Floats
    outcome: Indices
    run_time: Floats
    weight: Floats
    """How much to learn from it."""
    stands_for: Floats
    """How many jobs of its burst it was kept in place of."""

    def __len__(self) -> int:
        return len(self.job)

    @property
    def job_count(self) -> int:
        return len(np.unique(self.job))

    def columns(self, names: Sequence[str]) -> Matrix:
        known = feature_names()
        return self.inputs[FEATURES][:, [known.index(name) for name in names]]

    def column(self, name: str) -> Matrix:
        return self.columns([name])[:, 0]

    def varying_features(self) -> list[str]:
        """Leave out what this history does not have. Trees cannot be fitted on a column that is all NaN."""
        matrix = self.inputs[FEATURES]
        varies = np.fmax.reduce(matrix) > np.fmin.reduce(matrix)
        return [name for name, keep in zip(feature_names(), varies, strict=True) if keep]

    def part(self, chosen: slice | NDArray[np.bool_]) -> "Examples":
        inputs = {name: array[chosen] for name, array in self.inputs.items()}
        return Examples(inputs, *(getattr(self, field.name)[chosen] for field in fields(self)[1:]))

    def without_relatives(self) -> "Examples":
        return replace(self, inputs={FEATURES: self.inputs[FEATURES]})

    def sample(self, most: int = 5000) -> "Examples":
        return self.part(slice(None, None, len(self) // most + 1))

    def judged(self) -> "Examples":
        return self.part(self.failed >= 0)

    def split(self, later_share: float = VALIDATION_SHARE) -> tuple["Examples", "Examples"]:
        """Give each cluster's latest jobs second, and first those that had ended before any of them was submitted."""
        cuts = np.zeros(len(self))
        for cluster in np.unique(self.cluster):
            own = self.cluster == cluster
            cuts[own] = np.quantile(self.submit[own], 1 - later_share, method="lower")
        return self.part(self.end < cuts), self.part(self.submit >= cuts)

    def has_enough(self, fewest_of_a_kind: int = FEWEST_OF_A_KIND) -> bool:
        return sum(self._kinds()) >= FEWEST_JOBS and min(self._kinds()) >= fewest_of_a_kind

    def require_enough(self, what: str, fewest_of_a_kind: int = FEWEST_OF_A_KIND) -> None:
        if not self.has_enough(fewest_of_a_kind):
            failures, successes = self._kinds()
            needed = f"{FEWEST_JOBS}" + (f", with {fewest_of_a_kind} of each" if fewest_of_a_kind else "")
            raise TooFewJobsError(f"{what} are {failures} that failed and {successes} that did not; it takes {needed}")

    def _kinds(self) -> list[int]:
        return [len(np.unique(self.job[self.failed == verdict])) for verdict in (1, 0)]


def examples_of(past: Past, until: float, least_similarity: float, *, deep: bool = False) -> Examples:
    """Draw from the jobs that ended before `until`. The same history gives the same examples."""
    table, random = past.table, np.random.default_rng(0)
    rows = np.flatnonzero(
        (table.end < until) & (table.start < np.inf) & ((table.outcome != NONE) | (table.failed >= 0))
    )
    if not len(rows):
        raise TooFewJobsError("no job has run and then completed, failed or been cancelled")
    bursts = codes_of(table.keys["user"][rows], table.submit[rows] // DAY)
    sizes = np.ones(len(table))
    sizes[rows] = np.bincount(bursts)[bursts]
    rows = rows[random.random(len(rows)) < JOBS_A_BURST / sizes[rows]]
    clusters = table.keys["cluster"][rows]
    each = MOST_JOBS // len(np.unique(clusters))
    rows = np.concatenate([rows[clusters == cluster][-each:] for cluster in np.unique(clusters)])
    moments = Moments.joined(
        table.at_submit(rows), table.at_start(rows), _waiting(table, rows, random), _running(past, rows, random)
    )
    makers = relatives.INPUTS if deep else {}
    parts = [
        {FEATURES: view.matrix(feature_names())} | {name: make(view) for name, make in makers.items()}
        for view in views(past, moments, least_similarity)
    ]
    inputs = {name: np.concatenate([part.pop(name) for part in parts]) for name in (FEATURES, *makers)}
    rows = moments.rows
    weights = np.minimum(sizes[rows], JOBS_A_BURST) ** -0.5
    return Examples(
        inputs,
        job=rows,
        cluster=table.keys["cluster"][rows],
        submit=table.submit[rows],
        end=table.end[rows],
        failed=table.failed[rows],
        outcome=table.outcome[rows],
        run_time=table.run_time[rows],
        weight=weights / weights.mean(),
        stands_for=np.maximum(sizes[rows] / JOBS_A_BURST, 1),
    )


# These times are drawn without a look at the job's start or end, and dropped if they come too late. Drawing from
# inside each wait or run would tell the model how long it lasts.


def _waiting(table: JobTable, rows: Indices, random: np.random.Generator) -> Moments:
    times = table.submit[rows] + np.round(60 * (LONGEST_WAIT / 60) ** random.random(len(rows)))
    return table.at(rows, times).part(times < table.start[rows])


def _running(past: Past, rows: Indices, random: np.random.Generator) -> Moments:
    table, limit = past.table, np.nan_to_num(past.table.requested[rows, 0], nan=DAY)
    early, anywhere = 10 * (limit / 10) ** random.random(len(rows)), limit * random.random(len(rows))
    rows = np.tile(rows, 2)
    times = table.start[rows] + np.ceil(np.concatenate([early, anywhere]))
    return table.at(rows, times).part(times < table.start[rows] + table.run_time[rows])
