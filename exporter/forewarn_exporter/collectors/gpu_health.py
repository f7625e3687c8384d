"""The lasting condition of GPUs' memory and links, read every `slow_interval`. See [GPUs](gpus.md)."""

import re

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.collectors.gpus import PCI, TIMEOUT, parse_lost, query_gpus
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.node import amd_gpus
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of

DRIVER = gauge(
    "hpc_gpu_driver_info", "The version of a driver in use, which is `nvidia` or `amdgpu`.", "driver", "version"
)
REMAPPED_ROWS = gauge("hpc_gpu_remapped_rows", "Rows of memory that spare rows have replaced.", "gpu", "cause")
RETIRED_PAGES = gauge(
    "hpc_gpu_retired_pages", "Pages of memory taken out of use. For AMD, the cause is `unknown`.", "gpu", "cause"
)
REPAIR_PENDING = gauge("hpc_gpu_repair_pending", "1 if a bad row or page of memory is waiting for a reset.", "gpu")
REPAIR_FAILED = gauge("hpc_gpu_repair_failed", "1 if a bad row of memory could not be remapped.", "gpu")
WORN_BANKS = gauge(
    "hpc_gpu_worn_banks", "Banks of memory whose supply of spare rows is `low`, or `none`.", "gpu", "spare_rows"
)
SRAM_EXCEEDED = gauge(
    "hpc_gpu_sram_threshold_exceeded", "1 if the GPU has had more uncorrected SRAM errors than NVIDIA allows.", "gpu"
)
RECOVERY_ACTION = gauge(
    "hpc_gpu_recovery_action_info",
    "What the driver asks for: `none`, `reset`, `reboot`, `drain` or `other`.",
    "gpu",
    "action",
)
LANES = gauge("hpc_gpu_pcie_lanes", "Width of the PCIe link. Absent while it is narrow and idle.", "gpu", "model")
MAX_LANES = gauge("hpc_gpu_pcie_max_lanes", "The greatest width that the PCIe link can have.", "gpu", "model")
NVLINKS = gauge("hpc_gpu_nvlinks_active", "NVLinks that are up. Absent if the GPU has none.", "gpu", "model")
NVLINK_ERRORS = counter("hpc_gpu_nvlink_errors_total", "Errors on all of the GPU's NVLinks.", "gpu", "kind")

# A driver refuses a whole query for one field that it does not know, so fields of different ages are asked for apart.
BASICS = query_gpus(
    (
        *("pci.bus_id", "uuid", "name", "driver_version", "utilization.gpu"),
        *("pcie.link.width.current", "pcie.link.width.max"),
        *("retired_pages.single_bit_ecc.count", "retired_pages.double_bit.count", "retired_pages.pending"),
    )
)
RECOVERY = query_gpus(("pci.bus_id", "gpu_recovery_action"))
_SRAM = "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded"
# Older drivers have these fields only in their report, under a heading and a name.
_IN_REPORT = {
    ("Remapped Rows", "Correctable Error"): "remapped_rows.correctable",
    ("Remapped Rows", "Uncorrectable Error"): "remapped_rows.uncorrectable",
    ("Remapped Rows", "Pending"): "remapped_rows.pending",
    ("Remapped Rows", "Remapping Failure Occurred"): "remapped_rows.failure",
    ("Remapped Rows", "Low"): "remapped_rows.histogram.low",
    ("Remapped Rows", "None"): "remapped_rows.histogram.none",
    ("ECC Errors", "SRAM Threshold Exceeded"): _SRAM,
}
MEMORY = query_gpus(("pci.bus_id", *_IN_REPORT.values()))
# The whole report would also have the names of processes, with which a user could forge its lines.
REPORT = Command(("nvidia-smi", "-q", "-d", "ECC,ROW_REMAPPER"), TIMEOUT)
LINK_STATES = Command(("nvidia-smi", "nvlink", "-s"), TIMEOUT)
LINK_ERRORS = Command(("nvidia-smi", "nvlink", "-e"), TIMEOUT)

_AMD_VERSION = "/sys/module/amdgpu/version"
_BAD_PAGES = "ras/gpu_vram_bad_pages"
_NO_PERMISSION = 4
_BUSY_PERCENT = 50
# Blackwell has the last two. Its other counters rise on a sound link too, or count the same errors again.
_ERROR_KINDS = {
    **dict.fromkeys(("CRC Errors", "CRC Flit Errors", "CRC Data Errors"), "crc"),
    "Replay Errors": "replay",
    "Recovery Errors": "recovery",
    "Total link recovery events": "recovery",
    "Symbol Errors": "symbol",
}

