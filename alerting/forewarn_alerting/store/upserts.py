"""Merging a job's record into the `jobs` table, where records come twice, in any order and from several sources."""

import json
import sqlite3
from collections.abc import Iterable, Mapping

from forewarn_alerting.store.jobs import IS_ATTEMPT, JOB_COLUMNS
from forewarn_common.durations import HOUR
from forewarn_common.slurm.jobs import STAND_IN_IDS, Job
from forewarn_common.slurm.launch import Launch
from forewarn_common.slurm.repeated_hour import is_repeated_hour, likeliest_times, readings
from forewarn_common.slurm.steps import NO_TOTALS

_VERDICTS = ("blamed_at", "chain_id")
"""These are forewarn's own, and no record knows of them."""
_VALUES = (*(name for name in Job._fields if name not in ("job_id", "submit", *_VERDICTS)), "certainty")
"""What a record can change."""
_TASK = "jobs INDEXED BY jobs_by_task WHERE cluster = ?1 AND array_job_id = ?2 AND array_tasks = ?3 AND submit = ?4"
_ATTEMPT = f"jobs WHERE {IS_ATTEMPT}"
_REQUEST_OF = {"cpus": "requested_cpus", "memory_bytes": "requested_memory_bytes", "node_count": "requested_nodes"}
_AS_SUBMITTED = (*_REQUEST_OF.values(), *Launch._fields)
_HOW_IT_ENDED = ("failed_node", "cancelled_by", "canceller")
_IN_SOME_RECORDS = ("suspended", "het_job_id", "het_job_offset", "unix_group", "executables", *_HOW_IT_ENDED)
_FROM_STEPS = ("cpu_seconds", "max_rss_bytes", *NO_TOTALS)


def _upsert(merged: Mapping[str, str]) -> str:
    """Build the statement. A stored value is replaced only from a record that is at least as certain."""
    values = (
        # These are known only from some records, which need not be the surest.
        f"CASE WHEN excluded.certainty >= certainty THEN {merged[name]} ELSE "
        + (f"coalesce({name}, excluded.{name}) END" if name in _AS_SUBMITTED else f"{name} END")
        for name in _VALUES
    )
    old, new = ", ".join(_VALUES), ", ".join(values)
    return f"""
        INSERT INTO jobs (cluster, {JOB_COLUMNS}, executables, certainty) VALUES (?, {"?, " * len(Job._fields)}?)
        ON CONFLICT (cluster, job_id, submit) DO UPDATE SET ({old}) = ({new}) WHERE ({old}) IS NOT ({new})
    """


def _if_known(name: str) -> str:
    unknown = {"gpus": "0", "executables": "'[]'"}.get(name, "''")
    return f"coalesce(nullif(excluded.{name}, {unknown}), {name})"


def _unless_outdated(name: str, merged: str) -> str:
    """What a job had used while it ran says nothing once it has ended."""
    return f"CASE WHEN end IS NULL AND excluded.end IS NOT NULL THEN excluded.{name} ELSE {merged} END"


_ELAPSED = {"elapsed": _unless_outdated("elapsed", _if_known("elapsed"))}
# Slurm drops each dependency once it is met, and sacct shows only those on the command line.
_DEPENDENCY = {"dependency": "coalesce(nullif(dependency, ''), excluded.dependency, dependency)"}
_UPSERT_LIVE = _upsert(
    {name: f"excluded.{name}" for name in _VALUES}
    | {name: _if_known(name) for name in (*_REQUEST_OF.values(), *_IN_SOME_RECORDS)}
    # What was known when the job was first scored must not change, or the models would learn from hindsight.
    | {name: f"coalesce({name}, excluded.{name})" for name in Launch._fields}
    | _ELAPSED
    | _DEPENDENCY
)
# A file can lack any column, so what it does not say stays as it is.
_UPSERT_IMPORTED = _upsert(
    {name: _if_known(name) for name in _VALUES}
    # With no column for the allocation, the request stands in for it.
    | {
        name: f"CASE WHEN excluded.{name} = excluded.{request} THEN coalesce({name}, excluded.{name})"
        f" ELSE {_if_known(name)} END"
        for name, request in _REQUEST_OF.items()
    }
    # With no NodeList, a job that was cancelled in the queue can seem to have started.
    | {"start": "CASE WHEN certainty = 3 AND start IS NULL AND excluded.nodes = '' THEN NULL ELSE excluded.start END"}
    # sacct leaves out the steps that ended before its -S, so a later file can show less of a job than an earlier one.
    | {
        name: _unless_outdated(name, f"coalesce(max(excluded.{name}, {name}), excluded.{name}, {name})")
        for name in _FROM_STEPS
    }
    | {"clocks_back_at": "excluded.clocks_back_at"}
    | _ELAPSED
    | _DEPENDENCY
)


def upsert_live(connection: sqlite3.Connection, cluster: str, jobs: Iterable[tuple[Job, bool]]) -> None:
    """Store records from a feed, each with whether it came from sacct."""
    matcher = _Matcher(connection)
    connection.executemany(_UPSERT_LIVE, [_row(cluster, matcher.matched(cluster, job), acct) for job, acct in jobs])


