"""What jobs and servers say to each other, as `ss` would count it. It is all synthetic."""

import math
import random
from collections.abc import Iterator
from typing import Literal

from drills.cluster import Answer, Cluster, Node
from drills.events.base import OnNodes
from forewarn_common.config.schema import Duration, Section
from forewarn_common.transport import CommandResult
from forewarn_insights.demo.node_text import pid_of, uid_of

_SEGMENT_BYTES = 1448


class Conversation(Section):
    """Messages come at random times, with these mean intervals. 0 stands for never."""

    server: str
    asks_every: Duration = 0
    question_bytes: int = 220
    answer_bytes: int = 60
    answers_after: Duration = 0
    told_every: Duration = 0
    """How often the server sends something unasked."""
    told_bytes: int = 400

    def socket(self, age: float, uid: int, inode: int, cgroup: str = "", own: str = "10.0.0.5:40000") -> str:
        """Return the two lines of `ss -tine`. The inode seeds the times."""
        asked = list(_times(self.asks_every, age, 2 * inode))
        answered = [time for each in asked if (time := each + self.answers_after + 0.03) <= age]
        told = list(_times(self.told_every, age, 2 * inode + 1))
        received = [self.answer_bytes] * len(answered) + [self.told_bytes] * len(told)
        counters = {
            "bytes_acked": self.question_bytes * len(asked),
            "bytes_received": sum(received),
            "data_segs_out": _segments(self.question_bytes) * len(asked),
            "data_segs_in": sum(map(_segments, received)),
            "lastsnd": round(1000 * (age - max(asked, default=0))),
            "lastrcv": round(1000 * (age - max(answered + told, default=0))),
        }
        counts = " ".join(f"{name}:{value}" for name, value in counters.items() if value)
        where = f" cgroup:{cgroup}" if cgroup else ""
        return f"ESTAB 0 0 {own} {self.server} uid:{uid} ino:{inode} sk:1{where} <->\n\t cubic mss:1448 {counts}\n"


def _times(interval: float, until: float, seed: int) -> Iterator[float]:
    chance, time = random.Random(seed), 0.0
    while interval and (time := time + chance.expovariate(1 / interval)) <= until:
        yield time


def _segments(size: int) -> int:
    return math.ceil(size / _SEGMENT_BYTES)


class JobTalks(OnNodes):
    """The node is then seen as by an account with no privileges, which cannot read processes' I/O or sockets."""

    what: Literal["its job talks to a server"]
    that: str
    conversation: Conversation

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[self.what] = lambda answer, now, node=node: self._change(node, answer, now)  # type: ignore[misc]

    def _change(self, node: Node, answer: Answer, now: float) -> None:
        if not (run := node.run):
            return
        for name in ("io", "fd"):
            answer.files.pop(f"/proc/{pid_of(run)}/{name}", None)
        for command, result in answer.commands.items():
            if command.name == "traffic":
                text = self.conversation.socket(now - run.start, uid_of(run), pid_of(run))
                answer.commands[command] = CommandResult(0, text)
            elif command.name == "inspection":
                answer.commands[command] = CommandResult(0, result.stdout.partition("\n\n")[0] + "\n\n")

    def words(self) -> str:
        return f"the job on {self.nodes} {self.that}"
