"""The job models' features: what was known of jobs at given moments. Training, `evaluate` and live scoring share them.

A model file names the features that it takes. So one may be added, but none may change its meaning. NaN is unknown.
They are computed from the jobs that count, which leaves out the failures that are known to have been the cluster's.
The first word of a name is its group, which reasons.py puts into words. The group `kin` describes a job's peers.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk import similarity
from forewarn_alerting.models.job_risk.history import (
    BREAKDOWN_SPAN,
    CLUSTER_JOBS,
    DAYS,
    JOBS_A_DAY,
    USER_JOBS,
    JobHistoryIndex,
    Relation,
)
from forewarn_alerting.models.job_risk.table import (
    NONE,
    OUTCOMES,
    REQUEST,
    Floats,
    Indices,
    Mask,
    Matrix,
    Moments,
    codes_of,
    to_table,
)
from forewarn_alerting.models.job_risk.windows import JobWindow
from forewarn_alerting.store.usage import USAGE
from forewarn_common.durations import DAY, HOUR
from forewarn_common.slurm.jobs import Job

BATCH = 2000
DEFAULT_RATE = 0.2
"""The failure rate that a cluster with no history is taken to have."""
RECENT, FEW = 48, 10
"""Numbers of latest jobs to look at."""
OWN_CANDIDATES, CANDIDATES = 96, 32
FAST, MEDIUM, SLOW = 0.5, 0.8, 0.95
"""Decay factors: how much a job counts beside the next newer one."""
MAIN_RESOURCES = ("time_limit", "cpus", "memory")
DEEP_INPUTS = ("latest_jobs", "neighbours")
"""What the deep members read besides the features, by their names in a model file."""
DEEP_JOBS = 16
FAILED_TRIES = "kin_failed_tries"

Columns = Iterator[tuple[str, NDArray[Any]]]


class _Counts(NamedTuple):
    failed: Indices
    labelled: Indices


@cache
def dummy_batch() -> "FeatureBatch":
    table = to_table([("", Job(0, 0, "PENDING"))])
    return FeatureBatch(JobHistoryIndex(table), table.at_submit(np.arange(1)), min_similarity=1)


def feature_names() -> list[str]:
    return list(dummy_batch().columns)


def feature_batches(history: JobHistoryIndex, moments: Moments, min_similarity: float) -> Iterator["FeatureBatch"]:
    for first in range(0, len(moments.rows), BATCH):
        yield FeatureBatch(history, moments.part(slice(first, first + BATCH)), min_similarity)


class FeatureBatch:
    """The features of some moments. Other jobs' outcomes are read only through windows, which end before `now`."""

    def __init__(self, history: JobHistoryIndex, moments: Moments, min_similarity: float) -> None:
        self.history, self.table = history, history.table
        self.rows, self.now, self.started = moments
        self._min_similarity = min_similarity
        self._rank = history.rank_at(self.now)
        self.jobs_by = {name: jobs.at(self.now) for name, jobs in history.jobs_by.items()}
        request = np.where(self.started[:, None], self.table.allocated[self.rows], self.table.requested[self.rows])
        self.request = dict(zip(REQUEST, request.T, strict=True))
        self._log_request = dict(zip(REQUEST, np.log1p(request).T, strict=True))
        self._log_limit = self._log_request["time_limit"]
        self.elapsed = np.where(self.started, self.now - self.table.start[self.rows], 0)
        self.usage = np.where(self.elapsed[:, None] > 0, history.usage_at(self.rows, self.now), np.nan).T
        self.user = self._window("user", 0).last(USER_JOBS)
        self._cluster = self._window("cluster", 0).last(CLUSTER_JOBS)
        self._base_rate = self._cluster.rate(DEFAULT_RATE, 50)

    @cached_property
    def columns(self) -> dict[str, Matrix]:
        groups = (
            *(self._job, self._habit, self._launch, self._peaks, self._user),
            *(self._peers, self._queue, self._others, self._node, self._similar),
        )
        with np.errstate(all="ignore"):
            columns = {name: column.astype(np.float32) for group in groups for name, column in group()}
        return {name: np.where(np.isinf(column), np.nan, column) for name, column in columns.items()}

    def matrix(self, names: Sequence[str]) -> Matrix:
        return np.stack([self.columns[name] for name in names], axis=1)

    def key(self, name: str) -> Indices:
        """Return the jobs' keys. Until a job starts, they do not depend on its allocation."""
        requested, allocated = self.history.requested_keys[name], self.history.allocated_keys[name]
        return np.where(self.started, allocated[self.rows], requested[self.rows]).astype(np.intp)

    @cached_property
    def peers(self) -> JobWindow:
        """The job's array, or else its script with the same request, or else the user's jobs with that request."""
        keys = self.key("request")
        for closer in ("script", "array"):
            keys = np.where(self._window("peers", self.user.oldest_rank, closer).labelled > 0, self.key(closer), keys)
        return self.jobs_by["peers"].window(keys, self.user.oldest_rank, self._rank)

    @property
    def peer_relation(self) -> Indices:
        return self.peers.keys % len(Relation)

    @cached_property
    def neighbours(self) -> tuple[Indices, Matrix]:
        """Rows and similarities, from the user's latest jobs, others' with the same request, and the cluster's."""
        history, alike = self.history, self._window("shape", self._cluster.oldest_rank)
        own, same, other = self.user.newest(OWN_CANDIDATES), alike.newest(CANDIDATES), self._cluster.newest(CANDIDATES)
        rows = np.hstack([own.rows, same.rows, other.rows])
        is_own = self.table.keys["user"][rows] == self.user.keys[:, None]
        is_new = history.allocated_keys["shape"][other.rows] != alike.keys[:, None]
        of_others = np.hstack([same.present, other.present & is_new]) & ~is_own[:, OWN_CANDIDATES:]
        present = np.hstack([own.present, of_others]) & (self.table.failed[rows] >= 0)
        # Whose job it is says more than any one other name.
        shared, names = 2 * is_own.astype(np.float32), np.full(len(rows), 2, np.float32)
        for name in ("partition", "name"):
            keys = self.table.keys[name][self.rows]
            shared += (self.table.keys[name][rows] == keys[:, None]) & (keys != NONE)[:, None]
            names += keys != NONE
        numeric = [(self._log_request[name], history.log_request[name]) for name in REQUEST]
        numeric += zip(similarity.scale_usage(self.usage), history.final_usage, strict=True)
        return similarity.nearest(numeric, shared, names, rows, present, self._min_similarity)

    @cached_property
    def neighbour_counts(self) -> tuple[Indices, Indices]:
        """How many neighbours a job has, and how many of them failed."""
        rows, cosine = self.neighbours
        return (cosine > 0).sum(axis=1), ((cosine > 0) & (self.table.failed[rows] == 1)).sum(axis=1)

    def others(self, name: str) -> JobWindow:
        """Return the latest jobs of the same `account`, `partition`, `extension` or `shape`, whoever's they were."""
        return self._window(name, self._cluster.oldest_rank).last(200)

    @cached_property
    def on_worst_node(self) -> tuple[Floats, Floats]:
        """How many of other users' jobs failed there in the last day, and how many there were."""
        history, nodes, now = self.history, self.nodes, self._rank[:, None]
        oldest = np.maximum(history.rank_at(self.now - DAY), self._cluster.oldest_rank)[:, None]
        every = self.jobs_by["node"].window(nodes, oldest, now)
        own_keys = history.node_and_user(nodes, self.user.keys[:, None])
        own = self.jobs_by["node_and_user"].window(own_keys, oldest, now)
        failed, count = every.failed - own.failed, every.labelled - own.labelled
        worst = np.arange(len(nodes)), (failed / (count + 2)).argmax(axis=1)
        return failed[worst], count[worst]

    def deep_input(self, name: str) -> Matrix:
        """Describe other jobs one by one, each relative to the job at hand. `name` is one of DEEP_INPUTS."""
        if name == "neighbours":
            rows, cosine = self.neighbours
            rows, cosine = rows[:, :DEEP_JOBS], cosine[:, :DEEP_JOBS]
            present = cosine > 0
        else:  # The user's latest jobs, the oldest first.
            latest = self.user.newest(DEEP_JOBS)
            rows, present = latest.rows[:, ::-1], latest.present[:, ::-1]
            cosine = np.zeros(rows.shape, np.float32)
        history, table, own = self.history, self.table, self.rows[:, None]
        with np.errstate(all="ignore"):
            columns: tuple[NDArray[Any], ...] = (
                np.ones(rows.shape),  # The graph network reads these first two by their places.
                cosine,
                2 * table.failed[rows] - 1,
                *(table.outcome[rows] == code for code in range(len(OUTCOMES))),
                *(history.log_request[name][rows] - self._log_request[name][:, None] for name in MAIN_RESOURCES),
                *(table.keys[name][rows] == table.keys[name][own] for name in ("user", "name", "array")),
                history.log_share_used[rows] / 3,
                (history.log_run_time[rows] - np.log1p(self.elapsed)[:, None]) / 5,
                np.log1p(self.now[:, None] - table.end[rows]) / 10,
                np.arcsinh((table.submit[own] - table.end[rows]) / 60) / 5,
            )
        described = np.nan_to_num(np.stack(columns, axis=2, dtype=np.float32)).clip(-4, 4)
        return np.where(present[..., None], described, 0)

    def _window(self, name: str, oldest: Indices | int, key: str = "") -> JobWindow:
        return self.jobs_by[name].window(self.key(key or name), oldest, self._rank)

    def _decayed_rate(self, window: JobWindow, prior: Floats, decay: float) -> Floats:
        """Return the failure rate of the window's latest jobs, with the newer ones weighing more."""
        labels, weights = window.newest(RECENT).values(self.table.failed), decay ** np.arange(RECENT)
        failed = ((labels == 1) * weights).sum(axis=1)
        count = ((labels >= 0) * weights).sum(axis=1)
        return np.asarray((failed + prior / 2) / (count + 1 / 2))

    @cached_property
    def _days(self) -> _Counts:
        """The user's jobs, with a column for each day, the newest first."""
        # In a live round, all of a user's jobs are scored at one time, and this is the dearest of their windows.
        _, first, same = np.unique(codes_of(self.user.keys, self.now), return_index=True, return_inverse=True)
        users, now = self.user.keys[first, None], self.now[first, None]
        days = now // DAY + 1 - np.arange(DAYS + 1)
        edges = self.history.rank_at(np.minimum(DAY * days, now))
        jobs = self.history.jobs_by["user"].at(now[:, 0]).window(users, edges[:, 1:], edges[:, :-1]).last(JOBS_A_DAY)
        failed, labelled = self.history.day_totals.replacing(jobs.failed, jobs.labelled, users, days[:, 1:])
        return _Counts(failed[same], labelled[same])

    def _mean_of_days(self, values: NDArray[Any], weights: Floats, prior: Floats, prior_weight: float) -> Floats:
        """Failures come in bursts. With each day counted once, one large array does not blot out all else."""
        weights = weights * (self._days.labelled > 0)
        total = (weights * values).sum(axis=1) + prior_weight * prior
        return np.asarray(total / (weights.sum(axis=1) + prior_weight))

    @cached_property
    def _rate_by_day(self) -> Floats:
        return self._days.failed / np.maximum(self._days.labelled, 1)

    @cached_property
    def _daily_rate(self) -> Floats:
        return self._mean_of_days(self._rate_by_day, 0.9 ** np.arange(DAYS), self._base_rate, 0.5)

    @cached_property
    def _long_rate(self) -> Floats:
        return (self.user.rate(self._base_rate, 2) + self._daily_rate) / 2

    @cached_property
    def _prior(self) -> Floats:
        """What is expected of a kind of job that the user has not run lately."""
        return (self._decayed_rate(self.user, self._long_rate, MEDIUM) + self._long_rate) / 2

    @cached_property
    def nodes(self) -> Indices:
        nodes = self.table.node_lists[self.table.keys["nodes"][self.rows]].astype(np.intp)
        return np.where(self.started[:, None], nodes, NONE)

    def _job(self) -> Columns:
        yield "stage", 1.0 * self.started + (self.elapsed > 0)
        yield "time_waited", np.log1p(self.now - self.elapsed - self.table.submit[self.rows])
        yield "time_run", np.log1p(self.elapsed)
        yield "time_share_used", self.elapsed / self.request["time_limit"]
        yield from ((f"request_{name}", self._log_request[name]) for name in REQUEST)
        yield from zip((f"usage_{name}" for name in USAGE), self.usage, strict=True)

    def _habit(self) -> Columns:
        latest = self.user.newest(RECENT)
        for name in MAIN_RESOURCES:
            yield f"habit_{name}", self._log_request[name] - latest.mean(self.history.log_request[name])
        yield "habit_share_used", latest.mean(self.history.log_share_used)
        yield "habit_cpu_efficiency", latest.mean(self.table.cpu_efficiency)
        yield "first_jobs", np.log1p(self.user.size)
        yield "first_days", (self._days.labelled > 0).sum(axis=1)
        for name in ("user_partition", "user_limit", "user_size", "name"):
            window, short = self._window(name, self.user.oldest_rank), name.removeprefix("user_")
            yield f"first_{short}_jobs", _if_known(window.keys, np.log1p(window.size))
            yield f"user_{short}_rate", _if_known(window.keys, self._decayed_rate(window, self._prior, 0.85))

    def _launch(self) -> Columns:
        yield "dependency_on_success", self.table.waits_for_success[self.rows]
        yield "dependency_on_end", self.table.waits_for_end[self.rows]
        yield "extension_rate", _if_known(self.key("extension"), self.others("extension").rate(self._base_rate, 5))
        # Earlier jobs that have no hashes, or those of another key, may well have had the same folder.
        can_compare = 2 * self._window("hash_key", self.user.oldest_rank).size >= self.user.size
        for name in ("folder", "command"):
            window = self._window(name, self.user.oldest_rank)
            keys = np.where(can_compare | (window.size > 0), window.keys, NONE)
            yield f"first_{name}_jobs", _if_known(keys, np.log1p(window.size))
            yield f"user_{name}_rate", _if_known(keys, self._decayed_rate(window, self._prior, 0.85))

    def _peaks(self) -> Columns:
        """The most that the last jobs of this name, or else of this script, used of what this one asks for."""
        by_name, by_command = (self._window(name, self.user.oldest_rank).newest(FEW) for name in ("name", "command"))
        for name, used in (
            ("time_limit", self.history.log_run_time),
            ("cpus", self.table.log_busy_cpus),
            ("memory", self.table.log_peak_memory),
        ):
            peaks = np.where(by_name.present[:, :1], by_name.values(used), by_command.values(used))
            yield f"peak_{name}", np.fmax.reduce(peaks, axis=1) - self._log_request[name]

    def _user(self) -> Columns:
        yield "user_long_rate", self._long_rate
        yield "user_daily_rate", self._daily_rate
        yield "user_bad_days", self._mean_of_days(self._days.failed > 0, 0.9 ** np.arange(DAYS), self._base_rate, 0.5)
        active_days_ago = (self._days.labelled > 0).cumsum(axis=1) - 1
        yield "user_last_days_rate", self._mean_of_days(self._rate_by_day, 0.6**active_days_ago, self._daily_rate, 0.2)
        yield "user_last_failed", self.user.newest(1).mean(self.table.failed)
        yield from self._latest("user", self.user, self._long_rate)
        for name, span in (("hour", HOUR), ("day", DAY)):
            window = self.user.since(self.history.rank_at(self.now - span))
            yield f"user_{name}_jobs", np.log1p(window.size)
            yield f"user_{name}_rate", window.rate(self._long_rate)
        for name in ("failure", "success"):
            window = self._window(name, self.user.oldest_rank, "user")
            yield f"user_time_since_{name}", np.log1p(self.now - window.newest(1).mean(self.table.end))
            yield f"user_jobs_since_{name}", np.log1p(self.user.since(window.newest_rank + 1).size)

    def _peers(self) -> Columns:
        history, same = self.history, self._window("peers", self.user.oldest_rank, "request")
        yield "kin_request_rate", self._decayed_rate(same, self._prior, SLOW)
        yield "kin_is_array", self.peer_relation == Relation.ARRAY
        # Failures end first. Counting the jobs that are still running shows how few of all they may be.
        started = history.events["request", "started"].before(same.keys, self.now)
        ended = history.events["request", "ended"].before(same.keys, self.now)
        today = same.since(history.rank_at(self.now - DAY))
        failed_share = (today.failed + self._prior / 2) / (today.labelled + started - ended + 1 / 2)
        yield "kin_failed_of_started", failed_share
        yield "kin_succeeded_of_started", (today.labelled - today.failed) / (today.labelled + started - ended)
        yield "kin_jobs", np.log1p(self.peers.size)
        yield "kin_long_rate", self.peers.rate(self._long_rate, 2)
        of_peers, of_user = (window.newest(FEW).mean(history.log_run_time) for window in (self.peers, self.user))
        guess = np.where(np.isnan(of_peers), np.nan_to_num(of_user, nan=np.log(HOUR)), of_peers)
        yield "kin_expected_run", np.maximum(np.fmin(guess, self._log_limit), np.log1p(self.elapsed))
        few = self.peers.newest(FEW)
        timed_out = self.table.outcome == OUTCOMES.index("TIMEOUT")
        prior = (np.nan_to_num(self.user.newest(FEW).mean(timed_out)) + DEFAULT_RATE / 2) / 2
        yield "kin_timeout_rate", (few.values(timed_out, 0).sum(axis=1) + prior / 2) / (few.present.sum(axis=1) + 1 / 2)
        yield "kin_memory_efficiency", few.mean(self.table.memory_efficiency)
        yield "kin_gpu_efficiency", few.mean(self.table.gpu_efficiency)
        yield "kin_reads", few.mean(self.table.log_reads)
        yield "kin_writes", few.mean(self.table.log_writes)
        yield from self._latest("kin", self.peers, self._prior)
        yield FAILED_TRIES, self._failed_tries(in_waves=(self.peer_relation == Relation.ARRAY) & (failed_share > 0.5))

    def _failed_tries(self, in_waves: Mask) -> Indices:
        """Count how often in a row one of the job's peers was submitted after the last had ended, and failed.

        An earlier array is one try, since its cause may have been mended since. Nothing changes between the tasks of
        the job's own, so where most have failed, each wave that started after the last had ended is a try.
        A large array hides the tries before it. So if the user had more days in a row of only failures, those count.
        """
        latest, table = self.peers.newest(RECENT), self.table
        labels = latest.values(table.failed, NONE)
        ends = np.where(_streak(labels == 1, labels == 0), table.end[latest.rows], np.inf)
        beginnings = np.where(in_waves[:, None], table.start[latest.rows], table.submit[latest.rows])
        tries, next_began = np.zeros(len(labels), np.intp), self.now
        for end, began in zip(ends.T, beginnings.T, strict=True):
            is_earlier = end <= next_began
            tries, next_began = tries + is_earlier, np.where(is_earlier, began, next_began)
        days = _streak(self._days.failed > 0, self._days.failed < self._days.labelled).sum(axis=1)
        return np.where(tries > 0, np.maximum(tries, days), 0)

    def _latest(self, group: str, window: JobWindow, prior: Floats) -> Columns:
        """How the window's latest jobs ended, how long they ran beside this one's limit, and how long ago."""
        for name, decay in (("fast", FAST), ("medium", MEDIUM), ("slow", SLOW)):
            yield f"{group}_{name}_rate", self._decayed_rate(window, prior, decay)
        few, last = window.newest(FEW), window.newest(1)
        outcomes = few.values(self.table.outcome, NONE)
        for code, outcome in enumerate(OUTCOMES[1:], 1):
            yield f"{group}_{outcome.lower()}_share", (outcomes == code).sum(axis=1) / few.present.sum(axis=1)
        runs, mean = few.values(self.history.log_run_time), few.mean(self.history.log_run_time)
        yield f"{group}_run", mean
        yield f"{group}_run_share", mean - self._log_limit
        yield f"{group}_run_spread", np.sqrt(np.nansum((runs - mean[:, None]) ** 2, axis=1) / few.present.sum(axis=1))
        yield f"{group}_longest_run_share", np.fmax.reduce(runs, axis=1) - self._log_limit
        yield f"{group}_last_run_share", runs[:, 0] - self._log_limit
        yield f"{group}_outlasted", np.where(self.elapsed > 0, np.log1p(self.elapsed) - mean, np.nan)
        submit, last_end = self.table.submit[self.rows], last.mean(self.table.end)
        yield f"{group}_time_since_end", np.log1p(self.now - last_end)
        yield f"{group}_submitted_later", np.arcsinh((submit - last.mean(self.table.submit)) / 60)
        # A user who had seen the last end before submitting may have mended the cause.
        yield f"{group}_submitted_after_end", np.arcsinh((submit - last_end) / 60)

    def _queue(self) -> Columns:
        for name in ("user", "request"):
            requested, keys = self.history.requested_keys[name][self.rows], self.key(name)
            submitted, dequeued, started, ended = (
                self.history.events[name, event].before for event in ("submitted", "dequeued", "started", "ended")
            )
            submits, starts = submitted(requested, self.now + 1), started(keys, self.now)
            yield f"queue_{name}_waiting", np.log1p(submits - dequeued(requested, self.now))
            yield f"queue_{name}_running", np.log1p(starts - ended(keys, self.now))
            yield f"queue_{name}_submitted_lately", np.log1p(submits - submitted(requested, self.now - HOUR))
            yield f"queue_{name}_started_lately", np.log1p(starts - started(keys, self.now - HOUR))

    def _others(self) -> Columns:
        yield "cluster_excess", self._cluster.last(200).rate(self._base_rate, 10) - self._base_rate
        for name in ("account", "partition", "shape"):
            yield f"{name}_rate", _if_known(self.key(name), self.others(name).rate(self._base_rate, 5))

    def _node(self) -> Columns:
        nodes, now = self.nodes, self.now[:, None]
        failed, count = self.on_worst_node
        started, ended, lost = (self.history.events["node", event].before for event in ("started", "ended", "lost"))
        running = (started(nodes, now) - ended(nodes, now)).max(axis=1)
        yield "node_excess", _if_known(nodes[:, 0], (failed + 2 * self._base_rate) / (count + 2) - self._base_rate)
        yield "node_ended_jobs", _if_known(nodes[:, 0], np.log1p(count))
        yield "node_other_jobs", _if_known(nodes[:, 0], running - (self.elapsed > 0))
        yield "node_outages", _if_known(nodes[:, 0], (lost(nodes, now) - lost(nodes, now - DAY)).max(axis=1))
        sound_for = self.now - self.history.events["node", "lost"].last_before(nodes, now).max(axis=1)
        yield "node_time_since_failure", _if_known(nodes[:, 0], np.log1p(np.minimum(sound_for, BREAKDOWN_SPAN)))

    def _similar(self) -> Columns:
        rows, cosine = self.neighbours
        weights = cosine.astype(float) ** 8 * 0.93 ** np.arange(rows.shape[1])
        total, runs = weights.sum(axis=1), np.nan_to_num(self.history.log_run_time[rows])
        yield "similar_jobs", self.neighbour_counts[0]
        yield "similar_nearest", cosine[:, 0]
        yield "similar_rate", ((weights * (self.table.failed[rows] == 1)).sum(axis=1) + self._prior / 2) / (total + 0.5)
        yield "similar_run_share", (weights * runs).sum(axis=1) / total - self._log_limit
        yield "similar_overran", (weights * (runs >= self._log_limit[:, None] - 0.02)).sum(axis=1) / total


def _streak(failures: Mask, successes: Mask) -> Mask:
    """Keep the failures since the last success. The newest column is the first."""
    return np.asarray(failures & (successes.cumsum(axis=1) == 0))


def _if_known(keys: Indices, values: Floats) -> Floats:
    return np.where(keys == NONE, np.nan, values)
