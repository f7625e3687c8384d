"""The recent events, in memory, in the order in which they were noticed."""

import marshal
import threading
import time
from array import array
from bisect import bisect_right
from typing import NamedTuple

from forewarn_common.slurm.events import Event, KernelEvent, NodeState
from forewarn_common.slurm.jobs import Job

MAX_EVENTS = 200_000
MAX_AGE = 86400.0


class EventPage(NamedTuple):
    events: list[Event]
    next: float
    more: bool
    horizon: float


class EventLog:
    """A bounded log. An event's cursor is the time at which it was noticed, adjusted so that it always rises."""

    def __init__(self) -> None:
        self._horizon = self._last = time.time()
        self._cursors = array("d")
        self._events: list[bytes] = []
        self._lock = threading.Lock()

    def append(self, events: list[Event]) -> None:
        packed = [_pack(event) for event in events]
        with self._lock:
            now = time.time()
            for event in packed:
                self._last = max(now, self._last + 1e-6)
                self._cursors.append(self._last)
                self._events.append(event)
            if excess := max(len(self._events) - MAX_EVENTS, bisect_right(self._cursors, now - MAX_AGE)):
                self._horizon = self._cursors[excess - 1]
                del self._cursors[:excess], self._events[:excess]

    def after(self, cursor: float, limit: int) -> EventPage:
        """Return the events after a cursor. `horizon` is the earliest cursor for which none is missing."""
        with self._lock:
            # A cursor that this log never gave is from an exporter whose clock was ahead.
            horizon = self._horizon
            if cursor > self._last:
                cursor, horizon = 0, max(horizon, cursor + 1)
            first = bisect_right(self._cursors, cursor)
            last = min(first + limit, len(self._events))
            following = self._cursors[last - 1] if last > first else max(cursor, self._horizon)
            packed, more = self._events[first:last], last < len(self._events)
        return EventPage([_unpack(event) for event in packed], following, more, horizon)


def _pack(event: Event) -> bytes:
    """Serialise an event. It is kept for a day, and would take several times the memory as objects."""
    kind, when, job, node, accounted, kernel = event
    return marshal.dumps((kind, when, job and tuple(job), node and tuple(node), accounted, kernel and tuple(kernel)))


def _unpack(packed: bytes) -> Event:
    kind, when, job, node, accounted, kernel = marshal.loads(packed)
    return Event(kind, when, job and Job(*job), node and NodeState(*node), accounted, kernel and KernelEvent(*kernel))
