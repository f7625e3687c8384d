"""The interface of collectors that read shared storage."""

from abc import abstractmethod
from collections.abc import Collection, Generator
from typing import ClassVar, Literal

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import ExporterConfig
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.replies import CollectorError, output_of
from forewarn_exporter.slurm.cluster import Cluster

Reason = Literal["unreachable", "missing", "denied", "hung", "failing", "stale", "incomplete", "unknown", "oversized"]
Requests = Generator[Request, Reply, None]


class StorageError(CollectorError):
    """The reason goes into a label, and the message into the log."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    @property
    def may_be_the_nodes(self) -> bool:
        """Whether another node might do better."""
        return self.reason in ("unreachable", "missing", "denied", "hung", "failing")


class StorageCollector(Collector):
    """One instance reads one origin, such as a report, on whichever node `context.node` names at the time.

    An error in `collect` costs none of the samples that were added before it.
    """

    scope = "storage"
    title: ClassVar[str]
    """What comes before the origin in the log."""

    def __init__(self, context: Context, origin: str = "") -> None:
        super().__init__(context)
        self.origin = origin
        self.found = ""
        """What `collect` last found, in a few words for the log."""

    @classmethod
    @abstractmethod
    def origins(cls, settings: ExporterConfig, cluster: Cluster) -> Collection[str]: ...

    def named_hosts(self) -> Collection[Literal["local"] | tuple[Address, ...]]:
        """Return the hosts that the config has it read on, if any. They need not be polled."""
        return ()

    def choices(self, polled: Collection[str]) -> Collection[str]:
        """Return those of the polled nodes that may have the origin."""
        return polled

    def follow_up(self, reply: Reply) -> Requests:
        """Make the requests that depend on the first reply. `collect` is called after the last."""
        yield from ()


def answer_to(reply: Reply, command: Command, subject: str) -> str:
    """Return a command's output, or raise the StorageError that its failure means for the subject."""
    result = reply.commands[command]
    if result.status is None:
        raise StorageError("hung", f"{subject} did not answer in time")
    if result.status and "No such file" in result.stderr:
        raise StorageError("missing", f"there is no {subject}")
    if result.status and "Permission denied" in result.stderr:
        raise StorageError("denied", f"this account may not read {subject}; give it read permission")
    try:
        return output_of(reply, command)
    except CollectorError as error:
        raise StorageError("failing", str(error)) from None
