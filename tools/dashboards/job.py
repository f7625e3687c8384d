"""One job, over all its nodes."""

from grafana_foundation_sdk.builders import dashboard

from tools.dashboards.alerts import count_listed
from tools.dashboards.page import Page
from tools.dashboards.panels import STEP, Column, Unit, figure, graph, table, word
from tools.dashboards.promql import highest, lowest, matching, rate

ALERTS = 'job_id="$job_id", job_id!=""'


def own(expr: str, labels: str = "node") -> str:
    return matching('job_id="$job_id"', f"max by ({labels}) ({expr})")


def last(metric: str) -> str:
    """What was last known in the time shown, so that a job that has ended is still described."""
    return matching('job_id="$job_id"', f"last_over_time({metric}[$__range])")


def of_its_gpus(expr: str) -> str:
    return f"({expr} and on (node, gpu) {own('hpc_gpu_job_info', 'node, gpu')})"


CPUS = own(rate("hpc_job_cpu_seconds_total"))
MEMORY_SHARE = own("hpc_job_memory_bytes / hpc_job_memory_limit_bytes")
TIME_LEFT = "hpc_slurm_job_start_timestamp_seconds + hpc_slurm_job_time_limit_seconds - time()"
MEMORY_TIME_LEFT = own('forewarn_forecast_time_left_seconds{rule="JobHeadingForMemoryLimit"}')
LARGEST = "max by (job_id, user, account, partition) (hpc_job_info * on (job_id) group_left () {})".format(
    highest("max by (job_id) (hpc_slurm_job_cpus)")
)

PAGE = Page(
    "job",
    "Job",
    # A list of a large cluster's jobs would be too long to choose from.
    [dashboard.TextBoxVariable("job_id").label("Job").description("Slurm's raw numeric id").default_value("")],
    ALERTS,
    [
        count_listed(ALERTS),
        figure("Memory on its fullest node", f"max({MEMORY_SHARE})", Unit.SHARE, {0.9: "orange"}),
        figure("Time to memory limit", f"min({MEMORY_TIME_LEFT})", Unit.SECONDS).mappings([]).no_value("None forecast"),
        figure("Time to time limit", own(TIME_LEFT, ""), Unit.SECONDS),
        word("User", last("hpc_job_info"), "user"),
        word("Account", last("hpc_job_info"), "account"),
        word("Partition", last("hpc_job_info"), "partition"),
        figure("Nodes", f"max({last('hpc_slurm_job_nodes')})"),
    ],
    [
        [
            graph("CPUs", {"in use": f"sum({CPUS})", "allocated": own("hpc_slurm_job_cpus", "")}),
            graph(
                "Memory",
                {"in use": f"sum({own('hpc_job_memory_bytes')})", "limit": f"sum({own('hpc_job_memory_limit_bytes')})"},
                Unit.BYTES,
            ),
            graph(
                "I/O",
                {"{{direction}}": f"sum by (direction) ({own(rate('hpc_job_io_bytes_total'), 'node, direction')})"},
                Unit.BYTES_A_SECOND,
            ),
        ],
        [
            graph(
                "Its GPUs",
                {
                    "mean utilisation": f"avg({of_its_gpus('hpc_gpu_utilization_ratio')})",
                    "lowest utilisation": f"min({of_its_gpus('hpc_gpu_utilization_ratio')})",
                    "fullest memory": f"max({of_its_gpus('hpc_gpu_memory_used_bytes / hpc_gpu_memory_bytes')})",
                },
                Unit.SHARE,
            ),
            graph(
                "Pressure stalls",
                {"{{resource}}": own(rate("hpc_job_pressure_seconds_total"), "resource")},
                Unit.SHARE,
            ).description("The time in which some of its tasks waited, on its worst node. This needs cgroup v2."),
            graph(
                "Processes",
                {
                    name.replace("_", " "): f"sum({own(f'hpc_job_{name}')})"
                    for name in ("processes", "threads", "open_files")
                },
            ),
        ],
        [
            table("Its idlest nodes", ("node",), Column("CPUs in use", lowest(CPUS)), lowest_first=True).interval(STEP),
            table("Its fullest nodes", ("node",), Column("Of its memory limit", highest(MEMORY_SHARE), Unit.SHARE)),
        ],
        "Other jobs",
        [table("Largest running jobs", ("job_id", "user", "account", "partition"), Column("CPUs", LARGEST))],
    ],
)
