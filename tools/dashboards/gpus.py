"""The GPUs of a cluster, a partition or some nodes."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_listed
from tools.dashboards.page import PARTITIONS, Page, any_of
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table
from tools.dashboards.promql import highest, in_an_hour, labelled, lowest, nodes_in_partition, of_nodes, or_zero

ALERTS = f'alertname=~"{TOPICS["gpus"]}|JobGpus.*", node=~"$node|"'
GPU = ("node", "gpu")


def each(expr: str, labels: str = "node, gpu") -> str:
    return nodes_in_partition(f"max by ({labels}) ({of_nodes(expr)})")


def gpus(expr: str) -> str:
    return or_zero(f"count({each(expr)})", "hpc_gpu_up")


def spread(metric: str) -> dict[str, str]:
    return {"highest": f"max({each(metric)})", "mean": f"avg({each(metric)})", "lowest": f"min({each(metric)})"}


def summed(metric: str, label: str) -> str:
    return f"sum by (node, gpu) ({each(metric, f'node, gpu, {label}')})"


# A busy GPU sits at its power cap.
THROTTLED = 'hpc_gpu_throttled{reason!="power_cap"}'
UNCORRECTED = 'hpc_gpu_ecc_errors_total{kind="uncorrected"} > 0'
ALLOCATED, CONFIGURED = (f"sum({each(f'hpc_slurm_node_gpus{part}', 'node, model')})" for part in ("_allocated", ""))
JOB_USE = "hpc_gpu_job_info * ignoring (job_id) group_left () avg_over_time(hpc_gpu_utilization_ratio[15m])"
HEATING = 'forewarn_forecast_time_left_seconds{rule="GpuHeatingUp"}'
FINDINGS = labelled(
    "finding",
    {
        "a row could not be remapped": "hpc_gpu_repair_failed == 1",
        "too many SRAM errors": "hpc_gpu_sram_threshold_exceeded == 1",
        "a repair waits for a reset": "hpc_gpu_repair_pending == 1",
    },
)
ACTIONS = 'hpc_gpu_recovery_action_info{action!="none"}'
ASKED = f'label_replace({ACTIONS}, "finding", "the driver asks for: $1", "action", "(.*)")'
XIDS = '2 * hpc_gpu_xid_active{class!~"application|none"} or hpc_gpu_xid_active'
"""Jobs' own Xids are common, and must not take the rows of serious ones."""
WEAR = {
    "Worn banks": summed("hpc_gpu_worn_banks", "spare_rows"),
    "Retired pages": summed("hpc_gpu_retired_pages", "cause"),
    "Remapped rows": summed("hpc_gpu_remapped_rows", "cause"),
}
# A worn bank counts for more than any number of pages or rows.
MOST_WORN = highest("1000 * " + " or ".join(f"{count} > 0" for count in WEAR.values()))
LANES, MAX_LANES = each("hpc_gpu_pcie_lanes"), each("hpc_gpu_pcie_max_lanes")
NARROW = lowest(f"{LANES} < {MAX_LANES} or {MAX_LANES} unless {LANES}")
NVLINKS = each("hpc_gpu_nvlinks_active", "node, gpu, model")
MOST_NVLINKS = f"0 * {NVLINKS} + on (model) group_left () max by (model) (hpc_gpu_nvlinks_active)"
FEW_NVLINKS = highest(f"{MOST_NVLINKS} - {NVLINKS} > 0 or {NVLINKS} == 0")

