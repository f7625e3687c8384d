"""Noticing that the wall clock has been stepped, or that it differs from a server's."""

import logging
import math
import time
from dataclasses import dataclass
from typing import NamedTuple

from forewarn_common.durations import format_rounded

log = logging.getLogger(__name__)

SMALLEST_STEP = 5.0
SMALLEST_DIFFERENCE = 30.0
DOUBT = 3600.0
"""For this long after a step, either the old clock or the new may be the right one."""
LONGEST_BELIEVED_STOP = 86400.0

# This one runs on while the machine is suspended, which is therefore no step.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Step(NamedTuple):
    """A step forward may be time that did pass, as in a paused virtual machine, so it leaves a gap in the samples.

    A step back first closes such a gap, and only then moves the samples from before it.
    """

    seconds: float
    gap_ends: float
    seconds_before_gap: float

    def moved(self, sampled_at: float) -> float:
        return sampled_at + (self.seconds if sampled_at >= self.gap_ends else self.seconds_before_gap)


@dataclass
class _Doubt:
    lead: float
    """Of the new clock over the old."""
    since: float
    """By the new clock."""
    ends: float
    stepped: float = 0.0
    """The part of the lead that came from steps, and not from the start."""
    holds_until: float = -math.inf


class Clock:
    def __init__(self) -> None:
        self.last_step = 0.0
        self._offset = time.time() - _steady()
        self._doubt: _Doubt | None = None

    def resume(self, evaluated_at: float, recorded_until: float) -> None:
        """Compare the clock with the store's last times, each 0 if unknown. The second is by the exporter's clock."""
        now, last = round(time.time(), 3), max(evaluated_at, recorded_until)
        if evaluated_at > now:
            self._offset = evaluated_at + 1 - _steady()  # So the first reading finds it set back.
        elif last and now - last > LONGEST_BELIEVED_STOP:
            log.info("The store is %s old, so nothing is pruned for an hour", format_rounded(now - last))
            self._doubt = _Doubt(now - last, now, _steady() + DOUBT)

    def read(self) -> tuple[float, Step | None]:
        """Give the time, and the step since the last reading if there was one."""
        now, steady = round(time.time(), 3), _steady()
        before, self._offset = self._offset, now - steady
        if self._doubt and steady > self._doubt.ends:
            self._doubt = None
        if abs(seconds := self._offset - before) < SMALLEST_STEP:
            return now, None
        log.warning("The clock was set %s by %.0f s", "forward" if seconds > 0 else "back", abs(seconds))
        old, self.last_step = self._doubt or _Doubt(0, math.inf, 0), seconds
        lead, stepped = old.lead + seconds, old.stepped + seconds
        hold = min(abs(lead), abs(stepped), DOUBT)
        doubt = _Doubt(lead, min(old.since + seconds, now), steady + DOUBT, stepped, steady + hold)
        self._doubt = doubt if abs(lead) >= SMALLEST_STEP else None  # Or else it has been put right again.
        return now, Step(seconds, old.since, min(lead, 0) - min(old.lead, 0))

    @property
    def is_unsettled(self) -> bool:
        """For as long as a step was, a query can meet its gap, or be about a time before an alert began."""
        return self._doubt is not None and _steady() < self._doubt.holds_until

    def doubtful_lead(self) -> float:
        """Give the seconds by which the clock may be ahead, with a step that has not been read yet."""
        unread = time.time() - _steady() - self._offset
        lead = (self._doubt.lead if self._doubt else 0) + unread
        return lead if lead >= SMALLEST_STEP else 0.0


class ServerClock:
    """What a server last said of the time. No step of our own clock changes it."""

    def __init__(self, name: str) -> None:
        self._name, self._is_off = name, False
        self._offset: float | None = None

    def hear(self, theirs: float, ours: float) -> None:
        self._offset = theirs - _steady()
        if bool(lead := self.lead_over(ours)) != self._is_off:
            how = f"is {abs(lead):.0f} s {'ahead of' if lead > 0 else 'behind'}" if lead else "agrees again with"
            log.warning("The clock of %s %s the alerter's", self._name, how)
        self._is_off = bool(lead)

    def lead_over(self, ours: float) -> float:
        lead = 0.0 if self._offset is None else _steady() + self._offset - ours
        return float(round(lead)) if abs(lead) >= SMALLEST_DIFFERENCE else 0.0


def _steady() -> float:
    return time.clock_gettime(_STEADY)
