"""What the exporter would serve for a large, busy synthetic cluster, with jobs that come and go."""

from functools import cache, lru_cache

import numpy as np

from forewarn_common.slurm.jobs import Job

IB_ERRORS = [
    "symbol_error",
    "link_error_recovery",
    "link_downed",
    "port_rcv_errors",
    "port_rcv_remote_physical_errors",
    "port_xmit_discards",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
]
CPU_MODES = ["user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"]
COLLECTORS = (
    "cpu load memory pressure clock edac jobs strays gpus sensors rapl infiniband network filesystems nfs disks"
    " fellows mounts kernel_log gpu_health"
)
MOUNTS = {"/": "xfs", "/tmp": "xfs", "/dev/shm": "tmpfs", "/home": "nfs4", "/apps": "nfs4", "/scratch": "lustre"}
RESOURCES = ("cpu", "memory", "io")
DIRECTIONS = ("receive", "transmit")
GPU_SHARE, GPUS = 4, 4
USERS, PARTITIONS = 500, 5
QUOTAS, LUSTRE_TARGETS, ACCOUNTS = 500, 100, 100
JOB_POLLS = 240
"""How many polls a job lasts, so that 1 in 240 is replaced at each."""
NOISY = (
    "hpc_node_memory_available_bytes hpc_node_load1 hpc_node_load5 hpc_node_load15 hpc_slurm_node_load"
    " hpc_node_temperature_celsius forewarn_poll_duration_seconds hpc_gpu_utilization_ratio"
    " hpc_gpu_temperature_celsius hpc_node_clock_offset_seconds"
)


def _node_series(index):
    """Give a series' name, its labels, its value at first and its growth per second."""
    node = f'node="n{index:04}"'
    gauges = {"up": 1, "cpus": 64, "memory_bytes": 256e9, "memory_available_bytes": 90e9, "clock_offset_seconds": 0.01}
    gauges |= {"load1": 60, "load5": 60, "load15": 60, "swap_bytes": 4e9, "swap_free_bytes": 4e9}
    series = [(f"hpc_node_{name}", "", value, 0) for name, value in gauges.items()]
    slurm = {"cpus": 64, "cpus_allocated": 60, "load": 60, "memory_bytes": 250e9, "memory_allocated_bytes": 200e9}
    series += [(f"hpc_slurm_node_{name}", "", value, 0) for name, value in slurm.items()]
    series += [
        ("hpc_slurm_node_state", 'state="mixed"', 1, 0),
        ("hpc_slurm_node_partition_info", f'partition="p{index % PARTITIONS}"', 1, 0),
        ("hpc_slurm_node_jobs_finished_total", "", 100, 1 / 720),
        ("hpc_slurm_node_jobs_failed_total", "", 10, 1 / 7200),
        ("hpc_node_temperature_celsius", 'chip="coretemp"', 70, 0),
        ("hpc_node_temperature_critical_celsius", 'chip="coretemp"', 100, 0),
        ("hpc_node_infiniband_active", 'device="mlx5_0",port="1"', 1, 0),
        ("hpc_node_infiniband_rate_bytes_per_second", 'device="mlx5_0",port="1"', 25e9, 0),
        ("hpc_node_kernel_log_lost_lines_total", "", 0, 0),
        ("forewarn_poll_duration_seconds", 'scope="node"', 0.1, 0),
    ]
    series += [("forewarn_collector_up", f'collector="{name}"', 1, 0) for name in COLLECTORS.split()]
    series += [("hpc_node_cpu_seconds_total", f'mode="{mode}"', 1e6, 2) for mode in CPU_MODES]
    series += [("hpc_node_swapped_pages_total", f'direction="{way}"', 5, 0) for way in ("in", "out")]
    series += [("hpc_node_ecc_errors_total", f'kind="{k}"', n, 0) for k, n in (("corrected", 1), ("uncorrected", 0))]
    for resource in RESOURCES:
        for tasks in ("some", "full"):
            series.append(("hpc_node_pressure_seconds_total", f'resource="{resource}",tasks="{tasks}"', 1, 0.001))
    series += [("hpc_node_infiniband_errors_total", f'device="mlx5_0",port="1",kind="{k}"', 0, 0) for k in IB_ERRORS]
    for way in DIRECTIONS:
        series.append(("hpc_node_infiniband_bytes_total", f'device="mlx5_0",port="1",direction="{way}"', 1e9, 1e8))
        for device in ("eth0", "ib0"):
            series.append(("hpc_node_network_bytes_total", f'device="{device}",direction="{way}"', 1e9, 1e6))
            series.append(("hpc_node_network_errors_total", f'device="{device}",direction="{way}"', 0, 0))
    series += _fellows_series(index) + _storage_series() + (_gpu_series() if index % GPU_SHARE == 0 else [])
    return [(name, f"{node},{labels}".rstrip(","), value, growth) for name, labels, value, growth in series]


