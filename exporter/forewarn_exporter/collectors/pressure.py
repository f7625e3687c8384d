"""Pressure stalls, from /proc/pressure."""

import re

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, file_in

STALLED = counter(
    "hpc_node_pressure_seconds_total",
    "Time in which some or all tasks were stalled on the resource (PSI).",
    "resource",
    "tasks",
)

_RESOURCES = ("cpu", "memory", "io")
_PATHS = tuple(f"/proc/pressure/{resource}" for resource in _RESOURCES)
_LINE = re.compile(r"(some|full) .* total=(\d+)")


class PressureCollector(Collector):
    name = "pressure"

    def request(self) -> Request:
        return Request(files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        for resource, path in zip(_RESOURCES, _PATHS, strict=True):
            for tasks, microseconds in _LINE.findall(file_in(reply, path)):
                samples.add(STALLED, int(microseconds) / 1e6, resource, tasks)
