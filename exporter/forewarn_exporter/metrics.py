"""Declaring metrics, and gathering their samples during a poll."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from forewarn_common.text import shorten

# A slip of up to this many seconds, packets or requests is soon made up for.
_SMALL_SLIP = 60


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["gauge", "counter", "histogram"]
    help: str
    labels: tuple[str, ...]

    @cached_property
    def header(self) -> str:
        help = self.help.replace("\\", "\\\\").replace("\n", "\\n")
        return f"# HELP {self.name} {help}\n# TYPE {self.name} {self.kind}\n"


def gauge(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "gauge", help, labels)


def counter(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "counter", help, labels)


def histogram(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "histogram", help, labels)


class Histogram:
    """The value of one histogram series."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.at_most = dict.fromkeys((*bounds, float("inf")), 0)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.sum += value
        for bound in self.at_most:
            self.at_most[bound] += value <= bound


Series = dict[tuple[str, ...], float | Histogram]
"""Values by label values."""


class Samples:
    """What one collector found in one poll."""

    def __init__(self) -> None:
        self.series: dict[tuple[Metric, str | None], Series] = {}
        self.bad_lines: list[str] = []
        self.hidden: dict[str, str] = {}
        self.pending: list[str] = []
        """The checks that have no result yet, or "" if the collector as a whole needs another read."""
        self.notes: list[tuple[str, str]] = []
        """Findings for whoever asked for a poll, each with any words of the host's that go with it."""
        self.users: set[str] = set()
        """Names that `user_labels` must hide wherever they appear, besides those in a label `user`."""
        self.over_job_cap = 0
        self.fault = ""
        """The error of a collector that failed but still has some samples."""

    def add(self, metric: Metric, value: float | Histogram | None, *labels: str, node: str | None = None) -> None:
        """Add a sample, with its labels' values in the metric's order. A value of None adds nothing.

        `node` names another node than the one being read. A series added twice keeps its last value.
        """
        if value is not None:
            self.series.setdefault((metric, node), {})[labels] = value

    def bad_line(self, *lines: str) -> None:
        """Record lines that could not be parsed and were skipped."""
        self.bad_lines += map(shorten, lines)

    def cannot_see(self, data: str, explanation: str) -> None:
        """Record data that exists, but that forewarn's account may not read."""
        self.hidden[data] = explanation


class RisingCounter:
    """Keeps a kernel's counter from falling a little, which Prometheus would take for a restart from 0.

    It falls only when its reading has halved, as after a reboot.
    """

    __slots__ = ("_carried", "_highest")

    def __init__(self) -> None:
        self._carried: float = 0
        self._highest: float = 0

    def update(self, reading: float) -> float:
        if reading < self._highest / 2:
            self._carried, self._highest = 0, reading
        elif reading < self._highest - _SMALL_SLIP:  # A part has gone for good: a CPU, or a member of a bond.
            self._carried, self._highest = self._carried + self._highest - reading, reading
        else:
            self._highest = max(self._highest, reading)
        return self._carried + self._highest
