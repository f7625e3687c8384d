"""Slurm's output formats: tables, and the values in them. A value that cannot be read raises ValueError."""

import re
import secrets
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

_BRACKETS = re.compile(r"\([^)]*\)")
_SHARD_USE = re.compile(r"shard[^(,]*(?:\(null\)[^(,]*)?\(([^)]*)\)")
_TASK_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d*))?)?")
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)")
_UNITS = "KMGTP"
_SIZE = re.compile(rf"(\d{{1,20}}(?:\.\d+)?)([{_UNITS}]?)")
# Records from before 17.02 mark memory per CPU with bit 31 of the MiB, which a later sacct prints as it is.
_PER_CPU_FLAG = 1 << 31 << 20
_NO_VALUE = frozenset(
    ("", "N/A", "(null)", "Unknown", "None", "NONE", "UNLIMITED", "INFINITE", "NOT_SET", "INVALID", "Partition_Limit")
)
_STATE_SUFFIXES = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "%": "powering_down",
    "!": "power_down",
    "$": "maintenance",
    "@": "reboot_requested",
    "^": "reboot_issued",
    "-": "planned",
}

MAX_USAGE = 1 << 60
"""Slurm's marks for no value are near 2 to the 64th, and can find their way into its sums."""
SEPARATOR = "\0"
"""Between the fields of a row. No text in Slurm can hold it."""


def parse_gres(gres: str, kind: str = "gpu") -> dict[str, int]:
    """Count one kind of resource in a `Gres` or `GresUsed` value, by type. No type is the empty text."""
    counts: Counter[str] = Counter()
    if kind in gres:
        for entry in _BRACKETS.sub("", gres).split(","):
            name, *details = (part for part in entry.split(":") if part != "no_consume")
            if name == kind:
                count = int(details.pop()) if details and details[-1].isdigit() else 1
                counts[details[0] if details else ""] += count
    return dict(counts)


