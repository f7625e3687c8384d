"""Reading what `scontrol show` says of nodes, the config and other records."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from forewarn_common.slurm import values
from forewarn_common.transport import Command

SHOW_NODES = Command(("scontrol", "-a", "-d", "show", "nodes"))

_KEYS = (
    "State|CPUAlloc|CPUEfctv|CPUTot|CPULoad|RealMemory|AllocMem|FreeMem|Gres|GresUsed|Partitions|NodeAddr"
    "|AvailableFeatures|Version"
)
_FIELD = re.compile(rf" ({_KEYS})=(\S*)")
_FREE_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
# Further lines of a reason are indented more deeply than the keys are.
_REASON = re.compile(r" Reason=(.*?)(?: \[[^\s\]]*@([^\s\]]+)\])? *(?=\n|$)((?:\n {4,}.*)*)")
_SWITCHED_OFF = frozenset(("powered_down", "powering_down", "powering_up", "future"))
_OUT_OF_SERVICE = (
    "down",
    "error",
    "future",
    "unknown",
    "drain",
    "fail",
    "not_responding",
    "maintenance",
    "invalid_reg",
)
_KEPT_FROM_JOBS = ("reserved", "external", "blocked", "perfctrs", "reboot_issued", "powering_down")
_UNUSABLE = frozenset((*_OUT_OF_SERVICE, *_KEPT_FROM_JOBS))
_DEFINING_KEYS = ("Partitions", "CPUTot", "RealMemory", "Gres", "AvailableFeatures")
_MIB = 1 << 20


SHOW_CONFIG = Command(("scontrol", "show", "config"))
SHOW_PARTITIONS = Command(("scontrol", "-a", "show", "partitions"))
SHOW_RESERVATIONS = Command(("scontrol", "-a", "show", "reservations"))

_SETTING = re.compile(r"^(\S+) *= *(.*?) *$", re.MULTILINE)
_ANY_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")


class Gpus(NamedTuple):
    total: dict[str, int]
    """By model."""
    allocated: dict[str, int] | None
    shards: int
    shards_allocated: int
    shared: int
    """How many GPUs have shards in use."""

    @property
    def unused(self) -> int | None:
        if self.allocated is None:
            return None
        return max(sum(self.total.values()) - sum(self.allocated.values()) - self.shared, 0)


class SlurmNode(NamedTuple):
    name: str
    state: str
    flags: tuple[str, ...]
    partitions: tuple[str, ...]
    cpus: int
    cpus_allocated: int
    load: float | None
    memory_bytes: int
    memory_allocated_bytes: int
    memory_free_bytes: float | None
    gpus: Gpus
    reason: str
    reason_time: int | None
    address: str
    """Its `NodeAddr`, if that is not simply its name."""
    definition: str
    """What slurm.conf says that it is, in words. Nodes with the same are meant to be alike."""
    last_version: str
    """slurmd's, when it last registered."""

    @property
    def version(self) -> str:
        """slurmd's, or nothing if the node is away and may come back with another."""
        is_away = self.is_switched_off or self.state == "down" or "not_responding" in self.flags
        return "" if is_away else self.last_version

    @property
    def is_switched_off(self) -> bool:
        return self.state in _SWITCHED_OFF or not _SWITCHED_OFF.isdisjoint(self.flags)

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus.total)

    @property
    def takes_jobs(self) -> bool:
        return self.state not in _UNUSABLE and _UNUSABLE.isdisjoint(self.flags)

    @property
    def cpus_free(self) -> int:
        return max(self.cpus - self.cpus_allocated, 0) if self.takes_jobs else 0

    @property
    def gpus_free(self) -> int | None:
        return self.gpus.unused if self.takes_jobs else 0


@dataclass(frozen=True)
class ListedNode:
    """What the other shards know of a node, from shard 0's inventory."""

    name: str
    is_switched_off: bool
    has_gpus: bool
    address: str = ""
    definition: str = ""


