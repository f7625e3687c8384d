"""`forewarn import`: reading every file, and reporting its bad lines."""

import re
import tempfile
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from forewarn_alerting.jobs.importing.attempts import LenientReader
from forewarn_alerting.jobs.importing.node_events import EVENTS_FORMAT, format_of, read_events
from forewarn_alerting.jobs.importing.rows import SACCT_FORMAT, SEARCHED_LINES, Line, read_lines, read_rows
from forewarn_alerting.jobs.importing.storing import Spool, store_all
from forewarn_common.config.settings import Config
from forewarn_common.files import STDIN
from forewarn_common.path_hashes import PathHasher
from forewarn_common.privacy import Mentions, load_pseudonymizer
from forewarn_common.problems import BadValueError, InputError, LineError, Problem, describe_error, in_file
from forewarn_common.progress import warn, with_progress
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.outages import NodeOutage
from forewarn_common.slurm.steps import NO_TOTALS
from forewarn_common.text import counted, printable, shorten

BAD_INPUT = 2

SHOWN_PER_FILE = 20
MAX_BAD_AT_START = 1000

_STEP_ID = re.compile(r"(?<![\d:])(\d{1,10})(?:[_+]\d{1,7})?\.\w")


class FileReport:
    """Counts what one file held, and prints its bad lines."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.format = SACCT_FORMAT
        self.records = 0
        self.other_events = 0
        """Good rows of sacctmgr's that are no outages."""
        self.bad_lines = 0
        self.is_whole = True
        self._lost_steps_of: set[str] = set()

    @property
    def noun(self) -> str:
        return "job" if self.format is SACCT_FORMAT else "node event"

    def lost_a_step_of(self, job: Job) -> bool:
        """Return whether a bad line was one of this job's steps. Call it for each job as it is read."""
        ids, self._lost_steps_of = self._lost_steps_of, set()
        return bool(ids) and not ids.isdisjoint(map(str, (job.job_id, job.array_job_id, job.het_job_id)))

    def reject(self, line: Line, error: BadValueError) -> None:
        self._lost_steps_of.update(_STEP_ID.findall(line.text))
        self.bad_lines += 1
        if self.bad_lines <= SHOWN_PER_FILE:
            warn(Problem(self.name, line.number, error.cause, error.fix))
            warn(f"  line: {printable(shorten(line.text, 200))}")
        if self.bad_lines >= MAX_BAD_AT_START and not self.records + self.other_events:
            cause = f"not read further, after {self.bad_lines:,} bad lines and no {self.noun}"
            raise LineError(line.number, cause, "see the first of them, above")

    def __str__(self) -> str:
        text = f"{printable(self.name)}: {counted(self.records, self.noun)}, {counted(self.bad_lines, 'bad line')}"
        if self.other_events:
            text += f", {counted(self.other_events, 'other line')} (on the cluster, or on nodes that were switched off)"
        return text if self.is_whole else f"{text}, not read to its end"


def import_files(
    files: Sequence[str | Path],
    db_path: Path,
    config: Config,
    columns_format: str | None,
    cluster: str | None,
    summary_command: str = "forewarn summary",
) -> int:
    """Import the files into the store at `db_path`, print a summary, and return the exit status."""
    pseudonymize = load_pseudonymizer(config)  # Names must be those that the event feed gives.
    mentions = Mentions(pseudonymize) if pseudonymize else None
    names = None
    if columns_format:
        names = re.findall(r"[^|,\s]+", columns_format)
        form = format_of((), names)
        with in_file("--format"):
            form.check_needed(list(map(form.column_name, names)), None)
    try:
        with tempfile.TemporaryFile() as for_jobs, tempfile.TemporaryFile() as for_events:
            jobs, events, users = Spool[Job](for_jobs), Spool[NodeOutage](for_events), set[str]()
            hasher = PathHasher(config)
            reports = [_read_file(str(file), names, hasher, users, jobs, events) for file in files]
            if mentions:
                mentions.learn(users)
            summary = store_all(jobs, events, db_path, config, cluster, mentions) if jobs.cells or events.cells else []
    except OSError as error:
        cause = f"cannot hold a temporary file: {describe_error(error)}; nothing was imported"
        raise InputError(Problem(tempfile.gettempdir(), None, cause, "set TMPDIR to a folder with room")) from None
    # A cluster may well have had no outage, and sacctmgr then lists only the cluster itself.
    if not summary and not any(report.other_events and not report.bad_lines for report in reports):
        if all(report.is_whole and not report.bad_lines for report in reports):
            warn(Problem(reports[0].name, None, f"has no {reports[0].noun}s", reports[0].format.run_it))
        return BAD_INPUT
    print(*reports, *summary, sep="\n")
    if summary:
        print(printable(f"For one page on use, waits, faults and waste, run `{summary_command}`"))
    return 0 if all(report.is_whole for report in reports) else BAD_INPUT


def _read_file(
    name: str, names: list[str] | None, hasher: PathHasher, users: set[str], jobs: Spool[Job], events: Spool[NodeOutage]
) -> FileReport:
    report = FileReport("standard input" if name == STDIN else name)
    reading = f"Reading {Path(report.name).name}"
    try:
        head = list(islice(lines := read_lines(name), SEARCHED_LINES))
        report.format = format_of(head, names)
        own_names = names if report.format is format_of((), names) else None
        rows = read_rows(chain(head, lines), own_names, report.reject, report.format)
        if report.format is EVENTS_FORMAT:
            for cell, outage in with_progress(read_events(rows, report.reject), reading):
                if outage:
                    report.records += 1
                    events.add(cell, outage)
                else:
                    report.other_events += 1
        else:
            for cell, job in with_progress(LenientReader().read(rows, report.reject), reading):
                report.records += 1
                users.add(job.user)
                jobs.add(cell, hasher.keyed(job._replace(**NO_TOTALS) if report.lost_a_step_of(job) else job))
    except LineError as error:
        report.is_whole = False
        warn(Problem(report.name, error.line, error.cause, error.fix))
    if report.bad_lines:
        shown = f"; the first {SHOWN_PER_FILE} are shown" if report.bad_lines > SHOWN_PER_FILE else ""
        warn(f"{printable(report.name)}: warning: {counted(report.bad_lines, 'bad line')} left out{shown}")
    return report
