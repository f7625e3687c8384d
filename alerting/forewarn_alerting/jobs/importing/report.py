"""What a file held, and telling of its bad lines."""

import re
from collections import Counter

from forewarn_alerting.jobs.importing.rows import Line
from forewarn_common.problems import BadValueError, LineError, Problem
from forewarn_common.progress import warn
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import counted, printable, shorten

SHOWN_PER_FILE = 20
MAX_BAD_AT_START = 1000

_STEP_ID = re.compile(r"(?<![\d:])(\d{1,10})(?:[_+]\d{1,7})?\.\w")


class FileReport:
    def __init__(self, name: str) -> None:
        self.name = name
        self.clusters: Counter[str] = Counter()
        self.bad_lines = 0
        self.is_whole = True
        self._lost_steps_of: set[str] = set()

    def lost_a_step_of(self, job: Job) -> bool:
        """Ask this of each job as it is read, which is once the lines of its steps have passed."""
        ids, self._lost_steps_of = self._lost_steps_of, set()
        return bool(ids) and not ids.isdisjoint(map(str, (job.job_id, job.array_job_id, job.het_job_id)))

    def reject(self, line: Line, error: BadValueError) -> None:
        self._lost_steps_of.update(_STEP_ID.findall(line.text))
        self.bad_lines += 1
        if self.bad_lines <= SHOWN_PER_FILE:
            warn(Problem(self.name, line.number, error.cause, error.fix))
            warn(f"  line: {printable(shorten(line.text, 200))}")
        if self.bad_lines >= MAX_BAD_AT_START and not self.clusters:
            cause = f"not read further, after {self.bad_lines:,} bad lines and no job"
            raise LineError(line.number, cause, "see the first of them, above")

    def stop(self, error: LineError) -> None:
        self.is_whole = False
        warn(Problem(self.name, error.line, error.cause, error.fix))

    def finish(self) -> None:
        if self.bad_lines:
            shown = f"; the first {SHOWN_PER_FILE} are shown" if self.bad_lines > SHOWN_PER_FILE else ""
            warn(f"{printable(self.name)}: warning: {counted(self.bad_lines, 'bad line')} left out{shown}")

    def __str__(self) -> str:
        text = f"{printable(self.name)}: {counted(self.clusters.total(), 'job')}, {counted(self.bad_lines, 'bad line')}"
        return text if self.is_whole else f"{text}, not read to its end"
