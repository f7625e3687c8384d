"""slurmctld's statistics, from `sdiag`. Slurm resets all counters except those of RPCs at midnight UTC."""

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, gauge
from forewarn_exporter.slurm.sdiag import SDIAG

THREADS = gauge("hpc_slurm_controller_threads", "Threads of slurmctld that are serving requests.")
AGENT_QUEUE = gauge("hpc_slurm_agent_queue_messages", "Messages that slurmctld has queued for nodes.")
DBD_QUEUE = gauge("hpc_slurm_dbd_queue_messages", "Messages that slurmctld has queued for slurmdbd.")
RESET = gauge("hpc_slurm_statistics_reset_timestamp_seconds", "Unix time at which sdiag's counters were last reset.")
JOBS = counter("hpc_slurm_controller_jobs_total", "Jobs submitted, started, completed, canceled or failed.", "event")
BACKFILLED = counter("hpc_slurm_backfilled_jobs_total", "Jobs started by backfill since slurmctld started.")
CYCLES = counter("hpc_slurm_scheduler_cycles_total", "Cycles of the main or backfill scheduler.", "scheduler")
LAST_CYCLE = gauge("hpc_slurm_scheduler_last_cycle_seconds", "Length of the scheduler's last cycle.", "scheduler")
MEAN_CYCLE = gauge("hpc_slurm_scheduler_mean_cycle_seconds", "Mean length of the scheduler's cycles.", "scheduler")
MAX_CYCLE = gauge("hpc_slurm_scheduler_max_cycle_seconds", "Length of the scheduler's longest cycle.", "scheduler")
QUEUE = gauge("hpc_slurm_scheduler_queue_jobs", "Jobs in the scheduler's queue at its last cycle.", "scheduler")
EXITS = counter(
    "hpc_slurm_scheduler_exits_total", "Scheduler cycles, by why they ended. Needs Slurm 23.11.", "scheduler", "reason"
)
BACKFILL_TIME = gauge("hpc_slurm_backfill_timestamp_seconds", "Unix time at which backfill last ran.")
BACKFILL_DEPTH = gauge("hpc_slurm_backfill_depth_jobs", "Jobs that backfill considered in its last cycle.")
RPCS = counter("hpc_slurm_rpcs_total", "RPCs to slurmctld, by message type.", "type")
RPC_TIME = counter("hpc_slurm_rpc_seconds_total", "Time that slurmctld spent on RPCs, by message type.", "type")
USER_RPCS = counter("hpc_slurm_user_rpcs_total", "RPCs to slurmctld, by user.", "user")
USER_RPC_TIME = counter("hpc_slurm_user_rpc_seconds_total", "Time that slurmctld spent on RPCs, by user.", "user")

_SINGLE = {
    ("", "Server thread count"): THREADS,
    ("", "Agent queue size"): AGENT_QUEUE,
    ("", "DBD Agent queue size"): DBD_QUEUE,
    ("", "Data since"): RESET,
    ("backfill", "Total backfilled jobs (since last slurm start)"): BACKFILLED,
    ("backfill", "Last cycle when"): BACKFILL_TIME,
    ("backfill", "Last depth cycle"): BACKFILL_DEPTH,
}
_PER_SCHEDULER = {
    "Total cycles": (CYCLES, 1),
    "Last cycle": (LAST_CYCLE, 1e6),
    "Mean cycle": (MEAN_CYCLE, 1e6),
    "Max cycle": (MAX_CYCLE, 1e6),
    "Last queue length": (QUEUE, 1),
}
_JOB_EVENTS = {f"Jobs {event}": event for event in ("submitted", "started", "completed", "canceled", "failed")}


class SlurmSchedulerCollector(Collector):
    name = "slurm_scheduler"
    scope = "slurm"

    def request(self) -> Request:
        return Request(commands=(SDIAG,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        if "permission denied" in reply.commands[SDIAG].stderr.lower():
            samples.cannot_see("slurm_statistics", "sdiag's statistics, which Slurm keeps private")
            return
        found = self.context.cluster.diagnostics.read(reply)
        samples.bad_line(*self.context.cluster.diagnostics.bad_lines)
        for (section, key), number in found.numbers.items():
            if (section, key) in _SINGLE:
                samples.add(_SINGLE[section, key], number)
            elif section.endswith(" exit"):
                samples.add(EXITS, number, section.removesuffix(" exit"), key)
            elif section in ("main", "backfill") and key in _PER_SCHEDULER:
                samples.add(_PER_SCHEDULER[key][0], number / _PER_SCHEDULER[key][1], section)
            elif key in _JOB_EVENTS:
                samples.add(JOBS, number, _JOB_EVENTS[key])
        for table, calls, seconds in (
            (found.rpcs_by_type, RPCS, RPC_TIME),
            (found.rpcs_by_user, USER_RPCS, USER_RPC_TIME),
        ):
            for name, rpc in table.items():
                samples.add(calls, rpc.calls, name)
                samples.add(seconds, rpc.microseconds / 1e6, name)
