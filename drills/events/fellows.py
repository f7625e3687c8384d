"""Events that make a node unlike its fellows."""

import re
from typing import Literal

from drills.cluster import Answer, Cluster
from drills.events.base import OnNodes


class MountIsGone(OnNodes):
    what: Literal["nodes boot without a mount", "nodes lose a mount"]
    mount: str

    def happen(self, cluster: Cluster) -> None:
        def unmount(answer: Answer, now: float) -> None:
            line = rf"(?m)^\S+ {re.escape(self.mount)} .*\n"
            answer.files["/proc/mounts"] = re.sub(line, "", answer.files["/proc/mounts"])
            answer.mounts.pop(self.mount, None)

        for node in cluster.named(self.nodes):
            node.quirks[f"lacks {self.mount}"] = unmount
            if "boot" in self.what:
                node.booted, node.latest = cluster.now, None

    def words(self) -> str:
        verb = self.subject("boots without", "boot without") if "boot" in self.what else self.subject("loses", "lose")
        return f"{verb} {self.mount}"
