"""Reading job attempts, and the risks that they were given. `history.py` writes the attempts."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from itertools import starmap
from typing import Literal, NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import LOST, Job

Attempt = tuple[str, int, int]
"""The key of a job attempt: cluster, job id and submit time."""
JobEvent = Literal["submit", "start", "end"]

JOB_FIELDS = tuple(name for name in Job._fields if name != "executables")
"""The fields that most queries read. `executables` is Job's last field, and would have to be decoded."""
JOB_COLUMNS = ", ".join(JOB_FIELDS)
IS_ATTEMPT = "cluster = ? AND job_id = ? AND submit = ?"
LAST_SEEN = "coalesce(end, start, submit)"
# If the end of an attempt was missed, a later one of the same job shows that it is over. Ids also wrap around.
IS_LATEST = """NOT EXISTS (
    SELECT 1 FROM jobs WHERE cluster = job.cluster AND job_id = job.job_id AND submit > job.submit
)"""
# A job whose end was missed counts as running until an hour after its limit, or after 30 days.
LATEST_END = "start + coalesce(time_limit, 30 * 86400) + 3600"
# These three are the conditions of partial indexes.
MAY_BE_HIT = "(state = 'NODE_FAIL' OR state = 'BOOT_FAIL' OR blamed_at IS NOT NULL OR failed_node IS NOT NULL)"
IS_WIDE = "nodes GLOB '*[,[]*'"
_IS_LONG = "end - start > 86400"
# The indexes go by the end, which lies at most this long after a job's start. It takes the cluster.
LONGEST_RUN = f"""coalesce((
    SELECT end - start FROM jobs WHERE cluster = ? AND {_IS_LONG} ORDER BY end - start DESC LIMIT 1
), 86400)"""
_IS_VICTIM = f"(blamed_at IS NOT NULL OR state IN {LOST})"
_LAST_RUN = "end >= ? AND end < ? AND start IS NOT NULL ORDER BY end DESC, job_id DESC, submit DESC LIMIT ?"
_RUNNING_COLUMNS = "cluster, job_id, submit, start, cpus, max(coalesce(node_count, 1), 1), nodes"
_EARLIER_ATTEMPTS = "jobs WHERE cluster = job.cluster AND job_id = job.job_id AND submit < job.submit"
# An event in the same second as an earlier event of its job comes after the others of that second.
_EVENT_ORDERS = {"submit": "submit", "start": "start, start IN (submit)", "end": "end, end IN (submit, start)"}
# An old SQLite takes 999 values in a query.
_MAX_NODES_IN_SQL = 200


class Running(NamedTuple):
    """What the sampler needs to know of a running attempt."""

    cluster: str
    job_id: int
    submit: int
    start: int
    cpus: int | None
    node_count: int
    nodes: str
    requeued_at: int
    """When the job's last attempt before this one ended, or 0."""

    @property
    def attempt(self) -> Attempt:
        return self.cluster, self.job_id, self.submit


class PastJob(NamedTuple):
    running: Running
    end: int
    name: str


class JobFilter(NamedTuple):
    """Which attempts to list. A field that is None lets all through."""

    users: Collection[str] | None = None
    nodes: Collection[str] | None = None
    """In any letter case."""
    states: Collection[str] | None = None
    since: float | None = None
    until: float | None = None
    """An attempt that never started counts from its submission."""


