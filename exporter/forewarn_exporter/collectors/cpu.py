"""CPU time by mode, from /proc/stat."""

from forewarn_exporter.api import Collector, CollectorError, Reply, Request, Samples, counter, file_in, gauge
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.metrics import RisingCounter
from forewarn_exporter.node.processes import TICKS_PER_SECOND

SECONDS = counter("hpc_node_cpu_seconds_total", "CPU time in each mode, summed over all CPUs.", "mode")
CPUS = gauge("hpc_node_cpus", "Logical CPUs that are online.")

_MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")


class CpuCollector(Collector):
    name = "cpu"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The kernel moves time between idle and iowait afterwards, and a hypervisor takes back stolen time.
        self._seconds = {mode: RisingCounter() for mode in _MODES}

    def request(self) -> Request:
        return Request(files=("/proc/stat",))

    def collect(self, reply: Reply, samples: Samples) -> None:
        text = file_in(reply, "/proc/stat")
        if not text.startswith("cpu "):
            raise CollectorError("/proc/stat does not start with the total of all CPUs")
        for mode, ticks in zip(_MODES, text.partition("\n")[0].split()[1:], strict=False):
            samples.add(SECONDS, self._seconds[mode].update(int(ticks) / TICKS_PER_SECOND), mode)
        samples.add(CPUS, text.count("\ncpu"))
