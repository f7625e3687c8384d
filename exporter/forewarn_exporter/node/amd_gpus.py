"""AMD GPUs, from the files of the amdgpu driver in /sys."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

DRIVER = "/sys/bus/pci/drivers/amdgpu"
_KFD = "/sys/class/kfd/kfd"

CARDS = f"{DRIVER}/*:*/device"
"""The kernel answers this without asking the device."""
PCI_DEVICES = "/sys/bus/pci/devices/*/uevent"
_OF_A_CARD = (
    *("gpu_busy_percent", "mem_info_vram_total", "mem_info_vram_used", "product_name", "unique_id"),
    *("current_compute_partition", "power/runtime_status", "ras/umc_err_count"),
    *(f"hwmon/*/{name}" for name in ("temp[12]_input", "temp2_crit", "in1_label")),
    *(f"hwmon/*/power1_{name}" for name in ("average", "input", "cap")),
)
READINGS = (
    *(f"{DRIVER}/*:*/{name}" for name in _OF_A_CARD),
    *(f"{_KFD}/{name}" for name in ("topology/nodes/*/gpu_id", "topology/nodes/*/properties")),
    *(f"{_KFD}/proc/*/{name}" for name in ("vram_*", "queues/*/gpuid")),
)

_CARD_FILE = re.compile(rf"{DRIVER}/([0-9a-f]{{4,8}}:[0-9a-f]{{2}}:[0-9a-f]{{2}}\.[0-7])/(?:hwmon/\w+/)?(.+)")
_PROCESS_FILE = re.compile(rf"{_KFD}/proc/([0-9]{{1,9}})/(?:vram_(\w+)|queues/\w+/gpuid)")
_COUNT = "[0-9]{1,20}"


class Card(NamedTuple):
    pci: str
    files: dict[str, str]
    """By their paths in the card's folder, or in that of its sensors."""

    def number(self, *names: str, per: float = 1) -> float | None:
        """Return the number in the first of these files that has one."""
        texts = (self.files.get(name, "") for name in names)
        return next((int(text) / per for text in texts if re.fullmatch(_COUNT, text)), None)

    def memory_errors(self, key: str) -> int | None:
        match = re.search(rf"^{key}: ({_COUNT})$", self.files.get("ras/umc_err_count", ""), re.MULTILINE)
        return int(match[1]) if match else None

    @property
    def is_asleep(self) -> bool:
        """An idle card may be switched off, and its sensors then refuse to be read."""
        return self.files.get("power/runtime_status") == "suspended"

    @property
    def answers(self) -> bool:
        return self.is_asleep or self.number("gpu_busy_percent", "temp1_input", "temp2_input") is not None

    @property
    def is_integrated(self) -> bool:
        """Only the graphics in a desktop processor report the northbridge's voltage. An MI300A does not."""
        return self.files.get("in1_label") == "vddnb"

    @property
    def partitioning(self) -> str | None:
        """The mode in which the card is split into several GPUs, such as `cpx`."""
        mode = self.files.get("current_compute_partition", "").lower()
        return mode if re.fullmatch("[a-z]px", mode) and mode != "spx" else None


def parse_cards(files: Mapping[str, str]) -> list[Card]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in files.items():
        if path.startswith(DRIVER) and (match := _CARD_FILE.fullmatch(path)):
            found[match[1]][match[2]] = text.strip()
    return [Card(pci, found[pci]) for pci in sorted(found)]


def parse_compute_devices(files: Mapping[str, str], cards: list[Card]) -> dict[str, str]:
    """Return the address of each compute device's card, by the device's id. A partition is a device of its own."""
    addresses, devices = {card.pci for card in cards}, {}
    for path, text in files.items():
        if path.startswith(_KFD) and path.endswith("/properties"):
            values = {key: int(value) for key, value in re.findall(rf"^(\w+) ({_COUNT})$", text, re.MULTILINE)}
            location, gpu_id = values.get("location_id", 0), files.get(path.replace("properties", "gpu_id"), "0")
            slot = f"{values.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
            # A partition has its number in place of the PCI function.
            pci = next((each for each in (f"{slot}.{location & 7}", f"{slot}.0") if each in addresses), None)
            if pci and gpu_id.strip() != "0":
                devices[gpu_id.strip()] = pci
    return devices


def parse_processes(files: Mapping[str, str], devices: Mapping[str, str]) -> list[tuple[str, int]]:
    """Return the processes with memory or a queue on a card. Each has a file for every card that it could use."""
    users = set()
    for path, text in files.items():
        if path.startswith(_KFD) and (match := _PROCESS_FILE.fullmatch(path)) and text.strip() != "0":
            users.add((match[2] or text.strip(), int(match[1])))
    return sorted({(devices[gpu_id], pid) for gpu_id, pid in users if gpu_id in devices})


def has_card_without_driver(files: Mapping[str, str]) -> bool:
    """Tell whether one of AMD's display controllers (class 3) or accelerators (class 0x12) has no driver."""
    return any(
        "PCI_ID=1002:" in text and "DRIVER=" not in text and re.search(r"PCI_CLASS=(3|12)\w{4}\b", text)
        for path, text in files.items()
        if path.endswith("/uevent")
    )
