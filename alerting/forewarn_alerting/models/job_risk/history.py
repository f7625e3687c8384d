"""An index of the job history, which finds for many moments at once the jobs that had ended before each.

Every look back is bounded, so live scoring gets from a slice of the store what `evaluate` gets from all of it.
"""

import math
import sys
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.incidents.breakdowns import find_breakdowns
from forewarn_alerting.models.job_risk.similarity import scale_usage
from forewarn_alerting.models.job_risk.table import NONE, REQUEST, Floats, Indices, JobTable, Mask, codes_of, to_table
from forewarn_alerting.models.job_risk.windows import EndedJobs, JobsByKey
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.slurm.jobs import Job, verdicts

USER_JOBS = 300
"""How many of a user's latest jobs count."""
DAYS, JOBS_A_DAY = 30, 50
"""Further back, how many of the user's last jobs of each day count."""
CLUSTER_JOBS = 20_000
"""How many of a cluster's latest jobs count for an account, a partition or a node."""
BREAKDOWN_SPAN = 30 * DAY
"""How long a node's last breakdown counts."""
RUN_TIME_OFFSET = 10
"""Added to a run time before its logarithm, so that 1 s and 3 s are not far apart."""


class Relation(IntEnum):
    """What a job has in common with its peers. All share one index, so a peer key is a multiple of 3 plus this."""

    REQUEST = 0
    SCRIPT = 1
    ARRAY = 2


class EventCounter:
    """Counts, by key, the events that had happened before a time."""

    def __init__(self, keys: Indices, times: Floats, weights: Indices | None = None) -> None:
        happened = np.flatnonzero((times < np.inf) & (keys != NONE))
        places = _sort_key(keys[happened], times[happened])
        order = places.argsort()
        self._places = places[order]
        self._totals = None if weights is None else np.append(0, weights[happened[order]].cumsum())

    def before(self, keys: Indices, times: Floats) -> Indices:
        first, end = (self._places.searchsorted(_sort_key(keys, when)) for when in (np.zeros(1), times))
        return np.asarray(end - first if self._totals is None else self._totals[end] - self._totals[first])

    def last_before(self, keys: Indices, times: Floats) -> Floats:
        """Return the time of the last event, or minus infinity."""
        last = np.append(0, self._places)[self._places.searchsorted(_sort_key(keys, times))]
        return np.where(self.before(keys, times) > 0, last - _sort_key(keys, np.zeros(1)), -np.inf)


def _sort_key(keys: Indices, times: Floats) -> Indices:
    """Pack a key and a time into one integer."""
    return np.asarray((keys.astype(np.intp, copy=False) << 34) + np.ceil(times).clip(0, (1 << 34) - 1).astype(np.intp))


class DayTotal(NamedTuple):
    """Of a user's last JOBS_A_DAY jobs of one day, how many failed, and how many failed or succeeded."""

    user: str
    day: int
    failed: int
    labelled: int


class DayTotals:
    """Stands in for the jobs of users' earlier days, where a table lacks them."""

    def __init__(self, table: JobTable, totals: Sequence[DayTotal]) -> None:
        codes = {name: code for code, name in enumerate(table.user_names)}
        rows = sorted((codes[user], *numbers) for user, *numbers in totals)
        users, days, self._failed, self._labelled = np.array([(NONE, 0, 0, 0), *rows], np.intp).T
        self._places = _sort_key(users, days.astype(float))

    def replacing(self, failed: Indices, labelled: Indices, users: Indices, days: Floats) -> tuple[Indices, Indices]:
        """Return these counts, with its own in their place for the users and days that it has."""
        wanted = _sort_key(users, days)
        at = np.minimum(self._places.searchsorted(wanted), len(self._places) - 1)
        has = self._places[at] == wanted
        return np.where(has, self._failed[at], failed), np.where(has, self._labelled[at], labelled)


