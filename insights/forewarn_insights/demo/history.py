"""Filling the store with the synthetic cluster's earlier weeks, as the feed and the sampler would have."""

from collections.abc import Iterator, Sequence

import numpy as np

from forewarn_alerting.incidents.black_holes import find_black_holes
from forewarn_alerting.incidents.measures import node_victims
from forewarn_alerting.incidents.search import find_incidents, record_blame
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import Floats, statistics_of, to_signature
from forewarn_alerting.rules.history import NODE_VICTIMS, Measure, Verdict, Verdicts
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.node_loads import NodeLoad
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import NODE_STATE, STALLS, Progress, UsageTables
from forewarn_common.slurm.events import Event, KernelEvent
from forewarn_insights.demo.cluster import CPUS, MEMORY, NAME, NODES, XID_AGO, XID_NODE, SyntheticCluster
from forewarn_insights.demo.node_text import gpu_watts, node_watts
from forewarn_insights.demo.workload import CONGESTED, GPU_MEMORY, MB, ScheduledJob

READINGS = 24
"""Of each job."""


def write_history(cluster: SyntheticCluster, store: Store, now: float) -> None:
    runs = cluster.runs(now)
    events = [event for run in runs if run.end <= now for event in _transitions(run)]
    # Of a submission, start or end, the store keeps only the record.
    events += [Event("update", now, run.record(now), accounted=run.end <= now) for run in runs]
    changes = {(cluster.booted, node) for node in NODES} | {
        (at, run.node) for run in runs for at in (run.start, run.end)
    }
    edges = [(at, outage.node) for outage in cluster.outages for at in (outage.start, outage.end)]
    events += [
        Event("node_state", at, node=cluster.state_of(node, at)) for at, node in sorted([*changes, *edges]) if at <= now
    ]
    store.history.add_live(NAME, NAME, [*events, _xid(cluster)], Position(0, now), None)
    store.node_loads.add(_load_of(cluster, node, at) for at, node in changes if at <= now)
    _write_usage([run for run in runs if run.end <= now], store.usage)
    record_blame(store, find_incidents(store, NAME, until=now, planned_reasons=None))


def verdicts_at(store: Store, now: float, measure: Measure) -> Verdicts:
    """Return what the alerter's search would have told the rules of black holes at a moment of the past."""
    if measure != NODE_VICTIMS:
        return {}
    spells = {hole.nodes[0]: list(hole.victims) for hole in find_black_holes(store, NAME, now, now)}
    return {NAME: Verdict(node_victims(spells, now))}


def _transitions(run: ScheduledJob) -> Iterator[Event]:
    running = run.record(run.start)
    if run.suspension:
        yield Event("update", run.suspension.start, running._replace(state="SUSPENDED"))
        yield Event("update", run.suspension.stop, running)
    if run.work.rates.network > CONGESTED:  # Its last writes take long enough for a poll to see.
        yield Event("update", run.end + 1, running._replace(state="COMPLETING"))


def _load_of(cluster: SyntheticCluster, node: str, at: int) -> NodeLoad:
    run = cluster.running_on(node, at)
    load, used = (run.work.rates.cpu_seconds, run.work.memory_bytes(at - run.start)) if run else (0, 0)
    return NodeLoad(at, NAME, node, round(load, 2), MEMORY - used)


def _xid(cluster: SyntheticCluster) -> Event:
    at, text = cluster.start - XID_AGO, "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."
    boot_id, cursor = f"{cluster.booted:032x}", (at - cluster.booted) * 10**6
    line = KernelEvent(XID_NODE, boot_id, cursor, "xid", "Xid", "restart", "0000:01:00.0", 79, text=text)
    return Event("kernel", at, kernel=line)


def _write_usage(runs: Sequence[ScheduledJob], tables: UsageTables) -> None:
    samples, signatures = [], []
    for run in runs:
        attempt, rates = (NAME, run.job_id, run.work.request.submit), run.work.rates
        ages = np.linspace(0, run.end - run.start, READINGS + 1)[1:]
        series = _series(run, ages)
        names, values = tuple(series), np.array(list(series.values()))
        samples.append((attempt, Samples(names, np.arange(READINGS), run.start + ages, values).to_bytes()))
        signatures.append((attempt, signature := to_signature(names, statistics_of(values))))
        network_share = rates.network / (rates.local + rates.network) if rates.network else np.nan
        cpu, memory = signature["cpu_efficiency"]["mean"], signature["memory_share"]["max"]
        usage = cpu, memory, signature["io_wait"]["mean"], 0, network_share
        others = [signature[name]["mean"] for name in (*STALLS, *NODE_STATE)]
        tables.advance(run.end, [Progress(attempt, (*usage, *others), 0, run.end, b"")])
    tables.keep_samples(samples)
    tables.finish([attempt for attempt, _ in signatures], signatures)


def _series(run: ScheduledJob, ages: Floats) -> dict[str, Floats]:
    work, job = run.work, run.work.request
    pace, memory = (np.array(list(map(function, ages.tolist())), float) for function in (work.pace, work.memory_bytes))
    busy, io_wait, read, local, network = np.outer(work.rates, pace)
    steady = np.ones(len(ages))
    series = {
        "cpus_busy": busy,
        "cpu_efficiency": busy / (job.cpus or 1),
        "memory_bytes": memory,
        "memory_share": memory / (job.memory_bytes or 1),
        "read_bytes_per_second": read,
        "written_bytes_per_second": local + network,
        "local_bytes_per_second": local,
        "network_bytes_per_second": network,
        "io_wait": io_wait,
        "io_stall": io_wait,
        "memory_stall": 0 * steady,
        "cpu_stall": 0 * steady,
        "swapping": 0 * steady,
        "processes": steady,
        "threads": steady * (job.cpus or 1),
        "virtual_memory_bytes": np.array(list(map(work.virtual_bytes, ages.tolist())), float),
        "open_files": 12 + (local + network) // MB,
        "node_load": busy / CPUS,
        "node_free_memory": 0.97 - memory / MEMORY,
        "node_power_watts": node_watts(busy),
    }
    if job.gpus:
        series["gpu_utilization"] = work.gpu_use * pace
        series["gpu_memory_bytes"] = job.gpus * work.gpu_use * GPU_MEMORY * steady
        series["gpu_power_watts"] = job.gpus * np.array([gpu_watts(use) for use in work.gpu_use * pace])
    return series
