"""The job models' training data: the features of past jobs at chosen moments, and how those jobs ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forewarn_alerting.inference import FEATURES, Arrays
from forewarn_alerting.models.job_risk.features import DEEP_INPUTS, FAILED_TRIES, feature_batches, feature_names
from forewarn_alerting.models.job_risk.history import JobHistoryIndex
from forewarn_alerting.models.job_risk.model import STAGES
from forewarn_alerting.models.job_risk.table import NONE, TIME_LIMIT, Floats, Indices, Mask, Matrix, Moments, codes_of
from forewarn_alerting.training.split import VALIDATION_SHARE, InsufficientDataError
from forewarn_common.durations import DAY

JOBS_PER_BURST = 100
"""An array's thousand tasks are one piece of evidence and not a thousand. About this many of a user's day are kept."""
MIN_JOBS, MAX_JOBS = 40, 40_000
MIN_PER_CLASS = 3
MAX_WAIT = 2 * DAY


@dataclass(frozen=True)
class JobDataset:
    """A row for each moment. A job has several."""

    inputs: Arrays
    job: Indices
    cluster: Indices
    submit: Floats
    end: Floats
    failed: Floats
    outcome: Indices
    run_time: Floats
    weight: Floats
    stands_for: Floats
    """How many jobs of its burst it was kept in place of."""

    def __len__(self) -> int:
        return len(self.job)

    @property
    def job_count(self) -> int:
        return len(np.unique(self.job))

    @property
    def stage(self) -> Indices:
        return self.columns(["stage"])[:, 0].astype(np.intp)

    def columns(self, names: Sequence[str]) -> Matrix:
        known = feature_names()
        return self.inputs[FEATURES][:, [known.index(name) for name in names]]

    def varying_features(self) -> list[str]:
        """Leave out what this history does not have. Trees cannot be fitted on a column that is all NaN.

        Failed tries are left to repeats.py. So few jobs have many that a member would shrink their effect away.
        """
        matrix = self.inputs[FEATURES]
        varies = np.fmax.reduce(matrix) > np.fmin.reduce(matrix)
        return [name for name, keep in zip(feature_names(), varies, strict=True) if keep and name != FAILED_TRIES]

    def part(self, chosen: slice | Mask) -> "JobDataset":
        columns = {name: column[chosen] for name, column in vars(self).items() if name != "inputs"}
        return JobDataset({name: array[chosen] for name, array in self.inputs.items()}, **columns)

    def without_deep_inputs(self) -> "JobDataset":
        return replace(self, inputs={FEATURES: self.inputs[FEATURES]})

    def sample(self, max_rows: int = 5000) -> "JobDataset":
        return self.part(slice(None, None, len(self) // max_rows + 1))

    def labelled(self) -> "JobDataset":
        return self.part(self.failed >= 0)

    def split(self) -> tuple["JobDataset", "JobDataset"]:
        """Return the training and validation sets. Each cluster is cut at a time, and jobs that span it are in neither.

        `split_by_time` counts rows, so it would put moments of one job on both sides.
        """
        cuts = np.zeros(len(self))
        for cluster in np.unique(self.cluster):
            own = self.cluster == cluster
            cuts[own] = np.quantile(self.submit[own], 1 - VALIDATION_SHARE, method="lower")
        return self.part(self.end < cuts), self.part(self.submit >= cuts)

    def folds(self, count: int) -> Indices:
        """Number each row by the part of its cluster's history that its job was submitted in, from 0."""
        folds = np.zeros(len(self), np.intp)
        for cluster in np.unique(self.cluster):
            submits = self.submit[own := self.cluster == cluster]
            folds[own] = np.searchsorted(np.quantile(submits, np.arange(1, count) / count), submits)
        return folds

    def fold_weights(self, folds: Indices) -> Floats:
        """Count each fold twice as much as the one before. The first is mostly of users whose past is not known yet."""
        return np.asarray(self.weight * 2**folds)

    def by_stage(self, min_per_class: int = MIN_PER_CLASS) -> list[Mask]:
        """Return the rows to fit each of STAGES on: its own, or all if those are too few."""
        own = (self.stage == stage for stage in range(len(STAGES)))
        return [rows | (not self.part(rows).has_enough(min_per_class)) for rows in own]

    def has_enough(self, min_per_class: int = MIN_PER_CLASS) -> bool:
        return sum(self._class_sizes()) >= MIN_JOBS and min(self._class_sizes()) >= min_per_class

    def require_enough(self, name: str, min_per_class: int = MIN_PER_CLASS) -> None:
        if not self.has_enough(min_per_class):
            failed, succeeded = self._class_sizes()
            needed = f"{MIN_JOBS} in all" + (f", with {min_per_class} of each" if min_per_class else "")
            found = f"{failed} failed and {succeeded} successful jobs"
            raise InsufficientDataError(f"{name} has {found}, and needs {needed}")

    def _class_sizes(self) -> list[int]:
        return [len(np.unique(self.job[self.failed == label])) for label in (1, 0)]


