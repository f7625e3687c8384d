"""One node."""

from tools.dashboards.alerts import count_listed
from tools.dashboards.page import Page, one_of
from tools.dashboards.panels import STEP, Column, Unit, figure, graph, table, up_or_down, word
from tools.dashboards.promql import INODES_USED, SPACE_USED, highest, in_an_hour, matching, rate

ALERTS = 'node="$node", node!=""'
NUMBERED = {"gpu": "GPU ", "port": "port "}
"""By label, the word that a legend needs before a bare number or address."""


def own(expr: str, labels: str = "") -> str:
    return matching('node="$node"', f"max by ({labels}) ({expr})")


def lines(expr: str, *labels: str) -> dict[str, str]:
    legend = " ".join(NUMBERED.get(label, "") + f"{{{{{label}}}}}" for label in labels)
    return {legend: own(expr, ", ".join(labels))}


BUSY = rate('hpc_node_cpu_seconds_total{mode!="idle"}') + " / ignoring (mode) group_left () hpc_node_cpus"
STALLED = rate('hpc_node_pressure_seconds_total{tasks="some"}')

PAGE = Page(
    "node",
    "Node",
    [one_of("node", "hpc_node_up|hpc_slurm_node_cpus")],
    ALERTS,
    [
        count_listed(ALERTS),
        up_or_down("Polls", own("hpc_node_up")),
        word("State in Slurm", matching('node="$node"', "hpc_slurm_node_state"), "state"),
        word("Flags", matching('node="$node"', "hpc_slurm_node_flag"), "flag").mappings([]).no_value("None"),
        word("Reason", matching('node="$node"', "hpc_slurm_node_reason_info"), "reason").mappings([]).no_value("None"),
        figure("Uptime", own("time() - hpc_node_boot_timestamp_seconds"), Unit.SECONDS),
    ],
    [
        [
            table(
                "Jobs",
                ("job_id",),
                Column("CPUs in use", own(rate("hpc_job_cpu_seconds_total"), "job_id")),
                Column("Memory", own("hpc_job_memory_bytes", "job_id"), Unit.BYTES),
                Column("Of its limit", own("hpc_job_memory_bytes / hpc_job_memory_limit_bytes", "job_id"), Unit.SHARE),
                empty="None seen",
            ).interval(STEP),
            table(
                "File systems",
                ("mountpoint",),
                Column("Space used", highest(own(SPACE_USED, "mountpoint")), Unit.SHARE),
                Column("Inodes used", highest(own(INODES_USED, "mountpoint")), Unit.SHARE),
            ),
        ],
        "CPU and memory",
        [
            graph("CPU time", lines(BUSY, "mode"), Unit.SHARE, stacked=True),
            graph(
                "Load",
                {
                    "load": own("hpc_node_load1 or on (node) hpc_slurm_node_load"),
                    "CPUs allocated": own("hpc_slurm_node_cpus_allocated"),
                    "CPUs": own("hpc_node_cpus or on (node) hpc_slurm_node_cpus"),
                },
            ),
            graph(
                "Memory",
                {
                    "in use": own("hpc_node_memory_bytes - hpc_node_memory_available_bytes"),
                    "in use by jobs": f"sum({own('hpc_job_memory_bytes', 'job_id')})",
                    "allocated": own("hpc_slurm_node_memory_allocated_bytes"),
                    "swap in use": own("hpc_node_swap_bytes - hpc_node_swap_free_bytes"),
                    "installed": own("hpc_node_memory_bytes"),
                },
                Unit.BYTES,
            ),
        ],
        [
            graph("Pressure stalls", lines(STALLED, "resource"), Unit.SHARE),
            graph("Anomaly score", {"score": own('forewarn_model_score{rule="NodeBehavingStrangely"}')}).description(
                "How much the node differs from its own history. A score over 1 is rare."
            ),
        ],
        "Disks and network",
        [
            graph("Disks busy", lines(rate("hpc_node_disk_busy_seconds_total"), "device"), Unit.SHARE),
            graph("Network", lines(rate("hpc_node_network_bytes_total"), "device", "direction"), Unit.BYTES_A_SECOND),
            graph(
                "InfiniBand",
                lines(rate("hpc_node_infiniband_bytes_total"), "device", "port", "direction"),
                Unit.BYTES_A_SECOND,
            ),
        ],
        "Hardware",
        [
            graph(
                "Temperature",
                lines("hpc_node_temperature_celsius", "chip") | lines("hpc_gpu_temperature_celsius", "gpu"),
                Unit.CELSIUS,
            ),
            graph("Power", lines("hpc_node_power_watts", "chip") | lines("hpc_gpu_power_watts", "gpu"), Unit.WATTS),
            graph("GPU utilisation", lines("hpc_gpu_utilization_ratio", "gpu"), Unit.SHARE),
            graph(
                "Errors in the last hour",
                {
                    "memory, {{kind}}": own(in_an_hour("hpc_node_ecc_errors_total"), "kind"),
                    "{{device}} packets": own(in_an_hour("hpc_node_network_errors_total"), "device"),
                    "{{device}} link": own(in_an_hour("hpc_node_infiniband_errors_total"), "device"),
                    "OOM kills": own(in_an_hour("hpc_node_oom_kills_total")),
                },
            ),
        ],
    ],
)
