"""Events on file systems."""

from typing import Literal

from drills.cluster import Cluster
from drills.events.base import Event
from forewarn_common.config.schema import Duration
from forewarn_common.durations import format_duration


class MountFills(Event):
    what: Literal["mount fills"]
    mount: str
    percent: float
    full_in: Duration = 0

    def happen(self, cluster: Cluster) -> None:
        since, share = cluster.now, self.percent / 100
        rate = (1 - share) / self.full_in if self.full_in else 0
        cluster.mounts[self.mount].fullness = lambda now: min(share + rate * (now - since), 1)

    def words(self) -> str:
        pace = f", at a pace that fills it in {format_duration(self.full_in)}" if self.full_in else ""
        return f"{self.mount} is {self.percent:g}% full{pace}"


class MountHangs(Event):
    what: Literal["mount hangs", "mount answers again"]
    mount: str

    def happen(self, cluster: Cluster) -> None:
        cluster.mounts[self.mount].is_hung = self.what == "mount hangs"

    def words(self) -> str:
        return self.what.replace("mount", self.mount)
