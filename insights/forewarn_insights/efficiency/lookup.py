"""Finding the job that a user names, in the store or with their own sacct."""

import os
import re
import secrets
import sqlite3
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from forewarn_alerting.importing.attempts import read_attempts
from forewarn_alerting.importing.columns import SACCT
from forewarn_alerting.importing.lines import Line
from forewarn_alerting.progress import warn
from forewarn_common.os_errors import describe_error
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten
from forewarn_insights.efficiency.records import Record, read_records

_FIELDS = SACCT.rpartition(" ")[2].split(",")
_SACCT_SECONDS = 60


class Wanted(NamedTuple):
    job_id: int
    task: int | None

    def __str__(self) -> str:
        return str(self.job_id) if self.task is None else f"{self.job_id}_{self.task}"


def parse_job(text: str) -> Wanted:
    match = re.fullmatch(r"([0-9]{1,17})(?:_([0-9]{1,7})|\+([0-9]{1,4}))?", text.strip())
    if match is None:
        raise InputError(Problem(shorten(text), None, "is not a job's id", "write it like 123, or 123_4 for a task"))
    # Slurm numbers the components of a heterogeneous job one after another.
    return Wanted(int(match[1]) + int(match[3] or 0), int(match[2]) if match[2] else None)


def from_store(database: sqlite3.Connection, wanted: Wanted, cluster: str | None) -> list[Record]:
    clusters = [name for (name,) in database.execute("SELECT DISTINCT cluster FROM jobs")]
    found = {}
    # An alerter with no `cluster` set has no name to compare.
    for name in clusters if cluster is None or clusters == [""] else [cluster]:
        by_id, of_array = (
            read_records(database, f"jobs.cluster = ? AND jobs.{column} = ?", (name, wanted.job_id))
            for column in ("job_id", "array_job_id")
        )
        if records := _chosen({record.job[:2]: record for record in (*by_id, *of_array)}.values(), wanted):
            found[name] = records
    if len(found) > 1:
        cause = f"is a job of several clusters: {', '.join(map(repr, found))}"
        raise InputError(Problem(str(wanted), None, cause, "name one with --cluster"))
    return next(iter(found.values()), [])


def from_sacct(wanted: Wanted, cluster: str | None) -> list[Record]:
    # A task that has not started has no record of its own.
    for name in dict.fromkeys((str(wanted), str(wanted.job_id))):
        if records := _chosen(_ask_sacct(name, cluster), wanted):
            return records
    return []


def _ask_sacct(job: str, cluster: str | None) -> list[Record]:
    delimiter = f"|{secrets.token_hex(4)}|"  # No job's name can hold it.
    argv = ["sacct", "-D", "-n", "-p", "--noconvert", f"--delimiter={delimiter}", "-j", job, "-o", ",".join(_FIELDS)]
    argv += [f"--clusters={cluster}"] if cluster else []
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    fix = "run this where sacct works, or name a store with --db"
    try:
        done = subprocess.run(argv, capture_output=True, env=environment, timeout=_SACCT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(Problem("sacct", None, f"gave no answer in {_SACCT_SECONDS} s", fix)) from None
    except OSError as error:
        raise InputError(Problem("sacct", None, f"cannot be run: {describe_error(error)}", fix)) from None
    if done.returncode:
        said = shorten(" ".join(done.stderr.decode(errors="replace").split()), 300)
        raise InputError(Problem("sacct", None, f"failed with status {done.returncode}: {said}", fix))
    cells, width = done.stdout.decode(errors="replace").split(delimiter), len(_FIELDS)
    rows = (
        (Line(at // width + 1, ""), dict(zip(_FIELDS, [cells[at].strip(), *cells[at + 1 : at + width]], strict=True)))
        for at in range(0, len(cells) - width, width)
    )
    attempts = read_attempts(rows, lambda line, error: warn(Problem("sacct", line.number, error.cause, fix)))
    return [Record(*attempt) for attempt in attempts]


def _chosen(records: Iterable[Record], wanted: Wanted) -> list[Record]:
    if wanted.task is None:
        return [record for record in records if wanted.job_id in (record.job.job_id, record.job.array_job_id)]
    tasks = [record for record in records if record.job.array_job_id == wanted.job_id]
    return [record for record in tasks if record.job.array_tasks == str(wanted.task)] or [
        record._replace(job=record.job._replace(array_tasks=str(wanted.task)))
        for record in tasks
        if holds_task(record.job.array_tasks, wanted.task)
    ]


def holds_task(tasks: str, task: int) -> bool:
    spans = re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", tasks.partition("%")[0])
    return any(task in range(int(first), int(last or first) + 1, int(step or 1)) for first, last, step in spans)
