"""The command that reads a node's kernel log, and parsing what it prints."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from forewarn_common.transport import Command, script

MAX_SCANNED = 50_000

_NO_LINE = "^$"
_QUIET = "quiet\n"
# The journal gives a message with control characters as a list of bytes, in which no word can be found.
_ALWAYS_SENT = ('"MESSAGE":[', '"MESSAGE" : [', " kernel messages")
_SUMMARY = re.compile(r"(journal|kmsg) (\d{1,9}) (\d{1,9}) ([01])|(empty|refused|absent)", re.ASCII)
_RECORD = re.compile(r"((\d{1,4}),(\d{1,19}),(\d{1,18}),)[^;]*;(.*)", re.ASCII)
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_CURSOR = re.compile(r"(?=.*\bi=([0-9a-f]{1,16});)[0-9a-z=;]{1,300}")
_MISSED = re.compile(r"Missed (\d{1,19}) kernel messages", re.ASCII)
_BOOT_ID = re.compile(r"[0-9a-f]{32}")
_FIRST_USER_PRIORITY = 8


class Line(NamedTuple):
    boot_id: str
    cursor: int
    """The kernel's own timestamp, in microseconds since the boot. Unlike the journal's cursor, every source has it."""
    uptime: float
    clock: float | None
    """When it was logged, by the node's clock. Only the journal knows."""
    text: str
    """Empty if the kernel did not write it."""
    sequence: int
    regex: str
    """Finds this line again, at the next read."""


@dataclass
class Reading:
    source: str
    """`journal` or `kmsg`, or else why there is none: `empty`, `refused` or `absent`."""
    scanned: int = 0
    lost: int = 0
    is_joined: bool = False
    """Whether it goes back to the newest line of the last read."""
    is_quiet: bool = False
    """Whether /dev/kmsg has had no line since the last read."""
    lines: list[Line] = field(default_factory=list)
    """The newest comes first."""
    bad_lines: list[str] = field(default_factory=list)


@cache
def _script() -> str:
    lines = files(__package__).joinpath("read.sh").read_text().splitlines()
    return "\n".join(line.strip() for line in lines if line and not line.startswith("#"))


def read_command(after: Line | None, words: Iterable[str], quiet_source: str = "") -> Command:
    """`quiet_source` is the source of the last reading, if that was quiet."""
    known, wanted = after.regex if after else _NO_LINE, "\n".join(dict.fromkeys((*words, *_ALWAYS_SENT)))
    return script("kernel-log", _script(), known, wanted, str(MAX_SCANNED), quiet_source)


def parse_reading(output: str, boot_id: str) -> Reading:
    *rows, last = output.removeprefix(_QUIET).removesuffix("\n").split("\n")
    if not (summary := _SUMMARY.fullmatch(last)):
        raise ValueError(f"the kernel's log ends with {last[:60]!r}")
    if summary[5]:
        return Reading(summary[5])
    reading = Reading(summary[1], int(summary[2]), int(summary[3]), summary[4] == "1", output.startswith(_QUIET))
    for row in rows:
        try:
            line, missed = _journal_entry(row) if reading.source == "journal" else (_record(row, boot_id), 0)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            reading.bad_lines.append(row)
        else:
            reading.lines.append(line)
            reading.lost += missed
    return reading


def _journal_entry(row: str) -> tuple[Line, int]:
    """Return the line, and how many the journal says that it has missed."""
    entry = json.loads(row)
    message, cursor = entry.get("MESSAGE") or "", _CURSOR.fullmatch(entry["__CURSOR"])
    if not (cursor and _BOOT_ID.fullmatch(entry["_BOOT_ID"])):
        raise ValueError
    text = (bytes(message) if isinstance(message, list) else message.encode()).decode(errors="replace")
    missed = _MISSED.fullmatch(text) if "MESSAGE_ID" in entry else None
    received, clock = _microseconds(entry["__MONOTONIC_TIMESTAMP"]), _microseconds(entry["__REALTIME_TIMESTAMP"])
    logged = entry.get("_SOURCE_BOOTTIME_TIMESTAMP") or entry.get("_SOURCE_MONOTONIC_TIMESTAMP") or received
    regex = f'"__CURSOR" ?: ?"{cursor[0]}"'
    line = Line(entry["_BOOT_ID"], _microseconds(logged), received / 1e6, clock / 1e6, text, int(cursor[1], 16), regex)
    return line, int(missed[1]) if missed else 0


def _microseconds(value: str | int) -> int:
    if not 0 <= int(value) < 1 << 62:
        raise ValueError
    return int(value)


def _record(row: str, boot_id: str) -> Line:
    if not (match := _RECORD.fullmatch(row)):
        raise ValueError
    start, priority, sequence, logged, escaped = match.groups()
    raw = _ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), escaped.encode())
    text = raw.decode(errors="replace") if int(priority) < _FIRST_USER_PRIORITY else ""
    return Line(boot_id, int(logged), int(logged) / 1e6, None, text, int(sequence), f"^{start}")
