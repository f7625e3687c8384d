"""What a synthetic node's /proc, /sys, cgroups and commands say."""

import json
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address

from forewarn_insights.demo.cluster import CPUS, MEMORY
from forewarn_insights.demo.workload import GPU_MEMORY, Counters, ScheduledJob

_SCOPE = "/sys/fs/cgroup/system.slice/slurmstepd.scope"
_MOUNTS = "/dev/nvme0n1 / ext4 rw 0 0\nnas:/home /home nfs4 rw 0 0\nnas:/scratch /scratch nfs4 rw 0 0\n"
_TICKS = 100
_BLOCK = 1 << 20
_SOUND_GPU = {
    "name": "Synthetic GPU",
    "driver_version": "580.95.05",
    "power.limit": "300",
    "clocks_throttle_reasons.active": "0x0",
    "mig.mode.current": "Disabled",
    "gpu_recovery_action": "None",
    "pcie.link.width.current": "16",
    "pcie.link.width.max": "16",
    "ecc.errors.corrected.volatile.total": "0",
    "ecc.errors.uncorrected.volatile.total": "0",
    "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded": "No",
    "remapped_rows.correctable": "0",
    "remapped_rows.uncorrectable": "0",
    "remapped_rows.pending": "No",
    "remapped_rows.failure": "No",
    "remapped_rows.histogram.low": "0",
    "remapped_rows.histogram.none": "0",
}


def node_watts(busy_cpus: float) -> float:
    return 140 + 11 * busy_cpus


def gpu_watts(use: float) -> float:
    return 55 + 230 * use


def journal(lines: Sequence[tuple[float, str]], booted: int) -> str:
    """Answer a read of the kernel's log with these times and lines, which are all since the boot."""
    entries = [
        {
            "__CURSOR": f"s=0;i={number:x};b={booted:032x}",
            "__REALTIME_TIMESTAMP": str(int(time * 1e6)),
            "__MONOTONIC_TIMESTAMP": str(int((time - booted) * 1e6) + number),
            "_BOOT_ID": f"{booted:032x}",
            "MESSAGE": text,
        }
        for number, (time, text) in enumerate(lines)
    ]
    return "".join(f"{json.dumps(entry)}\n" for entry in reversed(entries)) + f"journal {len(entries)} 0 0\n"


