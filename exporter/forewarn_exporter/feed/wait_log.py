"""The latest word on each waiting job, for the feed.

Places and estimates change at every poll, so they are no events: only the newest record of a job is kept, and few are
renewed at a time.
"""

import heapq
import threading
import time
from collections.abc import Iterable
from itertools import takewhile
from operator import itemgetter

from forewarn_common.slurm.waits import Wait, WaitPage
from forewarn_exporter.slurm.causes import Standing

MAX_RENEWED = 200
"""How many jobs whose cause is the same get new figures at one poll. Those that are furthest out go first."""
MIN_DRIFT = 0.1
_SOON = 600
"""An estimate that is nearer than this many seconds is judged as if it were this far off."""

# Slurm moves whole queues between these as it gets round to them.
_UNDECIDED = "None"
_ALIKE = ("Priority", "Resources", _UNDECIDED)


class WaitLog:
    def __init__(self) -> None:
        self._waits: dict[int, tuple[float, Wait]] = {}
        """By job id, each with its cursor, in the order of those."""
        self._last, self._horizon = time.time(), 0.0
        self._lock = threading.Lock()

    def record(self, standings: Iterable[Standing], now: float) -> None:
        """Take all the jobs that wait now."""
        news, drifted, gone = [], [], dict(self._waits)
        for standing in standings:
            job, cause, ahead, estimate, used = standing
            _, old = gone.pop(job.job_id, (0, None))
            if old is None or old.submit != job.submit:
                news.append(standing)
            elif (old.cause, old.ahead, old.estimate, old.used) == (cause, ahead, estimate, used):
                continue
            elif _has_other_cause(old, standing):
                news.append(standing)
            elif (drift := _drift(old, standing, now)) >= MIN_DRIFT:
                drifted.append((drift, standing))
        news += [standing for _, standing in heapq.nlargest(MAX_RENEWED, drifted, key=itemgetter(0))]
        with self._lock:
            self._horizon = min(self._horizon or now, now)
            for job_id in gone:
                del self._waits[job_id]
            for job, cause, ahead, estimate, used in news:
                _, old = self._waits.pop(job.job_id, (0, None))
                goes_on = old and old.submit == job.submit and old.cause.reason in (cause.reason, _UNDECIDED)
                since = old.since if old and (goes_on or cause.reason == _UNDECIDED) else now
                self._last = max(time.time(), self._last + 1e-6)
                self._waits[job.job_id] = self._last, Wait(*job.key, cause, since, now, ahead, estimate, used)

    def after(self, cursor: float, limit: int) -> WaitPage:
        """Return those that have changed since a cursor."""
        with self._lock:
            if cursor > self._last:  # It is from an exporter whose clock was ahead.
                cursor = 0
            newer = list(takewhile(lambda each: each[0] > cursor, reversed(self._waits.values())))
            page, more = newer[::-1][:limit], len(newer) > limit
            return WaitPage([wait for _, wait in page], page[-1][0] if page else cursor, more, self._horizon)


def _has_other_cause(old: Wait, new: Standing) -> bool:
    if new.cause.reason == _UNDECIDED and not old.cause.can_never_start:  # Any job can fall back to it for a while.
        return False
    if (old.ahead is None, old.used is None) != (new.ahead is None, new.used is None):  # As `PrivateData` changes.
        return True
    if old.cause.reason in _ALIKE and new.cause.reason in _ALIKE:
        return old.cause.reservation != new.cause.reservation
    return old.cause is not new.cause and old.cause != new.cause


def _drift(old: Wait, new: Standing, now: float) -> float:
    """Return how far out the figures are, as a share of themselves."""
    drift = MIN_DRIFT if old.cause.reason != new.cause.reason else 0
    for before, after, zero in ((old.ahead, new.ahead, 0), (old.used, new.used, 0), (old.estimate, new.estimate, now)):
        if before is None or after is None:
            drift = max(drift, before != after)
        elif before != after:
            drift = max(drift, abs(before - after) / max(before - zero, after - zero, _SOON if zero else 1))
    return drift
