"""Keeping a kernel's counter from falling a little, which Prometheus would take for a restart from 0."""

# A slip of up to this many seconds, packets or requests is soon made up for.
_SMALL_SLIP = 60


class RisingCounter:
    """A counter that falls only when its reading has halved, as after a reboot."""

    __slots__ = ("_carried", "_highest")

    def __init__(self) -> None:
        self._carried: float = 0
        self._highest: float = 0

    def update(self, reading: float) -> float:
        if reading < self._highest / 2:
            self._carried, self._highest = 0, reading
        elif reading < self._highest - _SMALL_SLIP:  # A part has gone for good: a CPU, or a member of a bond.
            self._carried, self._highest = self._carried + self._highest - reading, reading
        else:
            self._highest = max(self._highest, reading)
        return self._carried + self._highest