class NodeText:
    def __init__(self, node: str, now: float, booted: int, latest: ScheduledJob | None, gpus: int) -> None:
        """`latest` is the last job that has started on the node."""
        self._node, self._now, self._booted, self._gpus = node, now, booted, gpus
        self._used = latest.node_counters(now) if latest else Counters()
        self._run = run = latest if latest and now < latest.end else None
        self._pace = run.work.pace(now - run.start) if run else 0

    def files(self, memory_errors: int = 0) -> dict[str, str]:
        run, files = self._run, self._kernel_counters(self._used) | self._kernel_levels(memory_errors)
        return files | self._process(run) | self._cgroup(run) if run else files

    def output(self, argv: Sequence[str]) -> str | None:
        """Return None for a program that the node has not."""
        match argv:
            case ("date", *_):
                return f"{self._now:.9f}\n"
            case ("nvidia-smi", "nvlink" | "-q", *_) if self._gpus:  # Its GPUs have no NVLink, and a new driver.
                return ""
            case ("nvidia-smi", query, *_) if self._gpus:
                return "".join(self._gpu(query, index) for index in range(self._gpus))
            case ("sh", "-c", _, "kernel-log", *_):
                return journal([(self._booted, "Linux version 6.12.0")], self._booted)
            case ("sh", "-c", _, "inspection", *arguments):  # The close look at the processes whose ids it is given.
                return self._inspection(self._run) if self._run and str(pid_of(self._run)) in arguments else "\n"
            case ("sh", "-c", _, "traffic", *_):
                return ""
            case ("sh", *_):  # The search for busy processes.
                return self._process(self._run)[f"/proc/{pid_of(self._run)}/stat"] if self._run else ""
        return None

    def _kernel_counters(self, used: Counters) -> dict[str, str]:
        uptime, waited = self._now - self._booted, used.io_wait_seconds * CPUS
        seconds = (used.cpu_seconds, 0, 0, uptime * CPUS - used.cpu_seconds - waited, waited, 0, 0, 0)
        total, share = (" ".join([str(int(each * _TICKS / parts)) for each in seconds]) for parts in (1, CPUS))
        cpus = "".join([f"cpu{index} {share}\n" for index in range(CPUS)])
        read, local, sent = int(used.read), int(used.local), int(used.network)
        calls, blocks = sent // _BLOCK, local // _BLOCK
        return {
            "/proc/uptime": f"{uptime:.2f} {seconds[3]:.2f}\n",
            "/proc/stat": f"cpu  {total}\n{cpus}btime {self._booted}\n",
            "/proc/net/dev": f"Inter-|\n face |\n  eth0: {read} {'0 ' * 7}{sent}{' 0' * 7}\n",
            "/proc/diskstats": f" 259 0 nvme0n1 0 0 0 0 {blocks} 0 {local // 512} {blocks} 0 {blocks} {blocks}\n",
            "/proc/self/mountstats": (
                "device nas:/scratch mounted on /scratch with fstype nfs4 statvers=1.1\n"
                f"\tbytes:\t{read} {sent} 0 0 {read} {sent} 0 0\n"
                f"\t       WRITE: {calls} {calls} 0 {sent} 0 0 {4 * calls} {4 * calls}\n"
            ),
        }

    def _kernel_levels(self, memory_errors: int) -> dict[str, str]:
        run = self._run
        busy = run.work.rates.cpu_seconds * self._pace if run else 0
        available = int(0.97 * MEMORY) - (run.work.memory_bytes(self._now - run.start) if run else 0)
        return {
            "/proc/1/comm": "systemd\n",
            "/proc/sys/kernel/random/boot_id": f"{self._booted:032x}\n",
            "/proc/self/status": "Name:\tsh\nUid:\t0\t0\t0\t0\n",
            "/proc/mounts": _MOUNTS,
            "/proc/sys/kernel/osrelease": "5.14.0-503\n",
            "/sys/class/dmi/id/product_name": "Synthetic Server\n",
            "/sys/class/dmi/id/bios_version": "2.4.1\n",
            "/proc/loadavg": f"{busy:.2f} {busy:.2f} {busy:.2f} 1/400 9000\n",
            "/proc/meminfo": f"MemTotal: {MEMORY >> 10} kB\nMemAvailable: {available >> 10} kB\n",
            "/proc/vmstat": "pswpin 0\npswpout 0\n",
            "/sys/devices/system/edac/mc/mc0/ce_count": f"{memory_errors}\n",
            "/sys/devices/system/edac/mc/mc0/ue_count": "0\n",
            "/sys/class/hwmon/hwmon0/name": "coretemp\n",
            "/sys/class/hwmon/hwmon0/temp1_input": f"{int(38 + busy) * 1000}\n",
            "/sys/class/hwmon/hwmon0/temp1_crit": "100000\n",
            "/sys/class/hwmon/hwmon1/name": "power_meter\n",
            "/sys/class/hwmon/hwmon1/power1_average": f"{int(node_watts(busy) * 1e6)}\n",
            f"{_SCOPE}/memory.stat": "anon 0\n",
        }

    def _cgroup(self, run: ScheduledJob) -> dict[str, str]:
        age, folder = self._now - run.start, f"{_SCOPE}/job_{run.job_id}"
        used, memory = run.work.used(age), run.work.memory_bytes(age)
        cached = min(int(used.read + used.local + used.network), MEMORY // 8)
        return {
            f"{folder}/memory.stat": f"anon {memory}\nfile {cached}\nactive_anon {memory}\n",
            f"{folder}/memory.max": f"{run.work.request.memory_bytes}\n",
            f"{folder}/memory.events": "oom 0\noom_kill 0\n",
            f"{folder}/cpu.stat": f"usage_usec {int(used.cpu_seconds * 1e6)}\n",
            f"{folder}/io.stat": f"259:0 rbytes=0 wbytes={int(used.local)}\n",
            f"{folder}/io.pressure": _pressure(used.io_wait_seconds),
            f"{folder}/memory.pressure": _pressure(0),
            f"{folder}/cpu.pressure": _pressure(0),
            f"{folder}/step_batch/user/task_0/cgroup.procs": f"{pid_of(run)}\n",
        }

    def _process(self, run: ScheduledJob) -> dict[str, str]:
        pid, work, used = pid_of(run), run.work, run.work.used(self._now - run.start)
        written, started = int(used.local + used.network), (run.start - self._booted) * _TICKS
        times = f"{int(used.cpu_seconds * _TICKS)} 0 0 0 20 0 {work.request.cpus} 0 {started}"
        size = work.virtual_bytes(self._now - run.start)
        return {
            f"/proc/{pid}/stat": f"{pid} ({work.program}) R 900 {'0 ' * 9}{times} {size}\n",
            f"/proc/{pid}/status": f"Name:\t{work.program}\nUid:\t{uid_of(run)}\n",
            f"/proc/{pid}/io": (
                f"rchar: {int(used.read)}\nwchar: {written}\nwrite_bytes: {written}\ncancelled_write_bytes: 0\n"
            ),
            f"/proc/{pid}/fd": "12",
        }

    def _inspection(self, run: ScheduledJob) -> str:
        folder = f"/proc/{pid_of(run)}"
        files = self._process(run) | {f"{folder}/cmdline": "\0".join(run.work.command)}
        files["/proc/net/tcp"] = "".join(_socket(run, inode, *ends) for inode, ends in _sockets(run))
        paths = (*(f"{folder}/{name}" for name in ("stat", "status", "cmdline")), "/proc/net/tcp")
        lines = "".join(f".{path}\0{line}\n" for path in paths for line in files[path].splitlines())
        held = "".join(f".{folder}/fd/{fd}\0socket:[{inode}]\0" for fd, (inode, _) in enumerate(_sockets(run), 3))
        return f"{lines}\n.{folder}/exe\0{run.work.command[0]}\0{held}"

    def _gpu(self, query: str, index: int) -> str:
        run = self._run if self._run and index < self._run.work.request.gpus else None
        address, uuid = f"00000000:{index + 1:02X}:00.0", f"GPU-{self._node}-{index}"
        if query == "-L":
            return f"GPU {index}: Synthetic GPU (UUID: {uuid})\n"
        if query.startswith("--query-compute-apps"):
            return f"{address}, {pid_of(run)}\n" if run else ""
        use, size = (run.work.gpu_use * self._pace if run else 0), GPU_MEMORY >> 20
        cells = _SOUND_GPU | {
            "pci.bus_id": address,
            "index": str(index),
            "uuid": uuid,
            "utilization.gpu": f"{100 * use:.0f}",
            "memory.total": str(size),
            "memory.used": f"{size * run.work.gpu_use if run else 0:.0f}",
            "temperature.gpu": f"{32 + 35 * use:.0f}",
            "power.draw": f"{gpu_watts(use):.2f}",
        }
        return ", ".join([cells.get(field, "[N/A]") for field in query.partition("=")[2].split(",")]) + "\n"


def _pressure(seconds: float) -> str:
    return f"some avg10=0.00 avg60=0.00 avg300=0.00 total={int(seconds * 1e6)}\n"


def pid_of(run: ScheduledJob) -> int:
    return 10_000 + run.job_id


def uid_of(run: ScheduledJob) -> int:
    return 2000 + int(run.work.request.user[-2:])


def _sockets(run: ScheduledJob) -> Iterator[tuple[int, tuple[str, str]]]:
    """Return each with its inode."""
    return enumerate(run.work.sockets, 100 * pid_of(run))


def _socket(run: ScheduledJob, inode: int, own: str, peer: str) -> str:
    def hexadecimal(endpoint: str) -> str:
        address, port = endpoint.split(":")
        return f"{IPv4Address(address).packed[::-1].hex().upper()}:{int(port):04X}"

    ends = f"{hexadecimal(own)} {hexadecimal(peer or '0.0.0.0:0')} {'01' if peer else '0A'}"
    return f"   0: {ends} 00000000:00000000 00:00000000 00000000 {uid_of(run)} 0 {inode} 1\n"
