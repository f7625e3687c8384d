"""The difference between this machine's clock and a server's."""

import logging
import time

log = logging.getLogger(__name__)

MIN_DIFFERENCE = 30.0
"""Seconds. Anything less may only be the delay of a reply."""


class ServerClock:
    """Counts on from what a server last gave as the time. A jump of our own wall clock does not affect it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._offset: float | None = None
        self._differs = False

    def update(self, theirs: float, ours: float) -> None:
        self._offset = theirs - time.monotonic()
        lead = self.lead_over(ours)
        if lead and not self._differs:
            direction = "ahead of" if lead > 0 else "behind"
            log.warning("The clock of %s is %.0f s %s the alerter's", self._name, abs(lead), direction)
        elif self._differs and not lead:
            log.warning("The clock of %s agrees again with the alerter's", self._name)
        self._differs = bool(lead)

    def lead_over(self, ours: float) -> float:
        """Return how far the server's clock is ahead of ours, or 0 if that is unknown or too little to tell."""
        if self._offset is None:
            return 0.0
        lead = time.monotonic() + self._offset - ours
        return float(round(lead)) if abs(lead) >= MIN_DIFFERENCE else 0.0
