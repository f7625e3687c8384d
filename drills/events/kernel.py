"""Events in a node's kernel log."""

from typing import Literal

from drills.cluster import Answer, Cluster, Node, Quirk
from drills.events.base import OnNodes
from forewarn_common.transport import CommandResult
from forewarn_insights.demo.node_text import journal


class KernelLogs(OnNodes):
    """A node's log has the lines of its latest such event. With no lines, the account may not read it."""

    what: Literal["kernel logs"]
    that: str
    lines: tuple[str, ...]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[type(self).__name__] = self._logged(node, cluster.now)

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}"

    def _logged(self, node: Node, time: float) -> Quirk:
        output = journal([(time, line) for line in self.lines], node.booted) if self.lines else "refused\n"

        def say(answer: Answer, now: float) -> None:
            answer.commands.update(
                {each: CommandResult(0, output) for each in answer.commands if "kernel-log" in each.argv}
            )

        return say
