"""Reading `sdiag`."""

import re
from typing import NamedTuple

from forewarn_common.transport import Command

SDIAG = Command(("sdiag",))

_SECTIONS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main exit",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill exit",
    "Remote Procedure Call statistics by message type": "type",
    "Remote Procedure Call statistics by user": "user",
    "Pending RPC": "pending",
}
_NUMBER = re.compile(r"\s*([^:]+): *(\d+)(?: microseconds)?\s*")
_STAMP = re.compile(r"\s*(sdiag output at|Data since|Job states ts|Last cycle when)\b.*?(?:\((\d+)\))?\s*")
_RPC = re.compile(r"\s+(.+?) *\( *-?\d+\) count:(\d+) +ave_time:\d+ +total_time:(\d+).*")


class Rpc(NamedTuple):
    calls: int
    microseconds: int


class Diagnostics(NamedTuple):
    numbers: dict[tuple[str, str], int]
    """By section and key. The section at the top is the empty text."""
    rpcs_by_type: dict[str, Rpc]
    rpcs_by_user: dict[str, Rpc]


def parse_sdiag(output: str) -> tuple[Diagnostics, list[str]]:
    """Return the statistics, and the lines that could not be read."""
    found, bad, section = Diagnostics({}, {}, {}), [], ""
    for line in output.splitlines():
        if heading := next((name for start, name in _SECTIONS.items() if line.startswith(start)), None):
            section = heading
        elif section in ("type", "user") and (match := _RPC.fullmatch(line)):
            table = found.rpcs_by_type if section == "type" else found.rpcs_by_user
            earlier = table.get(match[1], Rpc(0, 0))  # Names are cut short, so two can be the same.
            table[match[1]] = Rpc(earlier.calls + int(match[2]), earlier.microseconds + int(match[3]))
        elif match := _STAMP.fullmatch(line) or _NUMBER.fullmatch(line):
            if match[2]:
                found.numbers[section if line[0].isspace() else "", match[1]] = int(match[2])
        elif line.strip("* \t") and section != "pending" and not line.strip().startswith("No "):
            bad.append(line)
    return found, bad