class JobTable(Table):
    """Methods that span clusters yield each job with its cluster. With `user`, no other user's job is found."""

    def clusters(self) -> list[str]:
        return list(self._database.clusters_in("jobs"))

    def users(self) -> list[str]:
        return [user for (user,) in self._database.rows("SELECT DISTINCT user FROM jobs")]

    def has_ended_jobs(self, count: int) -> bool:
        query = "SELECT 1 FROM jobs WHERE end IS NOT NULL LIMIT 1 OFFSET ?"
        return self._database.row(query, (count - 1,)) is not None

    def last_end(self) -> int:
        return max((self.first_and_last_end(cluster)[1] or 0 for cluster in self.clusters()), default=0)

    def time_span(self, cluster: str) -> tuple[int, int]:
        """Return a cluster's first end and last submission. A few jobs wait for months, so those do not begin it."""
        query = "SELECT coalesce(min(end), min(submit)), max(submit) FROM jobs WHERE cluster = ?"
        first, last = self._database.row(query, (cluster,))
        return first, last

    def first_and_last_end(self, cluster: str) -> tuple[int | None, int | None]:
        first, last = (
            self._database.row(f"SELECT {which}(end) FROM jobs WHERE cluster = ?", (cluster,))[0]
            for which in ("min", "max")
        )
        return first, last

    def last_submission(self, cluster: str) -> tuple[int, int]:
        """Of the attempts that have ended, return the last submit time, and how many ended after it."""
        # No index has the submit time, but whatever was submitted after a job also ended after that.
        query = """
            SELECT coalesce(max(submit), 0) FROM jobs WHERE cluster = ?1
            AND end >= (SELECT submit FROM jobs WHERE cluster = ?1 AND end IS NOT NULL ORDER BY end DESC LIMIT 1)
        """
        (last,) = self._database.row(query, (cluster,))
        return last, self._database.row("SELECT count(*) FROM jobs WHERE cluster = ? AND end > ?", (cluster, last))[0]

    def largest_requests(self, cluster: str, partition: str) -> tuple[int, int, float]:
        """Return how many recent jobs ran in a partition, their most memory per node, and their longest time limit."""
        query = """
            SELECT count(*), max(memory_bytes / coalesce(node_count, 1)), max(time_limit) FROM (
                SELECT partition, start, memory_bytes, node_count, time_limit FROM jobs
                WHERE cluster = ? AND end IS NOT NULL ORDER BY end DESC LIMIT 50000
            ) WHERE partition = ? AND start IS NOT NULL
        """
        count, memory, time_limit = self._database.row(query, (cluster, partition))
        return count, memory or 0, time_limit or 0

    def with_executables(self, wanted: JobFilter = JobFilter()) -> Iterator[tuple[str, Job]]:  # noqa: B008
        """Yield attempts in full, in the order of submission."""
        nodes = {node.lower() for node in wanted.nodes or ()}
        clauses, values = _conditions(wanted, nodes)
        selects = [f"SELECT cluster, {JOB_COLUMNS}, executables FROM jobs WHERE {' AND '.join(clauses) or 1}"]
        if wanted.users is not None or wanted.since is not None:  # Every index begins with the cluster.
            clusters = self.clusters()
            selects, values = [f"{selects[0]} AND {_one_of('cluster', clusters)}"], [*values, *clusters]
        if wanted.since is not None:  # As two queries, each can use an index.
            selects = [f"{selects[0]} AND end IS NULL", f"{selects[0]} AND end >= ?"]
            values = [*values, *values, wanted.since]
        query = f"{' UNION ALL '.join(selects)} ORDER BY submit, job_id"
        for cluster, *fields, executables in self._database.rows(query, values):
            job = Job._make((*fields, tuple(json.loads(executables))))
            if wanted.nodes is None or not nodes.isdisjoint(hosts_in(job.nodes.lower())):
                yield cluster, job

    def by_submit(self, after: float = -math.inf) -> Iterator[tuple[str, Job]]:
        return self._of_all_clusters("WHERE submit > ? ORDER BY submit, job_id, cluster", after)

    def submit_before_newest(self, count: int) -> float:
        """Return the earliest time after which no more than this many attempts were submitted."""
        row = self._database.row("SELECT submit FROM jobs ORDER BY submit DESC LIMIT 1 OFFSET ?", (count,))
        return row[0] if row else -math.inf

    def by_job(self, since: float) -> Iterator[tuple[str, Job]]:
        """Yield the attempts with any event since then, those of one job together."""
        return self._of_all_clusters(f"WHERE {LAST_SEEN} >= ? ORDER BY cluster, job_id, submit", since)

    def by_event(self, event: JobEvent, since: float) -> Iterator[tuple[str, Job]]:
        """Yield the attempts with any event since then, in the order of this one."""
        order = f"{_EVENT_ORDERS[event]}, job_id, submit, cluster"
        return self._of_all_clusters(f"WHERE {LAST_SEEN} >= ? ORDER BY {order}", since)

    def attempt(self, attempt: Attempt, user: str | None = None) -> Job | None:
        cluster, job_id, submit = attempt
        return next(self._of_cluster(cluster, user, "job_id = ? AND submit = ?", job_id, submit), None)

    def last_attempts(self, cluster: str, job_id: int, count: int, user: str | None = None) -> list[Job]:
        return list(self._of_cluster(cluster, user, "job_id = ? ORDER BY submit DESC LIMIT ?", job_id, count))

    def latest_not_ended_by(self, cluster: str, time: float, user: str | None = None) -> list[Job]:
        """Return the jobs that had not ended by then, leaving out any whose id has a later attempt."""
        # As two queries, each can use the index.
        return [
            *self._of_cluster(cluster, user, f"end IS NULL AND {IS_LATEST}"),
            *self._of_cluster(cluster, user, f"end >= ? AND {IS_LATEST}", time),
        ]

    def not_ended_by(self, cluster: str, time: float, waiting_user: str | None = None) -> Iterator[Job]:
        """Yield the attempts that had not ended by then. Of those that never started, only `waiting_user`'s."""
        whose, values = ("1", []) if waiting_user is None else ("(start IS NOT NULL OR user = ?)", [waiting_user])
        # As two queries, each can use the index.
        yield from self._of_cluster(cluster, None, f"end IS NULL AND {whose}", *values)
        yield from self._of_cluster(cluster, None, f"end >= ? AND {whose}", time, *values)

    def last_ended(self, cluster: str, count: int, user: str | None = None) -> list[Job]:
        return list(self._of_cluster(cluster, user, "end IS NOT NULL ORDER BY end DESC LIMIT ?", count))

    def last_run(
        self,
        cluster: str,
        count: int,
        user: str | None = None,
        since: float = -math.inf,
        before: float = math.inf,
        *,
        victims: bool = False,
    ) -> Iterator[Job]:
        """Yield the last jobs that ran and that ended within a span, the newest first.

        Those whose failure was the cluster's are left out. With `victims`, all the others are.
        """
        which = f"{MAY_BE_HIT} AND {_IS_VICTIM}" if victims else f"NOT {_IS_VICTIM}"
        return self._of_cluster(cluster, user, f"{which} AND {_LAST_RUN}", since, before, count)

    def last_run_states(self, cluster: str, count: int, user: str, since: float, before: float) -> list[str]:
        """Return only the states of the jobs that `last_run` yields, which an index has."""
        states = f"SELECT state FROM jobs WHERE cluster = ? AND user = ? AND NOT {_IS_VICTIM} AND {_LAST_RUN}"
        (joined,) = self._database.row(
            f"SELECT group_concat(state) FROM ({states})", (cluster, user, since, before, count)
        )
        return str(joined).split(",") if joined else []

    def ended_as(self, cluster: str, states: Collection[str], since: float, until: float) -> Iterator[Job]:
        """Yield the attempts that ended within a span in one of these states, in the order of their ends."""
        clauses = f"end BETWEEN ? AND ? AND state IN ({', '.join('?' * len(states))}) ORDER BY end, job_id"
        return self._of_cluster(cluster, None, clauses, since, until, *states)

    def ended_alone_as(self, cluster: str, node: str, states: Collection[str], since: float, until: float) -> list[Job]:
        """Return those of `ended_as` that had only this node, in no order."""
        clauses = f"nodes = ? AND end BETWEEN ? AND ? AND {_one_of('state', states)}"
        return list(self._of_cluster(cluster, None, clauses, node, since, until, *states))

    def ended_by_nodes(self, cluster: str, since: float, until: float) -> Iterator[Job]:
        """Yield the attempts of a span whose own records say that a node failed, in the order of their ends."""
        clauses = f"end BETWEEN ? AND ? AND {MAY_BE_HIT} AND (state IN {LOST} OR failed_node != '')"
        return self._of_cluster(cluster, None, f"{clauses} ORDER BY end, job_id", since, until)

    def lost(self, cluster: str, since: float, until: float) -> Iterator[Job]:
        """Yield the jobs that the cluster ended within a span and that were not requeued, the earliest first."""
        clauses = f"end BETWEEN ? AND ? AND {MAY_BE_HIT} AND {_IS_VICTIM} AND state != 'REQUEUED' AND {IS_LATEST}"
        return self._of_cluster(cluster, None, f"{clauses} ORDER BY end, job_id", since, until)

    def failing_arrays(self, cluster: str, states: Collection[str], since: float, least: int) -> Iterator[Job]:
        """Yield a task of each array that has tasks waiting, and of which `least` have ended like this since then."""
        clauses = f"""
            end >= ? AND array_job_id IS NOT NULL AND {_one_of("state", states)} AND NOT {_IS_VICTIM}
            GROUP BY +array_job_id, user HAVING count(*) >= ? AND EXISTS (
                SELECT 1 FROM jobs WHERE cluster = job.cluster AND array_job_id = job.array_job_id AND state = 'PENDING'
            )
        """
        return self._of_cluster(cluster, None, clauses, since, *states, least)

    def of_user(self, cluster: str, user: str, since: float, until: float) -> Iterator[Job]:
        """Yield the user's attempts that were running at any time in a span."""
        return self._ran_between(cluster, since, until, "user = ?", user)

    def on_node(self, cluster: str, node: str, since: float, until: float) -> Iterator[Job]:
        """Yield the attempts that were running on a node at any time in a span."""
        yield from self._ran_between(cluster, since, until, "nodes = ?", node)
        # No index finds a node in a list, so only the lists are read of the jobs that have several.
        for clauses, values in ran_between(cluster, since, until):
            query = f"SELECT nodes, job_id, submit FROM jobs WHERE cluster = ? AND {IS_WIDE} AND {clauses}"
            for nodes, *key in self._database.rows(query, (cluster, *values)):
                if node in hosts_in(nodes):
                    yield from self._of_cluster(cluster, None, "job_id = ? AND submit = ?", *key)

    def _ran_between(self, cluster: str, since: float, until: float, clause: str, *values: str) -> Iterator[Job]:
        for clauses, span in ran_between(cluster, since, until):
            yield from self._of_cluster(cluster, None, f"{clause} AND {clauses}", *values, *span)

    def blame(self, victims: Iterable[tuple[str, Job, float]]) -> None:
        """Note when each attempt's failure became known as the cluster's. The first such time stands."""
        update = f"UPDATE jobs SET blamed_at = ? WHERE {IS_ATTEMPT} AND blamed_at IS NULL"
        with self._database.transaction() as connection:
            connection.executemany(update, ((at, cluster, *job.key) for cluster, job, at in victims))

    def searched_until(self, cluster: str) -> float:
        """Return the time up to which the alerter has looked for victims in the whole history, or 0."""
        row = self._database.row("SELECT until FROM searches WHERE cluster = ?", (cluster,))
        return row[0] if row else 0.0

    def note_search(self, cluster: str, until: float) -> None:
        with self._database.transaction() as connection:
            connection.execute("REPLACE INTO searches VALUES (?, ?)", (cluster, until))

    def own_failures(self, cluster: str, since: float, until: float) -> dict[str, tuple[int, int]]:
        """Count, by user, the attempts that failed in a span and all that ended, without the cluster's failures."""
        # Stepping from user to user needs only an index, and no sorting.
        query = f"""
            WITH RECURSIVE users (this) AS (
                SELECT min(user) FROM jobs WHERE cluster = ?1 UNION ALL
                SELECT (SELECT min(user) FROM jobs WHERE cluster = ?1 AND user > this) FROM users WHERE this IS NOT NULL
            )
            SELECT user, sum(state IN ('FAILED', 'TIMEOUT', 'OUT_OF_MEMORY') AND chain_id IS NULL), count(*) FROM jobs
            WHERE cluster = ?1 AND user IN users AND end > ?2 AND end <= ?3 AND start IS NOT NULL
            AND state != 'RESIZING' AND NOT {_IS_VICTIM} GROUP BY user
        """
        return {name: (failed, ended) for name, failed, ended in self._database.rows(query, (cluster, since, until))}

    def running(self) -> list[Running]:
        query = f"""
            SELECT {_RUNNING_COLUMNS}, coalesce((SELECT end FROM {_EARLIER_ATTEMPTS} ORDER BY submit DESC LIMIT 1), 0)
            FROM jobs AS job WHERE end IS NULL AND start IS NOT NULL AND {IS_LATEST}
        """
        return list(map(Running._make, self._database.rows(query)))

    def running_names(self, now: float) -> dict[Attempt, str]:
        query = f"""
            SELECT cluster, job_id, submit, name FROM jobs WHERE end IS NULL AND start IS NOT NULL AND {LATEST_END} > ?
        """
        return {(cluster, job_id, submit): name for cluster, job_id, submit, name in self._database.rows(query, (now,))}

    def ran_between(self, start: float, end: float) -> list[PastJob]:
        """Return the attempts that were running at any time in a span, in the order of their starts."""
        query = f"""
            SELECT {_RUNNING_COLUMNS}, coalesce((SELECT max(end) FROM {_EARLIER_ATTEMPTS}), 0),
                coalesce(end, {LATEST_END}) AS until, name
            FROM jobs AS job WHERE until > ? AND start <= ? ORDER BY start
        """
        rows = self._database.rows(query, (start, end))
        return [PastJob(Running._make(running), until, name) for *running, until, name in rows]

    def _of_all_clusters(self, clauses: str, *values: object) -> Iterator[tuple[str, Job]]:
        for cluster, *fields in self._database.rows(f"SELECT cluster, {JOB_COLUMNS} FROM jobs {clauses}", values):
            yield cluster, Job(*fields)

    def _of_cluster(self, cluster: str, user: str | None, clauses: str, *values: object) -> Iterator[Job]:
        whose, names = cluster_and_user(cluster, user)
        query = f"SELECT {JOB_COLUMNS} FROM jobs AS job WHERE {whose} AND {clauses}"
        return starmap(Job, self._database.rows(query, (*names, *values)))


