"""Reading nvidia-smi."""

import re
from collections import Counter
from typing import NamedTuple

from forewarn_common.transport import Command

# Busy cards can take seconds to answer, and a broken driver never does.
TIMEOUT = 10.0

# Driver 535 renamed this, and 595 still takes the old name.
_THROTTLE, _RENAMED_THROTTLE = "clocks_throttle_reasons.active", "clocks_event_reasons.active"
FIELDS = (
    "pci.bus_id",
    "index",
    "uuid",
    "utilization.gpu",
    "memory.total",
    "memory.used",
    "temperature.gpu",
    "power.draw",
    "power.limit",
    _THROTTLE,
    "ecc.errors.corrected.volatile.total",
    "ecc.errors.uncorrected.volatile.total",
    "mig.mode.current",
    "name",
)
_FORMAT = "--format=csv,noheader,nounits"
QUERY_PROCESSES = Command(("nvidia-smi", "--query-compute-apps=gpu_bus_id,pid", _FORMAT), TIMEOUT)
LIST_DEVICES = Command(("nvidia-smi", "-L"), TIMEOUT)

_PCI = r"[0-9A-Fa-f]*([0-9A-Fa-f]{4}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])"
_LOST = re.compile(rf"Unable to determine the device handle for (?i:GPU) ?(?:\d+: )?{_PCI}")
_UNKNOWN_FIELD = re.compile(r'Field "(\S+)" is not a valid field to query')
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?: ?(?:%|MiB|W))?")


class Gpu(NamedTuple):
    pci: str
    number: str
    uuid: str
    utilisation_percent: float | None
    memory_mib: float | None
    memory_used_mib: float | None
    celsius: float | None
    watts: float | None
    limit_watts: float | None
    throttle_bits: int | None
    corrected_errors: float | None
    uncorrected_errors: float | None
    mig_enabled: bool | None
    model: str
    is_lost: bool


def query_gpus(fields: tuple[str, ...]) -> Command:
    return Command(("nvidia-smi", f"--query-gpu={','.join(fields)}", _FORMAT), TIMEOUT)


def without_refused(fields: tuple[str, ...], output: str) -> tuple[str, ...]:
    """A driver refuses a whole query for one field that it does not know. Return the fields to ask it for next."""
    refused = set(_UNKNOWN_FIELD.findall(output)) - {"pci.bus_id"}
    renamed = (_RENAMED_THROTTLE if field == _THROTTLE and field in refused else field for field in fields)
    return tuple(field for field in renamed if field not in refused)


def parse_gpus(output: str, fields: tuple[str, ...] = FIELDS) -> tuple[list[Gpu], list[str]]:
    """Return the GPUs that answered, and the lines that are neither such a GPU nor a lost one."""
    gpus, bad = [], []
    for line in filter(str.strip, output.splitlines()):
        cells = line.split(", ", len(fields) - 1)
        if len(cells) == len(fields) and (address := re.fullmatch(_PCI, cells[0])):
            row = dict(zip(fields, cells, strict=True))
            row[_THROTTLE] = row.get(_THROTTLE) or row.get(_RENAMED_THROTTLE, "")
            _, number, uuid, *numbers, mig, model = (row.get(field, "") for field in FIELDS)
            use, size, used, heat, watts, limit, _, fixed, unfixed = map(_number, numbers)
            throttle = int(row[_THROTTLE], 16) if re.fullmatch(r"0x[0-9A-Fa-f]+", row[_THROTTLE]) else None
            readings = (use, size, used, heat, watts, limit, throttle, fixed, unfixed)
            has_mig = {"Enabled": True, "Disabled": False}.get(mig)
            is_lost = "GPU is lost" in line or "GPU requires reset" in line
            gpus.append(Gpu(address[1].lower(), number, uuid, *readings, has_mig, model, is_lost))
        elif not _LOST.search(line):
            bad.append(line)
    return gpus, bad


def parse_lost(output: str) -> list[str]:
    return [address.lower() for address in _LOST.findall(output)]


def parse_processes(output: str) -> list[tuple[str, int]]:
    return [(address.lower(), int(pid)) for address, pid in re.findall(rf"^{_PCI}, (\d+)$", output, re.MULTILINE)]


def parse_mig_devices(output: str) -> Counter[tuple[str, str]]:
    """Count the MIG devices in `nvidia-smi -L`, by their GPU's UUID and their profile."""
    devices: Counter[tuple[str, str]] = Counter()
    uuid = ""
    for line in output.splitlines():
        if match := re.match(r"GPU \d+: .*\(UUID: (\S+)\)", line):
            uuid = match[1]
        elif match := re.match(r"\s+MIG (\S+)\s+Device", line):
            devices[uuid, match[1]] += 1
    return devices


def _number(cell: str) -> float | None:
    match = _NUMBER.fullmatch(cell)
    return float(match[1]) if match else None