def _fellows_series(index):
    definition = f"p{index % PARTITIONS}, 64 CPUs, 233 GiB, {GPUS * (index % GPU_SHARE == 0)} GPUs"
    fellows = f'fellows="Synthetic server, {definition}"'
    series = [
        ("hpc_slurm_node_info", f'definition="{definition}",version="25.05.1"', 1, 0),
        ("hpc_node_fellows_info", fellows, 1, 0),
    ]
    series += [("hpc_node_version_info", f'{fellows},component="{c}",version="1"', 1, 0) for c in ("kernel", "BIOS")]
    series += [("hpc_node_mounted", f'{fellows},mountpoint="{m}"', 1, 0) for m in MOUNTS if m != "/dev/shm"]
    if index % 20 == 0:
        event = 'kind="oom",event="memory limit reached",class="application"'
        series.append(("hpc_node_kernel_event_quiet_seconds", event, 600, 0))
    return series


def _storage_series():
    series = []
    for mountpoint, fstype in MOUNTS.items():
        labels = f'mountpoint="{mountpoint}",fstype="{fstype}"'
        gauges = {"size_bytes": (1e12, 0), "available_bytes": (9e11, -5e4), "readonly": (0, 0), "hung": (0, 0)}
        gauges |= {"inodes": (1e8, 0), "inodes_free": (9e7, -1)}
        series += [(f"hpc_filesystem_{name}", labels, *numbers) for name, numbers in gauges.items()]
        if fstype in ("nfs4", "lustre"):
            series.append(("hpc_filesystem_shared_info", f'{labels},source="server:{mountpoint}"', 1, 0))
        if fstype == "nfs4":
            mount = f'mountpoint="{mountpoint}"'
            series += [
                ("hpc_node_nfs_operations_total", mount, 1e6, 100),
                ("hpc_node_nfs_round_trip_seconds_total", mount, 1e3, 0.1),
                *(("hpc_node_nfs_bytes_total", f'{mount},direction="{way}"', 1e9, 1e4) for way in ("read", "write")),
            ]
    return series


def _gpu_series():
    series = [(f"hpc_slurm_node_{name}", 'model="h100"', GPUS, 0) for name in ("gpus", "gpus_allocated")]
    series.append(("hpc_gpu_driver_info", 'driver="nvidia",version="580"', 1, 0))
    for number in range(GPUS):
        gpu = f'gpu="0000:{number}1:00.0"'
        gauges = {"up": 1, "utilization_ratio": 0.9, "temperature_celsius": 72, "mig_enabled": 0}
        gauges |= {"repair_pending": 0, "repair_failed": 0, "sram_threshold_exceeded": 0}
        series += [(f"hpc_gpu_{name}", gpu, value, 0) for name, value in gauges.items()]
        series += [("hpc_gpu_throttled", f'{gpu},reason="{reason}"', 0, 0) for reason in ("power_cap", "a", "b", "c")]
        series += [("hpc_gpu_ecc_errors_total", f'{gpu},kind="{kind}"', 0, 0) for kind in ("corrected", "uncorrected")]
        series += [("hpc_gpu_remapped_rows", f'{gpu},cause="{c}"', 0, 0) for c in ("correctable", "uncorrectable")]
        series += [("hpc_gpu_worn_banks", f'{gpu},spare_rows="{supply}"', 0, 0) for supply in ("low", "none")]
        series.append(("hpc_gpu_recovery_action_info", f'{gpu},action="none"', 1, 0))
        links = {"pcie_lanes": 16, "pcie_max_lanes": 16, "nvlinks_active": 18}
        series += [(f"hpc_gpu_{name}", f'{gpu},model="H100"', value, 0) for name, value in links.items()]
        series += [("hpc_gpu_nvlink_errors_total", f'{gpu},kind="{k}"', 0, 0) for k in ("crc", "replay", "recovery")]
    return series