class JobHistoryIndex:
    """A table of jobs, indexed for every question that the features ask of it."""

    def __init__(self, table: JobTable, day_totals: Sequence[DayTotal] = ()) -> None:
        self.table, self.day_totals = table, DayTotals(table, day_totals)
        ran = np.flatnonzero((table.end < np.inf) & (table.start < np.inf))
        self.ended: Indices = ran[np.lexsort((table.submit[ran], table.job_id[ran], table.end[ran]))]
        """The rows of the jobs that ran, in the order in which they ended. A job's place in it is its rank."""
        self._end_times = table.end[self.ended]
        ranks: NDArray[Any] = np.full(len(table), NONE, np.int32)
        ranks[self.ended] = np.arange(len(self.ended))

        self.requested_keys, self.allocated_keys = _derived_keys(table)
        keys = dict(self.allocated_keys)
        peer_keys = np.concatenate([keys.pop("array"), keys.pop("script"), keys.pop("request")])
        keys["failure"] = np.where(table.failed == 1, keys["user"], NONE)
        keys["success"] = np.where(table.failed == 0, keys["user"], NONE)
        self._listed = {name: (column, ranks) for name, column in keys.items()}
        self._listed["peers"] = peer_keys, np.tile(ranks, len(Relation))

        ran_until = np.where(table.start < np.inf, table.end, np.inf)
        self.events = {}
        for name in ("user", "request"):
            requested, allocated = self.requested_keys[name], self.allocated_keys[name]
            self.events[name, "submitted"] = EventCounter(requested, table.submit, table.tasks)
            self.events[name, "dequeued"] = EventCounter(requested, np.minimum(table.start, table.end), table.tasks)
            self.events[name, "started"] = EventCounter(allocated, table.start)
            self.events[name, "ended"] = EventCounter(allocated, ran_until)
        self._index_nodes(ranks, ran_until)
        self.jobs_by = self._jobs_by(table.clusters_fault_at)

        self._usage_records = EventCounter(table.usage.rows, table.usage.times)
        self.final_usage = scale_usage(self.usage_at(np.arange(len(table)), table.end).T)
        with np.errstate(all="ignore"):
            allocated_amounts = dict(zip(REQUEST, np.ascontiguousarray(table.allocated.T), strict=True))
            self.log_request = {name: np.log1p(column) for name, column in allocated_amounts.items()}
            self.log_run_time = np.log(table.run_time + RUN_TIME_OFFSET)
            self.log_share_used = self.log_run_time - np.log(allocated_amounts["time_limit"] + RUN_TIME_OFFSET)

    def leave_out(self, excused: Mask) -> None:
        """From now on, these rows appear in no window."""
        if excused.any():
            self.jobs_by.clear()  # It is the largest part, and two at once would double the peak of memory.
            self.jobs_by = self._jobs_by(np.where(excused, self.table.end, self.table.clusters_fault_at))

    def _jobs_by(self, counts_until: Floats) -> dict[str, JobsByKey]:
        rows = np.append(self.ended, 0) if len(self.table) else self.ended
        ended = EndedJobs(rows, self.table.failed[rows], self.table.end[rows], counts_until[rows])
        return {name: JobsByKey(ended, keys, ranks) for name, (keys, ranks) in self._listed.items()}

    def rank_at(self, times: Floats) -> Indices:
        """Count the jobs that had ended before each time."""
        return self._end_times.searchsorted(times)

    def node_and_user(self, nodes: Indices, users: Indices) -> Indices:
        return np.where(nodes == NONE, NONE, nodes * len(self.table.is_named) + users)

    def usage_at(self, rows: Indices, times: Floats) -> Floats:
        """Return each job's last usage record up to its time, or NaN."""
        usage, count = self.table.usage, self._usage_records.before(rows, times + 1)
        last = usage.rows.searchsorted(rows) + count - 1
        values = np.full((len(rows), usage.values.shape[1]), np.nan)
        values[count > 0] = usage.values[last[count > 0]]
        return values

    def _index_nodes(self, ranks: Indices, ran_until: Floats) -> None:
        table = self.table
        lists = table.node_lists[table.keys["nodes"]]
        rows, places = np.nonzero(lists != NONE)
        nodes = lists[rows, places].astype(np.intp)
        self.events["node", "started"] = EventCounter(nodes, table.start[rows])
        self.events["node", "ended"] = EventCounter(nodes, ran_until[rows])
        self.events["node", "lost"] = EventCounter(*table.outages)
        self._listed["node"] = nodes, ranks[rows]
        self._listed["node_and_user"] = self.node_and_user(nodes, table.keys["user"][rows]), ranks[rows]
        # A crash ends all of a node's jobs in one second, which is one blow and not many.
        at_fault = table.node_lists[table.keys["faulty_nodes"]]
        rows, places = np.nonzero(at_fault != NONE)
        nodes, known_at = at_fault[rows, places].astype(np.intp), table.clusters_fault_at[rows]
        order = known_at.argsort()
        firsts = order[np.unique(codes_of(nodes, table.end[rows])[order], return_index=True)[1]]
        self.events["node", "blamed"] = EventCounter(nodes[firsts], known_at[firsts])