def parse_nodes(output: str) -> tuple[list[SlurmNode], list[str]]:
    """Return the nodes, and the records that could not be read."""
    first, *records = f"\n{output}".split("\nNodeName=")
    nodes, bad = [], [] if first.strip() in ("", "No nodes in the system") else [first.strip()]
    for record in records:
        try:
            nodes.append(_parse_node(record))
        except (KeyError, ValueError):
            bad.append(f"NodeName={record}")
    return nodes, bad


# Most nodes' records are the same as at the last poll, since slurmd reports its load only every few minutes.
@lru_cache(maxsize=1 << 14)
def _parse_node(record: str) -> SlurmNode:
    free_text = _FREE_TEXT.search(record)
    end = free_text.start() if free_text else len(record)
    fields = dict(_FIELD.findall(record, 0, end))
    reason = _REASON.match(record, end)
    free_memory = values.parse_number(fields.get("FreeMem", ""))
    name, address = record.partition(" ")[0], fields.get("NodeAddr", "")
    return SlurmNode(
        name,
        *_state(fields["State"]),
        _partitions(fields.get("Partitions", "")),
        int(fields.get("CPUEfctv") or fields["CPUTot"]),
        int(fields["CPUAlloc"]),
        values.parse_number(fields.get("CPULoad", "")),
        int(fields["RealMemory"]) * _MIB,
        int(fields["AllocMem"]) * _MIB,
        None if free_memory is None else free_memory * _MIB,
        _gpus(fields.get("Gres", ""), fields.get("GresUsed")),
        reason[1] + re.sub(r"\n +", "\n", reason[3]).rstrip() if reason else "",
        int(reason[2]) if reason and reason[2] and reason[2].isdigit() else None,
        "" if address == name else address,
        _definition(*(fields.get(key, "") for key in _DEFINING_KEYS)),
        _known(fields.get("Version", "")),
    )


def _known(text: str) -> str:
    return "" if text in ("(null)", "N/A") else text


# Thousands of nodes share a handful of these values.
@lru_cache(maxsize=1024)
def _state(text: str) -> tuple[str, tuple[str, ...]]:
    state, flags = values.parse_node_state(text)
    return state, tuple(flags)


@lru_cache(maxsize=1024)
def _partitions(text: str) -> tuple[str, ...]:
    return tuple(values.parse_partitions(text))


@lru_cache(maxsize=4096)
def _gpus(gres: str, used: str | None) -> Gpus:
    shards, shards_used = (sum(values.parse_gres(text, "shard").values()) for text in (gres, used or ""))
    allocated = None if used is None else values.parse_gres(used)
    return Gpus(values.parse_gres(gres), allocated, shards, shards_used, values.count_shared_gpus(used or ""))


@lru_cache(maxsize=4096)
def _definition(partitions: str, cpus: str, mebibytes: str, gres: str, features: str) -> str:
    # Where RealMemory was copied from each node's `slurmd -C`, it differs by a few MiB.
    parts = ["+".join(sorted(_partitions(partitions))), f"{cpus} CPUs", f"{(int(mebibytes) + 512) // 1024} GiB"]
    parts += [f"{count} {model or 'GPUs'}" for model, count in sorted(values.parse_gres(gres).items())]
    parts.append("+".join(sorted(_known(features).split(","))))
    return ", ".join(filter(None, parts))


def parse_config(output: str) -> dict[str, str]:
    return dict(_SETTING.findall(output))


def parse_entities(output: str, name_key: str) -> dict[str, dict[str, str]]:
    """Return each record's fields, by its name. A name may hold spaces, and so may a later field that is not read."""
    entities = {}
    for record in f"\n{output}".split(f"\n{name_key}=")[1:]:
        name = re.split(r"\n| \w+=", record, maxsplit=1)[0]
        entities[name] = dict(reversed(_ANY_FIELD.findall(record, len(name))))
    return entities