def _limit_series():
    series = [
        ("forewarn_storage_up", 'collector="quotas",origin="/projects/*"', 1, 0),
        ("forewarn_storage_up", 'collector="lustre",origin="scratch"', 1, 0),
    ]
    for resource, limit in (("bytes", 1e13), ("files", 1e7)):
        for index in range(QUOTAS):
            quota = f'origin="/projects/*",kind="folder",name="/projects/{index}",filesystem="/projects"'
            series.append(("hpc_quota_used", f'{quota},resource="{resource}"', limit / 4, limit * 1e-8))
            series.append(("hpc_quota_limit", f'{quota},resource="{resource}"', limit, 0))
        lustre = f'origin="scratch",resource="{resource}"'
        series.append(("hpc_lustre_used_ratio", lustre, 0.5, 0))
        for index in range(LUSTRE_TARGETS):
            series.append(("hpc_lustre_target_used_ratio", f'{lustre},target="OST{index:04x}"', 0.5, 0))
    for account in (f'account="a{index}",tres="cpu"' for index in range(ACCOUNTS)):
        series.append(("hpc_slurm_allocation_used_seconds", account, 1e9, 600))
        series.append(("hpc_slurm_allocation_limit_seconds", account, 1e11, 0))
    return series


def _cluster_series():
    series = [("hpc_slurm_up", "", 1, 0), ("forewarn_exporter_info", 'version="0"', 1, 0)]
    series += [("hpc_slurm_controller_threads", "", 3, 0), ("hpc_slurm_dbd_queue_messages", "", 0, 0)]
    for user in range(USERS):
        series.append(("hpc_slurm_user_jobs_finished_total", f'user="u{user}"', 100, 1 / 360))
        series.append(("hpc_slurm_user_jobs_failed_total", f'user="u{user}"', 10, 1 / 360 if user == 0 else 1 / 3600))
    for partition in (f'partition="p{index}"' for index in range(PARTITIONS)):
        series.append(("hpc_slurm_pending_jobs", f'{partition},reason="Priority"', 500, 0))
        series.append(("hpc_slurm_job_wait_seconds_count", partition, 100, 0.3))
        series.append(("hpc_slurm_job_wait_seconds_sum", partition, 100, 200))
    return series