def upsert_imported(connection: sqlite3.Connection, jobs: Iterable[tuple[str, Job]]) -> tuple[int, int]:
    """Store sacct's records, each with its cluster. Return how many were new, and how many changed a stored one."""
    matcher = _Matcher(connection)
    rows = [_row(cluster, matcher.matched(cluster, job), True) for cluster, job in jobs]
    before = _last_rowid(connection)
    written = connection.executemany(_UPSERT_IMPORTED, rows).rowcount
    new = _last_rowid(connection) - before
    return new, written - new


def _last_rowid(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT max(rowid) FROM jobs").fetchone()[0] or 0


def _row(cluster: str, job: Job, accounted: bool) -> tuple[object, ...]:
    *fields, executables = job
    return cluster, *fields, json.dumps(executables) if executables else "[]", _certainty(job, accounted)


def _certainty(job: Job, accounted: bool) -> int:
    """Rank a record: 0 submitted, 1 started, 2 ended according to squeue, 3 ended according to sacct."""
    if job.end:
        return 3 if accounted else 2
    return 0 if job.start is None else 1


class _Matcher:
    """Keeps an attempt to one row, though its records can differ in id or submit time. It lasts one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        nights = connection.execute("SELECT DISTINCT clocks_back_at FROM jobs WHERE clocks_back_at IS NOT NULL")
        self._nights: list[int] = [turn for (turn,) in nights]

    def matched(self, cluster: str, job: Job) -> Job:
        """Return the job under the key of its stored row, or move that row if the job's key is more certain."""
        if job.clocks_back_at:
            job = self._with_stored_times(cluster, job, job.clocks_back_at)
        else:
            for turn in self._nights:
                self._correct_submit(cluster, job, turn)
            if job.elapsed is not None and is_repeated_hour(job.submit):
                self._correct_unmarked_guess(cluster, job)
        return job if job.array_job_id is None else self._with_raw_id(cluster, job)

    def _with_stored_times(self, cluster: str, job: Job, turn: int) -> Job:
        submits = dict.fromkeys((job.submit, *readings(job.submit, turn)))
        stored = (self._stored(cluster, job, submit) for submit in submits)
        known = next(filter(None, stored), None)
        if known is None:
            return job
        job = likeliest_times(job, known=known)
        is_settled = not known.clocks_back_at and (job.start, job.end) == (known.start, known.end)
        return job._replace(clocks_back_at=None) if is_settled else job

    def _correct_submit(self, cluster: str, job: Job, turn: int) -> None:
        if turn - HOUR <= job.submit < turn + HOUR and not self._stored(cluster, job, job.submit):
            for submit in readings(job.submit, turn):
                if (guess := self._stored(cluster, job, submit)) and guess.clocks_back_at:
                    self._move(cluster, guess.key, (guess.job_id, job.submit))

    def _correct_unmarked_guess(self, cluster: str, job: Job) -> None:
        """forewarn 0.1.0 took every local time for the earlier hour, and stored no Elapsed."""
        guess = None if self._stored(cluster, job, job.submit) else self._stored(cluster, job, job.submit - HOUR)
        if guess and guess.elapsed is None and (not guess.end or job.end in (guess.end, guess.end + HOUR)):
            self._move(cluster, guess.key, (guess.job_id, job.submit))

    def _with_raw_id(self, cluster: str, job: Job) -> Job:
        """An array task goes under its raw id as soon as any record gives that."""
        task = cluster, job.array_job_id, job.array_tasks, job.submit
        for (stored_id,) in self._connection.execute(f"SELECT job_id FROM {_TASK}", task).fetchall():
            if stored_id < STAND_IN_IDS <= job.job_id:
                return job._replace(job_id=stored_id)
            if job.job_id < STAND_IN_IDS <= stored_id:
                self._move(cluster, (stored_id, job.submit), job.key)
        return job

    def _stored(self, cluster: str, job: Job, submit: int) -> Job | None:
        row = self._connection.execute(
            f"SELECT {JOB_COLUMNS} FROM {_ATTEMPT}", (cluster, job.job_id, submit)
        ).fetchone()
        if row is None and job.array_job_id is not None:
            task = cluster, job.array_job_id, job.array_tasks, submit
            row = self._connection.execute(f"SELECT {JOB_COLUMNS} FROM {_TASK}", task).fetchone()
        return Job(*row) if row else None

    def _move(self, cluster: str, old: tuple[int, int], new: tuple[int, int]) -> None:
        values = ", ".join((*_VALUES, *_VERDICTS))
        copy = f"INSERT OR IGNORE INTO jobs (cluster, job_id, submit, {values}) SELECT cluster, ?, ?, {values}"
        self._connection.execute(f"{copy} FROM {_ATTEMPT}", (*new, cluster, *old))
        self._connection.execute(f"DELETE FROM {_ATTEMPT}", (cluster, *old))
