"""Job attempts and node states on disk, with how far each feed has been read."""

import json
import sqlite3
from collections.abc import Container, Iterator
from typing import NamedTuple

from forewarn_common.events import Event, NodeState
from forewarn_common.jobs import Job

_COLUMNS = ", ".join(Job._fields)
_REPLACED = ", ".join(f"{name} = excluded.{name}" for name in (*Job._fields[2:-1], "certainty"))
# Events may come twice and in any order. A record only ever gives way to one that is at least as sure.
_UPSERT_JOB = f"""
    INSERT INTO jobs (cluster, {_COLUMNS}, certainty) VALUES (?, {"?, " * len(Job._fields)}?)
    ON CONFLICT (cluster, job_id, submit) DO UPDATE SET {_REPLACED},
        executables = CASE excluded.executables WHEN '[]' THEN executables ELSE excluded.executables END
    WHERE excluded.certainty >= certainty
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

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def position(self, exporter: str) -> Position | None:
        row = self._database.execute(
            "SELECT cursor, complete_until FROM feeds WHERE exporter = ?", (exporter,)
        ).fetchone()
        return Position(*row) if row else None

    def abandoned_position(self, in_use: Container[str]) -> Position | None:
        """Give where to go on from when an exporter has moved to another address."""
        rows = self._database.execute("SELECT exporter, complete_until FROM feeds ORDER BY complete_until DESC")
        return next((Position(0, until) for exporter, until in rows.fetchall() if exporter not in in_use), None)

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

    def prune(self, before: float) -> None:
        with self._database:
            self._database.execute("DELETE FROM jobs WHERE end < :t OR (end IS NULL AND submit < :t)", {"t": before})
            self._database.execute("DELETE FROM node_states WHERE time < ?", (before,))
            self._database.execute("DELETE FROM gaps WHERE end < ?", (before,))

    def _add(self, cluster: str, events: list[Event]) -> None:
        jobs = dict.fromkeys((event.job, event.accounted) for event in events if event.job)
        self._database.executemany(
            _UPSERT_JOB,
            ((cluster, *job[:-1], json.dumps(job.executables), _certainty(job, accounted)) for job, accounted in jobs),
        )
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


def _certainty(job: Job, accounted: bool) -> int:
    """Rank a record: 0 submitted, 1 started, 2 ended by squeue's word, 3 by sacct's."""
    return 2 + accounted if job.end else int(job.start is not None)


def stored_jobs(database: sqlite3.Connection) -> Iterator[tuple[str, Job]]:
    """Give every attempt with its cluster, in the order of submission."""
    for cluster, *fields, executables in database.execute(
        f"SELECT cluster, {_COLUMNS} FROM jobs ORDER BY submit, job_id"
    ):
        yield cluster, Job._make((*fields, tuple(json.loads(executables))))
