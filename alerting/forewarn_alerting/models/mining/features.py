"""From a job's samples, live or in a series file, to the mining model's features."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from forewarn_alerting.jobs.sampling.from_file import FileJobs
from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats, statistics_of
from forewarn_alerting.series.files import Track

CPUS, MEMORY, GPU = "cpus_busy", "memory_bytes", "gpu_utilization"
READ, WRITTEN = "read_bytes_per_second", "written_bytes_per_second"
IMBALANCE = "io_imbalance"
"""From 0 to 1. It is 0 for a job that takes no input and gives no output, whatever it passes through its own pipes."""
SHAPES = ("variation", "middle_range", "wide_range")
"""Ratios, so that a series' unit, the machine's speed and a throttle's setting all cancel out."""
LEVEL = "level"
LIVE_SERIES = (CPUS, MEMORY, READ, WRITTEN, GPU)

WINDOW_SAMPLES = 12
MIN_SAMPLES = 3
MIN_CPUS = 0.02
_MIN_GPU_UTILIZATION = 0.1

JobWindow: TypeAlias = Mapping[str, Floats]
"""The values of one job's series over some time, by the series' names."""

_EXPORTED_AS = {
    "hpc_job_cpu_seconds_total": CPUS,
    "hpc_job_memory_bytes": MEMORY,
    "hpc_job_io_bytes_total:read": READ,
    "hpc_job_io_bytes_total:write": WRITTEN,
    "hpc_gpu_utilization_ratio": GPU,
}


def feature(series: str, aspect: str) -> str:
    return f"{series}:{aspect}"


def series_in(features: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.rpartition(":")[0] for name in features))


def known(samples: JobWindow, series: str) -> Floats:
    values = samples.get(series, np.empty(0))
    return values[np.isfinite(values)]


def sample_count(samples: JobWindow, series: Sequence[str]) -> int:
    return max((len(known(samples, name)) for name in series), default=0)


def with_work_as_cpus(samples: JobWindow) -> JobWindow:
    """Put a busy GPU's utilisation in place of the CPUs'."""
    gpu = known(samples, GPU)
    return {**samples, CPUS: gpu} if len(gpu) and gpu.mean() >= _MIN_GPU_UTILIZATION else samples


def _with_imbalance(samples: JobWindow) -> JobWindow:
    read, written = known(samples, READ), known(samples, WRITTEN)
    if len(read) != len(written):
        return samples
    return {**samples, IMBALANCE: abs(read - written) / np.maximum(read + written, 1)}


def load_of(samples: JobWindow) -> float:
    """Return the CPUs, or the share of a GPU, that are busy most of the time. NaN with too few samples."""
    work = [known(each, CPUS) for each in (samples, with_work_as_cpus(samples))]
    return max((float(np.median(values)) for values in work if len(values) >= MIN_SAMPLES), default=np.nan)


def features_of(jobs: Sequence[JobWindow], features: Sequence[str]) -> Floats:
    """Return a row for each job, with NaN for a series that has too few samples."""
    jobs = [_with_imbalance(with_work_as_cpus(samples)) for samples in jobs]
    columns: dict[str, Floats] = {}
    for series in series_in(features):
        values = [known(samples, series) for samples in jobs]
        statistics = np.full((len(jobs), len(STATISTICS)), np.nan)
        for size in {len(each) for each in values if len(each) >= MIN_SAMPLES}:
            rows = [row for row, each in enumerate(values) if len(each) == size]
            statistics[rows] = statistics_of(np.stack([values[row] for row in rows]))
        signature = dict(zip(STATISTICS, statistics.T, strict=True))
        columns |= {feature(series, aspect): column for aspect, column in _aspects(signature).items()}
    return np.column_stack([columns[name] for name in features])


def _aspects(signature: Mapping[str, Floats]) -> dict[str, Floats]:
    def share(part: Floats, whole: Floats) -> Floats:
        return np.clip(part / np.where(whole == 0, np.inf, abs(whole)), 0, 100)

    shapes = (
        share(signature["std"], signature["mean"]),
        share(signature["p75"] - signature["p25"], signature["p75"]),
        share(signature["p95"] - signature["p5"], signature["p95"]),
    )
    return {LEVEL: signature["median"], **dict(zip(SHAPES, shapes, strict=True))}


class LabelledJob(NamedTuple):
    id: str
    label: str
    tracks: dict[str, Track]

    def samples(self) -> JobWindow:
        return {name: track.values for name, track in self.tracks.items()}


def jobs_of(file: FileJobs) -> list[LabelledJob]:
    """Return the jobs in the order of their starts. Of a series on several nodes, the longest stands for all."""
    jobs = []
    for job_id, label, tracks in zip(file.ids, file.labels, file.tracks, strict=True):
        longest = {_EXPORTED_AS.get(name, name): max(each, key=lambda t: len(t.times)) for name, each in tracks.items()}
        jobs.append(LabelledJob(job_id, label, longest))
    return jobs
