"""What was known of jobs at given moments. Training, `evaluate` and live scoring all get their numbers here.

A model file names the features that it takes. So one may be added, but none may change its meaning.
The first word of a name is its group, for which `reasons` has the words. NaN is unknown.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk import similarity
from forewarn_alerting.models.job_risk.lookback import (
    CLUSTER_JOBS,
    DAY,
    DAYS,
    HOUR,
    JOBS_A_DAY,
    USER_JOBS,
    Latest,
    Window,
)
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, REQUEST, Floats, Matrix, Moments, to_table
from forewarn_alerting.store.usage import USAGE
from forewarn_common.slurm.jobs import Job

BATCH = 2000
USUAL_RATE = 0.2
"""The failure rate that a cluster with no history is taken to have."""
RECENT = 48
FEW = 10
OWN_CANDIDATES, CANDIDATES = 96, 32
# How much a job counts beside the next newer one.
FAST, MEDIUM, SLOW = 0.5, 0.8, 0.95

Columns = Iterator[tuple[str, NDArray[Any]]]


@cache
def sample_view() -> "View":
    table = to_table([("", Job(0, 0, "PENDING"))])
    return View(Past(table), table.at_submit(np.arange(1)), similarity.DEFAULT_SIMILARITY)


def feature_names() -> list[str]:
    return list(sample_view().columns)


def views(past: Past, moments: Moments, least_similarity: float) -> Iterator["View"]:
    for first in range(0, len(moments.rows), BATCH):
        yield View(past, moments.part(slice(first, first + BATCH)), least_similarity)


class View:
    """Of another job, it reads the outcome only through a window, which holds none that ended at or after `now`."""

    def __init__(self, past: Past, moments: Moments, least_similarity: float) -> None:
        self.past, self.table, self.moments = past, past.table, moments
        self.rows, self.now, self.started = moments
        self._least_similarity = least_similarity
        self._ended = past.ends.count_before(self.now)
        self.request = np.where(self.started[:, None], self.table.allocated[self.rows], self.table.requested[self.rows])
        self.log_request = np.log1p(self.request).T
        self.elapsed = np.where(self.started, self.now - self.table.start[self.rows], 0)
        self.usage = np.where(self.elapsed[:, None] > 0, past.usage_at(self.rows, self.now), np.nan).T
        self.user = self._window("user", 0).last(USER_JOBS)
        self._cluster = self._window("cluster", 0).last(CLUSTER_JOBS)
        self._usual = self._cluster.rate(USUAL_RATE, 50)

    @cached_property
    def columns(self) -> dict[str, Matrix]:
        groups = (self._job, self._habit, self._user, self._kin, self._queue, self._others, self._node, self._similar)
        with np.errstate(all="ignore"):
            columns = {name: column.astype(np.float32) for group in groups for name, column in group()}
        return {name: np.where(np.isinf(column), np.nan, column) for name, column in columns.items()}

    def matrix(self, names: Sequence[str]) -> Matrix:
        return np.stack([self.columns[name] for name in names], axis=1)

    @cached_property
    def kin(self) -> Window:
        """The job's array, or else its script with the same request, or else the user's jobs with that request."""
        keys = self.past.key("request", self.moments)
        for closer in (self.past.key(name, self.moments) for name in ("script", "array")):
            has_ended = self.past.shelves["kin"].window(closer, self.user.oldest_rank, self._ended).judged > 0
            keys = np.where(has_ended, closer, keys)
        return self.past.shelves["kin"].window(keys, self.user.oldest_rank, self._ended)

    @cached_property
    def neighbours(self) -> similarity.Neighbours:
        """Drawn from the user's latest jobs, others' latest with the same request, and the cluster's latest."""
        past, alike = self.past, self._window("shape", self._cluster.oldest_rank)
        own, same, other = self.user.newest(OWN_CANDIDATES), alike.newest(CANDIDATES), self._cluster.newest(CANDIDATES)
        rows = np.hstack([own.rows, same.rows, other.rows])
        is_own = self.table.keys["user"][rows] == self.user.keys[:, None]
        is_new = past.final_key("shape", other.rows) != alike.keys[:, None]
        present = np.hstack(
            [own.present, np.hstack([same.present, other.present & is_new]) & ~is_own[:, OWN_CANDIDATES:]]
        )
        # Whose job it is says more than any one other name.
        shared, kinds = 2 * is_own.astype(np.float32), np.full(len(rows), 2, np.float32)
        for name in ("partition", "name"):
            keys = self.table.keys[name][self.rows]
            shared += (self.table.keys[name][rows] == keys[:, None]) & (keys != NONE)[:, None]
            kinds += keys != NONE
        numbers = [*zip(self.log_request, past.log_request, strict=True)]
        numbers += zip(similarity.scaled(self.usage), past.final_usage, strict=True)
        present &= self.table.failed[rows] >= 0
        return similarity.nearest(numbers, shared, kinds, rows, present, self._least_similarity)

    @cached_property
    def neighbour_counts(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """How many neighbours a job has, and how many of them failed."""
        rows, cosine = self.neighbours
        return (cosine > 0).sum(axis=1), ((cosine > 0) & (self.table.failed[rows] == 1)).sum(axis=1)

    def _window(self, name: str, oldest: NDArray[np.intp] | int, key: str = "") -> Window:
        return self.past.shelves[name].window(self.past.key(key or name, self.moments), oldest, self._ended)

    def _recency(self, latest: Latest, prior: Floats, decay: float) -> Floats:
        verdicts = np.where(latest.present, self.table.failed[latest.rows], np.nan)
        weights = decay ** np.arange(verdicts.shape[1])
        failed, judged = (((verdicts >= least) * weights).sum(axis=1) for least in (1, 0))
        return np.asarray((failed + prior / 2) / (judged + 1 / 2))

    @cached_property
    def _days(self) -> tuple[Floats, Floats]:
        """For each day, the newest first: the share of the user's jobs that failed, and whether there were any."""
        midnights = DAY * (self.now[:, None] // DAY + 1 - np.arange(DAYS + 1))
        edges = self.past.ends.count_before(np.minimum(midnights, self.now[:, None]))
        days = self.past.shelves["user"].window(self.user.keys[:, None], edges[:, 1:], edges[:, :-1]).last(JOBS_A_DAY)
        return days.failed / np.maximum(days.judged, 1), 1.0 * (days.judged > 0)

    def _by_day(self, shares: Floats, weights: Floats, prior: Floats, weight: float) -> Floats:
        """Failures come in bursts. With each day counted once, one large array does not blot out all else."""
        weights = weights * self._days[1]
        return np.asarray(((weights * shares).sum(axis=1) + weight * prior) / (weights.sum(axis=1) + weight))

    @cached_property
    def _daily_rate(self) -> Floats:
        return self._by_day(self._days[0], 0.9 ** np.arange(DAYS), self._usual, 0.5)

    @cached_property
    def _long_rate(self) -> Floats:
        return (self.user.rate(self._usual, 2) + self._daily_rate) / 2

    @cached_property
    def _prior(self) -> Floats:
        """What is expected of a kind of job that the user has not run lately."""
        return (self._recency(self.user.newest(RECENT), self._long_rate, MEDIUM) + self._long_rate) / 2

    def _job(self) -> Columns:
        yield "stage", 1.0 * self.started + (self.elapsed > 0)
        yield "time_waited", np.log1p(self.now - self.elapsed - self.table.submit[self.rows])
        yield "time_run", np.log1p(self.elapsed)
        yield "time_share_used", self.elapsed / self.request[:, 0]
        yield from zip((f"request_{name}" for name in REQUEST), self.log_request, strict=True)
        yield from zip((f"usage_{name}" for name in USAGE), self.usage, strict=True)

    def _habit(self) -> Columns:
        latest = self.user.newest(RECENT)
        for name, own, column in zip(REQUEST[:3], self.log_request, self.past.log_request, strict=False):
            yield f"habit_{name}", own - latest.mean(column)
        yield "habit_share_used", latest.mean(self.past.log_share_used)
        yield "habit_cpu_efficiency", latest.mean(self.table.efficiency[0])
        yield "first_jobs", np.log1p(self.user.size)
        yield "first_days", self._days[1].sum(axis=1)
        for name in ("user_partition", "user_limit", "user_size", "name"):
            window, short = self._window(name, self.user.oldest_rank), name.removeprefix("user_")
            is_named = np.where(window.keys == NONE, np.nan, 1)
            yield f"first_{short}_jobs", is_named * np.log1p(window.size)
            yield f"user_{short}_rate", is_named * self._recency(window.newest(RECENT), self._prior, 0.85)

    def _user(self) -> Columns:
        (shares, active), latest = self._days, self.user.newest(RECENT)
        yield "user_long_rate", self._long_rate
        yield "user_daily_rate", self._daily_rate
        yield "user_bad_days", self._by_day(1.0 * (shares > 0), 0.9 ** np.arange(DAYS), self._usual, 0.5)
        yield "user_last_days_rate", self._by_day(shares, 0.6 ** (active.cumsum(axis=1) - 1), self._daily_rate, 0.2)
        yield "user_last_failed", latest.only(1).mean(self.table.failed)
        yield from self._history("user", latest, self._long_rate)
        for name, span in (("hour", HOUR), ("day", DAY)):
            window = self.user.since(self.past.ends.count_before(self.now - span))
            yield f"user_{name}_jobs", np.log1p(window.size)
            yield f"user_{name}_rate", window.rate(self._long_rate)
        for name in ("failure", "success"):
            window = self._window(name, self.user.oldest_rank, "user")
            yield f"user_time_since_{name}", np.log1p(self.now - window.newest(1).mean(self.table.end))
            yield f"user_jobs_since_{name}", np.log1p(self.user.since(window.newest_rank + 1).size)

    def _kin(self) -> Columns:
        latest = self.kin.newest(RECENT)
        same = self._window("kin", self.user.oldest_rank, "request")
        yield "kin_request_rate", self._recency(same.newest(RECENT), self._prior, SLOW)
        yield "kin_is_array", self.kin.keys % 3 == 2
        # Failures end first. Counting the jobs that are still running shows how few of all they may be.
        started, ended = (
            self.past.tallies["request", event].before(same.keys, self.now) for event in ("started", "ended")
        )
        today = same.since(self.past.ends.count_before(self.now - DAY))
        yield "kin_failed_of_started", (today.failed + self._prior / 2) / (today.judged + started - ended + 1 / 2)
        yield "kin_succeeded_of_started", (today.judged - today.failed) / (today.judged + started - ended)
        yield "kin_jobs", np.log1p(self.kin.size)
        yield "kin_long_rate", self.kin.rate(self._long_rate, 2)
        guesses = (latest.only(FEW).mean(self.past.log_run_time), self.user.newest(FEW).mean(self.past.log_run_time))
        guess = np.where(guesses[0] == guesses[0], guesses[0], np.nan_to_num(guesses[1], nan=np.log(HOUR)))
        yield "kin_expected_run", np.maximum(np.fmin(guess, self.log_request[0]), np.log1p(self.elapsed))
        yield "kin_memory_efficiency", latest.only(FEW).mean(self.table.efficiency[1])
        yield from self._history("kin", latest, self._prior)

    def _history(self, group: str, latest: Latest, prior: Floats) -> Columns:
        """How some of the user's jobs ended, how long they ran beside this one's limit, and how long ago."""
        for name, decay in (("fast", FAST), ("medium", MEDIUM), ("slow", SLOW)):
            yield f"{group}_{name}_rate", self._recency(latest, prior, decay)
        few, last, limit = latest.only(FEW), latest.only(1), self.log_request[0]
        outcomes = np.where(few.present, self.table.outcome[few.rows], NONE)
        for code, outcome in enumerate(OUTCOMES[1:], 1):
            yield f"{group}_{outcome.lower()}_share", (outcomes == code).sum(axis=1) / few.present.sum(axis=1)
        runs, mean = np.where(few.present, self.past.log_run_time[few.rows], np.nan), few.mean(self.past.log_run_time)
        yield f"{group}_run", mean
        yield f"{group}_run_share", mean - limit
        yield f"{group}_run_spread", np.sqrt(np.nansum((runs - mean[:, None]) ** 2, axis=1) / few.present.sum(axis=1))
        yield f"{group}_longest_run_share", np.fmax.reduce(runs, axis=1) - limit
        yield f"{group}_last_run_share", runs[:, 0] - limit
        yield f"{group}_outlasted", np.where(self.elapsed > 0, np.log1p(self.elapsed) - mean, np.nan)
        submit, last_end = self.table.submit[self.rows], last.mean(self.table.end)
        yield f"{group}_time_since_end", np.log1p(self.now - last_end)
        yield f"{group}_submitted_later", np.arcsinh((submit - last.mean(self.table.submit)) / 60)
        # A user who had seen the last end before submitting may have mended the cause.
        yield f"{group}_submitted_after_end", np.arcsinh((submit - last_end) / 60)

    def _queue(self) -> Columns:
        for name in ("user", "request"):
            asked, keys = self.past.asked_key(name, self.rows), self.past.key(name, self.moments)
            submitted, dequeued, started, ended = (
                self.past.tallies[name, event].before for event in ("submitted", "dequeued", "started", "ended")
            )
            so_far, starts = submitted(asked, self.now + 1), started(keys, self.now)
            yield f"queue_{name}_waiting", np.log1p(so_far - dequeued(asked, self.now))
            yield f"queue_{name}_running", np.log1p(starts - ended(keys, self.now))
            yield f"queue_{name}_submitted_lately", np.log1p(so_far - submitted(asked, self.now - HOUR))
            yield f"queue_{name}_started_lately", np.log1p(starts - started(keys, self.now - HOUR))

    def others(self, name: str) -> Window:
        """The latest jobs of the same `account`, `partition` or `shape` of request, whoever's they were."""
        return self._window(name, self._cluster.oldest_rank).last(200)

    def _others(self) -> Columns:
        yield "cluster_excess", self._cluster.last(200).rate(self._usual, 10) - self._usual
        for name in ("account", "partition", "shape"):
            window = self.others(name)
            yield f"{name}_rate", np.where(window.keys == NONE, np.nan, window.rate(self._usual, 5))

    @cached_property
    def on_worst_node(self) -> tuple[Floats, Floats]:
        """How many of other users' jobs failed there in the last day, and how many there were."""
        nodes, shelves = self._nodes, self.past.shelves
        oldest = np.maximum(self.past.ends.count_before(self.now - DAY), self._cluster.oldest_rank)[:, None]
        own_keys, ended = self.past.node_and_user(nodes, self.user.keys[:, None]), self._ended[:, None]
        every, own = (
            shelves["node"].window(nodes, oldest, ended),
            shelves["own_on_node"].window(own_keys, oldest, ended),
        )
        failed, judged = every.failed - own.failed, every.judged - own.judged
        worst = np.arange(len(nodes)), (failed / (judged + 2)).argmax(axis=1)
        return failed[worst], judged[worst]

    @cached_property
    def _nodes(self) -> NDArray[np.intp]:
        return np.where(self.started[:, None], self.past.nodes_of(self.rows), NONE)

    def _node(self) -> Columns:
        nodes, now, (failed, judged) = self._nodes, self.now[:, None], self.on_worst_node
        started, ended, lost = (self.past.tallies["node", event].before for event in ("started", "ended", "lost"))
        is_known = np.where(nodes[:, 0] == NONE, np.nan, 1)
        yield "node_excess", is_known * ((failed + 2 * self._usual) / (judged + 2) - self._usual)
        yield "node_ended_jobs", is_known * np.log1p(judged)
        yield "node_other_jobs", is_known * ((started(nodes, now) - ended(nodes, now)).max(axis=1) - (self.elapsed > 0))
        yield "node_outages", is_known * (lost(nodes, now) - lost(nodes, now - DAY)).max(axis=1)

    def _similar(self) -> Columns:
        rows, cosine = self.neighbours
        weights = cosine.astype(float) ** 8 * 0.93 ** np.arange(rows.shape[1])
        total, runs = weights.sum(axis=1), np.nan_to_num(self.past.log_run_time[rows])
        yield "similar_jobs", self.neighbour_counts[0]
        yield "similar_nearest", cosine[:, 0]
        yield "similar_rate", ((weights * (self.table.failed[rows] == 1)).sum(axis=1) + self._prior / 2) / (total + 0.5)
        yield "similar_run_share", (weights * runs).sum(axis=1) / total - self.log_request[0]
        yield "similar_overran", (weights * (runs >= self.log_request[0][:, None] - 0.02)).sum(axis=1) / total
