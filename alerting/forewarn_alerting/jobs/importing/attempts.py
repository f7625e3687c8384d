"""From an imported file's rows to job attempts. A spreadsheet or another tool may have changed the rows."""

import re
import time
from bisect import bisect_left
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from forewarn_alerting.jobs.importing.rows import TIMES
from forewarn_alerting.series.files.dates import MILLISECONDS_FROM, MILLISECONDS_UNTIL, parse_date
from forewarn_common.durations import HOUR
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.jobs import Job, job_from_sacct, stand_in_id
from forewarn_common.slurm.repeated_hour import likeliest_times
from forewarn_common.slurm.sacct import MEND_LINE, Row, SacctReader
from forewarn_common.slurm.steps import NO_TOTALS, Step, step_from_sacct, with_steps
from forewarn_common.slurm.values import parse_bytes, parse_usage

_MAX_AMOUNT = 1 << 62

_TIME_FIX = "run sacct with SLURM_TIME_FORMAT=%s, or write times like 2025-01-31T12:00:00"
_EITHER_ORDER = re.compile(r"(?<![\d/-])\d\d?[/-]\d\d?[/-]\d\d")


class LenientReader(SacctReader):
    """Reads rows with any columns, ids and spelling of times, and refuses values that cannot be true."""

    def job(self, row: Row, previous: Job | None) -> Job:
        job_id = row.get("JobIDRaw") or row["JobID"]
        cells = {**row, "JobIDRaw": _raw_id(job_id), "JobID": row.get("JobID", job_id)}
        state, *by = row["State"].rstrip("+").split(" ")
        cells["State"] = state.upper() + (f" by {by[-1]}" if by else "")
        cells["UID"] = row.get("UID", "").removesuffix(".0")  # As pandas saves a column that has empty cells.
        for name in TIMES:
            cells[name] = str(epoch_seconds(row.get(name, "")) or "")
        if row.get("NodeList") == "":  # sacct says `None assigned`. An empty cell was blanked, so the job may have run.
            del cells["NodeList"]
        job = job_from_sacct(cells)
        for name in TIMES:
            if change := clocks_back_at(row.get(name, "")):
                job = likeliest_times(job._replace(clocks_back_at=change), after=previous)
                break
        if job.start and job.end and job.end < job.start:
            raise BadValueError(f"End `{row['End']}` is before Start `{row['Start']}`", MEND_LINE)
        _check_amounts(job.cpus, job.memory_bytes, job.node_count, job.gpus)
        _check_amounts(job.requested_cpus, job.requested_memory_bytes, job.requested_nodes)
        return job

    def own_steps(self, row: Row) -> list[Step]:
        # Some tools put the usage of a job's steps on its own row. That row's CPU time is the job's, and no step's.
        has_usage = parse_bytes(row.get("MaxRSS", "")) or parse_usage(row.get("TRESUsageInTot", ""), "fs/disk")
        return [self.step(row)._replace(cpu_seconds=0.0)] if has_usage else []

    def step(self, row: Row) -> Step:
        start, end = epoch_seconds(row.get("Start", "")), epoch_seconds(row.get("End", ""))
        if end and clocks_back_at(row["End"]):
            end += HOUR  # In the repeated hour, take the reading by which it ran beside the most others.
        step = step_from_sacct(row, start, end)
        _check_amounts(step.peak * (step.tasks or 1))
        return step

    def combine(self, job: Job, steps: list[Step]) -> Job:
        steps_cpu = sum(step.cpu_seconds for step in steps)
        # With -X, sacct prints 0 for every job, which is no measurement.
        job = with_steps(job._replace(cpu_seconds=job.cpu_seconds or steps_cpu or None), steps)
        # With no srun step on record, CPU time that its script did not take was that of steps that the file lacks.
        lacks_steps = job.most_steps == 0 and 0 < steps_cpu < (job.cpu_seconds or 0) / 10
        if lacks_steps or max(job.total_rss_bytes or 0, job.rss_bytes_per_cpu or 0) > _MAX_AMOUNT:
            job = job._replace(**NO_TOTALS)
        return job


def _raw_id(job_id: str) -> str:
    if job_id.isdigit():
        return job_id
    first, is_component, offset = job_id.partition("+")
    if is_component:  # Slurm numbers the components of a heterogeneous job one after another.
        return str(int(first) + int(offset))
    array, _, tasks = job_id.partition("_")
    return str(stand_in_id(int(array), tasks.strip("[]")))


def _check_amounts(*amounts: int | None) -> None:
    if max(filter(None, amounts), default=0) > _MAX_AMOUNT:
        raise BadValueError("has a size or count that no machine has", MEND_LINE)


@lru_cache(maxsize=4096)
def epoch_seconds(text: str) -> int | None:
    """Read a cell that has the shape of a time. With no zone it is local, as in Slurm. Raises BadValueError."""
    if text.isdecimal():
        if len(text) < 20 and (number := int(text)) < MILLISECONDS_UNTIL:
            return (number // 1000 if number >= MILLISECONDS_FROM else number) or None
    elif ":" not in text:
        return None
    else:
        with suppress(ValueError, OverflowError, OSError):
            if (seconds := int(_moment(text).timestamp())) >= 0:
                return seconds or None
    # Rows are read one by one, and a guess from some would leave the others wrong or missing.
    fault = "is not a time"
    if _EITHER_ORDER.search(text):
        fault = "is in a form in which other rows could have the day or the month first"
    raise BadValueError(f"`{text[:60]}` {fault}", _TIME_FIX)


def _moment(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    moment = parse_date(text)  # With dots, the day comes first everywhere.
    if moment is None or _EITHER_ORDER.search(text):
        raise ValueError(text)
    return moment


@lru_cache(maxsize=4096)
def clocks_back_at(text: str) -> int | None:
    """If a time has no zone and is in the hour that comes twice, give the moment between the two."""
    if ":" not in text or (first := epoch_seconds(text)) is None:
        return None
    offset = time.localtime(first).tm_gmtoff
    if time.localtime(first + HOUR).tm_gmtoff != offset - HOUR or _moment(text).tzinfo:
        return None
    return first + bisect_left(range(first, first + HOUR), True, key=lambda at: time.localtime(at).tm_gmtoff != offset)
