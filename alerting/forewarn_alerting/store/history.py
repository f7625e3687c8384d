"""Recording the history: jobs, node states and kernel events, how far each feed has been read, and pruning."""

import math
import sqlite3
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from forewarn_alerting.store.database import StoreError, Table
from forewarn_alerting.store.outage_merging import add_observed
from forewarn_alerting.store.transitions import add_transition
from forewarn_alerting.store.upserts import upsert_imported, upsert_live
from forewarn_common.slurm.events import Event, KernelEvent
from forewarn_common.slurm.jobs import Job

PRUNED_AT_ONCE = 200
"""Of each table. The event loop waits meanwhile."""
MAX_UNENDED_SECONDS = 365 * 86400
"""After waiting this long, or running this long with no time limit, a job's end is taken to have been missed."""

# Stepping from name to name lets the index find the old rows, with no scan of the others.
_CLUSTERS = """
    WITH RECURSIVE clusters (this) AS (
        SELECT min(cluster) FROM {0}
        UNION ALL SELECT (SELECT min(cluster) FROM {0} WHERE cluster > this) FROM clusters WHERE this IS NOT NULL
    )
"""
_PRUNE_JOBS = f"""
    {_CLUSTERS.format("jobs")}
    SELECT rowid FROM jobs WHERE cluster IN clusters AND end < :t
    UNION ALL SELECT rowid FROM jobs AS job WHERE cluster IN clusters AND end IS NULL AND submit < :t AND (
        coalesce(start + time_limit, coalesce(start, submit) + {MAX_UNENDED_SECONDS}) < :t OR EXISTS (
            SELECT 1 FROM jobs WHERE cluster = job.cluster AND job_id = job.job_id AND submit > job.submit
        )
    )
    LIMIT {PRUNED_AT_ONCE}
"""
_STATE_BEFORE = """
    SELECT state, flags, reason FROM node_states WHERE cluster = ? AND node = ? AND time <= ?
    ORDER BY time DESC LIMIT 1
"""
# An exporter that starts reads each log again. Only a job that was not known before is news.
_ADD_KERNEL_EVENT = f"""
    INSERT INTO kernel_events VALUES (?, ?{", ?" * len(KernelEvent._fields)})
    ON CONFLICT (cluster, node, boot_id, cursor, device) DO UPDATE SET job_id = excluded.job_id WHERE job_id IS NULL
"""
_SET_POSITION = """
    INSERT INTO feeds VALUES (?, ?, ?, NULL)
    ON CONFLICT (exporter) DO UPDATE SET cursor = excluded.cursor, complete_until = excluded.complete_until
"""
_PRUNE_OTHERS = [
    f"DELETE FROM {table} WHERE rowid IN ({start} SELECT rowid FROM {table} WHERE {is_old} LIMIT {PRUNED_AT_ONCE})"
    for table, start, is_old in (
        ("kernel_events", "", "time < ?"),
        ("episodes", "", "ends_at < ?"),
        ("outages", "", "end < ?"),
        ("node_states", _CLUSTERS.format("node_states"), "cluster IN clusters AND time < ?"),
    )
]
_IS_GAP = "exporter = ? AND start = ? AND end = ? AND lost_because IS NULL"


class Position(NamedTuple):
    """How far a feed has been read, by the exporter's clock."""

    cursor: float
    complete_until: float


class Gap(NamedTuple):
    """A span that a feed had forgotten before it was read."""

    exporter: str
    start: float
    end: float


