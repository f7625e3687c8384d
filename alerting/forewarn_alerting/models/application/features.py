"""Jobs' statistics, from a series file or the store, and turning them into the model's input."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats, statistics_of
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import NODE_STATE
from forewarn_common.config.applications import UNKNOWN, Patterns

Rows = NDArray[np.float32]

LEVELS = ("mean", "max", "median", "std", "p5", "p25", "p75", "p95")
"""The statistics that are in their metric's unit."""
USED = (*LEVELS, "skewness", "kurtosis")
MIN_SAMPLES = 5
"""A job that the alerter has sampled less often is neither scored nor trained on."""
SHARES = (1.0, 0.75, 0.5, 0.25)
"""The model is trained on whole runs and on these first parts, since only those are known of a running job."""
MAX_STORED_JOBS = 200_000
MAX_PER_CLASS = 500
MAX_UNLABELLED = 5000

# How full a node is depends on its other jobs. And an application whose stored jobs are older than the other two
# series would be taken to use none of them, so that all its running jobs would look unlike it.
_LEFT_OUT = (*NODE_STATE, "virtual_memory_bytes", "open_files")

COUNT, MEAN = STATISTICS.index("count"), STATISTICS.index("mean")
_COLUMNS = [STATISTICS.index(name) for name in USED]


def feature_names(metrics: Sequence[str]) -> list[str]:
    return [f"{metric} {statistic}" for metric in metrics for statistic in USED]


def features_of(statistics: Floats, scales: Sequence[float]) -> Rows:
    """Turn jobs by metrics by STATISTICS into a row for each job. NaN is unknown.

    Well over a metric's scale, a feature is a logarithm, since twice the input often means twice the memory.
    """
    values = statistics[..., _COLUMNS]
    values[..., : len(LEVELS)] /= np.array(scales)[:, None]
    return np.arcsinh(values).astype(np.float32).reshape(len(values), len(scales) * len(USED))


@dataclass(frozen=True)
class JobStatistics:
    """The jobs to train on."""

    ids: NDArray[np.str_]
    labels: NDArray[np.str_]
    """Empty for a job that has none."""
    starts: Floats
    metrics: list[str]
    views: Floats
    """SHARES by jobs by metrics by STATISTICS."""

    def part(self, rows: NDArray[np.bool_] | list[int]) -> "JobStatistics":
        return JobStatistics(self.ids[rows], self.labels[rows], self.starts[rows], self.metrics, self.views[:, rows])

    def labelled(self) -> "JobStatistics":
        """Return the jobs with a label and a sample, and the metrics that any of them has."""
        is_known = self.views[0, :, :, COUNT] > 0
        rows = (self.labels != "") & is_known.any(axis=1)
        jobs, columns = self.part(rows), np.flatnonzero(is_known[rows].any(axis=0))
        return replace(jobs, metrics=[self.metrics[column] for column in columns], views=jobs.views[:, :, columns])


def from_file(path: Path) -> JobStatistics:
    jobs = read_jobs(path)
    labels = ["" if label.lower() == UNKNOWN else label for label in jobs.labels]
    views = np.stack([jobs.statistics(share=share) for share in SHARES])
    return JobStatistics(np.array(jobs.ids), np.array(labels), jobs.starts, jobs.metrics, views).part(_thinned(labels))


def from_store(store: Store, patterns: Patterns) -> JobStatistics:
    found = [
        (job.attempt, job.start, patterns.label_of(job.names))
        for job in store.usage.last_signed_jobs(MAX_STORED_JOBS)
        if any(series["count"] >= MIN_SAMPLES for series in job.signature.values())
    ][::-1]
    found = [found[row] for row in _thinned([label for *_, label in found])]
    views = np.empty((len(SHARES), len(found), len(SERIES), len(STATISTICS)))
    for row, (attempt, *_) in enumerate(found):
        views[:, row] = _stored_views(store, attempt)
    ids = np.array([job_id for (_, job_id, _), _, _ in found], str)
    starts = np.array([start for _, start, _ in found], float)
    labels = np.array([label for _, _, label in found], str)
    own = [name for name in SERIES if name not in _LEFT_OUT]
    return JobStatistics(ids, labels, starts, own, views[:, :, list(map(SERIES.index, own))])


def _stored_views(store: Store, attempt: Attempt) -> Floats:
    """Return a stored job's statistics for each of SHARES. If its samples are gone, all are those of the whole run."""
    signature = store.usage.signature(attempt)
    whole = [[signature.get(name, {}).get(statistic, np.nan) for statistic in STATISTICS] for name in SERIES]
    views = np.array([whole] * len(SHARES), float)
    if samples := Samples.from_bytes(store.usage.samples(attempt)):
        ages, values = samples.times - samples.times[0], samples.of(SERIES).values
        first_parts = [np.where(ages <= share * ages[-1], values, np.nan) for share in SHARES[1:]]
        views[1:] = statistics_of(np.array(first_parts))
    return views


def _thinned(labels: Sequence[str]) -> list[int]:
    """Choose rows evenly over time, so that one large array does not crowd out the rest of its class."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    chosen = rows.pop("", [])[-MAX_UNLABELLED:]
    for own in rows.values():
        chosen += [own[place] for place in np.linspace(0, len(own) - 1, min(len(own), MAX_PER_CLASS), dtype=int)]
    return sorted(chosen)
