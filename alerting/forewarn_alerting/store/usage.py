"""How each job used its nodes: a few rows during its run, its samples, and a signature at its end."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from types import MappingProxyType
from typing import Any, NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_ATTEMPT, JOB_FIELDS, LAST_SEEN, LONGEST_RUN, Attempt, cluster_and_user
from forewarn_common.slurm.jobs import Job

STALLS = ("io_stall", "memory_stall", "cpu_stall")
NODE_STATE = ("node_load", "node_free_memory")
"""The nodes' load for each of their CPUs, and the share of memory that is available on the fullest of them."""
USAGE = ("cpu_efficiency", "memory_efficiency", "io_wait", "swapping", "network_share", *STALLS, *NODE_STATE)
MAX_SAMPLED_JOBS = 50_000

UsageRecord = tuple[str, int, int, float, *tuple[float | None, ...]]
"""Cluster, job id, submit time, the time of the record, and a value for each of USAGE."""
Signature = Mapping[str, Mapping[str, float]]
"""The statistics of an ended job's series, by series and then by statistic."""

_TOTALS = {"read_bytes_per_second": "read_bytes", "written_bytes_per_second": "written_bytes"}
# An old SQLite takes 999 values in a query.
_ATTEMPTS_IN_A_QUERY = 300
_USAGE_COLUMNS = f"cluster, job_id, submit, time, {', '.join(USAGE)}"
_SELECT_RECORDS = f"""
    SELECT jobs.cluster, signature, used.time - (
        SELECT min(time) FROM job_usage WHERE cluster = used.cluster AND job_id = used.job_id AND submit = used.submit
    ), {", ".join(USAGE)}, {", ".join(f"jobs.{name}" for name in JOB_FIELDS)}, executables
    FROM jobs LEFT JOIN job_signatures USING (cluster, job_id, submit)
    LEFT JOIN job_usage AS used ON (used.cluster, used.job_id, used.submit) = (jobs.cluster, jobs.job_id, jobs.submit)
    AND used.time = (
        SELECT max(time) FROM job_usage WHERE cluster = jobs.cluster AND job_id = jobs.job_id AND submit = jobs.submit
    )
"""
_IS_RUNNING = "jobs.end IS NULL AND jobs.start IS NOT NULL AND jobs.state != 'PENDING'"
_INSERT_USAGE = f"INSERT INTO job_usage VALUES (?, ?, ?, ?{', ?' * len(USAGE)})"
# Unlike REPLACE, an update writes only the pages that change.
_UPSERT_SUMMARY = """
    INSERT INTO job_summaries VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (cluster, job_id, submit) DO UPDATE SET kept_at = excluded.kept_at, summary = excluded.summary
"""
# A row is replaced when its job ends, so rowids are in the order of the ends.
_DROP_OLDEST_SAMPLES = """
    DELETE FROM job_samples WHERE rowid IN (
        SELECT rowid FROM job_samples AS old WHERE NOT EXISTS (
            SELECT 1 FROM job_summaries WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit
        ) ORDER BY rowid LIMIT max(0, (SELECT count(*) FROM job_samples) - ?)
    )
"""


class Progress(NamedTuple):
    """What one sampling adds for a running attempt."""

    attempt: Attempt
    usage: Sequence[float]
    """A value for each of USAGE. SQLite stores NaN as NULL."""
    replaces_after: int
    """The attempt's rows after this time are deleted."""
    kept_at: int
    """The time of the attempt's last row that stays, which may be this one."""
    summary: bytes


class JobRecord(NamedTuple):
    """A job attempt with what the store has of its series."""

    cluster: str
    job: Job
    usage: Mapping[str, float] = MappingProxyType({})
    """Those of USAGE that are known, from the attempt's latest row."""
    signature: Signature = MappingProxyType({})
    sampled_seconds: int = 0
    """From its first sample to its last."""

    def statistic(self, series: str, name: str = "mean") -> float | None:
        return self.signature.get(series, {}).get(name)