def make_dataset(history: JobHistoryIndex, until: float, min_similarity: float, *, deep: bool = False) -> JobDataset:
    """Draw from the jobs that ended before `until`. The same history gives the same dataset.

    A job that was known by then to be the cluster's victim is no example of one that was bound to fail.
    """
    table, random = history.table, np.random.default_rng(0)
    has_outcome = (table.outcome != NONE) | (table.failed >= 0)
    rows = np.flatnonzero((table.end < until) & (table.start < np.inf) & has_outcome)
    is_example = table.clusters_fault_at >= until
    if not is_example[rows].any():
        raise InsufficientDataError("no job has run and then completed, failed or been cancelled")
    bursts = codes_of(table.keys["user"][rows], table.submit[rows] // DAY)
    sizes = np.ones(len(table))
    sizes[rows] = np.bincount(bursts)[bursts]
    rows = rows[random.random(len(rows)) < JOBS_PER_BURST / sizes[rows]]
    clusters = table.keys["cluster"][rows]
    per_cluster = MAX_JOBS // len(np.unique(clusters))
    rows = np.concatenate([rows[clusters == cluster][-per_cluster:] for cluster in np.unique(clusters)])
    moments = _draw_moments(history, rows, random)
    moments = moments.part(is_example[moments.rows])  # After the draw, so that one more victim does not reshuffle it.
    deep_inputs = DEEP_INPUTS if deep else ()
    parts = [
        {FEATURES: batch.matrix(feature_names())} | {name: batch.deep_input(name) for name in deep_inputs}
        for batch in feature_batches(history, moments, min_similarity)
    ]
    rows = moments.rows
    weights = np.minimum(sizes[rows], JOBS_PER_BURST) ** -0.5
    return JobDataset(
        inputs={name: np.concatenate([part.pop(name) for part in parts]) for name in (FEATURES, *deep_inputs)},
        job=rows,
        cluster=table.keys["cluster"][rows],
        submit=table.submit[rows],
        end=table.end[rows],
        failed=table.failed[rows],
        outcome=table.outcome[rows],
        run_time=table.run_time[rows],
        weight=weights / weights.mean(),
        stands_for=np.maximum(sizes[rows] / JOBS_PER_BURST, 1),
    )


def _draw_moments(history: JobHistoryIndex, rows: Indices, random: np.random.Generator) -> Moments:
    """Return each job's submission and start, a moment of its wait, and two of its run.

    Times are drawn without a look at the job's start or end, and dropped if they come too late. Drawing from inside
    each wait or run would tell the model how long it lasts.
    """
    table = history.table
    times = table.submit[rows] + np.round(60 * (MAX_WAIT / 60) ** random.random(len(rows)))
    parts = [table.at_submit(rows), table.at_start(rows), table.at(rows, times).part(times < table.start[rows])]
    limit = np.nan_to_num(table.requested[rows, TIME_LIMIT], nan=DAY)
    early, anywhere = 10 * (limit / 10) ** random.random(len(rows)), limit * random.random(len(rows))
    for ages in (early, anywhere):
        parts.append(table.at(rows, table.start[rows] + np.ceil(ages)).part(np.ceil(ages) < table.run_time[rows]))
    return Moments.joined(*parts)
