"""Reading only when, where and how jobs ran, for the search for incidents.

The indexes hold all of these columns, which makes a row about ten times cheaper to read than a whole `Job`.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_alerting.store.jobs import IS_WIDE, ran_between


class WideJob(NamedTuple):
    """An attempt on several nodes."""

    start: int | None
    end: int | None
    state: str
    user: str
    nodes: str
    job_id: int
    submit: int


_SELECT_WIDE = f"SELECT {', '.join(WideJob._fields)} FROM jobs WHERE cluster = ? AND {IS_WIDE}"


class OutlineQueries(Table):
    def failed(self, cluster: str, since: float, until: float) -> Iterator[tuple[str, int, int]]:
        """Yield the nodes, id and end of each attempt that ended as FAILED within a span."""
        query = "SELECT nodes, job_id, end FROM jobs WHERE cluster = ? AND state = 'FAILED' AND end BETWEEN ? AND ?"
        return self._database.rows(query, (cluster, since, until))

    def alone_on(
        self, cluster: str, node: str, since: float, until: float
    ) -> Iterator[tuple[int, int | None, str, str]]:
        """Yield the start, end, state and user of each attempt that ran on only this node at any time in a span."""
        for clauses, values in ran_between(cluster, since, until):
            query = f"SELECT start, end, state, user FROM jobs WHERE cluster = ? AND nodes = ? AND {clauses}"
            yield from self._database.rows(query, (cluster, node, *values))

    def wide_started(self, cluster: str, since: float, until: float) -> Iterator[WideJob]:
        for clauses, values in ran_between(cluster, since, until):
            query = f"{_SELECT_WIDE} AND {clauses} AND start >= ?"
            yield from map(WideJob._make, self._database.rows(query, (cluster, *values, since)))

    def wide_ended_as(self, cluster: str, states: Collection[str], since: float, until: float) -> Iterator[WideJob]:
        query = f"{_SELECT_WIDE} AND end BETWEEN ? AND ? AND state IN ({', '.join('?' * len(states))})"
        return map(WideJob._make, self._database.rows(query, (cluster, since, until, *states)))
