"""When the node booted, and how far its clock is from the exporter's."""

import re

from forewarn_exporter.api import Collector, Command, Reply, Request, Samples, file_in, gauge, output_of
from forewarn_exporter.collectors.base import Context, Cooldown

BOOT = gauge("hpc_node_boot_timestamp_seconds", "Unix time at which the node booted.")
OFFSET = gauge(
    "hpc_node_clock_offset_seconds",
    "How far the node's clock is ahead of the exporter's. 0 if the poll's delay could explain it.",
)

_DATE = Command(("date", "+%s.%N"), has_errors=False)
_BOOT_TIME = re.compile(r"\nbtime (\d+)")


class ClockCollector(Collector):
    name = "clock"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cooldown = Cooldown(context.settings.slow_interval)
        self._offset: float | None = None

    def request(self) -> Request:
        # A clock that is off is watched at every poll, so that its repair shows at once.
        is_due = self._cooldown.is_over or abs(self._offset or 0) >= 1
        return Request(files=("/proc/stat",), commands=(_DATE,) if is_due else ())

    def collect(self, reply: Reply, samples: Samples) -> None:
        boot = _BOOT_TIME.search(file_in(reply, "/proc/stat"))
        if _DATE in reply.commands:
            # The node read its clock at some time between the request and the reply.
            node_time = float(output_of(reply, _DATE))
            self._offset = round(node_time - min(max(node_time, reply.sent_at), reply.received_at), 3)
            self._cooldown.start()
        samples.add(BOOT, int(boot[1]) if boot else None)
        samples.add(OFFSET, self._offset)
