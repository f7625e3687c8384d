"""GPUs, from nvidia-smi and from AMD's files. The label `gpu` is the PCI address, which a lost GPU still has."""

import re
from collections import Counter
from typing import NamedTuple

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context, JobsOnNode
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.node import amd_gpus
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of

UP = gauge(
    "hpc_gpu_up",
    "1 if the GPU answers, 0 if it or its driver has failed. Absent if nvidia-smi gave up at another lost GPU.",
    "gpu",
)
INFO = gauge(
    "hpc_gpu_info",
    "The GPU's UUID, model and index in nvidia-smi, which may not be Slurm's. AMD's are counted by address.",
    "gpu",
    "index",
    "uuid",
    "model",
)
UTILISATION = gauge("hpc_gpu_utilization_ratio", "Share of time that the GPU was busy. Absent with MIG.", "gpu")
MEMORY = gauge("hpc_gpu_memory_bytes", "Total memory of the GPU.", "gpu")
MEMORY_USED = gauge("hpc_gpu_memory_used_bytes", "GPU memory in use.", "gpu")
TEMPERATURE = gauge("hpc_gpu_temperature_celsius", "Core temperature of the GPU.", "gpu")
HOTSPOT_LIMIT = gauge(
    "hpc_gpu_hotspot_limit_celsius",
    "Critical temperature of a GPU whose only core sensor is at its hottest spot, as on an MI300.",
    "gpu",
)
POWER = gauge("hpc_gpu_power_watts", "Power that the GPU draws.", "gpu")
POWER_LIMIT = gauge("hpc_gpu_power_limit_watts", "Power cap of the GPU.", "gpu")
THROTTLED = gauge("hpc_gpu_throttled", "1 if the GPU is throttled for this reason.", "gpu", "reason")
ECC_ERRORS = counter("hpc_gpu_ecc_errors_total", "GPU ECC errors since the driver was loaded.", "gpu", "kind")
MIG_ENABLED = gauge("hpc_gpu_mig_enabled", "1 if the GPU is split by MIG, or into AMD's partitions.", "gpu")
MIG_DEVICES = gauge("hpc_gpu_mig_devices", "Number of MIG devices or partitions with this profile.", "gpu", "profile")
JOB = gauge("hpc_gpu_job_info", "Names a job that holds the GPU.", "gpu", "job_id")
STRAY = gauge("hpc_gpu_stray_process_info", "Names a process outside any job that uses the GPU.", "gpu", "pid")

MAX_STRAYS = 16

# NVML's bits. The others, such as for an idle GPU, are no cause for concern.
_THROTTLE_BITS = {"power_cap": 0x04, "hardware": 0x08 | 0x80, "thermal": 0x20 | 0x40}
_MIB = 1 << 20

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

PCI = r"[0-9A-Fa-f]*([0-9A-Fa-f]{4}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])"
_LOST = re.compile(rf"Unable to determine the device handle for (?i:GPU) ?(?:\d+: )?{PCI}")
_UNKNOWN_FIELD = re.compile(r'Field "(\S+)" is not a valid field to query')
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?: ?(?:%|MiB|W))?")


class Gpu(NamedTuple):
    """One row of `nvidia-smi --query-gpu`."""

    pci: str
    cells: dict[str, str]
    """By field. One that the driver does not know is empty."""
    is_lost: bool

    def number(self, field: str) -> float | None:
        match = _NUMBER.fullmatch(self.cells[field])
        return float(match[1]) if match else None

    @property
    def mig_enabled(self) -> bool | None:
        return {"Enabled": True, "Disabled": False}.get(self.cells["mig.mode.current"])

    @property
    def throttle_bits(self) -> int | None:
        cell = self.cells[_THROTTLE] or self.cells.get(_RENAMED_THROTTLE, "")
        return int(cell, 16) if re.fullmatch(r"0x[0-9A-Fa-f]+", cell) else None


