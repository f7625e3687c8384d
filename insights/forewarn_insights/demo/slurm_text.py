"""What the synthetic cluster's scontrol, squeue, sacct, sacctmgr and sdiag say."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from forewarn_common.slurm.events import NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.outages import NodeOutage
from forewarn_common.slurm.steps import Step
from forewarn_insights.demo.cluster import CPUS, GPUS, MEMORY, NAME, NODES, SyntheticCluster
from forewarn_insights.demo.workload import DAY, HOUR, MINUTE, ScheduledJob

MIN_JOB_AGE = 300
"""How long squeue still lists a job that has ended."""
_NO_JOB = Job(0, 0, "")
_RAW_STATES = {"down": 0x1, "drain": 0x202}


def slurm_output(cluster: SyntheticCluster, argv: Sequence[str], now: float) -> str | None:
    """Return None for a program that the cluster has not."""
    match argv:
        case ("scontrol", *_, "nodes"):
            return "".join(_node(cluster, node, now) for node in NODES)
        case ("scontrol", *_, "partitions"):
            return partition_records(dict.fromkeys(NODES.values()))
        case ("squeue", *_, columns):
            return "".join(queue_rows(cluster.runs(now), columns, now))
        case ("sacct", *options):
            return "".join(accounting_rows(cluster.runs(now), options, now))
        case ("sacctmgr", *options):
            outages = (
                NodeOutage(node, start, end if end <= now else None, "down" if is_crash else "drain", reason)
                for node, start, end, reason, is_crash in cluster.outages
                if start <= now
            )
            return "".join(event_rows(outages, options))
        case ("sdiag",):
            return diagnostics(now - cluster.booted, len(cluster.runs(now)))
    return constant_output(argv)


def constant_output(argv: Sequence[str]) -> str | None:
    match argv:
        case ("scontrol", *_, "config"):
            return f"ClusterName = {NAME}\nPrivateData = none\nSlurmUser = slurm(64030)\n"
        case ("scontrol", *_, "licenses"):
            return "No licenses configured in Slurm.\n"
        case ("scontrol", *_, "reservations"):
            return "No reservations in the system\n"
        case ("id", *_):
            return "slurm\n"
    return None


def partition_records(names: Iterable[str]) -> str:
    return "".join(f"PartitionName={name}\n   MaxTime=7-00:00:00 State=UP\n\n" for name in names)


def _node(cluster: SyntheticCluster, node: str, now: float) -> str:
    outage, gpus = cluster.outage_of(node, now), GPUS if NODES[node] == "gpu" else 0
    state, run = cluster.state_of(node, now), cluster.running_on(node, now)
    return node_record(state, outage.start if outage else 0, NODES[node], gpus, run, now)


def node_record(
    state: NodeState, reason_time: int, partition: str, gpus: int, run: ScheduledJob | None, now: float
) -> str:
    job = run.work.request if run else _NO_JOB
    free = MEMORY - (run.work.memory_bytes(now - run.start) if run else 0)
    lines = [
        f"NodeName={state.node} Arch=x86_64 Version=24.11.5",
        f"CPUAlloc={job.cpus or 0} CPUTot={CPUS} CPULoad={run.work.rates.cpu_seconds if run else 0:.2f}",
        f"Gres=gpu:{NAME}:{gpus} GresUsed=gpu:{NAME}:{job.gpus}" if gpus else "Gres=(null)",
        f"RealMemory={MEMORY >> 20} AllocMem={(job.memory_bytes or 0) >> 20} FreeMem={free >> 20}",
        f"State={'+'.join((state.state, *state.flags)).upper()}",
        f"Partitions={partition}",
        *([f"Reason={state.reason} [root@{reason_time}]"] if state.reason else []),
    ]
    return "\n   ".join(lines) + "\n\n"


def queue_rows(runs: Iterable[ScheduledJob], columns: str, now: float) -> Iterator[str]:
    layout = [column.split(":") for column in columns.split(",")]
    for job, work in ((run.record(now), run.work) for run in runs if run.end > now - MIN_JOB_AGE):
        cells = {
            "JobID": job.job_id,
            "SubmitTime": job.submit,
            "State": job.state,
            "UserName": job.user,
            "Account": job.account,
            "Partition": job.partition,
            "QOS": job.qos,
            "Name": job.name,
            "ArrayJobID": job.array_job_id or job.job_id,
            "ArrayTaskID": job.array_tasks or "N/A",
            "Reason": job.reason or "None",
            "EligibleTime": job.eligible,
            "StartTime": job.start or "N/A",
            "EndTime": job.end or "N/A",
            "TimeLimit": slurm_duration(job.time_limit or 0),
            "tres-alloc": _tres(job),
            "NodeList": job.nodes,
            "exit_code": (job.exit_code or 0) << 8 | (job.signal or 0),
            "Dependency": work.dependency or "(null)",
        }
        yield "".join(f"{cells.get(field, '')}{suffix}" for field, suffix in layout) + "\n"


def accounting_rows(runs: Iterable[ScheduledJob], options: Sequence[str], now: float) -> Iterator[str]:
    value_of = dict(pairwise(options))
    delimiter = next(option.partition("=")[2] for option in options if option.startswith("--delimiter="))
    since, until = (float(value_of.get(flag, "0").removeprefix("uts")) for flag in ("-S", "-E"))
    ids = value_of.get("-j", "").split(",")
    for run in runs:
        if run.end <= now and (since <= run.end <= until or str(run.job_id) in ids):
            for cells in _accounted(run.record(now), run.batch_step()):
                yield "".join(f"{cells.get(field, '')}{delimiter}" for field in value_of["-o"].split(",")) + "\n"


def _accounted(job: Job, batch: Step) -> Iterator[dict[str, object]]:
    shown = f"{job.array_job_id}_{job.array_tasks}" if job.array_tasks else job.job_id
    shared = {
        "Account": job.account,
        "State": job.state,
        "Submit": job.submit,
        "Eligible": job.eligible,
        "Start": job.start,
        "End": job.end,
        "Elapsed": slurm_duration(job.run_time or 0),
        "AllocTRES": _tres(job),
        "NodeList": job.nodes,
        "ExitCode": f"{job.exit_code}:{job.signal}",
        "TotalCPU": slurm_duration(job.cpu_seconds or 0),
    }
    names = {"JobIDRaw": job.job_id, "JobID": shown, "JobName": job.name, "User": job.user, "Partition": job.partition}
    names |= {"FailedNode": job.failed_node or "", "Group": job.unix_group or ""}
    yield {**shared, **names, "QOS": job.qos, "Timelimit": slurm_duration(job.time_limit or 0), "ReqTRES": _tres(job)}
    step = {"JobIDRaw": f"{job.job_id}.batch", "JobID": f"{shown}.batch", "JobName": "batch", "NTasks": 1}
    gpus = f",gres/gpumem={batch.gpu_memory},gres/gpuutil={batch.gpu_percent}" if job.gpus else ""
    usage = {"TRESUsageInTot": f"fs/disk={batch.read}{gpus}", "TRESUsageOutTot": f"fs/disk={batch.written}"}
    yield {**shared, **step, **usage, "MaxRSS": job.max_rss_bytes}


def event_rows(outages: Iterable[NodeOutage], options: Sequence[str]) -> Iterator[str]:
    """Answer `sacctmgr show event`, which gives each event that overlaps the span."""
    value_of = dict(option.split("=") for option in options if "=" in option)
    since, until = (int(value_of[key].removeprefix("uts")) for key in ("Start", "End"))
    for node, start, end, state, reason in outages:
        if start < until and (end is None or end >= since):
            cells = {"NodeName": node, "Start": start, "End": end or "Unknown", "Reason": reason}
            cells |= {"State": state.upper(), "StateRaw": _RAW_STATES[state]}
            yield "|".join(str(cells[field]) for field in value_of["format"].split(",")) + "\n"


def diagnostics(uptime: float, submitted: int, threads: int = 3) -> str:
    cycles = int(uptime) // MINUTE
    return (
        f"Server thread count:  {threads}\nAgent queue size:     0\nDBD Agent queue size: 0\n\n"
        f"Jobs submitted: {submitted}\n\n"
        f"Main schedule statistics (microseconds):\n\tLast cycle:   {900 + cycles % 7 * 40}\n\tTotal cycles: {cycles}\n"
    )


def _tres(job: Job) -> str:
    gpus = f",gres/gpu={job.gpus}" if job.gpus else ""
    return f"cpu={job.cpus},mem={(job.memory_bytes or 0) >> 20}M,node={job.node_count or 1}{gpus}"


def slurm_duration(seconds: float) -> str:
    days, rest = divmod(int(seconds), DAY)
    clock = f"{rest // HOUR:02}:{rest % HOUR // MINUTE:02}:{rest % MINUTE:02}"
    return f"{days}-{clock}" if days else clock
