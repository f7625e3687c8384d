"""The base of the collectors that read `scontrol show`: partitions, reservations and licences."""

import re
from abc import abstractmethod
from typing import ClassVar

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import Samples
from forewarn_exporter.replies import output_of

_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")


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


def parse_entities(output: str, name_key: str) -> dict[str, dict[str, str]]:
    """Return each record's fields, by its name. A name may hold spaces, and so may a later field that is not read."""
    entities = {}
    for record in f"\n{output}".split(f"\n{name_key}=")[1:]:
        name = re.split(r"\n| \w+=", record, maxsplit=1)[0]
        entities[name] = dict(reversed(_FIELD.findall(record, len(name))))
    return entities
