"""The event feed, as the exporter serves it and the alerter reads it."""

from typing import Any, Literal, NamedTuple

from forewarn_common.slurm.jobs import Job

ROUTE = "/api/v1/events"

Kind = Literal["submit", "start", "update", "end", "node_state"]


class NodeState(NamedTuple):
    node: str
    state: str
    flags: tuple[str, ...]
    reason: str


class Event(NamedTuple):
    kind: Kind
    time: float
    """When it happened, or for a node, when it was seen."""
    job: Job | None = None
    node: NodeState | None = None
    accounted: bool = False
    """True if the job's record is sacct's, which is fuller and surer than squeue's."""

    def to_json(self) -> dict[str, Any]:
        subject = {"job": self.job._asdict(), "accounted": self.accounted} if self.job else {}
        return {"kind": self.kind, "time": self.time} | subject | ({"node": self.node._asdict()} if self.node else {})
