"""The [targets of each Lustre file system](quotas.md#lustres-targets), from `lfs df`. `origin` is its name."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from forewarn_common.config.settings import ExporterConfig
from forewarn_exporter.api import Command, Reply, Request, Samples, gauge
from forewarn_exporter.replies import COMMAND_NOT_FOUND, MissingProgramError
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.storage.base import Requests, StorageCollector, StorageError, answer_to

USED = gauge(
    "hpc_lustre_target_used_ratio", "Share of a target's `bytes` or `files` in use.", "origin", "target", "resource"
)
TOTAL_USED = gauge("hpc_lustre_used_ratio", "The same for the whole file system.", "origin", "resource")
STATE = gauge(
    "hpc_lustre_target_state",
    "1 if a target is `degraded`, `read-only`, `unreachable`, `inactive` or set to `no-create`. Otherwise absent.",
    "origin",
    "target",
    "state",
)

_TOTAL = "filesystem"
_FLAGS = {"D": "degraded", "R": "read-only", "N": "no-create"}
_FULL_FLAGS = {"bytes": "S", "files": "I"}
_NAME = r"(?:\S+-)?((?:OST|MDT)[0-9a-fA-F]{4})(?:_UUID)?"
_ROW = re.compile(rf"(?:{_NAME}|filesystem[_ ]summary:) +\d+ +(\d{{1,20}}) +(\d{{1,20}}) +\S+ +(.*)", re.ASCII)
_ERROR = re.compile(rf"{_NAME} *: (.*)")


class LustreTarget(NamedTuple):
    name: str
    used_ratio: float | None
    states: list[str]


class LustreCollector(StorageCollector):
    name = "lustre"
    title = "Lustre"

    @classmethod
    def origins(cls, settings: ExporterConfig, cluster: Cluster) -> Collection[str]:
        return sorted(cluster.shared_mounts.lustre)

    def choices(self, polled: Collection[str]) -> Collection[str]:
        return [node for node in self._mountpoints() if node in polled]

    def request(self) -> Request:
        mountpoint = self._mountpoints().get(self.context.node)
        if mountpoint is None:
            raise StorageError("missing", "it is not mounted")
        # Without --lazy, one target that is away would hang the command.
        options = {"bytes": (), "files": ("-i",)}
        self._commands = {key: Command(("lfs", "df", "--lazy", *more, mountpoint)) for key, more in options.items()}
        return Request(commands=tuple(self._commands.values()))

    def follow_up(self, reply: Reply) -> Requests:
        for resource, command in self._commands.items():
            if reply.commands[command].status == COMMAND_NOT_FOUND:
                raise MissingProgramError("lfs is not on PATH")
            # It exits with an error if one target does, and still lists the others.
            if not any(parse_lfs_df(reply.commands[command].stdout, resource)):
                answer_to(reply, command, command.argv[-1])
                raise StorageError("failing", "`lfs df` listed no target")
        yield from ()

    def collect(self, reply: Reply, samples: Samples) -> None:
        self.found = "its targets, read"
        for resource, command in self._commands.items():
            for target in parse_lfs_df(reply.commands[command].stdout, resource):
                if target.name == _TOTAL:
                    samples.add(TOTAL_USED, target.used_ratio, self.origin, resource)
                    continue
                samples.add(USED, target.used_ratio, self.origin, target.name, resource)
                for state in target.states:
                    samples.add(STATE, 1, self.origin, target.name, state)

    def _mountpoints(self) -> dict[str, str]:
        return self.context.cluster.shared_mounts.lustre.get(self.origin, {})


def parse_lfs_df(output: str, resource: str) -> Iterator[LustreTarget]:
    for line in output.split("\n"):
        if row := _ROW.match(line):
            used, free, flags = int(row[2]), int(row[3]), row[4].rpartition("]")[2] if row[1] else ""
            ratio = 1 if _FULL_FLAGS[resource] in flags else round(used / (used + free), 4) if used + free else None
            yield LustreTarget(row[1] or _TOTAL, ratio, [state for flag, state in _FLAGS.items() if flag in flags])
        elif error := _ERROR.match(line):
            yield LustreTarget(error[1], None, ["inactive" if "inactive" in error[2] else "unreachable"])
