"""One node."""

from tools.dashboards.alerts import count_listed
from tools.dashboards.page import Page, one_of
from tools.dashboards.panels import STEP, Column, Unit, figure, graph, table, up_or_down, word
from tools.dashboards.promql import (
    INODES_USED,
    KERNEL_HOURS,
    SPACE_USED,
    highest,
    in_an_hour,
    logged_ago,
    lowest,
    matching,
    rate,
)

ALERTS = 'node="$node", node!=""'
NUMBERED = {"gpu": "GPU ", "port": "port "}
"""By label, the word that a legend needs before a bare number or address."""


def own(expr: str, labels: str = "") -> str:
    return matching('node="$node"', f"max by ({labels}) ({expr})")


def lines(expr: str, *labels: str) -> dict[str, str]:
    legend = " ".join(NUMBERED.get(label, "") + f"{{{{{label}}}}}" for label in labels)
    return {legend: own(expr, ", ".join(labels))}


def fellows(metric: str) -> str:
    """Give the series of the node's fellows, itself among them."""
    return f'({metric} and on (fellows) {metric}{{node="$node"}})'


def usual(metric: str, labels: str = "") -> str:
    each = f"max by (node, {labels}) ({metric})".replace(", )", ")")
    return f"quantile by ({labels}) (0.5, {each} and on (node) {fellows('hpc_node_fellows_info')})"


GROUP = own("hpc_node_fellows_info", "fellows")
LINK_RATE = "hpc_node_infiniband_rate_bytes_per_second"
MOUNTS_LACKED = (
    f"sum by (mountpoint) (max by (node, mountpoint) {fellows('hpc_node_mounted')})"
    f" unless {own('hpc_node_mounted == 1', 'mountpoint')}"
)
LOGGED = logged_ago('hpc_node_kernel_event_quiet_seconds{node="$node"}', "event, device, class")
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
        [
            table(
                f"Kernel's log of the last {KERNEL_HOURS} hours",
                ("event", "device", "class"),
                Column("Quiet for", lowest(LOGGED), Unit.SECONDS),
                lowest_first=True,
                empty="Nothing seen",
            ).description("Xids are on the dashboard of GPUs."),
            table(
                "Failing checks",
                ("check", "result", "output"),
                Column(None, own("hpc_node_check_failure_info", "check, result, output")),
                empty="None",
            ),
        ],
        "Beside its fellows",
        [
            table(
                "Installed memory",
                ("fellows",),
                Column("This node", f"{GROUP} * on () group_left () {own('hpc_node_memory_bytes')}", Unit.BYTES),
                Column("Median", f"{GROUP} * on () group_left () {usual('hpc_node_memory_bytes')}", Unit.BYTES),
            ),
            table(
                "InfiniBand rates",
                ("device", "port"),
                Column("This node", f"8 * {own(LINK_RATE, 'device, port')}", Unit.BITS_A_SECOND),
                Column("Median", f"8 * {usual(LINK_RATE, 'device, port')}", Unit.BITS_A_SECOND),
            ),
            table(
                "Mounts that it lacks",
                ("mountpoint",),
                Column("Fellows that have it", highest(MOUNTS_LACKED)),
                empty="None",
            ).description("One that no fellow has is listed because it is in an /etc/fstab."),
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
        "Top users, if it is not a compute node",
        [
            graph("CPUs by user", lines("hpc_node_user_cpus", "user")),
            graph("Memory by user", lines("hpc_node_user_memory_bytes", "user"), Unit.BYTES),
        ],
    ],
)
