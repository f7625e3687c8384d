"""What a collector is. It names what to read and turns the reply into samples; it does no I/O."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from forewarn_common.text import shorten
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.metrics import Samples

COMMAND_NOT_FOUND = 127


class CollectorError(Exception):
    """What the collector needs is there but could not be read."""


class NotApplicableError(CollectorError):
    """The host has nothing for this collector, which is no fault."""


@dataclass(frozen=True)
class Context:
    node: str
    """The name of the node being read. Empty for Slurm's collectors."""
    inventory: Inventory


class Collector(ABC):
    """One instance serves one host, so it may remember things from poll to poll."""

    name: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def request(self) -> Request: ...

    @abstractmethod
    def collect(self, reply: Reply, samples: Samples) -> None: ...


def file_in(reply: Reply, path: str) -> str:
    if path not in reply.files:
        raise NotApplicableError(f"there is no {path}")
    return reply.files[path]


def output_of(reply: Reply, command: Command) -> str:
    result, program = reply.commands[command.name], command.argv[0]
    if result.status == 0:
        return result.stdout
    if result.status is None:
        raise CollectorError(f"{program} did not answer in time")
    if result.status == COMMAND_NOT_FOUND and not result.stderr:
        raise NotApplicableError(f"{program} is not on PATH")
    lines = (result.stderr.strip() or result.stdout.strip() or "no message").splitlines()
    raise CollectorError(f"{program} exited with status {result.status}: {shorten(lines[-1], 200)}")
