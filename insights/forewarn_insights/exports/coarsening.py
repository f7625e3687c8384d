"""What the anonymous data set says of a job. Nothing here passes on any text of the store's, or an exact amount."""

import math
from typing import NamedTuple

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import ENDINGS, Job

_STATES = ENDINGS | {"REQUEUED", "RESIZING"}
_SHARES = ("cpu_efficiency", "memory_share", "io_wait", "gpu_utilization")
_RATES = tuple(f"{way}_bytes_per_second" for way in ("read", "written", "local", "network"))


class Request(NamedTuple):
    """What others can see of a job in the queue, and so might know it by."""

    cpus: int | None
    nodes: int | None
    gpus: int | None
    memory_bytes: int | None
    time_limit_seconds: int | None


class Pattern(NamedTuple):
    state: str
    exit_code: int | None
    signal: int | None
    run_seconds: int | None


def request_of(job: Job) -> Request:
    cpus, nodes = job.requested_cpus or job.cpus, job.requested_nodes or job.node_count
    memory = job.requested_memory_bytes or job.memory_bytes
    return Request(*map(rounded_up, (cpus, nodes, job.gpus, memory, job.time_limit)))


def pattern_of(job: Job) -> Pattern:
    return Pattern(state_of(job), job.exit_code, job.signal, coarse_seconds(job.run_time))


def state_of(job: Job) -> str:
    return job.state if job.state in _STATES else "OTHER"


def series_of(record: JobRecord) -> dict[str, float | None]:
    means = {name: mean for name in (*_SHARES, *_RATES) if (mean := record.statistic(name)) is not None}
    return {name: round(mean, 1) if name in _SHARES else rounded_up(mean) for name, mean in means.items()}


def coarse_seconds(seconds: int | None) -> int | None:
    return None if seconds is None else rounded_up(max(seconds, 60))


def tens(score: int) -> int:
    """Give the low end of a score's tenth. The last has 100 too."""
    return min(score, 99) // 10 * 10


def rounded_up(value: float | None) -> int | None:
    """Give the next power of two. Nothing stays 0."""
    if value is None or not math.isfinite(value):
        return None
    return 1 << (math.ceil(value) - 1).bit_length() if value > 0 else 0