class SignedJob(NamedTuple):
    """An attempt that has a signature."""

    attempt: Attempt
    start: int
    names: list[str]
    """The job's name, and then its executables."""
    signature: Signature


class UsageTables(Table):
    """`job_summaries` holds what is known of the running jobs, until each gets its row in `job_signatures`."""

    def advance(self, time: int, jobs: Iterable[Progress]) -> None:
        with self._database.transaction() as connection:
            for attempt, usage, replaces_after, kept_at, summary in jobs:
                connection.execute(f"DELETE FROM job_usage WHERE {IS_ATTEMPT} AND time > ?", (*attempt, replaces_after))
                connection.execute(_INSERT_USAGE, (*attempt, time, *usage))
                connection.execute(_UPSERT_SUMMARY, (*attempt, kept_at, summary))

    def keep_samples(self, samples: Iterable[tuple[Attempt, bytes]]) -> None:
        replace = f"REPLACE INTO job_samples SELECT cluster, job_id, submit, ? FROM jobs WHERE {IS_ATTEMPT}"
        with self._database.transaction() as connection:
            for attempt, raw in samples:
                connection.execute(replace, (raw, *attempt))

    def finish(self, ended: Iterable[Attempt], signatures: Iterable[tuple[Attempt, Mapping[str, object]]]) -> None:
        """Replace the summaries of ended attempts with signatures. One that has been pruned meanwhile gets none."""
        with self._database.transaction() as connection:
            connection.executemany(
                f"REPLACE INTO job_signatures SELECT cluster, job_id, submit, ? FROM jobs WHERE {IS_ATTEMPT}",
                ((json.dumps(signature, separators=(",", ":")), *attempt) for attempt, signature in signatures),
            )
            connection.executemany(f"DELETE FROM job_summaries WHERE {IS_ATTEMPT}", ended)

    def drop_oldest_samples(self) -> None:
        with self._database.transaction() as connection:
            connection.execute(_DROP_OLDEST_SAMPLES, (MAX_SAMPLED_JOBS,))

    def summaries(self) -> Iterator[tuple[Attempt, int, bytes]]:
        """Yield each running attempt with its `kept_at` and its summary."""
        query = "SELECT cluster, job_id, submit, kept_at, summary FROM job_summaries"
        for cluster, job_id, submit, kept_at, summary in self._database.rows(query):
            yield (cluster, job_id, submit), kept_at, summary

    def summaries_of(self, attempts: Iterable[Attempt]) -> Iterator[tuple[Attempt, int, bytes]]:
        for attempt in attempts:
            if row := self._database.row(f"SELECT kept_at, summary FROM job_summaries WHERE {IS_ATTEMPT}", attempt):
                yield attempt, row[0], row[1]

    def unfinished(self) -> list[Attempt]:
        """Return the attempts that have a summary."""
        return list(self._database.rows("SELECT cluster, job_id, submit FROM job_summaries"))

    def last_begun_at(self) -> int:
        """Return a time at which the job that was last to get a summary was sampled, or 0."""
        row = self._database.row("SELECT kept_at FROM job_summaries ORDER BY rowid DESC LIMIT 1")
        return int(row[0]) if row else 0

    def summary(self, attempt: Attempt) -> bytes:
        row = self._database.row(f"SELECT summary FROM job_summaries WHERE {IS_ATTEMPT}", attempt)
        return bytes(row[0]) if row else b""

    def samples(self, attempt: Attempt) -> bytes:
        row = self._database.row(f"SELECT samples FROM job_samples WHERE {IS_ATTEMPT}", attempt)
        return bytes(row[0]) if row else b""

    def finished(self) -> Iterator[tuple[Attempt, int, str, bytes]]:
        """Yield the end, state and samples of each ended attempt that has samples, the newest first."""
        query = """
            SELECT cluster, job_id, submit, end, state, samples
            FROM job_samples CROSS JOIN jobs USING (cluster, job_id, submit)
            WHERE end IS NOT NULL ORDER BY job_samples.rowid DESC
        """
        for cluster, job_id, submit, end, state, samples in self._database.rows(query):
            yield (cluster, job_id, submit), end, state, samples

    def all_rows(self, submitted_after: float = -math.inf) -> Iterator[UsageRecord]:
        return self._database.rows(f"SELECT {_USAGE_COLUMNS} FROM job_usage WHERE submit > ?", (submitted_after,))

    def last_rows(self, cluster: str, attempts: Iterable[tuple[int, int, float]]) -> Iterator[UsageRecord]:
        """Yield the last row of each attempt, which is given as a job id, a submit time and an end."""
        remaining = iter(attempts if self._database.row("SELECT 1 FROM job_usage LIMIT 1") else ())
        while some := list(islice(remaining, _ATTEMPTS_IN_A_QUERY)):
            query = f"""
                WITH wanted (its_id, its_submit, its_end) AS (VALUES {", ".join(["(?, ?, ?)"] * len(some))})
                SELECT {_USAGE_COLUMNS} FROM wanted CROSS JOIN job_usage
                WHERE cluster = ? AND job_id = its_id AND submit = its_submit AND time = (
                    SELECT max(time) FROM job_usage
                    WHERE cluster = ? AND job_id = its_id AND submit = its_submit AND time <= its_end
                )
            """
            yield from self._database.rows(query, [*chain.from_iterable(some), cluster, cluster])

    def has_signatures(self, count: int) -> bool:
        return self._database.row("SELECT 1 FROM job_signatures LIMIT 1 OFFSET ?", (count - 1,)) is not None

    def signature(self, attempt: Attempt) -> Signature:
        row = self._database.row(f"SELECT signature FROM job_signatures WHERE {IS_ATTEMPT}", attempt)
        return json.loads(row[0]) if row else {}

    def last_signed_jobs(self, count: int) -> Iterator[SignedJob]:
        """Yield the newest first."""
        query = """
            SELECT cluster, job_id, submit, coalesce(start, submit), name, executables, signature
            FROM job_signatures CROSS JOIN jobs USING (cluster, job_id, submit)
            ORDER BY job_signatures.rowid DESC LIMIT ?
        """
        for cluster, job_id, submit, start, name, executables, signature in self._database.rows(query, (count,)):
            yield SignedJob((cluster, job_id, submit), start, [name, *json.loads(executables)], json.loads(signature))

    def last_signatures(self, since: float, count: int) -> Iterator[tuple[str, Signature]]:
        """Yield the state and signature of the attempts with any event since then, the newest first."""
        query = f"""
            SELECT state, signature FROM jobs JOIN job_signatures USING (cluster, job_id, submit)
            WHERE {LAST_SEEN} >= ? ORDER BY job_signatures.rowid DESC LIMIT ?
        """
        for state, signature in self._database.rows(query, (since, count)):
            yield state, json.loads(signature)

    def last_means(self, cluster: str, series: Iterable[str], count: int, user: str | None = None) -> list[Any]:
        """Of the last jobs to end, return the id, submit time, state, user and series' means of those with any usage.

        Where a job has no series of its reads or writes, their means come from sacct's totals.
        """
        whose, values = cluster_and_user(cluster, user)
        means = ", ".join(
            f"coalesce(json_extract(signature, '$.{name}.mean'), "
            f"1.0 * {_TOTALS.get(name, 'NULL')} / coalesce(elapsed, end - start))"
            for name in series
        )
        query = f"""
            SELECT job_id, submit, state, user, {means}
            FROM (SELECT * FROM jobs WHERE {whose} AND end IS NOT NULL ORDER BY end DESC LIMIT ?)
            LEFT JOIN job_signatures USING (cluster, job_id, submit)
            WHERE signature IS NOT NULL OR written_bytes IS NOT NULL ORDER BY end DESC
        """
        return list(self._database.rows(query, (*values, count)))

    def records_of_job(self, cluster: str, job_id: int, user: str | None = None) -> Iterator[JobRecord]:
        """Yield the attempts of an id, and those of the array or heterogeneous job that goes by it."""
        whose, values = ("1", []) if user is None else ("jobs.user = ?", [user])
        for column in ("job_id", "array_job_id", "het_job_id"):
            yield from self._records(f"jobs.cluster = ? AND jobs.{column} = ? AND {whose}", [cluster, job_id, *values])

    def records_of(self, cluster: str, jobs: Iterable[Job]) -> list[JobRecord]:
        """Add what is known of their series to these attempts, keeping their order."""
        where = "jobs.cluster = ? AND jobs.job_id = ? AND jobs.submit = ?"
        return [record for job in jobs for record in self._records(where, [cluster, *job.key])]

    def last_sampled(self, cluster: str, partition: str, count: int) -> Iterator[JobRecord]:
        """Of a cluster's last attempts to end, yield those of one partition that have a signature."""
        last = "SELECT cluster, job_id, submit FROM jobs WHERE cluster = ? AND end > 0 ORDER BY end DESC LIMIT ?"
        where = f"(jobs.cluster, jobs.job_id, jobs.submit) IN ({last}) AND jobs.partition = ? AND signature IS NOT NULL"
        return self._records(where, [cluster, count, partition])

    def records_ended_since(self, since: float) -> Iterator[JobRecord]:
        return self._records("jobs.end >= ?", [since])

    def last_records(self, cluster: str, user: str, since: float, until: float, count: int) -> Iterator[JobRecord]:
        """Yield the user's last attempts to end within a span."""
        last = """
            SELECT cluster, job_id, submit FROM jobs WHERE cluster = ? AND user = ? AND end BETWEEN ? AND ?
            ORDER BY end DESC LIMIT ?
        """
        where = f"(jobs.cluster, jobs.job_id, jobs.submit) IN ({last})"
        return self._records(where, [cluster, user, since, until, count])

    def records_running_or_ended_since(
        self, since: float, accounts: Collection[str] | None = None, users: Collection[str] | None = None
    ) -> Iterator[JobRecord]:
        """With `accounts` or `users`, yield only their jobs. An account's name may be in any case."""
        where = f"(jobs.end >= ? OR {_IS_RUNNING})"
        if accounts is not None:
            where += f" AND jobs.account COLLATE NOCASE IN ({', '.join('?' * len(accounts))})"
        if users is not None:  # A group can have more members than a query can have values.
            self._database.connected().create_function("is_wanted", 1, users.__contains__)
            where += " AND is_wanted(jobs.user)"
        return self._records(where, [since, *(accounts or ())])

    def running_records(self, cluster: str) -> Iterator[JobRecord]:
        return self._unordered(f"jobs.cluster = ? AND {_IS_RUNNING}", [cluster])

    def ended_records(self, cluster: str, since: float, until: float) -> Iterator[JobRecord]:
        """Yield the ended attempts that ran at any time in a span, or ended in it. It reads little besides."""
        where = f"jobs.cluster = ? AND jobs.end BETWEEN ? AND ? + {LONGEST_RUN} AND coalesce(jobs.start, jobs.end) <= ?"
        return self._unordered(where, [cluster, since, until, cluster, until])

    def _records(self, where: str, values: Sequence[object]) -> Iterator[JobRecord]:
        return self._unordered(f"{where} ORDER BY jobs.submit, jobs.job_id", values)

    def _unordered(self, clauses: str, values: Sequence[object]) -> Iterator[JobRecord]:
        query = f"{_SELECT_RECORDS} WHERE {clauses}"
        for cluster, signature, seconds, *rest, programs in self._database.rows(query, values):
            used, fields = rest[: len(USAGE)], rest[len(USAGE) :]
            usage = {name: value for name, value in zip(USAGE, used, strict=True) if value is not None}
            job = Job._make((*fields, () if programs == "[]" else tuple(json.loads(programs))))
            yield JobRecord(cluster, job, usage, json.loads(signature) if signature else {}, seconds or 0)
