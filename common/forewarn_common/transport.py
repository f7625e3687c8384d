"""The seam between collectors, which say what to read, and transports, which fetch it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Command:
    """A program to run. `name` finds its result in the reply, and is one word."""

    name: str
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """All that one poll reads from one host."""

    files: tuple[str, ...] = ()
    """Absolute paths, which may hold shell wildcards."""
    commands: tuple[Command, ...] = ()
    mounts_except: str | None = None
    """If set, measure every mount whose line in /proc/mounts does not match this POSIX extended regex."""

    @classmethod
    def combine(cls, requests: Iterable["Request"]) -> "Request":
        requests = list(requests)
        return cls(
            tuple(dict.fromkeys(path for request in requests for path in request.files)),
            tuple(dict.fromkeys(command for request in requests for command in request.commands)),
            next((request.mounts_except for request in requests if request.mounts_except), None),
        )


@dataclass(frozen=True)
class CommandResult:
    status: int | None
    """The exit status, or None if the command ran out of time."""
    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True)
class MountUsage:
    size_bytes: int
    available_bytes: int
    inodes: int
    free_inodes: int


@dataclass(frozen=True)
class Reply:
    files: Mapping[str, str] = field(default_factory=dict)
    """Contents by path. A file that is missing, unreadable or empty is left out."""
    commands: Mapping[str, CommandResult] = field(default_factory=dict)
    mounts: Mapping[str, MountUsage | None] = field(default_factory=dict)
    """By mount point, spelled as in /proc/mounts. None for a mount that does not answer."""


class TransportError(Exception):
    """The host gave no usable reply. The message says why, in a user's words."""


class Transport(Protocol):
    async def fetch(self, request: Request) -> Reply:
        """Answer the request in one round trip, or raise TransportError."""

    async def close(self) -> None: ...
