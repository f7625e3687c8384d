"""Synthetic scrapes of a busy, healthy cluster and of a laptop, minute by minute, for the bundled rules to judge."""

from forewarn_alerting.rules.files import builtin_rule_files
from tests.support.alerting import Bench
from tests.support.markers import slow

NODES = ("n1", "n2", "n3", "g1")
GPU = "0000:3b:00.0"
LOCAL = {"mountpoint": "/", "fstype": "xfs"}
SHARED = {"mountpoint": "/scratch", "fstype": "nfs4"}
PORT = {"device": "mlx5_0", "port": "1"}


class Snapshot:
    """One scrape. Setting a series again replaces its value."""

    def __init__(self, minute):
        self.minute, self.series = minute, {}
        self.set("forewarn_exporter_info", 1)

    def set(self, metric, value, **labels):
        self.series[metric, frozenset(labels.items())] = value

    def rate(self, metric, per_second, **labels):
        self.set(metric, per_second * 60 * self.minute, **labels)

    def remove(self, prefixes, **labels):
        self.series = {
            (metric, own): value
            for (metric, own), value in self.series.items()
            if not (metric.startswith(prefixes) and labels.items() <= own)
        }

    def state(self, node, state, *flags, reason=None):
        self.remove(("hpc_slurm_node_state", "hpc_slurm_node_flag"), node=node)
        self.set("hpc_slurm_node_state", 1, node=node, state=state)
        for flag in flags:
            self.set("hpc_slurm_node_flag", 1, node=node, flag=flag)
        if reason:
            self.set("hpc_slurm_node_reason_info", 1, node=node, reason=reason)

    def switch_off(self, node):
        self.remove(("hpc_node_", "hpc_job_", "hpc_gpu_", "hpc_filesystem_"), node=node)
        self.set("hpc_node_up", 0, node=node)

    def text(self, **target):
        return "".join(
            metric + "{" + ",".join(f'{k}="{v}"' for k, v in sorted({*labels, *target.items()})) + f"}} {value}\n"
            for (metric, labels), value in self.series.items()
        )


def add_filesystem(scrape, node, where, free=0.3):
    for metric, value in (("size_bytes", 1), ("available_bytes", free), ("inodes", 1), ("inodes_free", 0.5)):
        scrape.set(f"hpc_filesystem_{metric}", value * 1e9, node=node, **where)
    for metric in ("hung", "readonly"):
        scrape.set(f"hpc_filesystem_{metric}", 0, node=node, **where)


def add_host(scrape, node, cpus, load, available):
    gauges = {"up": 1, "cpus": cpus, "load5": load, "memory_bytes": 1000, "memory_available_bytes": available}
    for metric, value in gauges.items():
        scrape.set(f"hpc_node_{metric}", value, node=node)
    scrape.set("hpc_node_clock_offset_seconds", 0, node=node)
    scrape.set("hpc_node_temperature_celsius", 82, node=node, chip="coretemp")
    scrape.set("hpc_node_temperature_critical_celsius", 100, node=node, chip="coretemp")
    scrape.rate("hpc_node_cpu_seconds_total", 0.5, node=node, mode="iowait")
    scrape.rate("hpc_node_swapped_pages_total", 20, node=node, direction="in")
    add_filesystem(scrape, node, LOCAL)


