"""Job attempts and node states on disk, with how far each feed has been read."""

import json
import sqlite3
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from forewarn_alerting.store.matching import Matcher
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.steps import NO_TOTALS

PRUNED_AT_ONCE = 10_000
LONGEST_UNENDED = 365 * 86400
"""How long a job is taken to wait, or to run with no time limit, before its end is taken to have been missed."""

_COLUMNS = ", ".join(Job._fields)
_VALUES = (*Job._fields[2:], "certainty")
_REQUEST_OF = {"cpus": "requested_cpus", "memory_bytes": "requested_memory_bytes", "node_count": "requested_nodes"}
_TOLD_BY_SOME = ("suspended", "het_job_id", "het_job_offset", "executables")
_FROM_STEPS = ("cpu_seconds", "max_rss_bytes", *NO_TOTALS)


def _upsert(merged: Mapping[str, str]) -> str:
    """Records may come twice and in any order. One only ever gives way to another that is at least as sure."""
    values = (
        # The request is known only from some records, and these need not be the surest.
        f"CASE WHEN excluded.certainty >= certainty THEN {merged[name]} ELSE "
        + (f"coalesce({name}, excluded.{name}) END" if name in _REQUEST_OF.values() else f"{name} END")
        for name in _VALUES
    )
    old, new = ", ".join(_VALUES), ", ".join(values)
    return f"""
        INSERT INTO jobs (cluster, {_COLUMNS}, certainty) VALUES (?, {"?, " * len(Job._fields)}?)
        ON CONFLICT (cluster, job_id, submit) DO UPDATE SET ({old}) = ({new}) WHERE ({old}) IS NOT ({new})
    """


def _if_known(name: str) -> str:
    unknown = {"gpus": "0", "executables": "'[]'"}.get(name, "''")
    return f"coalesce(nullif(excluded.{name}, {unknown}), {name})"


def _unless_outdated(name: str, merged: str) -> str:
    """What a job had used while it ran says nothing once it has ended."""
    return f"CASE WHEN end IS NULL AND excluded.end IS NOT NULL THEN excluded.{name} ELSE {merged} END"


_ELAPSED = {"elapsed": _unless_outdated("elapsed", _if_known("elapsed"))}
_UPSERT_LIVE = _upsert(
    {name: f"excluded.{name}" for name in _VALUES}
    | {name: _if_known(name) for name in (*_REQUEST_OF.values(), *_TOLD_BY_SOME)}
    | _ELAPSED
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
)
# Stepping from name to name lets the index find the old jobs, with no scan of the others.
_PRUNE_JOBS = f"""
    WITH RECURSIVE clusters (this) AS (
        SELECT min(cluster) FROM jobs
        UNION ALL SELECT (SELECT min(cluster) FROM jobs WHERE cluster > this) FROM clusters WHERE this IS NOT NULL
    )
    SELECT rowid FROM jobs WHERE cluster IN clusters AND end < :t
    UNION ALL SELECT rowid FROM jobs AS job WHERE cluster IN clusters AND end IS NULL AND submit < :t AND (
        coalesce(start + time_limit, coalesce(start, submit) + {LONGEST_UNENDED}) < :t OR EXISTS (
            SELECT 1 FROM jobs WHERE cluster = job.cluster AND job_id = job.job_id AND submit > job.submit
        )
    )
    LIMIT {PRUNED_AT_ONCE}
"""
_STATE_BEFORE = """
    SELECT state, flags, reason FROM node_states WHERE cluster = ? AND node = ? AND time <= ?
    ORDER BY time DESC LIMIT 1
"""


class Position(NamedTuple):
    cursor: float
    complete_until: float


class Gap(NamedTuple):
    row: int
    start: float
    end: float


