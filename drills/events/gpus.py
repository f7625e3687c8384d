"""Events that change what a GPU's driver says."""

from typing import Literal

from drills.cluster import Answer, Cluster
from drills.events.base import OnNodes
from forewarn_common.transport import CommandResult
from forewarn_insights.demo.workload import MINUTE


class GpuReports(OnNodes):
    """For any state of a node's first GPU that fields of `nvidia-smi --query-gpu` show."""

    what: Literal["gpu reports"]
    that: str
    fields: dict[str, str]

    def happen(self, cluster: Cluster) -> None:
        def report(answer: Answer, now: float) -> None:
            for command, result in answer.commands.items():
                if asked := [word for word in command.argv if word.startswith("--query-gpu=")]:
                    first, *others = result.stdout.split("\n")
                    cells = zip(asked[0].partition("=")[2].split(","), first.split(", "), strict=True)
                    first = ", ".join(self.fields.get(field, cell) for field, cell in cells)
                    answer.commands[command] = CommandResult(0, "\n".join([first, *others]))

        for node in cluster.named(self.nodes):
            node.quirks[self.that] = report

    def words(self) -> str:
        return f"on {self.nodes}, {self.that}"


class Nvlinks(OnNodes):
    what: Literal["nvlinks"]
    up: int
    """Of the 12 that each GPU has."""
    errors_per_minute: int = 0
    """On the first GPU."""

    def happen(self, cluster: Cluster) -> None:
        since, states = cluster.now, ["25 GB/s" if link < self.up else "<inactive>" for link in range(12)]

        def give_to(name: str, gpus: int) -> None:
            def report(answer: Answer, now: float) -> None:
                errors = int((now - since) / MINUTE * self.errors_per_minute)
                for command in [command for command in answer.commands if "nvlink" in command.argv]:
                    text = ""
                    for gpu in range(gpus):
                        links = states if "-s" in command.argv else [f"Replay Errors: {0 if gpu else errors}"]
                        text += f"GPU {gpu}: Synthetic GPU (UUID: GPU-{name}-{gpu})\n"
                        text += "".join(f"\t Link {link}: {said}\n" for link, said in enumerate(links))
                    answer.commands[command] = CommandResult(0, text)

            cluster.nodes[name].quirks["nvlinks"] = report

        for node in cluster.named(self.nodes):
            give_to(node.name, node.gpus)

    def words(self) -> str:
        errors = f", and one link has {self.errors_per_minute:,} errors a minute" if self.errors_per_minute else ""
        return f"on {self.nodes}, {self.up} of each GPU's 12 NVLinks are up{errors}"
