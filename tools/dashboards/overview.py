"""A whole cluster."""

from tools.dashboards.alerts import COLOURS, count_by_name, worst_first
from tools.dashboards.page import PARTITIONS, Page
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table, up_or_down
from tools.dashboards.promql import (
    SPACE_USED,
    by_source,
    highest,
    in_an_hour,
    lowest,
    nodes_in_partition,
    of_partition,
    or_zero,
    writable,
)

DOWN = 'hpc_slurm_node_state{state="down"}'
OUT_FOR = (
    "max by (node, reason) (hpc_slurm_node_reason_info)"
    " * on (node) group_left () max by (node) (time() - hpc_slurm_node_reason_timestamp_seconds)"
)
LOAD = (
    f"hpc_node_load5 / hpc_node_cpus or on (node) (hpc_slurm_node_load / hpc_slurm_node_cpus unless on (node) {DOWN})"
)
"""Slurm goes on giving the last load of a node that is down."""
STATES = nodes_in_partition("max by (node, state) (hpc_slurm_node_state)")
USABLE_MEMORY = "(hpc_node_memory_bytes - hpc_node_memory_huge_pages_bytes or hpc_node_memory_bytes)"
"""What is set aside as huge pages is never available, and is no shortage."""


def each_node(expr: str) -> str:
    return nodes_in_partition(f"max by (node) ({expr})")


def nodes(expr: str, presence: str) -> str:
    return or_zero(f"count({each_node(expr)})", presence)


def total(metric: str) -> str:
    return f"sum({nodes_in_partition(f'max by (node, model) ({metric})')})"


def capacity(metric: str) -> dict[str, str]:
    allocated, free = total(f"{metric}_allocated"), total(f"{metric}_free")
    return {"allocated": allocated, "free": free, "unavailable": f"{total(metric)} - {allocated} - {free}"}


PAGE = Page(
    "overview",
    "Overview",
    [PARTITIONS],
    'severity!="info"',
    [
        count_by_name("Critical", 'severity="critical"', COLOURS["critical"]),
        count_by_name("Warnings", 'severity!~"critical|info"'),
        count_by_name("Info", 'severity="info"', COLOURS["info"]),
        up_or_down("Slurm", "max(hpc_slurm_up)"),
        faults("Nodes down", nodes(DOWN, "hpc_slurm_node_state")),
        faults(
            "Nodes drained",
            nodes(f'hpc_slurm_node_flag{{flag=~"drain|fail"}} unless on (node) {DOWN}', "hpc_slurm_node_state"),
        ),
        faults("Nodes unreachable", nodes("hpc_node_up == 0", "hpc_node_up")).description(
            "They did not answer forewarn's last poll."
        ),
        figure("Fullest shared storage", f"max({by_source(writable(SPACE_USED))})", Unit.SHARE, {0.95: "orange"}),
    ],
    [
        [
            worst_first(
                "Alerts in all clusters",
                ("cluster", "severity", "alertname"),
                Column(
                    "Firing",
                    'max by (cluster, severity, alertname) (forewarn_firing_alerts{cluster=~".*", severity!="none"})',
                ),
            ),
            table(
                "Nodes last taken out of service",
                ("node", "reason"),
                Column("For", lowest(nodes_in_partition(OUT_FOR)), Unit.SECONDS),
                lowest_first=True,
                empty="None",
            ),
        ],
        "Use",
        [
            graph("CPUs", capacity("hpc_slurm_node_cpus"), stacked=True),
            graph("GPUs", capacity("hpc_slurm_node_gpus"), stacked=True),
        ],
        [
            graph("Nodes by state", {"{{state}}": f"count by (state) ({STATES})"}, stacked=True),
            graph("Jobs", {"{{state}}": of_partition("sum by (state) (max by (partition, state) (hpc_slurm_jobs))")}),
        ],
        "Nodes that stand out",
        [
            table("Highest load", ("node",), Column("Load per CPU", highest(each_node(LOAD)))),
            table(
                "Least memory",
                ("node",),
                Column(
                    "Available",
                    lowest(each_node(f"hpc_node_memory_available_bytes / {USABLE_MEMORY}")),
                    Unit.SHARE,
                ),
                lowest_first=True,
            ),
            table(
                "Most failed jobs",
                ("node",),
                Column("In an hour", highest(each_node(in_an_hour("hpc_slurm_node_jobs_failed_total") + " > 0"))),
                empty="None",
            ),
        ],
    ],
)
