"""Events that change what a file or a command says."""

import re
from typing import Literal

from drills.cluster import INFINIBAND_PORT, Answer, Cluster
from drills.events.base import Event, Hostlist, OnNodes
from forewarn_common.transport import CommandResult
from forewarn_insights.demo.workload import HOUR, MINUTE


class FilesSay(OnNodes):
    """For any state of a node that a few constant files show."""

    what: Literal["files say"]
    that: str
    files: dict[str, str]

    def happen(self, cluster: Cluster) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[self.that] = lambda answer, _: answer.files.update(self.files)

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}"


class CommandSays(Event):
    """For a command that fails, or keeps giving one answer. With no `nodes`, it is one of Slurm's."""

    what: Literal["command says"]
    that: str
    nodes: Hostlist | None = None
    command: str
    """Words that are all in it."""
    status: int = 0
    output: str = ""
    error: str = ""

    def happen(self, cluster: Cluster) -> None:
        def say(answer: Answer, now: float) -> None:
            for command in answer.commands:
                if set(self.command.split()) <= set(command.argv):
                    answer.commands[command] = CommandResult(self.status, self.output, self.error)

        for quirks in [node.quirks for node in cluster.named(self.nodes)] if self.nodes else [cluster.slurm_quirks]:
            quirks[self.command] = say

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}" if self.nodes else self.that


class CgroupsNamedBySluid(OnNodes):
    what: Literal["cgroups are named by sluid"]

    def happen(self, cluster: Cluster) -> None:
        def rename(answer: Answer, now: float) -> None:
            for path in list(answer.files):
                if match := re.fullmatch(r"(.*)/job_(\d+)/(.*)", path):
                    answer.files[f"{match[1]}/s{match[2]:0>13}/{match[3]}"] = answer.files.pop(path)

        self.give(cluster, rename)

    def words(self) -> str:
        return "the jobs' cgroups are named by SLUID, as in Slurm 26.05"


class IoWaitSlipsBack(OnNodes):
    what: Literal["iowait slips back"]

    def happen(self, cluster: Cluster) -> None:
        def slip(answer: Answer, now: float) -> None:
            fields = answer.files["/proc/stat"].split(" ", 7)
            fields[6] = str(int(fields[6]) + 90_000_000 - 40 * (now // MINUTE % 4 == 0))
            answer.files["/proc/stat"] = " ".join(fields)

        self.give(cluster, slip)

    def words(self) -> str:
        return f"on {self.nodes}, the kernel's count of iowait starts to slip back every four minutes"


class InfinibandCounts(OnNodes):
    what: Literal["infiniband counts"]
    counter: str
    per_hour: int
    maximum: int

    def happen(self, cluster: Cluster) -> None:
        since = cluster.now

        def count(answer: Answer, now: float) -> None:
            errors = min(int((now - since) * self.per_hour / HOUR), self.maximum)
            answer.files[f"{INFINIBAND_PORT}/counters/{self.counter}"] = f"{errors}\n"

        self.give(cluster, count)

    def words(self) -> str:
        pace = f"{self.per_hour:,} an hour, up to its maximum of {self.maximum:,}"
        return f"on {self.nodes}, InfiniBand's `{self.counter}` starts to count {pace}"
