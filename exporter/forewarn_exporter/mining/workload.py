"""Telling for how long a job has done nothing but compute: at full load, in little memory and with no files."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from forewarn_exporter.node.cgroups import JobCgroup
from forewarn_exporter.node.processes import Process, io_of

LASTING = 3600.0
"""Seconds of this after which it counts as evidence."""

# RandomX, the hungriest hash in use, keeps a table of 2 GiB for each NUMA node that it runs on.
_MAX_MEMORY, _MAX_MEMORY_PER_CPU = 5 << 30, 128 << 20
_MAX_FILE_BYTES = 16 << 20
"""In each LASTING. It leaves room for a miner's log."""


class Usage(NamedTuple):
    """What a job, or a process outside any job, had used by some time."""

    time: float
    cpu_seconds: float
    is_on_gpu: bool
    memory_bytes: int
    file_bytes: int | None
    """Rises as it reads or writes files. None if the account cannot tell."""


def file_bytes_of(processes: Iterable[Process], cgroup: JobCgroup, files: Mapping[str, str]) -> int | None:
    """Only root sees processes' reads and writes. Any account sees the page cache that those fill."""
    counts = [io.read + io.written for process in processes if (io := io_of(files, process.pid))]
    return sum(counts) if counts else cgroup.cached_bytes()


class Stretch:
    """The time up to the last look in which a job only computed."""

    def __init__(self, first: Usage, min_cpus: float) -> None:
        self._last, self._min_cpus = first, min_cpus
        self._since, self._file_bytes = first.time, 0

    @property
    def seconds(self) -> float:
        return self._last.time - self._since

    @property
    def sees_files(self) -> bool:
        return self._last.file_bytes is not None

    def extend(self, usage: Usage) -> None:
        last, self._last = self._last, usage
        if usage.file_bytes is not None and last.file_bytes is not None:
            self._file_bytes += max(0, usage.file_bytes - last.file_bytes)
        cpus = (usage.cpu_seconds - last.cpu_seconds) / max(usage.time - last.time, 1e-3)
        if not (
            (usage.is_on_gpu or cpus >= self._min_cpus)
            and usage.memory_bytes <= _MAX_MEMORY + _MAX_MEMORY_PER_CPU * cpus
            and self._file_bytes <= _MAX_FILE_BYTES * max(1, self.seconds / LASTING)
        ):
            self._since, self._file_bytes = usage.time, 0