class GpusCollector(Collector):
    name = "gpus"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fields: tuple[str, ...] = FIELDS
        self._known: set[str] = set()
        self._known_amd: set[str] = set()
        self._may_have_mig = self._may_have_amd = True
        self._holders: set[tuple[str, int]] = set()

    def request(self) -> Request:
        listing = (LIST_DEVICES,) if self._may_have_mig else ()
        lacks_gpus = self._slurm_counts_gpus() and not (self._known or self._known_amd)
        return Request(
            files=(amd_gpus.CARDS, amd_gpus.PCI_DEVICES) if lacks_gpus else (amd_gpus.CARDS,),
            device_files=amd_gpus.READINGS if self._may_have_amd else (),
            commands=(query_gpus(self._fields), QUERY_PROCESSES, *listing),
        )

    def collect(self, reply: Reply, samples: Samples) -> None:
        users = self._add_amd(reply, samples)
        vendors = self.context.gpu_vendors = {"nvidia", "amd"} if self._known_amd else {"nvidia"}
        try:
            users += self._add_nvidia(reply, samples)
        except NotApplicableError:
            vendors.remove("nvidia")
            if not vendors and amd_gpus.has_card_without_driver(reply.files):
                raise CollectorError("the node has AMD GPUs, but the driver amdgpu has taken none of them") from None
            if not vendors:
                raise
        if jobs := self.context.jobs:
            self._add_users(users, jobs, samples)

    def _add_amd(self, reply: Reply, samples: Samples) -> list[tuple[str, int]]:
        """Add AMD's GPUs, and return their processes."""
        found = amd_gpus.parse_cards(reply.files)
        cards = [card for card in found if not card.is_integrated]
        answering = {card.pci: card for card in cards if card.answers}
        devices = amd_gpus.parse_compute_devices(reply.files, cards)
        self._known_amd |= answering.keys()
        # A node with only NVIDIA's should not lose a poll when some other device hangs.
        self._may_have_amd = bool(found) or not self._known
        for index, pci in enumerate(sorted(self._known_amd)):
            samples.add(UP, int(pci in answering), pci)
            if pci in answering:
                _add_amd_card(answering[pci], index, list(devices.values()).count(pci), samples)
        return amd_gpus.parse_processes(reply.files, devices)

    def _add_nvidia(self, reply: Reply, samples: Samples) -> list[tuple[str, int]]:
        """Add NVIDIA's GPUs, and return their processes."""
        asked, query = self._fields, query_gpus(self._fields)
        result = reply.commands[query]
        self._fields = without_refused(asked, result.stdout + result.stderr)
        if refused := set(asked) - set(self._fields):  # This says nothing of the GPUs' health.
            raise CollectorError(f"the driver does not know the field {min(refused)}; the next poll leaves it out")
        gpus, bad = parse_gpus(result.stdout, asked)
        lost = parse_lost(result.stdout + result.stderr)
        reported = {*lost, *(gpu.pci for gpu in gpus)}
        self._known |= reported
        try:
            output_of(reply, query)
        except CollectorError as error:
            self._skip_if_no_gpu_is_expected(error, has_hung=result.status is None)
            samples.fault = str(error)
        else:
            samples.bad_lines += bad
        answering = {gpu.pci: gpu for gpu in gpus if not gpu.is_lost}
        # Some drivers give up at the first lost card, and say nothing of the others.
        for pci in sorted(reported if lost and result.status else self._known):
            samples.add(UP, int(pci in answering), pci)
        for gpu in answering.values():
            _add_gpu(gpu, samples)
        if LIST_DEVICES in reply.commands:
            addresses = {gpu.cells["uuid"]: gpu.pci for gpu in answering.values()}
            for (uuid, profile), count in parse_mig_devices(reply.commands[LIST_DEVICES].stdout).items():
                samples.add(MIG_DEVICES, count if uuid in addresses else None, addresses.get(uuid, ""), profile)
        self._may_have_mig = not gpus or any(gpu.mig_enabled for gpu in gpus)
        return parse_processes(reply.commands[QUERY_PROCESSES].stdout)

    def _add_users(self, users: list[tuple[str, int]], jobs: JobsOnNode, samples: Samples) -> None:
        for pci, job_id in sorted(self._find_holders(users, jobs)):
            samples.add(JOB, 1, pci, str(job_id))
        strays = sorted((pci, pid) for pci, pid in users if not jobs.has(pid))[:MAX_STRAYS]
        for pci, pid in strays:
            samples.add(STRAY, 1, pci, str(pid))
        jobs.on_gpus = {pid for _, pid in users if pid in jobs.by_pid} | {pid for _, pid in strays}

    def _skip_if_no_gpu_is_expected(self, error: CollectorError, *, has_hung: bool) -> None:
        """Skip a node that should have no NVIDIA GPU. Sites often install nvidia-smi on all nodes."""
        is_installed = not isinstance(error, NotApplicableError)
        if not (has_hung or self._known or (is_installed and self._slurm_counts_gpus() and not self._known_amd)):
            # Raised again, `error` and this frame would hold each other, and with them the whole reply.
            raise NotApplicableError("nvidia-smi finds no GPU" if is_installed else str(error))

    def _slurm_counts_gpus(self) -> bool:
        node = self.context.cluster.nodes_by_name.get(self.context.node)
        return bool(node and node.has_gpus)

    def _find_holders(self, users: list[tuple[str, int]], jobs: JobsOnNode) -> set[tuple[str, int]]:
        """Match GPUs to jobs: those on which a job was seen to run, and those that no other job can have."""
        self._holders = {(pci, job_id) for pci, job_id in self._holders if job_id in jobs.cpu_seconds}
        self._holders |= {(pci, jobs.by_pid[pid]) for pci, pid in users if pid in jobs.by_pid}
        unclaimed = (self._known | self._known_amd) - {pci for pci, _ in self._holders}
        seen_on = Counter(job_id for _, job_id in self._holders)
        lacking = {
            job.job_id: job.gpus // (job.node_count or 1) - seen_on[job.job_id]
            for job in filter(None, map(self.context.cluster.running.get, jobs.cpu_seconds))
        }
        claims = [(job_id, count) for job_id, count in lacking.items() if count > 0]
        if len(claims) == 1 and claims[0][1] == len(unclaimed):
            return self._holders | {(pci, claims[0][0]) for pci in unclaimed}
        return self._holders


