"""Reading sacct's output: the fields that forewarn asks for, and joining each job's row with those of its steps."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from forewarn_common.problems import BadValueError
from forewarn_common.slurm.jobs import Job, job_from_sacct
from forewarn_common.slurm.steps import Step, step_from_sacct, with_steps
from forewarn_common.slurm.values import SEPARATOR, parse_time, split_rows

FIELDS = (
    *("JobIDRaw", "JobID", "JobName", "User", "UID", "Account", "Partition", "QOS", "Cluster", "State"),
    *("Submit", "Eligible", "Start", "End", "Elapsed", "Timelimit", "WorkDir", "SubmitLine"),
    *("ReqTRES", "AllocTRES", "NodeList", "ExitCode", "TotalCPU", "MaxRSS", "NTasks"),
    *("TRESUsageInTot", "TRESUsageOutTot", "Group"),
)
NEWER_FIELDS = ("FailedNode",)
"""Before 23.02, sacct refuses to run if it is asked for these."""
UNKNOWN_FIELD = "Invalid field requested"
MEND_LINE = "mend or remove the line"

Row = Mapping[str, str]
Attempt = tuple[str, Job]
"""The Cluster cell, which is empty if there is none, and the job."""
Place = TypeVar("Place")
"""Whatever the caller needs to report a bad row, such as its line."""


class OrphanStepError(BadValueError):
    def __init__(self) -> None:
        super().__init__("is a step that does not follow a good row of its job", "keep sacct's order")


def split_sacct(output: str, delimiter: str, fields: tuple[str, ...] = FIELDS) -> Iterator[Row]:
    """Split the output of `sacct -n -p`, run with a delimiter from `new_delimiter`."""
    for row in split_rows(output, delimiter, len(fields)):
        yield dict(zip(fields, row.split(SEPARATOR), strict=False))


class SacctReader:
    """Turns rows into job attempts. `forewarn import` subclasses it, as its files may have been edited."""

    def read(
        self, rows: Iterable[tuple[Place, Row]], reject: Callable[[Place, BadValueError], None]
    ) -> Iterator[Attempt]:
        """Yield each attempt once the rows of its steps have passed. A bad row goes to `reject`."""
        job: Job | None = None
        cluster = job_id = ""
        steps: list[Step] = []
        for place, row in rows:
            try:
                if "Submit" not in row:
                    raise ValueError("is not a row of sacct's table")
                row_id, is_step, _ = (row.get("JobIDRaw") or row["JobID"]).partition(".")
                if not is_step:
                    if job:
                        yield cluster, self.combine(job, steps)
                    previous = job if row_id == job_id else None
                    job = None  # If this row is bad, its steps must not join the job before it.
                    cluster, job_id, steps = row.get("Cluster", ""), row_id, self.own_steps(row)
                    job = self.job(row, previous)
                elif job and row_id == job_id:
                    steps.append(self.step(row))
                else:
                    raise OrphanStepError
            except ValueError as error:
                reject(place, error if isinstance(error, BadValueError) else BadValueError(str(error), MEND_LINE))
        if job:
            yield cluster, self.combine(job, steps)

    def job(self, row: Row, previous: Job | None) -> Job:
        """Read a job's own row. `previous` is its attempt before this one, if that was the last job read."""
        return job_from_sacct(row)

    def own_steps(self, row: Row) -> list[Step]:
        """Return the steps that a job's own row stands for. In sacct's output there are none."""
        return []

    def step(self, row: Row) -> Step:
        return step_from_sacct(row, parse_time(row.get("Start", "")), parse_time(row.get("End", "")))

    def combine(self, job: Job, steps: list[Step]) -> Job:
        return with_steps(job, steps)
