"""Events that a site's own checks find."""

from typing import Literal

from drills.cluster import Answer, Cluster
from drills.events.base import OnNodes
from forewarn_common.transport import CommandResult


class CheckEnds(OnNodes):
    what: Literal["check ends"]
    command: str
    status: int
    output: str = ""
    """In this, `{now}` stands for the time."""

    def happen(self, cluster: Cluster) -> None:
        def say(answer: Answer, now: float) -> None:
            for command in answer.commands:
                if command.argv[-1] == self.command:
                    answer.commands[command] = CommandResult(self.status, self.output.format(now=int(now)))

        self.give(cluster, say)

    def words(self) -> str:
        return f"on {self.nodes}, the site's check `{self.command}` starts to {'fail' if self.status else 'pass'}"
