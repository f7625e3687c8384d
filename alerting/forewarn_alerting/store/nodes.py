"""Queries about nodes, which draw on several tables."""

import math

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import JOB_COLUMNS, MAY_BE_HIT
from forewarn_common.slurm.events import NodeState
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import LOST, Job

# By table, the column that says when a row became known.
_TIMES = {"node_states": "time", "outages": "start", "kernel_events": "time", "episodes": "fired_at"}


class NodeQueries(Table):
    def names(self, cluster: str, until: float = math.inf) -> set[str]:
        """Return every node that the store had heard of by then."""
        query = " UNION ".join(
            f"SELECT node FROM {table} WHERE cluster = ?1 AND {_TIMES[table]} <= ?2" for table in _TIMES
        )
        names = {node for (node,) in self._database.rows(query, (cluster, until))}
        # Stepping from list to list in the index spares reading the jobs that had ended.
        query = """
            WITH RECURSIVE lists (this) AS (
                SELECT min(nodes) FROM jobs WHERE cluster = ?1 UNION ALL
                SELECT (SELECT min(nodes) FROM jobs WHERE cluster = ?1 AND nodes > this) FROM lists WHERE this NOTNULL
            )
            SELECT this FROM lists WHERE EXISTS (SELECT 1 FROM jobs WHERE cluster = ?1 AND nodes = this AND end <= ?2)
            UNION SELECT nodes FROM jobs WHERE cluster = ?1 AND end > ?2 AND start <= ?2
            UNION SELECT nodes FROM jobs WHERE cluster = ?1 AND end IS NULL AND start <= ?2
        """
        for (nodes,) in self._database.rows(query, (cluster, until)):
            names.update(hosts_in(nodes))
        return names - {""}

    def with_states(self, cluster: str) -> set[str]:
        """Return the nodes that have a state or an outage on record. Unlike `names`, it reads no job."""
        query = "SELECT DISTINCT node FROM outages WHERE cluster = ?"
        names, node = {node for (node,) in self._database.rows(query, (cluster,))}, ""
        # Step through the index, since each node has a row for every change of its state.
        query = "SELECT min(node) FROM node_states WHERE cluster = ? AND node > ?"
        while node := self._database.row(query, (cluster, node))[0]:
            names.add(node)
        return names

    def has(self, cluster: str, node: str) -> bool:
        """Tell quickly whether a node is known. Only `names` finds one that is just in jobs on several nodes."""
        places = [*((table, "node") for table in _TIMES), ("jobs", "nodes")]
        query = " UNION ALL ".join(f"SELECT 1 FROM {table} WHERE cluster = ?1 AND {key} = ?2" for table, key in places)
        return hosts_in(node) == (node,) and self._database.row(query, (cluster, node)) is not None

    def state_at(self, cluster: str, node: str, time: float) -> tuple[float, NodeState] | None:
        """Return the last state that the feed gave for a node by then, and when it was first seen."""
        query = """
            SELECT time, state, flags, reason FROM node_states WHERE cluster = ? AND node = ? AND time <= ?
            ORDER BY time DESC LIMIT 1
        """
        if row := self._database.row(query, (cluster, node, time)):
            since, state, flags, reason = row
            return since, NodeState(node, state, tuple(filter(None, flags.split(","))), reason)
        return None

    def killed_jobs(self, cluster: str, until: float) -> list[Job]:
        """Return the attempts whose failure was known by then to be the cluster's, in the order of their ends."""
        query = f"""
            SELECT {JOB_COLUMNS} FROM jobs WHERE cluster = ?1 AND end <= ?2 AND {MAY_BE_HIT}
            AND (state IN {LOST} OR blamed_at <= ?2) ORDER BY end, job_id
        """
        return [Job(*row) for row in self._database.rows(query, (cluster, until))]

    def first_recorded(self, cluster: str) -> float | None:
        """Return the time from which nodes' outages are known, or None if they never were."""
        query = """
            SELECT min(time) FROM (
                SELECT min(time) AS time FROM node_states WHERE cluster = ?1
                UNION ALL SELECT min(start) FROM outages WHERE cluster = ?1
            )
        """
        first: float | None = self._database.row(query, (cluster,))[0]
        return first

    def last_recorded(self, cluster: str) -> float | None:
        """Return the time of the last thing that is known to have happened in a cluster."""
        # A job is blamed a little after its end. Each plus makes SQLite go by the index of times, from its end.
        query = """
            SELECT max(time) FROM (
                SELECT max(max(end, coalesce(blamed_at, 0))) AS time FROM jobs WHERE cluster = ?1
                    AND end >= (SELECT max(end) FROM jobs WHERE cluster = ?1) - 86400
                UNION ALL SELECT max(start) FROM jobs WHERE cluster = ?1 AND end IS NULL
                UNION ALL SELECT max(start) FROM outages WHERE cluster = ?1
                UNION ALL SELECT max(end) FROM outages WHERE +cluster = ?1
                UNION ALL SELECT max(fired_at) FROM episodes WHERE +cluster = ?1 AND ends_at IS NULL
                UNION ALL SELECT max(ends_at) FROM episodes WHERE +cluster = ?1
                UNION ALL SELECT max(time) FROM kernel_events WHERE +cluster = ?1
                UNION ALL SELECT max(complete_until) FROM feeds
            )
        """
        last: float | None = self._database.row(query, (cluster,))[0]
        return last
