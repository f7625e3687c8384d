"""Events on login nodes."""

from typing import Literal

from drills.cluster import Answer, Cluster
from drills.events.base import OnNodes
from forewarn_common.config.schema import Duration
from forewarn_common.durations import format_duration
from forewarn_common.text import percent
from forewarn_common.transport import CommandResult
from forewarn_exporter.node.users import READ_ALL, READ_SLICES
from forewarn_insights.demo.cluster import CPUS, MEMORY


class UserWorks(OnNodes):
    what: Literal["user works"]
    user: str
    uid: int
    cpus: float = 0
    """A share of the node's, as `memory` is."""
    memory: float = 0
    lasts: Duration

    def happen(self, cluster: Cluster) -> None:
        since, folder = cluster.now, f"./sys/fs/cgroup/user.slice/user-{self.uid}.slice"

        def work(answer: Answer, now: float) -> None:
            seconds = min(now - since, self.lasts) * self.cpus * CPUS
            held = self.memory * MEMORY * (now - since < self.lasts)
            lines = f"{folder}/cpu.stat:usage_usec {seconds * 1e6:.0f}\n{folder}/memory.stat:active_anon {held:.0f}\n"
            for command in answer.commands.keys() & {READ_ALL, READ_SLICES}:
                output = f"{answer.commands[command].stdout}{lines}.passwd:{self.user}:{self.uid}\n"
                answer.commands[command] = CommandResult(0, output)

        for node in cluster.named(self.nodes):
            node.quirks[self.user] = work

    def words(self) -> str:
        use = f"{percent(self.cpus)} of the CPUs and {percent(self.memory)} of the memory"
        return f"{self.user} takes {use} of {self.nodes} for {format_duration(self.lasts)}"