def add_busy_node(scrape, node):
    """A node whose CPUs and memory are full of job 7."""
    add_host(scrape, node, cpus=64, load=66, available=30)
    scrape.state(node, "allocated")
    scrape.set("hpc_slurm_node_partition_info", 1, node=node, partition="batch")
    scrape.rate("hpc_slurm_node_jobs_finished_total", 0.05, node=node)
    scrape.rate("hpc_slurm_node_jobs_failed_total", 0.01, node=node)
    scrape.rate("hpc_job_cpu_seconds_total", 64, node=node, job_id="7")
    for metric, value in (("memory_bytes", 930), ("memory_limit_bytes", 950), ("processes", 130)):
        scrape.set(f"hpc_job_{metric}", value, node=node, job_id="7")
    scrape.set("hpc_node_ecc_errors_total", scrape.minute // 10, node=node, kind="corrected")
    scrape.set("hpc_node_infiniband_active", 1, node=node, **PORT)
    scrape.set("hpc_node_infiniband_active", 0, node=node, device="mlx5_1", port="1")
    scrape.rate("hpc_node_infiniband_errors_total", 5, node=node, **PORT, kind="port_xmit_discards")
    for direction in ("receive", "transmit"):
        scrape.rate("hpc_node_network_bytes_total", 9e8, node=node, device="eth0", direction=direction)
    add_filesystem(scrape, node, SHARED, free=0.1)
    scrape.set("hpc_filesystem_shared_info", 1, node=node, **SHARED, source="nas:/scratch")
    scrape.rate("hpc_node_nfs_operations_total", 100, node=node, mountpoint="/scratch")
    scrape.rate("hpc_node_nfs_round_trip_seconds_total", 2, node=node, mountpoint="/scratch")


def cluster(minute):
    scrape = Snapshot(minute)
    for node in NODES:
        add_busy_node(scrape, node)
    add_host(scrape, "login1", cpus=16, load=30, available=200)
    scrape.set("hpc_stray_process_cpus", 4, node="login1", pid="9", uid="1500", name="make")
    for metric, value in (("up", 1), ("temperature_celsius", 80), ("utilization_ratio", 1)):
        scrape.set(f"hpc_gpu_{metric}", value, node="g1", gpu=GPU)
    scrape.set("hpc_gpu_throttled", 1, node="g1", gpu=GPU, reason="power_cap")
    scrape.set("hpc_gpu_job_info", 1, node="g1", gpu=GPU, job_id="7")
    for metric in ("hpc_slurm_node_gpus", "hpc_slurm_node_gpus_allocated"):
        scrape.set(metric, 1, node="g1", model="a100")
    scrape.set("hpc_slurm_up", 1)
    scrape.set("hpc_slurm_dbd_queue_messages", minute % 7)
    scrape.set("forewarn_poll_duration_seconds", 1.4, scope="slurm")
    scrape.set("hpc_slurm_scheduler_cycles_total", minute % 40, scheduler="main")
    scrape.set("hpc_job_info", 1, job_id="7", user="ana", account="lab", partition="batch")
    scrape.set("hpc_slurm_job_nodes", len(NODES), job_id="7")
    scrape.set("hpc_slurm_partition_nodes", len(NODES), partition="batch", state="allocated")
    for reason in ("Resources", "Priority", "Dependency", "JobHeldUser", "QOSMaxJobsPerUserLimit"):
        scrape.set("hpc_slurm_pending_jobs", 20, partition="batch", reason=reason)
    return scrape


def laptop(minute):
    scrape = Snapshot(minute)
    add_host(scrape, "laptop", cpus=4, load=9, available=90)
    scrape.set("hpc_node_temperature_celsius", 100 if minute % 9 == 0 else 70, node="laptop", chip="coretemp")
    scrape.rate("hpc_node_network_errors_total", 9, node="laptop", device="wlp2s0", direction="receive")
    scrape.rate("hpc_node_network_bytes_total", 2e8, node="laptop", device="eth0", direction="transmit")
    add_filesystem(scrape, "laptop", {"mountpoint": "/media/ana/stick", "fstype": "vfat"}, free=0)
    return scrape


async def alerts_by_minute(texts, gaps=None):
    """Evaluate the pack on one scrape a minute. Give the labels of the alerts that began to fire at each.

    `gaps` gives, by minute, seconds that pass before it with no scrape or evaluation.
    """
    slow("runs every bundled rule over many scrapes")
    bench, seen, minutes = Bench(*builtin_rule_files()), set(), []
    for minute, text in enumerate(texts):
        bench.now += (gaps or {}).get(minute, 0)
        firing = {alert.breach.labels for alert in await bench.tick(text) if alert.state == "firing"}
        assert bench.engine.failures() == []
        minutes.append([dict(labels) for labels in firing - seen])
        seen = firing
    return minutes
