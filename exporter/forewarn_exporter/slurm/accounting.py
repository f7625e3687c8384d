"""Asking `sacct` for the job attempts that ended in a span of time."""

from collections.abc import Iterable
from typing import Any

from forewarn_common.problems import BadValueError
from forewarn_common.slurm import sacct
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.steps import NO_TOTALS
from forewarn_common.slurm.values import new_delimiter
from forewarn_common.transport import Command, Reply
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of

# The longest span that one query covers, which bounds its cost to slurmdbd.
MAX_SPAN = 3600
MIN_SPAN = 180
MAX_LOOKUPS = 2000
"""How many jobs one query asks for by id."""

FIELDS = tuple(name for name in sacct.FIELDS if name != "Cluster")
_ENDED = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
_PRIVATE = ("WorkDir", "SubmitLine")
"""A bad row goes to the log and the status page, where no path may appear."""
_NO_USAGE: dict[str, Any] = dict.fromkeys(("cpu_seconds", "max_rss_bytes", *NO_TOTALS))


class UnknownFieldError(CollectorError):
    """This sacct is too old for a field that it was asked for."""


class QuerySpan:
    """How much time one query covers. It shrinks while sacct cannot answer for that much, and grows back."""

    def __init__(self, longest: int = MAX_SPAN) -> None:
        self.seconds = self._longest = longest

    def adapt(self, *, answered: bool) -> None:
        self.seconds = min(self.seconds * 2, self._longest) if answered else max(self.seconds // 4, MIN_SPAN)


class SacctQuery:
    def __init__(self, *selection: str, is_newer: bool = False) -> None:
        """With `is_newer`, it also asks for the fields that only some releases have."""
        self._delimiter, self._fields = new_delimiter(), (*FIELDS, *sacct.NEWER_FIELDS) if is_newer else FIELDS
        layout = ("-n", "-p", f"--delimiter={self._delimiter}", "--noconvert", "-o", ",".join(self._fields))
        self.command = Command(("sacct", "-a", "-D", *selection, *layout))

    def read(self, reply: Reply) -> tuple[list[Job], list[str]]:
        """Parse the reply, or raise CollectorError."""
        result = reply.commands[self.command]
        if "accounting storage is disabled" in result.stderr + result.stdout:
            raise NotApplicableError("Slurm has no accounting")
        if result.status and sacct.UNKNOWN_FIELD in result.stderr:
            raise UnknownFieldError(result.stderr.strip().splitlines()[-1])
        output = output_of(reply, self.command)
        # sacct can exit with 0 after failing to reach the database.
        if not output.strip() and "error:" in result.stderr:
            raise CollectorError(result.stderr.strip().splitlines()[-1])
        return self.parse(output)

    def parse(self, output: str) -> tuple[list[Job], list[str]]:
        """Return the jobs that have ended, and the rows that could not be read."""
        jobs, bad = read_rows(sacct.split_sacct(output, self._delimiter, self._fields))
        # For a few seconds, a short job has only a stand-in record: no partition, and the name "allocation".
        return [job for job in jobs if job.end and job.partition], bad


class EndedJobsQuery(SacctQuery):
    def __init__(self, start: float, end: float, longest: float = MAX_SPAN, *, is_newer: bool = False) -> None:
        self.start, self.end = int(start), int(min(end, start + longest))
        super().__init__("-S", f"uts{self.start}", "-E", f"uts{self.end}", "-s", _ENDED, is_newer=is_newer)

    def split(self, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
        """Return the jobs whose records are whole, and without their usage, those that a `LookupQuery` must ask for.

        sacct leaves out the steps that ended before the span, and adds up a job's `TotalCPU` from the rest.
        """
        whole = [job for job in jobs if not job.start or job.start >= self.start]
        return whole, [job._replace(**_NO_USAGE) for job in jobs if job.start and job.start < self.start]


class LookupQuery(SacctQuery):
    """With ids and no span, sacct gives every attempt with all its steps."""

    def __init__(self, job_ids: Iterable[int], *, is_newer: bool = False) -> None:
        self._job_ids = set(job_ids)
        super().__init__("-j", ",".join(map(str, sorted(self._job_ids))), is_newer=is_newer)

    def parse(self, output: str) -> tuple[list[Job], list[str]]:
        jobs, bad = super().parse(output)
        return [job for job in jobs if job.job_id in self._job_ids], bad  # An array's own id selects all its tasks.


def read_rows(rows: Iterable[sacct.Row]) -> tuple[list[Job], list[str]]:
    bad: list[str] = []

    def reject(row: sacct.Row, error: BadValueError) -> None:
        if not isinstance(error, sacct.OrphanStepError):  # A job's bad row is reported once, not for each step.
            bad.append("|".join(cell for name, cell in row.items() if name not in _PRIVATE))

    attempts = sacct.SacctReader().read(((row, row) for row in rows), reject)
    return [job for _, job in attempts], bad
