"""Temperatures and power, from /sys/class/hwmon. Chips of one kind, such as each socket's, share a series."""

from collections import defaultdict

from forewarn_exporter.api import Collector, Reply, Request, Samples, gauge
from forewarn_exporter.replies import files_under

TEMPERATURE = gauge("hpc_node_temperature_celsius", "Temperature of the hottest sensor on chips of this kind.", "chip")
NEAREST = gauge(
    "hpc_node_temperature_nearest_limit_celsius",
    "Temperature of the sensor that is closest to its own critical temperature.",
    "chip",
)
CRITICAL = gauge(
    "hpc_node_temperature_critical_celsius", "Critical temperature of the sensor that is closest to its limit.", "chip"
)
POWER = gauge("hpc_node_power_watts", "Power drawn, summed over chips of this kind.", "chip")

_FOLDER = "/sys/class/hwmon"
_PATHS = (
    *(f"{_FOLDER}/*/{name}" for name in ("name", "temp*_input", "temp*_crit", "power1_input", "power1_average")),
    # Where the ACPI power meter keeps its files.
    *(f"{_FOLDER}/*/device/{name}" for name in ("name", "power1_average")),
)
# An input with no sensor on it reads at the end of its range.
_PLAUSIBLE_MILLIDEGREES = range(-50_000, 127_000)
# Some firmware names an absurdly low limit.
_PLAUSIBLE_LIMITS = range(60_001, 127_000)


class SensorsCollector(Collector):
    name = "sensors"

    def request(self) -> Request:
        return Request(device_files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        numbers = {path: int(text) for path, text in files.items() if text.removeprefix("-").isdigit()}
        readings: dict[str, list[tuple[int, int]]] = defaultdict(list)
        watts: dict[str, dict[str, float]] = defaultdict(dict)
        for path, number in numbers.items():
            folder, *_, name = path.split("/")
            chip = files.get(f"{folder}/name") or files.get(f"{folder}/device/name", folder)
            if name.startswith("power"):
                watts[chip][folder] = number / 1e6
            elif name.endswith("_input") and number in _PLAUSIBLE_MILLIDEGREES and number:
                readings[chip].append((number, numbers.get(f"{path.removesuffix('input')}crit", 0)))
        for chip, sensors in readings.items():
            samples.add(TEMPERATURE, max(sensors)[0] / 1000, chip)
            if margins := [(limit - heat, limit) for heat, limit in sensors if limit in _PLAUSIBLE_LIMITS]:
                margin, limit = min(margins)
                samples.add(NEAREST, (limit - margin) / 1000, chip)
                samples.add(CRITICAL, limit / 1000, chip)
        for chip, by_folder in watts.items():
            samples.add(POWER, sum(by_folder.values()), chip)
