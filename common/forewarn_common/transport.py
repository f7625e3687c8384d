"""The interface between collectors, which say what to read, and transports, which fetch it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Command:
    """A program to run. While one run of a program hangs, no other is started."""

    argv: tuple[str, ...]
    timeout: float | None = None
    """A limit in seconds, in place of the configured one. Only in the background can it be longer than that."""
    name: str = ""
    """Stands for the program, so that a script that hangs keeps no other `sh` from starting."""
    has_errors: bool = True
    """Whether its standard error is wanted, which costs the host two more processes."""


def script(name: str, text: str, *arguments: str, timeout: float | None = None) -> Command:
    """Return the command that runs a shell script, whose standard error is dropped."""
    return Command(("sh", "-c", text, name, *arguments), timeout, name, has_errors=False)


@dataclass(frozen=True)
class Processes:
    """Processes to find on the host, and what to read of each.

    The reply's files get the lists, and `/proc/PID/NAME` for each of `files`. The name `fd` gives the number of open
    files. A daemon's `cmdline` comes too.
    """

    listed_in: tuple[str, ...]
    """Files with a process id on each line. The paths may hold wildcards."""
    files: tuple[str, ...]
    daemon: str = ""
    """Also each child of process 1 that has this name, and all its descendants."""


@dataclass(frozen=True)
class Request:
    """All that one poll reads from one host."""

    files: tuple[str, ...] = ()
    """Absolute paths, which may hold shell wildcards."""
    device_files: tuple[str, ...] = ()
    """Files for which the kernel asks a device. They are read apart, as that can hang."""
    processes: Processes | None = None
    commands: tuple[Command, ...] = ()
    mounts_except: str | None = None
    """If set, measure every mount whose line in /proc/mounts does not match this POSIX extended regex."""
    devices_apart: bool = False
    """Read each kind of device on its own, which costs more but shows which one hangs."""
    unread_lines: str | None = None
    """Lines of `files`, and of the processes' files, that match this POSIX extended regex may be left out."""
    background: tuple[Command, ...] = ()
    """Commands to start, unless they are running. The poll does not wait for them.

    The first reply after one has ended has its result, with the first 600 bytes of its output and of its errors.
    """
    waits_for_background: bool = False
    """Wait for them after all, as no later poll will come."""
    folders: tuple[str, ...] = ()
    """Folders to measure in place of the mounts, spelled as in /proc/mounts. `combine` leaves them out."""
    same_mounts: bool = False
    """Whether the host may measure the mounts that it listed for an earlier request, which saves it a program."""

    @classmethod
    def combine(
        cls, requests: Sequence["Request"], *, devices_apart: bool = False, unread_lines: str | None = None
    ) -> "Request":
        return cls(
            tuple(dict.fromkeys([path for request in requests for path in request.files])),
            tuple(dict.fromkeys([path for request in requests for path in request.device_files])),
            next((request.processes for request in requests if request.processes), None),
            tuple(dict.fromkeys([command for request in requests for command in request.commands])),
            next((request.mounts_except for request in requests if request.mounts_except), None),
            devices_apart,
            unread_lines,
            tuple(dict.fromkeys([command for request in requests for command in request.background])),
            same_mounts=any(request.same_mounts for request in requests),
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
    commands: Mapping[Command, CommandResult] = field(default_factory=dict)
    mounts: Mapping[str, MountUsage | None] = field(default_factory=dict)
    """By mount point, spelled as in /proc/mounts. None for a mount that does not answer."""
    late: frozenset[str] = frozenset()
    """The `device_files` that ran out of time, as they were asked for, and "processes" if those did."""
    sent_at: float = 0.0
    received_at: float = 0.0
    running: frozenset[Command] = frozenset()
    """The background commands that have not ended. Those of a connection that was lost are not among them."""


class TransportError(Exception):
    """The host gave no usable reply. The message says why, in a user's words."""


class Transport(Protocol):
    async def fetch(self, request: Request) -> Reply:
        """Answer the request in one round trip, or raise TransportError."""

    async def close(self) -> None: ...
