"""File systems, and how long they have left."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_listed
from tools.dashboards.page import Page, any_of
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table
from tools.dashboards.promql import (
    INODES_USED,
    KERNEL_HOURS,
    LINES,
    SPACE_USED,
    by_source,
    highest,
    labelled,
    logged_ago,
    lowest,
    of_nodes,
    or_zero,
    rate,
    writable,
)

ALERTS = f'alertname=~"{TOPICS["storage"]}", node=~"$node|"'
MOUNT = ("node", "mountpoint")


def time_left(rule: str, labels: str) -> str:
    return f'min by ({labels}) (forewarn_forecast_time_left_seconds{{rule=~"{rule}", node=~"$node|"}})'


def shared(expr: str) -> str:
    return of_nodes(by_source(expr))


def local(expr: str) -> str:
    return of_nodes(f"max by (node, mountpoint) ({writable(expr)} unless ignoring (source) hpc_filesystem_shared_info)")


def mounts(metric: str) -> str:
    return of_nodes(f"max by (node, mountpoint) ({metric} == 1)")


def of_largest(expr: str) -> str:
    """Keep a graph to the same few lines throughout. A site may mount thousands of homes."""
    size = by_source("hpc_filesystem_size_bytes @ end()").replace("_info", "_info @ end()")
    return of_nodes(f"{expr} and on (source) topk({LINES}, {size})")


def nfs(metric: str) -> str:
    joined = f"hpc_filesystem_shared_info * ignoring (fstype, source) group_left () {rate(metric)}"
    return f"sum by (source) ({joined})"


def targets(metric: str, label: str) -> str:
    named = f'label_replace({metric}, "filesystem", "$1", "origin", "(.*)")'
    return highest(f"max by (filesystem, target, {label}) ({named})")


def having(selector: str, labels: str) -> str:
    return f"sum by ({labels}) (max by (node, {labels}) ({selector}))"


HAVING = having("hpc_node_mounted", "fellows, mountpoint")
WITH_ROOT = having('hpc_node_mounted{mountpoint="/"}', "fellows")
LACKING = highest(f"{WITH_ROOT} - on (fellows) group_right () {HAVING} > 0")
EVICTED = of_nodes(logged_ago('hpc_node_kernel_event_quiet_seconds{class="network"}', "node, device"))
FULLEST = highest(shared(writable(SPACE_USED)))
FAULTS = {
    "hung": "hpc_filesystem_hung",
    "unreadable": "hpc_filesystem_unreadable",
    "turned read-only": "hpc_filesystem_remounted_readonly",
}
FAULTY = labelled("fault", {name: mounts(metric) for name, metric in FAULTS.items()})
LATENCY = f"{nfs('hpc_node_nfs_round_trip_seconds_total')} / ({nfs('hpc_node_nfs_operations_total')} > 0)"
DAY = 86400

PAGE = Page(
    "storage",
    "Storage",
    [any_of("node", "hpc_node_up")],
    ALERTS,
    [
        count_listed(ALERTS),
        figure(
            "First to be full",
            time_left("(Shared)?Filesystem(Inodes)?FillingUp", ""),
            Unit.SECONDS,
            {0: "red", DAY: "orange", 7 * DAY: "green"},
        )
        .mappings([])
        .no_value("None forecast"),
        figure("Fullest shared", f"max({shared(writable(SPACE_USED))})", Unit.SHARE, {0.95: "orange", 0.99: "red"}),
        faults("Faulty mounts", or_zero(f"count({FAULTY})", "hpc_filesystem_hung")),
    ],
    [
        "Shared",
        [
            table(
                "Shared file systems",
                ("source",),
                Column("Space used", FULLEST, Unit.SHARE),
                *(
                    Column(title, f"{expr} and on (source) {FULLEST}", unit)
                    for title, expr, unit in (
                        ("Available", shared("hpc_filesystem_available_bytes"), Unit.BYTES),
                        ("Full in", time_left("SharedFilesystemFillingUp", "source"), Unit.SECONDS),
                        ("Inodes used", shared(INODES_USED), Unit.SHARE),
                        ("Out of inodes in", time_left("SharedFilesystemInodesFillingUp", "source"), Unit.SECONDS),
                    )
                ),
            ).description("Writable file systems only. The times are empty for one that is not filling up.")
        ],
        [
            graph(f"Space used, of the {LINES} largest", {"{{source}}": of_largest(by_source(SPACE_USED))}, Unit.SHARE),
            graph("Time for an NFS request", {"{{source}}": of_largest(LATENCY)}, Unit.SECONDS),
        ],
        [
            table(
                "Mounts that some nodes lack",
                ("mountpoint", "fellows"),
                Column("Nodes without it", LACKING),
                Column("Nodes with it", f"{HAVING} and {LACKING}"),
                empty="None",
            ).description("In each group of fellows, whichever nodes are chosen."),
            table(
                f"Clients evicted in the last {KERNEL_HOURS} hours",
                ("node", "device"),
                Column("Quiet for", lowest(EVICTED), Unit.SECONDS),
                lowest_first=True,
                empty="None seen",
            ),
        ],
        "Lustre",
        [
            table(
                "Fullest targets",
                ("filesystem", "target", "resource"),
                Column("Used", targets("hpc_lustre_target_used_ratio", "resource"), Unit.SHARE),
            ),
            table(
                "Targets that are not in full service",
                ("filesystem", "target", "state"),
                Column(None, targets("hpc_lustre_target_state", "state")),
                empty="None",
            ),
        ],
        "On nodes",
        [
            table(
                "Local file systems that are filling up",
                (*MOUNT, "rule"),
                Column(
                    "Full in", lowest(time_left("Filesystem(Inodes)?FillingUp", "node, mountpoint, rule")), Unit.SECONDS
                ),
                lowest_first=True,
                empty="None",
            ),
            table(
                "Faulty mounts by node",
                (*MOUNT, "fault"),
                Column(None, highest(FAULTY)),
                empty="None",
            ),
        ],
        [
            table("Fullest local file systems", MOUNT, Column("Space used", highest(local(SPACE_USED)), Unit.SHARE)),
            table("Most inodes used", MOUNT, Column("Inodes used", highest(local(INODES_USED)), Unit.SHARE)),
        ],
    ],
    span="24h",
)
