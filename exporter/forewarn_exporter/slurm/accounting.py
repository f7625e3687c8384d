"""Asking `sacct` for the job attempts that ended in a span of time."""

from collections.abc import Iterable, Mapping
from typing import Any

from forewarn_common.slurm.jobs import Job, job_from_sacct
from forewarn_common.slurm.steps import NO_TOTALS, Step, step_from_sacct, with_steps
from forewarn_common.slurm.values import parse_time
from forewarn_common.transport import Command, Reply
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of
from forewarn_exporter.slurm.records import SEPARATOR, new_delimiter, split_rows

# The longest span that one query covers, which bounds its cost to slurmdbd.
MAX_SPAN = 3600
MIN_SPAN = 180
MAX_LOOKUPS = 2000
"""How many jobs one query asks for by id."""

FIELDS = (
    "JobIDRaw",
    "JobID",
    "JobName",
    "User",
    "Account",
    "Partition",
    "QOS",
    "State",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "Elapsed",
    "Timelimit",
    "ReqTRES",
    "AllocTRES",
    "NodeList",
    "ExitCode",
    "TotalCPU",
    "MaxRSS",
    "NTasks",
)
_ENDED = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
_NO_USAGE: dict[str, Any] = dict.fromkeys(("cpu_seconds", "max_rss_bytes", *NO_TOTALS))


class Span:
    """How much time one query covers. It shrinks while sacct cannot answer for that much, and grows back."""

    def __init__(self) -> None:
        self.seconds = MAX_SPAN

    def adapt(self, *, answered: bool) -> None:
        self.seconds = min(self.seconds * 2, MAX_SPAN) if answered else max(self.seconds // 4, MIN_SPAN)


class SacctQuery:
    def __init__(self, *selection: str) -> None:
        self._delimiter = new_delimiter()
        layout = ("-n", "-p", f"--delimiter={self._delimiter}", "--noconvert", "-o", ",".join(FIELDS))
        self.command = Command(("sacct", "-a", "-D", *selection, *layout))

    def read(self, reply: Reply) -> tuple[list[Job], list[str]]:
        """Parse the reply, or raise CollectorError."""
        result = reply.commands[self.command]
        if "accounting storage is disabled" in result.stderr + result.stdout:
            raise NotApplicableError("Slurm has no accounting")
        output = output_of(reply, self.command)
        # sacct can exit with 0 after failing to reach the database.
        if not output.strip() and "error:" in result.stderr:
            raise CollectorError(result.stderr.strip().splitlines()[-1])
        return self.parse(output)

    def parse(self, output: str) -> tuple[list[Job], list[str]]:
        """Return the jobs that have ended, and the rows that could not be read."""
        rows = split_rows(output, self._delimiter, len(FIELDS))
        jobs, bad = read_rows(dict(zip(FIELDS, row.split(SEPARATOR), strict=False)) for row in rows)
        # For a few seconds, a short job has only a stand-in record: no partition, and the name "allocation".
        return [job for job in jobs if job.end and job.partition], bad


class EndedJobsQuery(SacctQuery):
    def __init__(self, start: float, end: float, longest: float = MAX_SPAN) -> None:
        self.start, self.end = int(start), int(min(end, start + longest))
        super().__init__("-S", f"uts{self.start}", "-E", f"uts{self.end}", "-s", _ENDED)

    def split(self, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
        """Return the jobs whose records are whole, and without their usage, those that a `LookupQuery` must ask for.

        sacct leaves out the steps that ended before the span, and adds up a job's `TotalCPU` from the rest.
        """
        whole = [job for job in jobs if not job.start or job.start >= self.start]
        return whole, [job._replace(**_NO_USAGE) for job in jobs if job.start and job.start < self.start]


class LookupQuery(SacctQuery):
    """With ids and no span, sacct gives every attempt with all its steps."""

    def __init__(self, job_ids: Iterable[int]) -> None:
        self._job_ids = set(job_ids)
        super().__init__("-j", ",".join(map(str, sorted(self._job_ids))))

    def parse(self, output: str) -> tuple[list[Job], list[str]]:
        jobs, bad = super().parse(output)
        return [job for job in jobs if job.job_id in self._job_ids], bad  # An array's own id selects all its tasks.


def read_rows(rows: Iterable[Mapping[str, str]]) -> tuple[list[Job], list[str]]:
    jobs: list[tuple[Job, list[Step]]] = []
    bad = []
    for row in rows:
        job_id, is_step, _ = row["JobIDRaw"].partition(".")
        try:
            if not is_step:
                jobs.append((job_from_sacct(row), []))
            elif jobs and jobs[-1][0].job_id == int(job_id):
                jobs[-1][1].append(step_from_sacct(row, parse_time(row["Start"]), parse_time(row["End"])))
        except (KeyError, ValueError):
            bad.append("|".join(row.values()))
    return [with_steps(job, steps) for job, steps in jobs], bad
