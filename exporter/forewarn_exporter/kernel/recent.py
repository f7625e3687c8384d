"""Which of a node's kernel events are still active, and the bursts of serious Xids on each of its GPUs."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from forewarn_common.config.kernel_log import XID
from forewarn_common.slurm.events import KernelEvent

QUIET_TIME = 3600.0
BURST_GAP, BURST_MEMORY = 180.0, 86400.0
MAX_ACTIVE = 64

_ENDED_ONLY_BY_REBOOT = "restart"
_ENDED_BY_REBOOT = (_ENDED_ONLY_BY_REBOOT, "reset", "nvlink")
_SERIOUS_XIDS = (*_ENDED_BY_REBOOT, "inspect")


class Sort(NamedTuple):
    """What events have in common if they share a series."""

    kind: str
    name: str
    category: str
    device: str
    code: int | None

    @classmethod
    def of(cls, event: KernelEvent) -> "Sort":
        return cls(event.kind, event.name, event.category, event.device, event.code if event.kind == XID else None)

    @property
    def is_serious(self) -> bool:
        return self.category in ("fault", *_SERIOUS_XIDS)


@dataclass
class _Latest:
    boot_id: str
    quiet_for: float
    count: int


class RecentEvents:
    def __init__(self) -> None:
        self._latest: dict[Sort, _Latest] = {}
        self._burst_ends: dict[str, list[float]] = defaultdict(list)

    def pass_time(self, watched: float) -> None:
        """Add seconds in which the log could be read."""
        for latest in self._latest.values():
            latest.quiet_for += watched

    def add(self, event: KernelEvent, time: float, quiet_for: float) -> int:
        """Record an event, the oldest first. Return how many of its sort have come with no quiet time between."""
        sort = Sort.of(event)
        before = self._latest.get(sort)
        count = 1 + (before.count if before and before.quiet_for - quiet_for < QUIET_TIME else 0)
        self._latest[sort] = _Latest(event.boot_id, quiet_for, count)
        if event.category in _SERIOUS_XIDS:
            ends = self._burst_ends[event.device]
            if ends and time - ends[-1] <= BURST_GAP:
                ends[-1] = max(ends[-1], time)
            else:
                ends.append(time)
        return count

    def active(self, boot_id: str) -> dict[Sort, float]:
        """Forget what is over, and return how long the rest have been quiet. Of too many, the serious are kept."""
        still = [sort for sort, latest in self._latest.items() if _is_active(sort, latest, boot_id)]
        still.sort(key=lambda sort: not sort.is_serious)
        self._latest = {sort: self._latest[sort] for sort in still[:MAX_ACTIVE]}
        return {sort: latest.quiet_for for sort, latest in self._latest.items()}

    def bursts(self, now: float) -> Counter[str]:
        for ends in self._burst_ends.values():
            ends[:] = [end for end in ends if now - end < BURST_MEMORY]
        return +Counter({gpu: len(ends) for gpu, ends in self._burst_ends.items()})


def _is_active(sort: Sort, latest: _Latest, boot_id: str) -> bool:
    if sort.category in _ENDED_BY_REBOOT and latest.boot_id != boot_id:
        return False
    return sort.category == _ENDED_ONLY_BY_REBOOT or latest.quiet_for < QUIET_TIME
