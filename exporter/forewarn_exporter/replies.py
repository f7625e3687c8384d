"""Taking what a collector needs from a reply, or saying why it is not there."""

import re

from forewarn_common.text import shorten
from forewarn_common.transport import Command, Reply

COMMAND_NOT_FOUND = 127
_NO_SLURM_CONF = "Could not establish a configuration source"
_PRIVATE = re.compile(r"slurm_load_(node|partition)s?(?: error)?: Access/permission denied")


class CollectorError(Exception):
    """What the collector needs is there but could not be read."""


class NotApplicableError(CollectorError):
    """The host has nothing for this collector, which is no fault."""


class MissingProgramError(NotApplicableError):
    """A command is not on the host's PATH."""


class NoSlurmConfError(CollectorError):
    """One of Slurm's commands is installed, but finds no cluster to talk to."""


class PrivateDataError(CollectorError):
    """slurmctld answers, but keeps this from the account. That is no fault of the cluster's."""

    def __init__(self, asked: str, setting: str) -> None:
        super().__init__(f"{asked} (PrivateData={setting}), unless it is a Slurm operator")
        self.data = f"slurm_{asked}"


def file_in(reply: Reply, path: str) -> str:
    if path not in reply.files:
        raise NotApplicableError(f"there is no {path}")
    return reply.files[path]


def output_of(reply: Reply, command: Command) -> str:
    result, program = reply.commands[command], command.argv[0]
    if result.status == 0:
        return result.stdout
    if result.status is None:
        raise CollectorError(f"{program} did not answer in time")
    if result.status == COMMAND_NOT_FOUND and not result.stderr:
        raise MissingProgramError(f"{program} is not on PATH")
    # From 26.05, scontrol shows no node to an account that may not see partitions.
    if program == "scontrol" and (refused := _PRIVATE.search(result.stderr)):
        raise PrivateDataError(command.argv[-1], f"{refused[1]}s")
    lines = (result.stderr.strip() or result.stdout.strip() or "no message").splitlines()
    kind = NoSlurmConfError if _NO_SLURM_CONF in result.stderr else CollectorError
    raise kind(f"{program} exited with status {result.status}: {shorten(lines[-1], 200)}")


def files_under(reply: Reply, folder: str) -> dict[str, str]:
    """Return the files that were found below a folder, by the rest of their paths, without the last newline."""
    found = {path[len(folder) + 1 :]: text.strip() for path, text in reply.files.items() if path.startswith(folder)}
    if not found:
        raise NotApplicableError(f"there is nothing in {folder}")
    return found
