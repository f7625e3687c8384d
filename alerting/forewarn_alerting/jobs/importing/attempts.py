"""From rows to job attempts, each with what its steps add."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from forewarn_alerting.jobs.importing.columns import TIMES
from forewarn_alerting.jobs.importing.layout import Row
from forewarn_alerting.jobs.importing.lines import Line
from forewarn_alerting.jobs.importing.records import Reject
from forewarn_alerting.jobs.importing.times import clocks_back_at, epoch_seconds
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.jobs import Job, job_from_sacct, stand_in_id
from forewarn_common.slurm.repeated_hour import HOUR, likeliest_times
from forewarn_common.slurm.steps import NO_TOTALS, Step, step_from_sacct, with_steps
from forewarn_common.slurm.values import parse_bytes, parse_duration

Attempt = tuple[str, Job]
"""The Cluster cell, which is empty if there is none, and the job."""

_LARGEST = 1 << 62
_MEND = "mend or remove the line"


def read_attempts(rows: Iterable[tuple[Line, Row]], reject: Reject) -> Iterator[Attempt]:
    last: _Reading | None = None
    for line, row in rows:
        row_id, is_step, _ = (row.get("JobIDRaw") or row["JobID"]).partition(".")
        try:
            if not is_step:
                if last:
                    yield last.attempt()
                previous, last = last.job if last and last.row_id == row_id else None, None
                job = _job(row, row_id, previous)
                # Some tools put the usage of a job's steps on its own row.
                steps = [_step(row)] if parse_bytes(row.get("MaxRSS", "")) else []
                last = _Reading(row.get("Cluster", ""), row_id, job, steps)
            elif last and row_id == last.row_id:
                last.steps.append(_step(row))
                last.steps_cpu += parse_duration(row.get("TotalCPU", "")) or 0
            else:
                raise BadValueError("is a step that does not follow a good row of its job", "keep sacct's order")
        except ValueError as error:
            reject(line, error if isinstance(error, BadValueError) else BadValueError(str(error), _MEND))
    if last:
        yield last.attempt()


@dataclass
class _Reading:
    cluster: str
    row_id: str
    job: Job
    steps: list[Step]
    steps_cpu: float = 0.0

    def attempt(self) -> Attempt:
        # With -X, sacct prints 0 for every job, which is no measurement.
        job = with_steps(self.job._replace(cpu_seconds=self.job.cpu_seconds or self.steps_cpu or None), self.steps)
        # With no srun step on record, CPU time that its script did not take was that of steps that the file lacks.
        lacks_steps = job.most_steps == 0 and 0 < self.steps_cpu < (job.cpu_seconds or 0) / 10
        if lacks_steps or max(job.total_rss_bytes or 0, job.rss_bytes_per_cpu or 0) > _LARGEST:
            job = job._replace(**NO_TOTALS)
        return self.cluster, job


def _job(row: Row, job_id: str, previous: Job | None) -> Job:
    cells = [row.get(name, "") for name in TIMES]
    times = {name: str(epoch_seconds(cell) or "") for name, cell in zip(TIMES, cells, strict=True)}
    ids = {"JobIDRaw": _raw_id(job_id), "JobID": row.get("JobID", job_id)}
    if row.get("NodeList") == "":  # sacct says `None assigned`. An empty cell was blanked, and the job may have run.
        row = {name: cell for name, cell in row.items() if name != "NodeList"}
    job = job_from_sacct(row | times | ids | {"State": row["State"].upper().rstrip("+")})
    if turn := next(filter(None, map(clocks_back_at, cells)), None):
        job = likeliest_times(job._replace(clocks_back_at=turn), after=previous)
    if job.start and job.end and job.end < job.start:
        raise BadValueError(f"End `{row['End']}` is before Start `{row['Start']}`", _MEND)
    _check_amounts(job.cpus, job.memory_bytes, job.node_count, job.gpus)
    _check_amounts(job.requested_cpus, job.requested_memory_bytes, job.requested_nodes)
    return job


def _step(row: Row) -> Step:
    start, end = epoch_seconds(row["Start"]), epoch_seconds(row["End"])
    # In the hour that comes twice, take the reading by which it ran beside the most others.
    step = step_from_sacct(row, start, end + HOUR if end and clocks_back_at(row["End"]) else end)
    _check_amounts(step.peak * (step.tasks or 1))
    return step


def _raw_id(job_id: str) -> str:
    if job_id.isdigit():
        return job_id
    first, is_component, offset = job_id.partition("+")
    if is_component:  # Slurm numbers the components of a heterogeneous job one after another.
        return str(int(first) + int(offset))
    array, _, tasks = job_id.partition("_")
    return str(stand_in_id(int(array), tasks.strip("[]")))


def _check_amounts(*amounts: int | None) -> None:
    if max(filter(None, amounts), default=0) > _LARGEST:
        raise BadValueError("has a size or count that no machine has", _MEND)
