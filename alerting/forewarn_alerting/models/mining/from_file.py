"""A series file's jobs, under the names that the mining model knows their series by."""

from pathlib import Path
from typing import NamedTuple

from forewarn_alerting.jobs.sampling.from_file import FileJobs, read_jobs
from forewarn_alerting.models.mining.features import CPUS, GPU, MEMORY, READ, WRITTEN, Samples
from forewarn_alerting.series.files import Track

_EXPORTED_AS = {
    "hpc_job_cpu_seconds_total": CPUS,
    "hpc_job_memory_bytes": MEMORY,
    "hpc_job_io_bytes_total:read": READ,
    "hpc_job_io_bytes_total:write": WRITTEN,
    "hpc_gpu_utilization_ratio": GPU,
}


class Job(NamedTuple):
    id: str
    label: str
    tracks: dict[str, Track]

    def samples(self) -> Samples:
        return {name: track.values for name, track in self.tracks.items()}


def jobs_in(path: Path) -> list[Job]:
    return jobs_of(read_jobs(path))


def jobs_of(found: FileJobs) -> list[Job]:
    """In the order of their starts. Of a series that a job has on several nodes, the longest stands for all."""
    return [
        Job(
            job_id,
            label,
            {_EXPORTED_AS.get(name, name): max(each, key=lambda t: len(t.times)) for name, each in tracks.items()},
        )
        for job_id, label, tracks in zip(found.ids, found.labels, found.tracks, strict=True)
    ]