class HistoryTables:
    """Events are written together with the position they bring the reader to, so a crash loses none."""

    def __init__(self, database: sqlite3.Connection, doubtful_lead: Callable[[], float] = float) -> None:
        self._database, self._doubtful_lead = database, doubtful_lead

    def position(self, exporter: str) -> Position | None:
        row = self._database.execute(
            "SELECT cursor, complete_until FROM feeds WHERE exporter = ?", (exporter,)
        ).fetchone()
        return Position(*row) if row else None

    def abandoned_position(self, in_use: Container[str]) -> Position | None:
        """Give where to go on from when an exporter has moved to another address."""
        rows = self._database.execute("SELECT exporter, complete_until FROM feeds ORDER BY complete_until DESC")
        return next((Position(0, until) for exporter, until in rows.fetchall() if exporter not in in_use), None)

    def recorded_until(self) -> float:
        """By the exporters' clocks. It is 0 if nothing has been recorded, or that cannot be read."""
        with suppress(sqlite3.Error, TypeError, ValueError):
            return float(self._database.execute("SELECT max(complete_until) FROM feeds").fetchone()[0])
        return 0.0

    def add_live(
        self, exporter: str, cluster: str, events: list[Event], position: Position, gap: tuple[float, float] | None
    ) -> None:
        with self._database:
            self._add(cluster, events)
            self._database.execute("REPLACE INTO feeds VALUES (?, ?, ?)", (exporter, *position))
            if gap:
                self._database.execute("INSERT INTO gaps VALUES (?, ?, ?, NULL)", (exporter, *gap))

    def open_gap(self, exporter: str) -> Gap | None:
        query = "SELECT rowid, start, end FROM gaps WHERE exporter = ? AND lost_because IS NULL ORDER BY start"
        row = self._database.execute(query, (exporter,)).fetchone()
        return Gap(*row) if row else None

    def add_backfill(self, gap: Gap, cluster: str, events: list[Event], remains_from: float | None) -> None:
        with self._database:
            self._add(cluster, events)
            if remains_from is None:
                self._database.execute("DELETE FROM gaps WHERE rowid = ?", (gap.row,))
            else:
                self._database.execute("UPDATE gaps SET start = ? WHERE rowid = ?", (remains_from, gap.row))

    def give_up(self, gap: Gap, reason: str) -> None:
        with self._database:
            self._database.execute("UPDATE gaps SET lost_because = ? WHERE rowid = ?", (reason, gap.row))

    def gap_seconds(self, exporter: str) -> tuple[float, float]:
        """Give the length of the gaps that are still to be filled, and of those that cannot be."""
        query = "SELECT lost_because IS NOT NULL, total(end - start) FROM gaps WHERE exporter = ? GROUP BY 1"
        seconds = dict(self._database.execute(query, (exporter,)))
        return seconds.get(False, 0.0), seconds.get(True, 0.0)

    def prune(self, before: float) -> bool:
        """Delete a share of what is old, and tell whether more is left. A trigger deletes what belongs to a job."""
        before -= self._doubtful_lead()
        with self._database:
            jobs = self._database.execute(f"DELETE FROM jobs WHERE rowid IN ({_PRUNE_JOBS})", {"t": before}).rowcount
            self._database.execute("DELETE FROM node_states WHERE time < ?", (before,))
            self._database.execute("DELETE FROM gaps WHERE end < ?", (before,))
        return jobs == PRUNED_AT_ONCE

    def add_imported(self, jobs: list[tuple[str, Job]]) -> tuple[int, int]:
        """Store sacct's records, each with its cluster. Give how many were new, and how many changed a stored one."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            matcher = Matcher(self._database)
            rows = [_row(cluster, matcher.matched(cluster, job), True) for cluster, job in jobs]
            before = self._last_row()
            written = self._database.executemany(_UPSERT_IMPORTED, rows).rowcount
            new = self._last_row() - before
        return new, written - new

    def _last_row(self) -> int:
        return self._database.execute("SELECT max(rowid) FROM jobs").fetchone()[0] or 0

    def _add(self, cluster: str, events: list[Event]) -> None:
        jobs = dict.fromkeys((event.job, event.accounted) for event in events if event.job)
        matcher = Matcher(self._database)
        rows = [_row(cluster, matcher.matched(cluster, job), accounted) for job, accounted in jobs]
        self._database.executemany(_UPSERT_LIVE, rows)
        for event in events:
            if event.node:
                self._add_node_state(cluster, event.time, event.node)

    def _add_node_state(self, cluster: str, time: float, node: NodeState) -> None:
        state = node.state, ",".join(node.flags), node.reason
        # An exporter that starts tells of every node, changed or not.
        if self._database.execute(_STATE_BEFORE, (cluster, node.node, time)).fetchone() != state:
            self._database.execute(
                "REPLACE INTO node_states VALUES (?, ?, ?, ?, ?, ?)", (cluster, node.node, time, *state)
            )


def _row(cluster: str, job: Job, accounted: bool) -> tuple[object, ...]:
    return cluster, *job[:-1], json.dumps(job.executables) if job.executables else "[]", _certainty(job, accounted)


def _certainty(job: Job, accounted: bool) -> int:
    """Rank a record: 0 submitted, 1 started, 2 ended by squeue's word, 3 by sacct's."""
    return 2 + accounted if job.end else int(job.start is not None)


def stored_jobs(database: sqlite3.Connection) -> Iterator[tuple[str, Job]]:
    """Give every attempt with its cluster, in the order of submission."""
    for cluster, *fields, executables in database.execute(
        f"SELECT cluster, {_COLUMNS} FROM jobs ORDER BY submit, job_id"
    ):
        yield cluster, Job._make((*fields, tuple(json.loads(executables))))
