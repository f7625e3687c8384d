"""The controller's own statistics, from `sdiag`. Slurm resets the counters, but for RPCs, at midnight UTC."""

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import counter, gauge
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.sdiag import SDIAG

THREADS = gauge("hpc_slurm_controller_threads", "Threads that are serving requests.")
AGENT_QUEUE = gauge("hpc_slurm_agent_queue_messages", "Messages waiting to go to nodes.")
DBD_QUEUE = gauge("hpc_slurm_dbd_queue_messages", "Messages waiting to go to slurmdbd.")
RESET = gauge("hpc_slurm_statistics_reset_timestamp_seconds", "When the counters were last reset.")
JOBS = counter("hpc_slurm_controller_jobs_total", "Jobs that the controller has handled.", "event")
BACKFILLED = counter("hpc_slurm_backfilled_jobs_total", "Jobs started by backfill since slurmctld started.")
CYCLES = counter("hpc_slurm_scheduler_cycles_total", "Cycles of the main or backfill scheduler.", "scheduler")
LAST_CYCLE = gauge("hpc_slurm_scheduler_last_cycle_seconds", "How long its last cycle took.", "scheduler")
MEAN_CYCLE = gauge("hpc_slurm_scheduler_mean_cycle_seconds", "How long its cycles take, if one has run.", "scheduler")
MAX_CYCLE = gauge("hpc_slurm_scheduler_max_cycle_seconds", "Its longest cycle.", "scheduler")
QUEUE = gauge("hpc_slurm_scheduler_queue_jobs", "Jobs in its queue at its last cycle.", "scheduler")
EXITS = counter("hpc_slurm_scheduler_exits_total", "Why its cycles ended. Since 23.11.", "scheduler", "reason")
BACKFILL_TIME = gauge("hpc_slurm_backfill_timestamp_seconds", "When backfill last ran.")
BACKFILL_DEPTH = gauge("hpc_slurm_backfill_depth_jobs", "Jobs that backfill looked at in its last cycle.")
RPCS = counter("hpc_slurm_rpcs_total", "Requests of a type.", "type")
RPC_TIME = counter("hpc_slurm_rpc_seconds_total", "Time spent on requests of a type.", "type")
USER_RPCS = counter("hpc_slurm_user_rpcs_total", "Requests from a user.", "user")
USER_RPC_TIME = counter("hpc_slurm_user_rpc_seconds_total", "Time spent on a user's requests.", "user")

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
