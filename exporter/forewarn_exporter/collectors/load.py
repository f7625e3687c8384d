"""Load averages, from /proc/loadavg."""

from forewarn_exporter.api import Collector, Reply, Request, Samples, file_in, gauge

LOAD1 = gauge("hpc_node_load1", "Load average over 1 minute.")
LOAD5 = gauge("hpc_node_load5", "Load average over 5 minutes.")
LOAD15 = gauge("hpc_node_load15", "Load average over 15 minutes.")


class LoadCollector(Collector):
    name = "load"

    def request(self) -> Request:
        return Request(files=("/proc/loadavg",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        averages = file_in(reply, "/proc/loadavg").split()[:3]
        for metric, average in zip((LOAD1, LOAD5, LOAD15), averages, strict=True):
            samples.add(metric, float(average))
