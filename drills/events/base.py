"""What all events have in common."""

from abc import abstractmethod
from typing import Annotated

from pydantic import AfterValidator

from drills.cluster import Cluster, Quirk
from forewarn_common.config.schema import Duration, Section
from forewarn_common.slurm.hostlist import count_hosts, expand_hostlist

Hostlist = Annotated[str, AfterValidator(lambda text: expand_hostlist(text) and text)]


class Event(Section):
    at: Duration = 0

    @abstractmethod
    def happen(self, cluster: Cluster) -> None: ...

    @abstractmethod
    def words(self) -> str:
        """Say what happens, for the docs, as the rest of a sentence that starts with the time."""


class OnNodes(Event):
    nodes: Hostlist

    def subject(self, singular: str, plural: str) -> str:
        count = count_hosts(self.nodes)
        return f"{self.nodes} {singular}" if count == 1 else f"{count:,} nodes {plural}"

    def give(self, cluster: Cluster, quirk: Quirk) -> None:
        for node in cluster.named(self.nodes):
            node.quirks[type(self).__name__] = quirk