def _derived_keys(table: JobTable) -> tuple[dict[str, Indices], dict[str, Indices]]:
    """Return every key by the jobs' requests, and by their allocations. Both are coded at once, so that they match.

    They have 32 bits to save memory, so widen one before packing it with another number.
    """
    keys = {name: np.tile(column, 2) for name, column in table.keys.items() if not name.endswith("nodes")}
    amounts = dict(zip(REQUEST, np.concatenate([table.requested, table.allocated]).T, strict=True))
    size = codes_of(amounts["cpus"], amounts["memory"], amounts["gpus"])
    keys["shape"] = codes_of(keys["cluster"], size, amounts["time_limit"])
    keys["user_limit"] = codes_of(keys["user"], amounts["time_limit"])
    keys["user_size"] = codes_of(keys["user"], size)
    keys["user_partition"] = codes_of(keys["user"], keys["partition"])
    keys["request"] = _peer_key(Relation.REQUEST, keys["user_partition"], keys["shape"])
    keys["script"] = np.where(keys["name"] == NONE, NONE, _peer_key(Relation.SCRIPT, keys["request"], keys["name"]))
    # Where the history has no array ids, tasks still show by their common submit time.
    together = np.where(keys["array"] == NONE, np.tile(table.submit, 2), 0)
    keys["array"] = _peer_key(Relation.ARRAY, keys["array"], together, np.where(together, keys["request"], 0))
    halves: dict[str, list[Any]] = {name: np.split(both.astype(np.int32), 2) for name, both in keys.items()}
    return {name: half[0] for name, half in halves.items()}, {name: half[1] for name, half in halves.items()}


def _peer_key(relation: Relation, *columns: NDArray[Any]) -> Indices:
    return len(Relation) * codes_of(*columns) + relation.value


def load_history(
    store: Store, failures: Collection[str], after: float = -math.inf, planned_reasons: str | None = None
) -> JobHistoryIndex:
    """Load the jobs that were submitted after a time. `planned_reasons` is the config's."""
    jobs, usage = store.jobs.by_submit(after), store.usage.all_rows(after)
    return JobHistoryIndex(to_table(jobs, failures, usage, _breakdowns(store, after, planned_reasons)))


def _breakdowns(store: Store, since: float, planned_reasons: str | None) -> Iterator[tuple[str, str, float]]:
    """Yield the cluster, node and start of each breakdown that the features of moments since then can reach."""
    outages = store.outages.between(since - BREAKDOWN_SPAN - DAY)
    for cluster in sorted({outage.cluster for outage in outages}):
        own = (outage for outage in outages if outage.cluster == cluster)
        yield from ((cluster, each.node, each.start) for each in find_breakdowns(own, planned_reasons))


