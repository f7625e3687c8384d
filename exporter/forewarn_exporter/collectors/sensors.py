"""Temperatures and power, from /sys/class/hwmon. Chips of one kind, such as each socket's, share a series."""

from collections import defaultdict

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import Metric, gauge
from forewarn_exporter.replies import files_under
from forewarn_exporter.samples import Samples

TEMPERATURE = gauge("hpc_node_temperature_celsius", "The hottest sensor on chips of this kind.", "chip")
CRITICAL = gauge("hpc_node_temperature_critical_celsius", "The lowest critical temperature that they name.", "chip")
POWER = gauge("hpc_node_power_watts", "Power, summed over chips of this kind.", "chip")

_FOLDER = "/sys/class/hwmon"
_PATHS = (
    *(f"{_FOLDER}/*/{name}" for name in ("name", "temp*_input", "temp1_crit", "power1_input", "power1_average")),
    # Where the ACPI power meter keeps its files.
    *(f"{_FOLDER}/*/device/{name}" for name in ("name", "power1_average")),
)
# An input with no sensor on it reads at the end of its range.
_PLAUSIBLE_MILLIDEGREES = range(-50_000, 127_000)


class SensorsCollector(Collector):
    name = "sensors"

    def request(self) -> Request:
        return Request(device_files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        readings: dict[tuple[Metric, str], list[float]] = defaultdict(list)
        watts: dict[str, dict[str, float]] = defaultdict(dict)
        for path, text in files.items():
            folder, *_, name = path.split("/")
            if name == "name" or not text.removeprefix("-").isdigit():
                continue
            chip = files.get(f"{folder}/name") or files.get(f"{folder}/device/name", folder)
            if name.startswith("power"):
                watts[chip][folder] = int(text) / 1e6
            elif int(text) in _PLAUSIBLE_MILLIDEGREES and int(text):
                readings[CRITICAL if name.endswith("crit") else TEMPERATURE, chip].append(int(text) / 1000)
        for (metric, chip), values in readings.items():
            samples.add(metric, min(values) if metric is CRITICAL else max(values), chip)
        for chip, by_folder in watts.items():
            samples.add(POWER, sum(by_folder.values()), chip)
