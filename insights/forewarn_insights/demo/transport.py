"""Answering the real collectors from the synthetic cluster. Nothing is run or read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from forewarn_common.transport import Command, CommandResult, MountUsage, Reply, Request, TransportError
from forewarn_insights.demo.cluster import GPUS, NODES, SyntheticCluster
from forewarn_insights.demo.node_text import NodeText
from forewarn_insights.demo.slurm_text import slurm_output

_NOT_FOUND = CommandResult(127)


@dataclass(frozen=True)
class SyntheticTransport:
    cluster: SyntheticCluster
    clock: Callable[[], float]
    node: str | None
    """None for Slurm."""

    async def fetch(self, request: Request) -> Reply:
        now = self.clock()
        if self.node is None:
            results = results_of(request, lambda argv: slurm_output(self.cluster, argv, now))
            return Reply(commands=results, sent_at=now, received_at=now)
        if self.node not in NODES or self.cluster.state_of(self.node, now).state == "down":
            raise TransportError("the synthetic node does not answer")
        cluster, node, age = self.cluster, self.node, now - self.cluster.start
        text = NodeText(node, now, cluster.booted, cluster.latest_on(node, now), GPUS if NODES[node] == "gpu" else 0)
        files = text.files(cluster.faults.memory_errors(node, age))
        mounts = {"/": usage(1, 0.21), "/home": usage(20, 0.47)}
        mounts["/scratch"] = usage(500, cluster.faults.scratch_fullness(age))
        return Reply(files, results_of(request, text.output), mounts, sent_at=now, received_at=now)

    async def close(self) -> None:
        pass


def usage(terabytes: int, fullness: float) -> MountUsage:
    size = terabytes * 10**12
    return MountUsage(size, int(size * (1 - fullness)), 10**8, 8 * 10**7)


def results_of(request: Request, output_of: Callable[[Sequence[str]], str | None]) -> dict[Command, CommandResult]:
    outputs = {command: output_of(command.argv) for command in (*request.commands, *request.background)}
    return {command: _NOT_FOUND if text is None else CommandResult(0, text) for command, text in outputs.items()}