class Reach(NamedTuple):
    """How far back the jobs of one user that are to be scored go."""

    scored_at: float
    submitted_at: float
    """The other jobs of their submissions ended after this."""


def load_history_slice(
    store: Store,
    cluster: str,
    since: float,
    recent: Iterable[Job],
    users: Mapping[str, Reach],
    failures: Collection[str],
    planned_reasons: str | None = None,
) -> JobHistoryIndex:
    """Index `recent`, as the first rows, and the jobs that ended before `since` which these users' features can reach.

    For these users, from an hour after `since`, it is as good as the whole history.
    `users` is read only once `recent` has been.
    """
    attempts, older = array("q"), _OlderJobs(store, cluster, since, verdicts(failures))

    def jobs() -> Iterator[tuple[str, Job]]:
        for job in chain(recent, older.of(users)):
            if job.start:
                attempts.extend((job.job_id, job.submit, job.end or sys.maxsize))
            yield cluster, job

    def in_order_of_ids() -> Iterator[tuple[int, int, int]]:
        """The table reads every job before it asks for their usage, which is far quicker to read in this order."""
        rows = np.reshape(attempts, (-1, 3))
        yield from map(np.ndarray.tolist, rows[rows[:, 0].argsort()])

    usage = store.usage.last_rows(cluster, in_order_of_ids())
    table = to_table(jobs(), failures, usage, _breakdowns(store, since, planned_reasons))
    return JobHistoryIndex(table, older.day_totals)


class _OlderJobs:
    """Reads the jobs that ended before a slice's recent ones, each once."""

    def __init__(self, store: Store, cluster: str, since: float, has_failed: Mapping[str, bool]) -> None:
        self._jobs, self._cluster, self._since, self._has_failed = store.jobs, cluster, since, has_failed
        self.day_totals: list[DayTotal] = []
        """For the days whose jobs no feature looks at one by one. On a large cluster, those would be most rows."""

    def of(self, users: Mapping[str, Reach]) -> Iterator[Job]:
        if not users:
            return
        count = 0
        for oldest in self._jobs.last_run(self._cluster, CLUSTER_JOBS, before=self._since):
            count += 1
            yield oldest
        yield from self._jobs.last_run(self._cluster, CLUSTER_JOBS, None, self._since - DAY, self._since, victims=True)
        if count == CLUSTER_JOBS:
            floor = _end_order(oldest)
            for user, reach in users.items():
                yield from (job for job in self._of_user(user, reach, floor[0]) if _end_order(job) < floor)

    def _of_user(self, user: str, reach: Reach, all_read_after: int) -> Iterator[Job]:
        latest = list(self._jobs.last_run(self._cluster, USER_JOBS, user, before=self._since))
        yield from latest
        if len(latest) < USER_JOBS:
            return
        floor, lacking = _end_order(latest[-1]), sum((job.end or 0) >= reach.scored_at for job in latest)
        for end, start in pairwise(DAY * (int(self._since) // DAY + 1 - days) for days in range(DAYS + 1)):
            if start > min(floor[0], all_read_after):
                continue
            if lacking > 0 or end > min(floor[0], reach.submitted_at) or not user:
                for job in self._jobs.last_run(self._cluster, JOBS_A_DAY, user, start, min(end, self._since)):
                    if _end_order(job) < floor:
                        lacking -= (job.end or 0) < reach.scored_at
                        yield job
            else:
                states = self._jobs.last_run_states(self._cluster, JOBS_A_DAY, user, start, end)
                labels = [self._has_failed[state] for state in states if state in self._has_failed]
                self.day_totals.append(DayTotal(user, start // DAY, sum(labels), len(labels)))


def _end_order(job: Job) -> tuple[int, int, int]:
    return job.end or 0, job.job_id, job.submit