class HistoryTables(Table):
    """Events are written in one transaction with the position that they lead to, so a crash loses none."""

    def position(self, exporter: str) -> Position | None:
        row = self._database.row("SELECT cursor, complete_until FROM feeds WHERE exporter = ?", (exporter,))
        return Position(*row) if row else None

    def abandoned_position(self, in_use: Container[str]) -> Position | None:
        """Return where to go on from when an exporter has moved to another address."""
        rows = list(self._database.rows("SELECT exporter, complete_until FROM feeds ORDER BY complete_until DESC"))
        return next((Position(0, until) for exporter, until in rows if exporter not in in_use), None)

    def recorded_until(self) -> float:
        """Return the history's end by the exporters' clocks, or 0 if there is none or it cannot be read."""
        with suppress(StoreError, TypeError, ValueError):
            return float(self._database.row("SELECT max(complete_until) FROM feeds")[0])
        return 0.0

    def add_live(
        self, exporter: str, cluster: str, events: list[Event], position: Position, gap: tuple[float, float] | None
    ) -> None:
        with self._database.transaction() as connection:
            _add_events(connection, cluster, events)
            connection.execute(_SET_POSITION, (exporter, *position))
            if gap:
                connection.execute("INSERT INTO gaps VALUES (?, ?, ?, NULL)", (exporter, *gap))

    def outages_until(self, exporter: str) -> float:
        """Return the time up to which Slurm's own list of outages has been read through an exporter, or 0."""
        row = self._database.row("SELECT outages_until FROM feeds WHERE exporter = ?", (exporter,))
        return (row and row[0]) or 0.0

    def set_outages_until(self, exporter: str, time: float) -> None:
        with self._database.transaction() as connection:
            connection.execute("UPDATE feeds SET outages_until = ? WHERE exporter = ?", (time, exporter))

    def open_gap(self, exporter: str) -> Gap | None:
        query = "SELECT exporter, start, end FROM gaps WHERE exporter = ? AND lost_because IS NULL ORDER BY start"
        row = self._database.row(query, (exporter,))
        return Gap(*row) if row else None

    def has_open_gap(self) -> bool:
        return self._database.row("SELECT 1 FROM gaps WHERE lost_because IS NULL") is not None

    def add_backfill(self, gap: Gap, cluster: str, events: Sequence[Event], remains_from: float | None) -> None:
        with self._database.transaction() as connection:
            _add_events(connection, cluster, events)
            if remains_from is None:
                connection.execute(f"DELETE FROM gaps WHERE {_IS_GAP}", gap)
            else:
                connection.execute(f"UPDATE gaps SET start = ? WHERE {_IS_GAP}", (remains_from, *gap))

    def give_up(self, gap: Gap, reason: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"UPDATE gaps SET lost_because = ? WHERE {_IS_GAP}", (reason, *gap))

    def gap_seconds(self, exporter: str) -> tuple[float, float]:
        """Return the length of the gaps that are still to be filled, and of those that cannot be."""
        query = "SELECT lost_because IS NOT NULL, total(end - start) FROM gaps WHERE exporter = ? GROUP BY 1"
        seconds = dict(self._database.rows(query, (exporter,)))
        return seconds.get(False, 0.0), seconds.get(True, 0.0)

    def gaps(self) -> list[Gap]:
        """Return those that are still to be filled, and those that cannot be."""
        return list(map(Gap._make, self._database.rows("SELECT exporter, start, end FROM gaps ORDER BY start")))

    def is_backfilling(self, before: float) -> bool:
        query = "SELECT 1 FROM gaps WHERE lost_because IS NULL AND start < ?"
        return self._database.row(query, (before,)) is not None

    def prune(self, before: float) -> bool:
        """Delete some of what is old, and tell whether more is left. A trigger deletes what belongs to a job."""
        with self._database.transaction() as connection:
            jobs = connection.execute(f"DELETE FROM jobs WHERE rowid IN ({_PRUNE_JOBS})", {"t": before}).rowcount
            connection.execute("DELETE FROM gaps WHERE end < ?", (before,))
            connection.execute("DELETE FROM levels WHERE day < ?", (before // 86400,))
            others = [connection.execute(statement, (before,)).rowcount for statement in _PRUNE_OTHERS]
        return PRUNED_AT_ONCE in (jobs, *others)

    def add_imported(self, jobs: list[tuple[str, Job]]) -> tuple[int, int]:
        """Store sacct's records, each with its cluster. Return how many were new, and how many changed a stored one."""
        with self._database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            return upsert_imported(connection, jobs)

    def imported_clusters(self) -> dict[str, str]:
        """Map Slurm's name for each imported cluster to the name that its jobs are stored under."""
        return dict(self._database.rows("SELECT name, stored_as FROM imported_clusters"))

    def add_imported_clusters(self, stored_as: Mapping[str, str]) -> None:
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO imported_clusters VALUES (?, ?)", stored_as.items())

    def live_clusters(self) -> set[str]:
        """Return the clusters that a feed has been recorded from. Only feeds give node states."""
        return set(self._database.clusters_in("node_states"))

    def node_states(self, since: float) -> Iterator[tuple[str, str, float, str, str, str]]:
        """Yield each change's cluster, node, time, state, flags and reason, in the order of time."""
        query = "SELECT cluster, node, time, state, flags, reason FROM node_states WHERE time >= ? ORDER BY time, node"
        return self._database.rows(query, (since,))

    def kernel_events(
        self, since: float = 0, until: float = math.inf, node: str | None = None
    ) -> Iterator[tuple[str, float, KernelEvent]]:
        """Yield the cluster and time of each event from `since` up to and including `until`, in the order of time."""
        of_node, values = ("", ()) if node is None else ("AND node = ?", (node,))
        query = f"""
            SELECT cluster, time, {", ".join(KernelEvent._fields)} FROM kernel_events
            WHERE time BETWEEN ? AND ? {of_node} ORDER BY time, cursor
        """
        for cluster, time, *fields in self._database.rows(query, (since, until, *values)):
            yield cluster, time, KernelEvent(*fields)


def _add_events(connection: sqlite3.Connection, cluster: str, events: Sequence[Event]) -> None:
    upsert_live(connection, cluster, dict.fromkeys((event.job, event.accounted) for event in events if event.job))
    connection.executemany(_ADD_KERNEL_EVENT, [(cluster, each.time, *each.kernel) for each in events if each.kernel])
    for event in events:
        if event.kind == "update" and event.job:
            add_transition(connection, cluster, event.time, event.job)
        if node := event.node:
            key, state = (cluster, node.node, event.time), (node.state, ",".join(node.flags), node.reason)
            add_observed(connection, cluster, event.time, node)
            # An exporter that starts reports every node, changed or not.
            if connection.execute(_STATE_BEFORE, key).fetchone() != state:
                connection.execute("REPLACE INTO node_states VALUES (?, ?, ?, ?, ?, ?)", (*key, *state))
