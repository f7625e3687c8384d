"""The five scores of a job attempt, each from 0 to 100 or not measured."""

from typing import NamedTuple

from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency import facts
from forewarn_insights.efficiency.facts import MIB, Basis, Share

TITLES = {"cpu": "CPU use", "memory": "Memory sizing", "time": "Time estimate", "io": "I/O habits", "gpu": "GPU use"}
NOT_MEASURED = "not measured"
GOOD = 65
LEVELS = {"excellent": 85, "good": GOOD, "fair": 40, "poor": 0}
"""The least score of each level."""

# Requests this small get full marks, and nothing smaller is advised.
SMALL_MEMORY = 100 * MIB
SMALL_TIME = 300
# A request needs a margin, so these shares of it get full marks.
_FULL_MEMORY = 0.7
_FULL_TIME = 0.6

_WORST_IO_WAIT = 0.4
_HEAVY_WRITES = 100 * MIB
_HEAVY_WRITES_COST = 0.6
_LITTLE_IO = MIB / 10


class Score(NamedTuple):
    value: int | None = None
    """None if not measured."""
    efficiency: float | None = None
    """What was used, over what was held. It can be known of a job that gives no ground for a score."""
    basis: Basis = ""

    @property
    def is_beyond_allocation(self) -> bool:
        return Share(self.efficiency, self.basis).is_beyond_allocation


_UNKNOWN = Score()


class Scores(NamedTuple):
    cpu: Score
    memory: Score
    time: Score
    io: Score
    gpu: Score


def level_of(value: float | None) -> str:
    return NOT_MEASURED if value is None else next(name for name, least in LEVELS.items() if value >= least)


def score_job(record: JobRecord, *, one_sided: bool = False) -> Scores:
    """sacct alone can show only that I/O habits were good, or that GPU use was poor.

    Such scores would skew a mean over many jobs, so they are given only if `one_sided`.
    """
    job = record.job
    if job.start is None or facts.was_clusters_fault(job):
        return Scores(*[Score()] * len(TITLES))
    judged = not facts.is_too_brief(job)
    io, gpu = _io(record) if judged else Score(), _gpu(facts.gpu_share(record), judged)
    return Scores(
        _score(facts.cpu_share(record), judged),
        _memory(job, facts.memory_share(record), judged),
        _time(job, facts.time_share(job), judged),
        io if one_sided or io.basis == "series" else Score(),
        gpu if one_sided or gpu.basis == "series" else Score(),
    )


def cpu_and_gpu_use(record: JobRecord) -> tuple[Score, Score]:
    """Return the efficiencies that `score_job` gives for these two, with no scores, at a fraction of its cost."""
    job = record.job
    if job.start is None or facts.was_clusters_fault(job):
        return _UNKNOWN, _UNKNOWN
    gpu = facts.gpu_share(record) if record.signature else None
    return Score(None, *facts.cpu_share(record)), Score(None, *gpu) if gpu and gpu.basis == "series" else _UNKNOWN


def own_io_wait(record: JobRecord) -> float | None:
    """Return the job's own stalls. Without them, the I/O wait of its nodes, or 0 if it hardly reads or writes."""
    return record.usage.get("io_stall", 0.0 if does_little_io(record) else record.usage.get("io_wait"))


def does_little_io(record: JobRecord) -> bool:
    rates = facts.io_rates(record)
    return rates is not None and max(rates) < _LITTLE_IO


def network_writes(record: JobRecord) -> float | None:
    """Return the mean bytes a second that each node wrote to network file systems."""
    rate = record.statistic("network_bytes_per_second")
    return None if rate is None else rate / (record.job.node_count or 1)


def _score(share: Share, judged: bool, full: float = 1.0) -> Score:
    if share.value is None or not judged or share.is_beyond_allocation:
        return Score(None, *share)
    return Score(round(100 * min(share.value / full, 1)), *share)


def _memory(job: Job, share: Share, judged: bool) -> Score:
    if facts.ran_out_of_memory(job):
        return Score(0, *share)
    # A job that stopped early may not have reached its peak, and one task says little of several nodes.
    judged &= job.state in ("COMPLETED", "TIMEOUT") and not (share.basis == "at least" and (job.node_count or 1) > 1)
    judged &= not share.is_beyond_allocation
    if judged and share.value is not None and 0 < (job.memory_bytes or 0) <= SMALL_MEMORY:
        return Score(100, *share)
    return _score(share, judged, _FULL_MEMORY)


def _time(job: Job, share: Share, judged: bool) -> Score:
    if job.state == "TIMEOUT":
        return Score(100 if job.is_checkpoint else 0, *share)
    judged &= job.state == "COMPLETED" and not facts.ran_out_of_memory(job) and not share.is_beyond_allocation
    if judged and share.value is not None and (job.time_limit or 0) <= SMALL_TIME:
        return Score(100, *share)
    return _score(share, judged, _FULL_TIME)


def _io(record: JobRecord) -> Score:
    wait, writes = own_io_wait(record), network_writes(record)
    if wait is None and writes is None:
        return Score()
    unhindered = 1 - min((wait or 0) / _WORST_IO_WAIT, 1)
    considerate = 1 - _HEAVY_WRITES_COST * min((writes or 0) / _HEAVY_WRITES, 1)
    return Score(round(100 * unhindered * considerate), None, "series" if record.usage or record.signature else "sacct")


def _gpu(share: Share, judged: bool) -> Score:
    """A high peak says nothing of the mean."""
    return _score(share, judged and not (share.basis == "at most" and 100 * (share.value or 0) >= GOOD))


def score_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}"