PAGE = Page(
    "gpus",
    "GPUs",
    [PARTITIONS, any_of("node", "hpc_gpu_up|hpc_slurm_node_gpus")],
    ALERTS,
    [
        count_listed(ALERTS),
        faults("Lost", gpus("hpc_gpu_up == 0"), "red"),
        faults("Throttled", gpus(f"{THROTTLED} == 1")).description(
            "Slowed by heat or a hardware fault. The power cap does not count."
        ),
        faults("With uncorrected errors", gpus(UNCORRECTED)),
        figure("Highest temperature", f"max({each('hpc_gpu_temperature_celsius')})", Unit.CELSIUS, {85: "orange"}),
        figure("Allocated", f"{ALLOCATED} / {CONFIGURED}", Unit.SHARE),
    ],
    [
        [
            table(
                "Nodes with lost GPUs",
                ("node",),
                Column("Lost", highest(f"count by (node) ({each('hpc_gpu_up == 0')})")),
                empty="None",
            ),
            table(
                "Most throttled",
                (*GPU, "reason"),
                Column(
                    "Share of last 15 minutes",
                    highest(each(f"avg_over_time({THROTTLED}[15m]) > 0", "node, gpu, reason")),
                    Unit.SHARE,
                ),
                empty="None",
            ),
            table("Uncorrected memory errors", GPU, Column("Errors", highest(each(UNCORRECTED))), empty="None"),
        ],
        [
            table("Hottest", GPU, Column("Temperature", highest(each("hpc_gpu_temperature_celsius")), Unit.CELSIUS)),
            table(
                "Heating up",
                GPU,
                Column("Overheats in", lowest(each(HEATING)), Unit.SECONDS),
                lowest_first=True,
                empty="None",
            ),
            table(
                "Jobs that use their GPUs least",
                ("job_id",),
                Column(
                    "Over 15 minutes", lowest(f"avg by (job_id) ({each(JOB_USE, 'node, gpu, job_id')})"), Unit.SHARE
                ),
                lowest_first=True,
            ),
        ],
        "Repairs",
        [
            table(
                "To be reset or replaced",
                (*GPU, "finding"),
                Column(None, highest(each(f"{FINDINGS} or {ASKED}", "node, gpu, finding"))),
                empty="None",
            ),
            table(
                "Most worn memory",
                GPU,
                *(Column(title, f"{count} and {MOST_WORN}") for title, count in WEAR.items()),
                empty="None",
            ).description("A worn bank has few or no spare rows left. Older GPUs retire pages instead."),
        ],
        [
            table(
                "Active Xids",
                (*GPU, "xid", "class"),
                Column(None, highest(each(XIDS, "node, gpu, xid, class"))),
                empty="None seen",
            ).description("The classes application and none are not serious."),
            table(
                "Serious Xids that come back",
                GPU,
                Column("Bursts in 24 hours", highest(each("hpc_gpu_serious_xid_bursts"))),
                empty="None seen",
            ),
        ],
        "Links",
        [
            table(
                "Narrow PCIe links",
                GPU,
                Column("Lanes under load", f"{LANES} and {NARROW}"),
                Column("Possible", f"{MAX_LANES} and {NARROW}"),
                lowest_first=True,
                empty="None",
            ).description("An idle GPU may narrow its link to save power, so its lanes are not given."),
            table(
                "Missing NVLinks",
                (*GPU, "model"),
                Column("Up", f"{NVLINKS} and {FEW_NVLINKS}"),
                Column("Most in this model", f"{MOST_NVLINKS} and {FEW_NVLINKS}"),
                lowest_first=True,
                empty="None",
            ).description("A card with no link may just have no bridge."),
            table(
                "NVLink errors",
                (*GPU, "kind"),
                Column(
                    "In an hour", highest(each(in_an_hour("hpc_gpu_nvlink_errors_total") + " > 0", "node, gpu, kind"))
                ),
                empty="None",
            ),
        ],
        "Use",
        [
            graph(
                "Allocated and busy",
                {
                    "in Slurm": CONFIGURED,
                    "allocated": ALLOCATED,
                    "busy": f"sum({each('hpc_gpu_utilization_ratio')})",
                },
            ).description("Busy is the sum of utilisation: two GPUs at 50% count as one."),
            graph("Memory in use", spread("hpc_gpu_memory_used_bytes / hpc_gpu_memory_bytes"), Unit.SHARE),
        ],
        [
            graph("Temperature", spread("hpc_gpu_temperature_celsius"), Unit.CELSIUS),
            graph(
                "Power",
                {"drawn": f"sum({each('hpc_gpu_power_watts')})", "cap": f"sum({each('hpc_gpu_power_limit_watts')})"},
                Unit.WATTS,
            ),
        ],
    ],
)
