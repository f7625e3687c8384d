"""The jobs to learn from, out of a series file or the store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats, statistics_of
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.application.features import COUNT, FEWEST_SAMPLES
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.store import Store
from forewarn_alerting.training.split import split_by_time
from forewarn_common.config.applications import UNKNOWN, Patterns

SHARES = (1.0, 0.75, 0.5, 0.25)
"""Each job is learnt whole and by these first parts of its run, which is all that is known of a running one."""
NEWEST_JOBS = 200_000
MOST_PER_CLASS = 500
MOST_UNLABELLED = 5000


@dataclass(frozen=True)
class Examples:
    ids: NDArray[np.str_]
    labels: NDArray[np.str_]
    """Empty for a job that has none."""
    starts: Floats
    metrics: list[str]
    views: Floats
    """SHARES by jobs by metrics by STATISTICS."""

    def part(self, rows: NDArray[np.bool_] | list[int]) -> "Examples":
        return Examples(self.ids[rows], self.labels[rows], self.starts[rows], self.metrics, self.views[:, rows])

    def labelled(self) -> "Examples":
        """Give the jobs with a label and a sample, and the metrics that any of them has."""
        is_known = self.views[0, :, :, COUNT] > 0
        jobs = self.part(rows := (self.labels != "") & is_known.any(axis=1))
        columns = np.flatnonzero(is_known[rows].any(axis=0))
        return Examples(
            jobs.ids, jobs.labels, jobs.starts, [self.metrics[c] for c in columns], jobs.views[:, :, columns]
        )

    def split(self) -> tuple["Examples", "Examples"]:
        """Give the earlier and the later jobs of each class. Where times tie, whole jobs are drawn at random."""
        earlier, later = split_by_time(self.starts, self.labels)
        return self.part(sorted(earlier)), self.part(sorted(later))


def from_file(path: Path) -> Examples:
    jobs = read_jobs(path)
    labels = ["" if label.lower() == UNKNOWN else label for label in jobs.labels]
    views = np.stack([jobs.statistics(share=share) for share in SHARES])
    return Examples(np.array(jobs.ids), np.array(labels), jobs.starts, jobs.metrics, views).part(_thinned(labels))


def from_store(store: Store, patterns: Patterns) -> Examples:
    found = [
        (job.attempt, job.start, patterns.label_of(job.names))
        for job in store.usage.last_signed_jobs(NEWEST_JOBS)
        if any(series["count"] >= FEWEST_SAMPLES for series in job.signature.values())
    ][::-1]
    found = [found[row] for row in _thinned([label for *_, label in found])]
    views = np.empty((len(SHARES), len(found), len(SERIES), len(STATISTICS)))
    for row, (attempt, *_) in enumerate(found):
        views[:, row] = _stored_views(store, attempt)
    return Examples(
        np.array([attempt[1] for attempt, *_ in found], str),
        np.array([label for *_, label in found], str),
        np.array([start for _, start, _ in found], float),
        list(SERIES),
        views,
    )


def _stored_views(store: Store, attempt: Attempt) -> Floats:
    """The signature stands in for the first parts of a job whose samples are no longer kept."""
    signature = store.usage.signature(attempt)
    whole = [[signature.get(name, {}).get(statistic, np.nan) for statistic in STATISTICS] for name in SERIES]
    views = np.array([whole] * len(SHARES), float)
    if samples := Samples.from_bytes(store.usage.samples(attempt)):
        ages, values = samples.times - samples.times[0], samples.of(SERIES).values
        views[1:] = statistics_of(
            np.array([np.where(ages <= share * ages[-1], values, np.nan) for share in SHARES[1:]])
        )
    return views


def _thinned(labels: Sequence[str]) -> list[int]:
    """Choose rows evenly over time, so that one large array does not crowd out the rest of its class."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    chosen = rows.pop("", [])[-MOST_UNLABELLED:]
    for own in rows.values():
        chosen += [own[place] for place in np.linspace(0, len(own) - 1, min(len(own), MOST_PER_CLASS), dtype=int)]
    return sorted(chosen)
