"""MAINT reservations, and which nodes they cover at a given time."""

from collections.abc import Iterable
from typing import NamedTuple

from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.values import parse_time

# Nodes are drained, and services stopped, somewhat before the reservation starts.
LEAD = 3600


class Window(NamedTuple):
    start: int
    end: int
    nodes: tuple[str, ...]


def parse_window(fields: dict[str, str]) -> Window | None:
    """Read a record of `scontrol show reservations`. Return None if it is no maintenance of nodes."""
    flags = fields["Flags"].split(",")
    # A floating reservation is always about to start, and never does.
    if "MAINT" not in flags or "TIME_FLOAT" in flags or fields.get("Nodes", "") in ("", "(null)"):
        return None
    start, end = parse_time(fields["StartTime"]), parse_time(fields["EndTime"])
    return Window(start, end, tuple(expand_hostlist(fields["Nodes"]))) if start and end else None


def nodes_covered(windows: Iterable[Window], now: float) -> set[str]:
    return {node for window in windows if window.start - LEAD <= now < window.end for node in window.nodes}


def nodes_released(windows: Iterable[Window], since: float, now: float) -> set[str]:
    return {node for window in windows if since < window.end <= now for node in window.nodes}
