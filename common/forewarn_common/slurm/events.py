"""The event feed, as the exporter serves it and the alerter reads it."""

from typing import Any, Literal, NamedTuple

from forewarn_common.slurm.jobs import Job

ROUTE = "/api/v1/events"

Kind = Literal["submit", "start", "update", "end", "node_state", "kernel"]


class NodeState(NamedTuple):
    node: str
    state: str
    flags: tuple[str, ...]
    reason: str


class KernelEvent(NamedTuple):
    """A line of a node's kernel log that a pattern has recognised."""

    node: str
    boot_id: str
    cursor: int
    """The kernel's own timestamp of the line, in microseconds since the boot."""
    kind: str
    name: str
    """The pattern's name."""
    category: str
    """The line's class."""
    device: str = ""
    """For an Xid, the GPU."""
    code: int | None = None
    job_id: int | None = None
    text: str = ""


class Event(NamedTuple):
    kind: Kind
    time: float
    """When it happened, or for a node, when it was seen."""
    job: Job | None = None
    node: NodeState | None = None
    accounted: bool = False
    """True if the job's record is sacct's, which is fuller and surer than squeue's."""
    kernel: KernelEvent | None = None

    def to_json(self) -> dict[str, Any]:
        subject = {"job": self.job._asdict(), "accounted": self.accounted} if self.job else {}
        others = {key: value._asdict() for key, value in (("node", self.node), ("kernel", self.kernel)) if value}
        return {"kind": self.kind, "time": self.time} | subject | others