def ran_between(cluster: str, since: float, until: float) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Yield the conditions for running at any time in a span, with their values. Apart, each can use an index."""
    yield f"end BETWEEN ? AND ? + {LONGEST_RUN} AND start <= ?", (since, until, cluster, until)
    yield f"end IS NULL AND start <= ? AND {LATEST_END} >= ?", (until, since)


def _conditions(wanted: JobFilter, nodes: Collection[str]) -> tuple[list[str], list[object]]:
    """Return what SQL can tell. It lets through every job on several nodes, since it cannot expand their list."""
    clauses: list[str] = []
    values: list[object] = []
    for column, choices in (("user", wanted.users), ("state", wanted.states)):
        if choices is not None:
            clauses.append(_one_of(column, choices))
            values += choices
    if 0 < len(nodes) <= _MAX_NODES_IN_SQL:
        clauses.append(f"({IS_WIDE} OR {_one_of('nodes COLLATE NOCASE', nodes)})")
        values += nodes
    if wanted.until is not None:
        clauses.append("coalesce(start, submit) <= ?")
        values.append(wanted.until)
    return clauses, values


def _one_of(column: str, choices: Collection[str]) -> str:
    return f"{column} IN ({', '.join('?' * len(choices))})"


def cluster_and_user(cluster: str, user: str | None) -> tuple[str, list[str]]:
    """Return a condition for a cluster's jobs, or for one user's there, and its values."""
    return ("cluster = ?", [cluster]) if user is None else ("cluster = ? AND user = ?", [cluster, user])


class GivenRisk(NamedTuple):
    cluster: str
    job_id: int
    submit: int
    at_submit: float | None
    at_start: float | None


class RiskTable(Table):
    """The risk that each job was given when it was submitted and when it started, to compare with how it ended."""

    def given(self, attempt: Attempt) -> tuple[float | None, ...]:
        """Return the risks at submission and at the start."""
        query = f"SELECT at_submit, at_start FROM job_risks WHERE {IS_ATTEMPT}"
        return self._database.row(query, attempt) or (None, None)

    def save(self, risks: Iterable[GivenRisk]) -> None:
        """A risk that has been given is never changed."""
        upsert = """
            INSERT INTO job_risks VALUES (?, ?, ?, ?, ?) ON CONFLICT (cluster, job_id, submit) DO UPDATE
            SET at_submit = coalesce(at_submit, excluded.at_submit), at_start = coalesce(at_start, excluded.at_start)
        """
        with self._database.transaction() as connection:
            connection.executemany(upsert, risks)

    def of_last_ended(self, cluster: str, count: int) -> list[tuple[str, float, float]]:
        """Of the last `count` jobs to end, return the state and both risks of those that were given any."""
        query = """
            SELECT state, at_submit, at_start
            FROM (SELECT * FROM jobs WHERE cluster = ? AND end IS NOT NULL ORDER BY end DESC LIMIT ?)
            CROSS JOIN job_risks USING (cluster, job_id, submit)
        """
        return list(self._database.rows(query, (cluster, count)))
