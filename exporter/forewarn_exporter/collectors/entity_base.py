"""What the collectors of partitions, reservations and licences share."""

from abc import abstractmethod
from typing import ClassVar

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.replies import output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.entities import parse_entities


class EntityCollector(Collector):
    """Reads the records of one `scontrol show`. A record that cannot be read costs only itself."""

    scope = "slurm_slow"
    command: ClassVar[Command]
    name_key: ClassVar[str]
    """The key that starts each record."""

    @abstractmethod
    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None: ...

    def request(self) -> Request:
        return Request(commands=(self.command,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for name, fields in parse_entities(output_of(reply, self.command), self.name_key).items():
            try:
                self.add_entity(name, fields, samples)
            except (KeyError, ValueError):
                samples.bad_line(f"{self.name_key}={name}")
