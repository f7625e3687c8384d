"""What the nodes' kernels and the site's checks report, where nodes differ, and who loads the login nodes."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_by_name
from tools.dashboards.page import Page
from tools.dashboards.panels import Column, Unit, faults, table
from tools.dashboards.promql import KERNEL_HOURS, highest, logged_ago, lowest, or_zero

OF_ONE_NODE = "NodeKernelFault|NodeCheckFailing|NodeMountMissing|NodeMemoryShort|NodeInfinibandSlow|LoginNode.*"
ALERTS = f'alertname=~"{TOPICS["faults"]}|{OF_ONE_NODE}"'


def nodes(expr: str, presence: str) -> str:
    return or_zero(f"count(max by (node) ({expr}))", presence)


def share_of_login_node(used: str, total: str) -> str:
    each = f"max by (node, user) ({used} and on (node) hpc_node_login_info)"
    return highest(f"{each} / on (node) group_left () max by (node) ({total})")


FAULT = 'hpc_node_kernel_event_quiet_seconds{class="fault"}'
VERSIONS = (
    "max by (node, fellows, component, version) (hpc_node_version_info"
    " or label_replace(hpc_gpu_driver_info * on (node) group_left (fellows) topk by (node) (1, hpc_node_fellows_info),"
    ' "component", "GPU driver", "", "")'
    ' or label_replace(hpc_slurm_node_info{version!=""}, "component", "slurmd", "", ""))'
)
SHARE_ALIKE = (
    f"min by (node, component, version) ({VERSIONS} * on (fellows, component, version) group_left ()"
    f" (count by (fellows, component, version) ({VERSIONS})"
    f" / on (fellows, component) group_left () count by (fellows, component) ({VERSIONS})))"
)

PAGE = Page(
    "faults",
    "Node faults",
    [],
    ALERTS,
    [
        count_by_name("Alerts", ALERTS),
        faults("Nodes with kernel faults", nodes(FAULT, "hpc_node_kernel_log_lost_lines_total")).description(
            "In the last hour."
        ),
        faults("Nodes with failing checks", nodes("hpc_node_check_status > 0", "hpc_node_check_status")),
    ],
    [
        [
            table(
                f"Kernel faults of the last {KERNEL_HOURS} hours",
                ("node", "event", "device"),
                Column("Quiet for", lowest(logged_ago(FAULT, "node, event, device")), Unit.SECONDS),
                lowest_first=True,
                empty="None seen",
            ),
            table(
                "Failing checks",
                ("node", "check", "result", "output"),
                Column(None, highest("max by (node, check, result, output) (hpc_node_check_failure_info)")),
                empty="None",
            ),
        ],
        "Versions",
        [
            table(
                "Nodes with the rarest versions",
                ("node", "component", "version"),
                Column("Fellows that have it", lowest(SHARE_ALIKE), Unit.SHARE),
                lowest_first=True,
            ).description("A node counts among its own fellows. slurmd is compared across the cluster."),
            table(
                "Versions in use",
                ("component", "version"),
                Column("Nodes", highest(f"count by (component, version) ({VERSIONS})")),
            ),
        ],
        "Login nodes",
        [
            table(
                "Top users by CPU",
                ("node", "user"),
                Column("Of the node's CPUs", share_of_login_node("hpc_node_user_cpus", "hpc_node_cpus"), Unit.SHARE),
                empty="None seen",
            ),
            table(
                "Top users by memory",
                ("node", "user"),
                Column(
                    "Of the node's memory",
                    share_of_login_node("hpc_node_user_memory_bytes", "hpc_node_memory_bytes"),
                    Unit.SHARE,
                ),
                empty="None seen",
            ),
        ],
    ],
)