class Cluster:
    def __init__(self, nodes, jobs, interval):
        self._nodes, self._jobs, self._interval = nodes, jobs, interval
        lasting = {}
        for index in (None, *range(nodes)):
            for name, labels, *numbers in _cluster_series() + _limit_series() if index is None else _node_series(index):
                lasting.setdefault(name, []).append((f"{name}{{{labels}}} ", *numbers))
        self._lasting = {name: tuple(zip(*series, strict=True)) for name, series in lasting.items()}
        self._unchanging, self._job_series = cache(self._lasting_lines), lru_cache(1)(self._job_series_at)
        self.metrics = [*self._lasting, *self._job_series(0)]

    def exposition(self, poll, only=None):
        """`only` is a set of metrics, for when the rest are not needed."""
        return b"".join(self.lines(name, poll) for name in self.metrics if only is None or name in only)

    def lines(self, name, poll):
        if name in self._lasting:
            is_changing = any(self._lasting[name][2]) or name in NOISY.split()
            return self._lasting_lines(name, poll) if is_changing else self._unchanging(name, 0)
        return "".join(
            f"{name}{{{labels}{more}}} {value}\n"
            for every, more, values in self._job_series(poll)[name]
            for labels, value in zip(every, np.broadcast_to(values, len(every)).tolist(), strict=True)
        ).encode()

    def _job_starting(self, poll, turn, time):
        """Give the record of a job that starts at this poll, as it will be at its end. One in 20 fails."""
        job_id = int(self._job_ids(poll, slot := -poll % JOB_POLLS + turn * JOB_POLLS))
        seconds, has_failed = JOB_POLLS * self._interval, hash((job_id, 0)) % 20 == 0
        return Job(
            *(job_id, int(time) - 10, "FAILED" if has_failed else "COMPLETED", f"u{slot % USERS}", "a", "p0"),
            name=f"run{slot % 3}",
            start=int(time),
            end=int(time) + seconds,
            time_limit=2.0 * seconds,
            cpus=6,
            memory_bytes=10**10,
            node_count=1,
            nodes=f"n{slot % self._nodes:04}",
            exit_code=int(has_failed),
        )

    def jobs_starting(self, poll, time):
        turns = range(len(range(-poll % JOB_POLLS, self._jobs, JOB_POLLS)))
        return [self._job_starting(poll, turn, time) for turn in turns]

    def _job_ids(self, poll, slots):
        return (poll + slots) // JOB_POLLS * self._jobs + slots

    def _lasting_lines(self, name, poll):
        series, first, growth = self._lasting[name]
        values = np.add(first, np.multiply(growth, poll * self._interval))
        if name in NOISY.split():
            values = (values * np.random.default_rng(poll).normal(1, 0.01, len(values))).round(3)
        return "".join([f"{text}{value}\n" for text, value in zip(series, values.tolist(), strict=True)]).encode()

    def _job_series_at(self, poll):
        """For each metric, give parts that each have a list of labels, more labels for all, and the values."""
        slots = np.arange(self._jobs)
        job = [f'job_id="{job_id}"' for job_id in self._job_ids(poll, slots).tolist()]
        here = [f'{each},node="n{slot % self._nodes:04}"' for slot, each in enumerate(job)]
        owned = [f'{each},user="u{slot % USERS}"' for slot, each in enumerate(job)]
        with_gpu = range(0, min(self._nodes * GPUS, self._jobs), GPU_SHARE)
        age, random = (poll + slots) % JOB_POLLS, np.random.default_rng(poll)
        seconds, leak = (age + 1) * self._interval, 7e9 * age / JOB_POLLS * (slots % 100 == 0)
        return {
            "hpc_job_info": [(owned, ',account="a",partition="p0"', 1)],
            "hpc_slurm_job_nodes": [(job, "", 1)],
            "hpc_slurm_job_cpus": [(job, "", 6)],
            "hpc_job_cpu_seconds_total": [(here, "", np.where(slots % 100 == 1, 100, 5.99 * seconds).round(2))],
            "hpc_job_memory_bytes": [(here, "", (4e9 + leak + random.normal(0, 1e7, self._jobs)).astype(int))],
            "hpc_job_memory_limit_bytes": [(here, "", 10**10)],
            "hpc_job_processes": [(here, "", 8)],
            "hpc_job_virtual_memory_bytes": [(here, "", 2**33)],
            "hpc_job_threads": [(here, "", 20)],
            "hpc_job_open_files": [(here, "", 50)],
            "hpc_job_io_bytes_total": [(here, f',direction="{way}"', seconds) for way in ("read", "write")],
            "hpc_job_pressure_seconds_total": [(here, f',resource="{r}"', seconds / 100) for r in RESOURCES],
            "hpc_job_stored_bytes_total": [(here, f',storage="{s}"', seconds) for s in ("local", "network")],
            "hpc_gpu_job_info": [([f'{here[s]},gpu="0000:{s // self._nodes}1:00.0"' for s in with_gpu], "", 1)],
        }