def _add_gpu(gpu: Gpu, samples: Samples) -> None:
    samples.add(INFO, 1, gpu.pci, gpu.cells["index"], gpu.cells["uuid"], gpu.cells["name"])
    for metric, field, scale in (
        (MEMORY, "memory.total", _MIB),
        (MEMORY_USED, "memory.used", _MIB),
        (TEMPERATURE, "temperature.gpu", 1),
        (POWER, "power.draw", 1),
        (POWER_LIMIT, "power.limit", 1),
    ):
        if (value := gpu.number(field)) is not None:
            samples.add(metric, value * scale, gpu.pci)
    if gpu.mig_enabled is not None:
        samples.add(MIG_ENABLED, int(gpu.mig_enabled), gpu.pci)
    if (percent := gpu.number("utilization.gpu")) is not None:
        samples.add(UTILISATION, percent / 100, gpu.pci)
    for kind in ("corrected", "uncorrected"):
        samples.add(ECC_ERRORS, gpu.number(f"ecc.errors.{kind}.volatile.total"), gpu.pci, kind)
    if gpu.throttle_bits is not None:
        for reason, bits in _THROTTLE_BITS.items():
            samples.add(THROTTLED, int(bool(gpu.throttle_bits & bits)), gpu.pci, reason)


def _add_amd_card(card: amd_gpus.Card, index: int, partitions: int, samples: Samples) -> None:
    pci, model = card.pci, card.files.get("product_name") or f"AMD {card.files.get('device', 'GPU')}"
    samples.add(INFO, 1, pci, str(index), card.files.get("unique_id", ""), model)
    samples.add(MEMORY, card.number("mem_info_vram_total"), pci)
    samples.add(MEMORY_USED, card.number("mem_info_vram_used"), pci)
    samples.add(POWER, card.number("power1_average", "power1_input", per=1e6), pci)
    samples.add(POWER_LIMIT, card.number("power1_cap", per=1e6) or None, pci)
    samples.add(TEMPERATURE, card.number("temp1_input", "temp2_input", per=1000), pci)
    if card.number("temp1_input") is None:
        samples.add(HOTSPOT_LIMIT, card.number("temp2_crit", per=1000) or None, pci)
    for kind, key in (("corrected", "ce"), ("uncorrected", "ue")):
        samples.add(ECC_ERRORS, card.memory_errors(key), pci, kind)
    samples.add(MIG_ENABLED, int(bool(card.partitioning)), pci)
    if card.partitioning:  # The whole card's use says nothing of the job on one partition.
        samples.add(MIG_DEVICES, partitions or None, pci, card.partitioning)
    else:
        samples.add(UTILISATION, 0 if card.is_asleep else card.number("gpu_busy_percent", per=100), pci)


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
        if len(cells) == len(fields) and (address := re.fullmatch(PCI, cells[0])):
            row = dict.fromkeys(FIELDS, "") | dict(zip(fields, cells, strict=True))
            gpus.append(Gpu(address[1].lower(), row, is_lost="GPU is lost" in line or "GPU requires reset" in line))
        elif not _LOST.search(line):
            bad.append(line)
    return gpus, bad


def parse_lost(output: str) -> list[str]:
    return [address.lower() for address in _LOST.findall(output)]


def parse_processes(output: str) -> list[tuple[str, int]]:
    return [(address.lower(), int(pid)) for address, pid in re.findall(rf"^{PCI}, (\d+)$", output, re.MULTILINE)]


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
