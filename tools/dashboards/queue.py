"""Partitions, the queue and the scheduler."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_by_name
from tools.dashboards.page import PARTITIONS, Page
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table, up_or_down
from tools.dashboards.promql import highest, in_an_hour, lowest, of_partition, or_zero, rate

ALERTS = f'alertname=~"{TOPICS["queue"]}"'


def each(expr: str, labels: str = "partition") -> str:
    return of_partition(f"max by ({labels}) ({expr})")


RUNNING, PENDING = (each(f'hpc_slurm_jobs{{state="{state}"}}') for state in ("running", "pending"))
ALLOCATED = each("hpc_slurm_partition_cpus_allocated / (hpc_slurm_partition_cpus > 0)")
OLDEST = each("hpc_slurm_oldest_pending_seconds")
CLOSED = each('hpc_slurm_partition_state{state!="up"}')
MEAN_WAIT = "increase(hpc_slurm_job_wait_seconds_sum[1h]) / (increase(hpc_slurm_job_wait_seconds_count[1h]) > 0)"
ENDINGS = each(in_an_hour("hpc_slurm_jobs_finished_total"), "partition, state")


def cpus_of(label: str) -> Column:
    return Column("CPUs", highest(f"max by ({label}, state) (hpc_slurm_{label}_cpus)"))


PAGE = Page(
    "queue",
    "Partitions and queue",
    [PARTITIONS],
    ALERTS,
    [
        count_by_name("Alerts", ALERTS),
        up_or_down("Slurm", "max(hpc_slurm_up)"),
        faults("Partitions closed", or_zero(f"count({CLOSED})", "hpc_slurm_partition_state")),
        figure("Running", f"sum({RUNNING})"),
        figure("Pending", f"sum({PENDING})").description("A job counts in each partition that it waits in."),
        figure("Longest wait", f"max({OLDEST})", Unit.SECONDS),
    ],
    [
        [
            table(
                "Partitions",
                ("partition",),
                Column("Pending jobs", PENDING),
                Column("Running jobs", RUNNING),
                Column("Longest wait", OLDEST, Unit.SECONDS),
                Column("CPUs allocated", ALLOCATED, Unit.SHARE),
                Column("Free CPUs", each("hpc_slurm_partition_cpus_free")),
                Column("CPUs asked for", each("hpc_slurm_partition_cpus_pending")),
                Column("Free GPUs", each("hpc_slurm_partition_gpus_free")),
            )
        ],
        "Queue",
        [
            graph("CPUs allocated", {"{{partition}}": ALLOCATED}, Unit.SHARE),
            graph("Pending jobs", {"{{partition}}": PENDING}),
            graph(
                "Why jobs wait",
                {"{{reason}}": f"sum by (reason) ({each('hpc_slurm_pending_jobs', 'partition, reason')})"},
                stacked=True,
            ),
        ],
        [
            graph("Mean wait of jobs started in the last hour", {"{{partition}}": each(MEAN_WAIT)}, Unit.SECONDS),
            graph("Jobs that ended in the last hour", {"{{state}}": f"sum by (state) ({ENDINGS})"}, stacked=True),
        ],
        "All partitions",
        [
            table("Top accounts by CPUs", ("account", "state"), cpus_of("account")),
            table("Top users by CPUs", ("user", "state"), cpus_of("user")),
            table(
                "Reservations",
                ("reservation",),
                Column(
                    "Start",
                    lowest("1000 * max by (reservation) (hpc_slurm_reservation_start_timestamp_seconds)"),
                    Unit.MILLISECONDS_SINCE_1970,
                ),
                lowest_first=True,
                empty="None",
            ),
        ],
        "Controller",
        [
            graph(
                "Scheduler's last cycle",
                {"{{scheduler}}": "max by (scheduler) (hpc_slurm_scheduler_last_cycle_seconds)"},
                Unit.SECONDS,
            ),
            graph(
                "Backlog",
                {
                    "threads serving requests": "max(hpc_slurm_controller_threads)",
                    "thread limit": "max(hpc_slurm_controller_threads_limit)",
                    "messages for nodes": "max(hpc_slurm_agent_queue_messages)",
                    "messages for slurmdbd": "max(hpc_slurm_dbd_queue_messages)",
                },
            ),
            table(
                "Top users by RPCs",
                ("user",),
                Column("Requests", highest(f"max by (user) ({rate('hpc_slurm_user_rpcs_total')})"), Unit.A_SECOND),
            ).interval("5m"),
        ],
    ],
    span="24h",
)