Cells = dict[str, str]
"""One GPU's values, by nvidia-smi's name for the field."""


class GpuHealthCollector(Collector):
    name = "gpu_health"
    is_slow = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._needs_report = self._may_have_links = True

    def request(self) -> Request:
        vendors = self._vendors()
        commands = [BASICS, MEMORY, RECOVERY, REPORT, LINK_STATES, LINK_ERRORS] if "nvidia" in vendors else []
        wanted = {REPORT: self._needs_report, LINK_ERRORS: self._may_have_links}
        return Request(
            files=(_AMD_VERSION,) if "amd" in vendors else (),
            device_files=(f"{amd_gpus.DRIVER}/*:*/{_BAD_PAGES}",) if "amd" in vendors else (),
            commands=tuple(command for command in commands if wanted.get(command, True)),
        )

    def collect(self, reply: Reply, samples: Samples) -> None:
        vendors = self._vendors()
        if "amd" in vendors:
            _add_amd(reply, samples)
        if "nvidia" in vendors and BASICS in reply.commands:
            self._add_nvidia(reply, samples)

    def _vendors(self) -> set[str]:
        if not self.context.settings.collectors.get("gpus", True):
            raise NotApplicableError("the collector gpus is turned off")
        if self.context.gpu_vendors == set():
            raise NotApplicableError("no GPU was found")
        return self.context.gpu_vendors or {"nvidia", "amd"}

    def _add_nvidia(self, reply: Reply, samples: Samples) -> None:
        outputs = {command: result.stdout for command, result in reply.commands.items()}
        gpus, samples.bad_lines = parse_rows(outputs[BASICS], BASICS)
        more = [parse_report(outputs.get(REPORT, "")), *(parse_rows(outputs[q], q)[0] for q in (MEMORY, RECOVERY))]
        links, errors = parse_link_states(outputs[LINK_STATES]), parse_link_errors(outputs.get(LINK_ERRORS, ""))
        for pci, cells in gpus.items():
            for rows in more:
                cells.update(rows.get(pci, {}))
            _add_memory(pci, cells, samples)
            _add_lanes(pci, cells, samples)
            if re.fullmatch(r"[0-9.]+", cells["driver_version"]):
                samples.add(DRIVER, 1, "nvidia", cells["driver_version"])
            if action := _recovery_action(cells):
                samples.add(RECOVERY_ACTION, 1, pci, action)
            samples.add(NVLINKS, links.get(cells["uuid"]), pci, cells["name"])
            for kind, count in errors.get(cells["uuid"], {}).items():
                samples.add(NVLINK_ERRORS, count, pci, kind)
        self._needs_report = reply.commands[MEMORY].status != 0
        self._may_have_links = not gpus or any(links.values())
        self._add_failures(reply, samples)

    def _add_failures(self, reply: Reply, samples: Samples) -> None:
        """Only the first query must work everywhere. Any other may be more than the driver or the GPU knows."""
        results = {command: result for command, result in reply.commands.items() if command.argv[0] == "nvidia-smi"}
        try:
            for command, result in results.items():
                if command == BASICS or result.status is None:
                    output_of(reply, command)
                elif result.status == _NO_PERMISSION:
                    asked = " ".join(command.argv[:3])
                    samples.cannot_see("gpu_health", f"what `{asked}` says, unless it is root")
        except CollectorError as error:
            samples.fault, samples.bad_lines = str(error), []
        if self._needs_report and REPORT not in results and not samples.fault:
            samples.fault = "the driver no longer answers a query about memory; its report is read next time"


def _add_amd(reply: Reply, samples: Samples) -> None:
    if version := reply.files.get(_AMD_VERSION, "").strip():  # The kernel's own amdgpu has no version.
        samples.add(DRIVER, 1, "amdgpu", version)
    for card in amd_gpus.parse_cards(reply.files):
        # Each line is a page's address, its size, and R if it is retired or P if that is pending.
        if flags := re.findall(r" : ([A-Z])$", card.files.get(_BAD_PAGES, ""), re.MULTILINE):
            samples.add(RETIRED_PAGES, flags.count("R"), card.pci, "unknown")
            samples.add(REPAIR_PENDING, int("P" in flags), card.pci)