@lru_cache(maxsize=4096)
def count_array_tasks(task_ids: str) -> int:
    """Count the jobs that one row stands for, given its `ArrayTaskID`, such as `1-100:3%2`."""
    if task_ids in ("N/A", ""):
        return 1
    count = 0
    for piece in task_ids.partition("%")[0].split(","):
        match = _TASK_RANGE.fullmatch(piece)
        if match is None:
            raise ValueError(f"not a list of array tasks: {task_ids[:60]!r}")
        count += len(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return count


def count_shared_gpus(gres: str) -> int:
    """Count the GPUs in a `GresUsed` value that have shards in use, and so cannot be given out whole."""
    usage = ",".join(_SHARD_USE.findall(gres))
    if "IDX:" in usage:  # Before 23.11.
        return sum(count_array_tasks(part) for part in usage.replace("IDX:", "").split(",") if part != "N/A")
    return len(re.findall(r"(?<!\d)[1-9]\d*/", usage))


def parse_node_state(text: str) -> tuple[str, list[str]]:
    """Split `MIXED+DRAIN`, or sinfo's `idle~`, into the base state and the flags, in lower case."""
    state, *flags = text.lower().split("+")
    base = state.rstrip("".join(_STATE_SUFFIXES))
    return base, [_STATE_SUFFIXES[suffix] for suffix in state[len(base) :]] + flags


def parse_partitions(text: str) -> list[str]:
    return [name.rstrip("*") for name in text.split(",") if name]


@lru_cache(maxsize=4096)
def parse_duration(text: str) -> float | None:
    """Read `[days-][hours:]minutes:seconds[.fraction]`."""
    if text in _NO_VALUE:
        return None
    match = _DURATION.fullmatch(text.replace(",", "."))  # A spreadsheet may have saved it.
    if match is None:
        raise ValueError(f"not a duration: {text[:60]!r}")
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_minutes(text: str) -> float | None:
    if len(text) > 20:  # A float may not hold it.
        raise ValueError(f"not a number of minutes: {text[:60]!r}")
    return None if text in _NO_VALUE else int(text) * 60.0


def parse_time(text: str) -> int | None:
    """Read epoch seconds, or Slurm's default spelling, which is in the local time zone."""
    if text.isdigit():
        return int(text) or None
    return None if text in _NO_VALUE else int(datetime.fromisoformat(text).timestamp())


def parse_bytes(text: str) -> int | None:
    if text in _NO_VALUE:
        return None
    match = _SIZE.fullmatch(text)
    if match is None:
        raise ValueError(f"not a size: {text[:60]!r}")
    number, unit = match.groups()
    return round(float(number) * (1 << 10 * (_UNITS.find(unit) + 1 if unit else 0)))


@lru_cache(maxsize=4096)
def parse_count(text: str) -> int | None:
    """Read a number of CPUs or nodes. 1024 may read `1K`, a range gives its least, and 0 is no count."""
    return parse_bytes(text.partition("-")[0]) or None


@lru_cache(maxsize=4096)
def parse_requested_memory(text: str, cpus: int | None, nodes: int | None) -> int | None:
    """Read `ReqMem` for the whole job. Before 21.08 it ends in `c` or `n`, and is for each CPU or node."""
    size = text.rstrip("cn?")
    if text in _NO_VALUE or not (amount := parse_bytes(size + "M" if size.isdigit() else size)):
        return None  # 0 asks for all of a node's memory, however much that is.
    count = {"c": cpus, "n": nodes}.get(text[-1], 1)
    if amount >= _PER_CPU_FLAG:
        # Rounded to a larger unit, the flag has swallowed the amount.
        amount, count = amount - _PER_CPU_FLAG, cpus if size.endswith("M") else None
    return amount * count if count else None


def parse_number(text: str) -> float | None:
    return None if text in _NO_VALUE else float(text)


class Tres(NamedTuple):
    """Resources for a whole job, over all its nodes."""

    cpus: int | None
    memory_bytes: int | None
    node_count: int | None
    gpus: int


@lru_cache(maxsize=4096)
def parse_tres(text: str) -> Tres:
    counts = dict(entry.split("=", 1) for entry in text.split(",") if "=" in entry)
    # An entry with a GPU's type repeats the total, if there is one.
    typed = sum(int(count) for name, count in counts.items() if name.startswith("gres/gpu:"))
    cpus, nodes = (parse_bytes(counts.get(name, "")) for name in ("cpu", "node"))  # 1024 nodes may read `1K`.
    return Tres(cpus, parse_bytes(counts.get("mem", "")), nodes, int(counts.get("gres/gpu", typed)))


def parse_usage(text: str, name: str) -> int | None:
    """Read one amount of a `TRESUsage` column. One that is absent, unreadable or beyond belief is unknown."""
    match = re.search(rf"(?:^|,){name}=([^,]*)", text)
    try:
        amount = parse_bytes(match[1].upper()) if match else None
    except ValueError:
        return None
    return amount if (amount or 0) <= MAX_USAGE else None


@lru_cache(maxsize=4096)
def parse_reason(text: str) -> str:
    """Cut a job's reason down to what many jobs share: no node list, and no text of a site's or user's own."""
    if text.startswith("Nodes required for job are"):
        return "ReqNodeNotAvail"
    return re.split(r"[,:]", text, maxsplit=1)[0].strip()[:60]


def new_delimiter() -> str:
    """Make a delimiter that no user can have put in a job. Slurm would read a leading digit as a width."""
    return f"|{secrets.token_hex(4)}|"


def split_rows(output: str, delimiter: str, width: int) -> Iterator[str]:
    """Split output in which each of `width` fields, the last too, is followed by the delimiter.

    Any field but the first may be a user's text. Text that belongs to no row comes as a row of its own.
    """
    pieces, start, row_end = [], 0, f"{delimiter}\n"
    # A large queue's output has tens of megabytes, of which `split` would make another whole copy.
    while (end := output.find(row_end, start)) >= 0:
        pieces.append(output[start:end].replace(delimiter, SEPARATOR))
        start = end + len(row_end)
    rest = output[start:].replace(delimiter, SEPARATOR)
    # Nearly always, each piece is one whole row. Their lengths tell that far sooner than a look at each would.
    length = sum(map(len, pieces)) + len(pieces) * (2 + width * (len(delimiter) - 1))
    if length == len(output) and not rest and not any("\n" in piece for piece in pieces):
        yield from pieces
        return
    started = ""
    for piece in pieces:
        row = started + piece
        if row.count(SEPARATOR) < width - 1:  # Not a row's end, but a field that starts with a newline.
            started = f"{row}{SEPARATOR}\n"
            continue
        started = ""
        if (noise := row.rfind("\n", 0, row.find(SEPARATOR))) >= 0:
            yield row[:noise]
            row = row[noise + 1 :]
        yield row
    if (started + rest).strip():
        yield started + rest
