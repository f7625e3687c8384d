"""The GPUs of a cluster, a partition or some nodes."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_listed
from tools.dashboards.page import PARTITIONS, Page, any_of
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table
from tools.dashboards.promql import highest, lowest, nodes_in_partition, of_nodes, or_zero

ALERTS = f'alertname=~"{TOPICS["gpus"]}|JobGpus.*", node=~"$node|"'
GPU = ("node", "gpu")


def each(expr: str, labels: str = "node, gpu") -> str:
    return nodes_in_partition(f"max by ({labels}) ({of_nodes(expr)})")


def gpus(expr: str) -> str:
    return or_zero(f"count({each(expr)})", "hpc_gpu_up")


def spread(metric: str) -> dict[str, str]:
    return {"highest": f"max({each(metric)})", "mean": f"avg({each(metric)})", "lowest": f"min({each(metric)})"}


# A busy GPU sits at its power cap.
THROTTLED = 'hpc_gpu_throttled{reason!="power_cap"}'
UNCORRECTED = 'hpc_gpu_ecc_errors_total{kind="uncorrected"} > 0'
ALLOCATED, CONFIGURED = (f"sum({each(f'hpc_slurm_node_gpus{part}', 'node, model')})" for part in ("_allocated", ""))
JOB_USE = "hpc_gpu_job_info * ignoring (job_id) group_left () avg_over_time(hpc_gpu_utilization_ratio[15m])"
HEATING = 'forewarn_forecast_time_left_seconds{rule="GpuHeatingUp"}'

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