def _add_memory(pci: str, cells: Cells, samples: Samples) -> None:
    for cause, pages in (("correctable", "single_bit_ecc"), ("uncorrectable", "double_bit")):
        samples.add(REMAPPED_ROWS, _number(cells, f"remapped_rows.{cause}"), pci, cause)
        samples.add(RETIRED_PAGES, _number(cells, f"retired_pages.{pages}.count"), pci, cause)
    for supply in ("low", "none"):
        samples.add(WORN_BANKS, _number(cells, f"remapped_rows.histogram.{supply}"), pci, supply)
    pending = (_number(cells, field) for field in ("remapped_rows.pending", "retired_pages.pending"))
    samples.add(REPAIR_PENDING, max((each for each in pending if each is not None), default=None), pci)
    samples.add(REPAIR_FAILED, _number(cells, "remapped_rows.failure"), pci)
    samples.add(SRAM_EXCEEDED, _number(cells, _SRAM), pci)


def _add_lanes(pci: str, cells: Cells, samples: Samples) -> None:
    lanes, most = _number(cells, "pcie.link.width.current"), _number(cells, "pcie.link.width.max")
    samples.add(MAX_LANES, most, pci, cells["name"])
    # An idle GPU may narrow its link to save power.
    if lanes == most or (_number(cells, "utilization.gpu") or 0) >= _BUSY_PERCENT:
        samples.add(LANES, lanes, pci, cells["name"])


def _number(cells: Cells, field: str) -> int | None:
    """Read a count, which may have a unit, or a flag as 0 or 1."""
    cell = cells.get(field, "")
    match = re.fullmatch(r"([0-9]{1,20})(?: .*|x)?", cell)
    return int(match[1]) if match else {"No": 0, "Yes": 1}.get(cell)


def _recovery_action(cells: Cells) -> str | None:
    """Go by the gravest word, as in "Drain and Reset". Drivers differ in the rest."""
    said = cells.get("gpu_recovery_action", "N/A").lower()
    if action := next((word for word in ("reboot", "reset", "drain", "none") if word in said), None):
        return action
    if any("GPU requires reset" in cell for cell in cells.values()):
        return "reset"
    return None if said.startswith(("[", "n/a")) else "other"


def parse_rows(output: str, query: Command) -> tuple[dict[str, Cells], list[str]]:
    """Return the answer to a query by each GPU's address, and the lines that are neither a GPU nor a lost one."""
    fields, rows, bad = query.argv[1].partition("=")[2].split(","), {}, []
    for line in filter(str.strip, output.splitlines()):
        cells = line.split(", ")
        if len(cells) == len(fields) and (address := re.fullmatch(PCI, cells[0])):
            rows[address[1].lower()] = dict(zip(fields, cells, strict=True))
        elif not parse_lost(line):
            bad.append(line)
    return rows, bad


def parse_report(output: str) -> dict[str, Cells]:
    """Return the fields in `nvidia-smi -q`, by each GPU's address."""
    gpus: dict[str, Cells] = {}
    cells: Cells = {}
    heading = ""
    for line in output.splitlines():
        name, _, value = map(str.strip, line.partition(" : "))
        if address := re.fullmatch(f"GPU {PCI}", line.rstrip()):
            cells = gpus[address[1].lower()] = {}
        elif re.match(r" {4}\S", line):
            heading = name
        elif field := _IN_REPORT.get((heading, name)):
            cells[field] = value
    return gpus


def parse_link_states(output: str) -> dict[str, int]:
    """Count the active links in `nvidia-smi nvlink -s`, for each GPU that has any links."""
    counts = {}
    for uuid, text in _by_uuid(output.replace("inActive", "inactive")).items():
        states = re.findall(r"Link \d+: (.*)", text)
        if states or "all links are inactive" in text:
            counts[uuid] = sum("inactive" not in state for state in states)
    return counts


def parse_link_errors(output: str) -> dict[str, dict[str, int]]:
    """Add up the counters in `nvidia-smi nvlink -e`, for each GPU and kind."""
    errors: dict[str, dict[str, int]] = {}
    for uuid, text in _by_uuid(output).items():
        counts = errors[uuid] = {}
        for name, count in re.findall(r"Link \d+: ([^:\n]+): ([0-9]{1,20})$", text, re.MULTILINE):
            if kind := _ERROR_KINDS.get(name):
                counts[kind] = counts.get(kind, 0) + int(count)
    return errors


def _by_uuid(output: str) -> dict[str, str]:
    parts = re.split(r"^GPU \d+: .*\(UUID: (\S+)\)", output, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
