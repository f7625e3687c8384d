"""The jobs of a series file, and their signatures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats, statistics_of
from forewarn_alerting.series.files import Track, read_series
from forewarn_alerting.series.labels import NAME
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

MAX_METRICS = 500
_MAX_KINDS = 8
_NEVER_KINDS = {NAME, "cluster", "job_id", "label", "node", "instance", "job", "gpu"}


@dataclass(frozen=True)
class FileJobs:
    """The jobs of a file, in the order of their first samples."""

    ids: list[str]
    clusters: list[str]
    labels: list[str]
    """Empty for a job that has none."""
    starts: Floats
    metrics: list[str]
    tracks: list[dict[str, list[Track]]]
    """Each job's series by metric. There are several where it ran on several nodes or GPUs."""

    def cluster_column(self) -> list[tuple[str, ...]]:
        """Return a table's cluster cell for the header and for each job. With one cluster there is no such cell."""
        has_several = len(set(self.clusters)) > 1
        return [(cell,) if has_several else () for cell in ("cluster", *self.clusters)]

    def statistics(self, metrics: Sequence[str] | None = None, share: float = 1.0) -> Floats:
        """Return an array of jobs by `metrics`, or the file's own, by STATISTICS, over the first `share` of each run.

        A metric that a job lacks has a count of 0, and NaN for the rest.
        """
        names = self.metrics if metrics is None else metrics
        result = np.empty((len(self.ids), len(names), len(STATISTICS)))
        for row, (start, tracks) in enumerate(zip(self.starts, self.tracks, strict=True)):
            end = max(track.times[-1] for several in tracks.values() for track in several)
            until = end - (1 - share) * (end - start)
            pooled = [
                np.concatenate([[], *(values[times <= until] for times, values in tracks.get(name, ()))])
                for name in names
            ]
            samples = np.full((len(names), max([1, *map(len, pooled)])), np.nan)
            for padded, values in zip(samples, pooled, strict=True):
                padded[: len(values)] = values
            result[row] = statistics_of(samples)
        return result


def read_jobs(path: Path) -> FileJobs:
    """Read a long or wide file, or raise InputError. Series with no `job_id` are skipped."""
    series = [(dict(labels), track) for labels, track in read_series(path).items() if dict(labels).get("job_id")]
    if not series:
        raise InputError(Problem(str(path), None, "no series has a `job_id`", "add a column `job_id`"))
    kinds = _kinds(labels for labels, _ in series)
    tracks: dict[tuple[str, str], dict[str, list[Track]]] = defaultdict(lambda: defaultdict(list))
    starts: dict[tuple[str, str], float] = {}
    given: dict[tuple[str, str], str] = {}
    for labels, track in series:
        job, metric = (labels["job_id"], labels.get("cluster", "")), labels[NAME]
        if (label := labels.get("label")) and given.setdefault(job, label) != label:
            cause = f"job {shorten(job[0])} is labelled both `{shorten(given[job])}` and `{shorten(label)}`"
            raise InputError(Problem(str(path), None, cause, "give each job one label, and an id of its own"))
        name = ":".join([metric, *(labels.get(kind, "") for kind in kinds[metric])])
        tracks[job][name].append(_levels(metric, track))
        starts[job] = min(track.times[0], starts.get(job, np.inf))
    metrics = sorted({name for by_metric in tracks.values() for name in by_metric})
    if len(metrics) > MAX_METRICS:
        cause = f"has {len(metrics):,} metrics of jobs, and the limit is {MAX_METRICS}"
        raise InputError(Problem(str(path), None, cause, "leave some out"))
    jobs = sorted(tracks, key=lambda job: (starts[job], len(job[0]), job))
    return FileJobs(
        ids=[job_id for job_id, _ in jobs],
        clusters=[cluster for _, cluster in jobs],
        labels=[given.get(job, "") for job in jobs],
        starts=np.array([starts[job] for job in jobs]),
        metrics=metrics,
        tracks=[dict(tracks[job]) for job in jobs],
    )


def _kinds(series: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """Return by metric the labels that, like `direction`, split one job's series into a few kinds."""
    values: dict[tuple[str, str], dict[tuple[str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
    for labels in series:
        for name in labels.keys() - _NEVER_KINDS:
            values[labels[NAME], name][labels["job_id"], labels.get("cluster", "")].add(labels[name])
    kinds = defaultdict(list)
    for (metric, name), by_job in sorted(values.items()):
        if max(map(len, by_job.values())) > 1 and len(set().union(*by_job.values())) <= _MAX_KINDS:
            kinds[metric].append(name)
    return kinds


def _levels(metric: str, track: Track) -> Track:
    """Turn a counter into its rate. A reset, and a value that is not finite, become unknown."""
    values = np.where(abs(track.values) <= np.finfo(np.float32).max, track.values, np.nan)
    if metric.endswith("_total"):
        rates = np.diff(values, prepend=np.nan) / np.diff(track.times, prepend=np.nan)
        values = np.where(rates >= 0, rates, np.nan)
    return Track(track.times, values)
