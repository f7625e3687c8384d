"""Noticing that the wall clock has jumped against the monotonic clock, or differs from a server's."""

import logging
import math
import time
from typing import NamedTuple

from forewarn_common.durations import format_rounded

log = logging.getLogger(__name__)

MIN_STEP = 5.0
GRACE_PERIOD = 3600.0
"""For this long after a jump, nothing is pruned. The new time may be wrong, and may yet be corrected."""
MAX_USUAL_DOWNTIME = 86400.0
MIN_SKEW = 30.0
"""A smaller difference from a server's clock may only be the delay of its reply."""


def server_lead(server: str, measured: float, previous: float) -> float:
    """Return the seconds by which a server's clock is ahead of ours, or 0 if too few to tell, and log a change."""
    lead = round(measured) if abs(measured) >= MIN_SKEW else 0
    if lead and not previous:
        log.warning("The clock of %s is %d s %s the alerter's", server, abs(lead), "ahead of" if lead > 0 else "behind")
    elif previous and not lead:
        log.warning("The clock of %s agrees again with the alerter's", server)
    return lead


class Step(NamedTuple):
    """A jump of the wall clock. Timers move by `seconds`, so that they count true time."""

    seconds: float
    gap_end: float
    seconds_before_gap: float

    def moved(self, sampled_at: float) -> float:
        """Return a sample's time after the jump.

        A jump forward may be time that did pass, as in a paused virtual machine, so it leaves a gap in the samples.
        A jump back first closes such a gap, and only then moves the samples from before it.
        """
        return sampled_at + (self.seconds if sampled_at >= self.gap_end else self.seconds_before_gap)


class Clock:
    def __init__(self) -> None:
        self.last_step = 0.0
        self._offset = time.time() - _monotonic()
        self._net_step = 0.0
        """The sum of the jumps in this grace period. It is near 0 once the clock has been corrected."""
        self._first_jump_at = math.inf
        """By the wall clock as it now is."""
        self._grace_ends = self._hold_ends = -math.inf

    def resume(self, evaluated_at: float, recorded_until: float) -> None:
        """Compare the clock with the store's last times, each 0 if unknown. The second is by the exporter's clock."""
        now, last = round(time.time(), 3), max(evaluated_at, recorded_until)
        if evaluated_at > now:
            self._offset = evaluated_at + 1 - _monotonic()  # So the first reading finds a jump back.
        elif last and now - last > MAX_USUAL_DOWNTIME:
            log.info("The store is %s old, so nothing is pruned for an hour", format_rounded(now - last))
            self._net_step, self._first_jump_at = now - last, now
            self._grace_ends = _monotonic() + GRACE_PERIOD

    def read(self) -> tuple[float, Step | None]:
        """Return the time, and the jump since the last reading if there was one."""
        now, monotonic = round(time.time(), 3), _monotonic()
        seconds = now - monotonic - self._offset
        self._offset = now - monotonic
        if monotonic > self._grace_ends:
            self._net_step, self._first_jump_at = 0.0, math.inf
        if abs(seconds) < MIN_STEP:
            return now, None
        log.warning("The clock was set %s by %.0f s", "forward" if seconds > 0 else "back", abs(seconds))
        net_step = self._net_step + seconds
        step = Step(seconds, self._first_jump_at, min(net_step, 0) - min(self._net_step, 0))
        self.last_step, self._net_step = seconds, net_step
        self._first_jump_at = min(self._first_jump_at + seconds, now)
        # A correction ends both waits.
        self._grace_ends = monotonic + GRACE_PERIOD if abs(net_step) >= MIN_STEP else -math.inf
        hold_ends = max(self._hold_ends, monotonic + abs(seconds))
        self._hold_ends = min(hold_ends, monotonic + abs(net_step), self._grace_ends)
        return now, step

    @property
    def is_unsettled(self) -> bool:
        """Whether alerts must not resolve. For as long as a jump was, a query can reach across it."""
        return _monotonic() < self._hold_ends

    @property
    def lead(self) -> float:
        """The seconds by which the clock may be ahead. They must not count towards the age of a sample."""
        return max(self._net_step, 0.0)

    def may_prune(self) -> bool:
        """Tell whether the clock has run evenly for an hour. This also sees a jump that `read` has not yet seen."""
        monotonic = _monotonic()
        return monotonic > self._grace_ends and abs(time.time() - monotonic - self._offset) < MIN_STEP


def _monotonic() -> float:
    # CLOCK_BOOTTIME runs on while the machine is suspended, which is therefore no jump.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
