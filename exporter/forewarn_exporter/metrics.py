"""Declaring metrics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal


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
