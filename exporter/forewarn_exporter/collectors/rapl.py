"""Energy used by each CPU package and its memory, from /sys/class/powercap."""

from typing import NamedTuple

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, file_in
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.replies import files_under

ENERGY = counter(
    "hpc_node_energy_joules_total", "Energy used by the RAPL zone. Its rate is the power in watts.", "zone"
)

_FOLDER = "/sys/class/powercap"
_PATHS = tuple(f"{_FOLDER}/intel-rapl:*/{name}" for name in ("name", "energy_uj", "max_energy_range_uj"))
_MAX_GAP = 600
_MAX_MICROWATTS = 600e6


class _Zone(NamedTuple):
    uptime: float
    reading: int
    total: int
    """Microjoules. The reading wraps within minutes on a busy node, which Prometheus would take for a reset."""
    microwatts: float | None = None

    def advance(self, uptime: float, reading: int, limit: int) -> "_Zone | None":
        """Add a reading. Return None if it cannot be known how often the counter has wrapped."""
        gap, used = uptime - self.uptime, reading - self.reading
        if gap < 0:  # A reboot.
            return _Zone(uptime, reading, reading)
        if used < 0:
            used = max(used + limit, 0)
        if limit and gap * _MAX_MICROWATTS >= used + limit:  # There was time for a whole turn more.
            if self.microwatts is None or gap > _MAX_GAP:
                return None
            used += limit * max(round((self.microwatts * gap - used) / limit), 0)
        return _Zone(uptime, reading, self.total + used, used / gap if gap else self.microwatts)


class RaplCollector(Collector):
    name = "rapl"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._zones: dict[str, _Zone] = {}

    def request(self) -> Request:
        return Request(files=("/proc/uptime",), device_files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        uptime = float(file_in(reply, "/proc/uptime").split()[0])
        for folder in [path.removesuffix("/name") for path in files if path.endswith("/name")]:
            if f"{folder}/energy_uj" not in files:
                samples.cannot_see("cpu_energy", "RAPL's energy counters, which only root may read")
                continue
            reading, limit = int(files[f"{folder}/energy_uj"]), int(files.get(f"{folder}/max_energy_range_uj", 0))
            before = self._zones.get(folder)
            zone = before.advance(uptime, reading, limit) if before else _Zone(uptime, reading, reading)
            self._zones[folder] = zone or _Zone(uptime, reading, 0)
            package = files.get(f"{folder.rpartition(':')[0]}/name")
            name = "/".join(filter(None, (package, files[f"{folder}/name"])))
            samples.add(ENERGY, zone.total / 1e6 if zone else None, name)
