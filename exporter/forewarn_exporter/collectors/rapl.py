"""Energy used by each CPU package and its memory, from /sys/class/powercap."""

from collections import Counter

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import counter
from forewarn_exporter.replies import file_in, files_under
from forewarn_exporter.samples import Samples

ENERGY = counter("hpc_node_energy_joules_total", "Energy used. Its rate is the power in watts.", "zone")

_FOLDER = "/sys/class/powercap"
_PATHS = tuple(f"{_FOLDER}/intel-rapl:*/{name}" for name in ("name", "energy_uj", "max_energy_range_uj"))
_MAX_GAP = 600


class RaplCollector(Collector):
    name = "rapl"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._uptime = 0.0
        self._last: dict[str, int] = {}
        self._wrapped: Counter[str] = Counter()

    def request(self) -> Request:
        return Request(files=("/proc/uptime",), device_files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        uptime = float(file_in(reply, "/proc/uptime").split()[0])
        if not 0 <= uptime - self._uptime <= _MAX_GAP:  # A reboot or an outage: a lower reading need not be a wrap.
            self._last.clear()
            self._wrapped.clear()
        self._uptime = uptime
        for folder in [path.removesuffix("/name") for path in files if path.endswith("/name")]:
            if f"{folder}/energy_uj" not in files:
                samples.cannot_see("cpu_energy", "RAPL's energy counters, which only root may read")
                continue
            # The counter wraps within minutes on a busy node, which Prometheus would take for a reset.
            reading, limit = int(files[f"{folder}/energy_uj"]), int(files.get(f"{folder}/max_energy_range_uj", 0))
            if reading < self._last.get(folder, 0):
                self._wrapped[folder] += limit
            self._last[folder] = reading
            package = files.get(f"{folder.rpartition(':')[0]}/name")
            zone = "/".join(filter(None, (package, files[f"{folder}/name"])))
            samples.add(ENERGY, (self._wrapped[folder] + reading) / 1e6, zone)
