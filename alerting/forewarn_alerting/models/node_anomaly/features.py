"""What the alerter watches of each node. Each signal is net of the node's jobs, or unknown while they could move it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from forewarn_alerting.models.node_anomaly.history import Node, Values
from forewarn_alerting.rules import maintenance
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Vector
from forewarn_alerting.store.node_samples import Sample

OUT_OF_SERVICE = {
    "hpc_slurm_node_flag": ("flag", "maintenance|drain|fail|power.*|reboot.*"),
    "hpc_slurm_node_state": ("state", "down|future"),
}
"""By metric: a label, and its values that excuse a node."""
FULL_LOAD = 0.9
SETTLING_WINDOWS = 5


class Signal(NamedTuple):
    wording: str
    spelling: str
    noise: float
    """However calm the history was, a change of this size is unremarkable."""


SIGNALS = {
    "memory_outside_jobs": Signal("memory outside jobs", "{:.1%}", 0.005),
    "cpu_outside_jobs": Signal("CPU use outside jobs", "{:.0%}", 0.02),
    "idle_load": Signal("load per CPU with no job", "{:.2f}", 0.05),
    "idle_io_wait": Signal("I/O wait with no job", "{:.0%}", 0.02),
    "idle_disk": Signal("the busiest disk's utilisation with no job", "{:.0%}", 0.05),
    "idle_network": Signal("network traffic with no job", "{:.1f} MB/s", 2),
    "idle_power": Signal("power with no job", "{:.0f} W", 10),
    "idle_temperature": Signal("temperature with no job", "{:.0f} °C", 2),
    "loaded_temperature": Signal("temperature under full load", "{:.0f} °C", 5),
}


def _job_changes(span: str) -> str:
    """A job that ran between two polls shows only in the count of finished ones."""
    metrics = "hpc_slurm_node_cpus_allocated", "hpc_slurm_node_jobs_finished_total"
    return " or ".join(f"changes({metric}[{span}]) > 0" for metric in metrics)


class Query(StrEnum):
    MEMORY = "max BY_NODE (hpc_node_memory_bytes)"
    AVAILABLE = "max BY_NODE (hpc_node_memory_available_bytes)"
    JOB_MEMORY = "sum BY_NODE (max by (cluster, node, job_id) (hpc_job_memory_bytes))"
    CPUS = "sum BY_NODE (rate(hpc_node_cpu_seconds_total[WINDOW]))"
    # The kernel's threads are left out, since they do jobs' I/O.
    USER_CPUS = 'sum BY_NODE (rate(hpc_node_cpu_seconds_total{mode=~"user|nice"}[WINDOW]))'
    JOB_CPUS = "sum BY_NODE (rate(hpc_job_cpu_seconds_total[WINDOW]))"
    IO_WAIT = 'sum BY_NODE (rate(hpc_node_cpu_seconds_total{mode="iowait"}[WINDOW]))'
    LOAD = "max BY_NODE (hpc_node_load1 / hpc_node_cpus)"
    DISK = "max BY_NODE (rate(hpc_node_disk_busy_seconds_total[WINDOW]))"
    TRAFFIC = (
        'sum BY_NODE (rate(hpc_node_network_bytes_total{device!="lo"}[WINDOW])'
        " or rate(hpc_node_infiniband_bytes_total[WINDOW]))"
    )
    POWER = "max BY_NODE (hpc_node_power_watts)"
    TEMPERATURE = "max BY_NODE (hpc_node_temperature_celsius)"
    ALLOCATED = "max BY_NODE (hpc_slurm_node_cpus_allocated)"
    # These come last, so that a scrape that lands between two queries can only make a node less certain.
    POLLS = "max BY_NODE (count_over_time(hpc_node_memory_bytes[WINDOW]))"
    POLLS_OF_JOBS = "min BY_NODE (count_over_time(hpc_job_memory_bytes[WINDOW]))"
    CHANGED = f"count BY_NODE ({_job_changes('WINDOW')})"
    CHANGED_LATELY = f"count BY_NODE ({_job_changes('SETTLING')})"
    HAD_JOBS = "count BY_NODE (last_over_time(hpc_job_memory_bytes[SETTLING]))"
    EXCUSED = "count BY_NODE (time() - hpc_node_boot_timestamp_seconds < SECONDS or {} or {})".format(
        " or ".join(
            f'last_over_time({metric}{{{label}=~"{values}"}}[SETTLING])'
            for metric, (label, values) in OUT_OF_SERVICE.items()
        ),
        f"last_over_time({maintenance.NODE}[SETTLING])",
    )

    def over(self, window: int) -> str:
        settling = SETTLING_WINDOWS * window
        text = self.value.replace("BY_NODE", "by (cluster, node)").replace("WINDOW", f"{window}s")
        text = text.replace("SETTLING", f"{settling}s").replace("SECONDS", str(settling))
        # A node that has a reason is out of service, whether that was planned or not.
        return maintenance.expand(text, planned='".+"')


def node_of(labels: Labels) -> Node:
    named = dict(labels)
    return named.get("cluster", ""), named.get("node", "")


def sample_of(time: float, answers: Mapping[Query, Vector]) -> Sample:
    """Work out the signals of the nodes that answered and are in service."""
    answers = {**answers, **_with_jobs_on_their_host(answers)}
    nodes = [labels for labels in answers[Query.MEMORY] if labels not in answers[Query.EXCUSED]]
    columns = {query: np.array([vector.get(node, math.nan) for node in nodes]) for query, vector in answers.items()}
    with np.errstate(all="ignore"):
        signals = _signals(columns)
        values = np.column_stack([signals[name] for name in SIGNALS]).astype(np.float16)
    values[np.isinf(values)] = np.nan
    return Sample(time, [node_of(labels) for labels in nodes], values)


def _signals(got: Mapping[Query, Values]) -> dict[str, Values]:
    has_jobs, is_allocated = ~np.isnan(got[Query.JOB_MEMORY]), got[Query.ALLOCATED] > 0
    has_changed = (got[Query.CHANGED] > 0) | (got[Query.POLLS_OF_JOBS] < got[Query.POLLS])
    # What jobs use is unknown if Slurm has some there that the exporter cannot see.
    steady = np.where(has_changed | (is_allocated & ~has_jobs), np.nan, 1)
    idle = np.where(is_allocated | (got[Query.HAD_JOBS] > 0) | (got[Query.CHANGED_LATELY] > 0), np.nan, 1)
    job_memory, job_cpus = (np.where(has_jobs, got[query], 0) for query in (Query.JOB_MEMORY, Query.JOB_CPUS))
    loaded = np.where(job_cpus >= FULL_LOAD * got[Query.CPUS], steady, np.nan)
    return {
        "memory_outside_jobs": steady * np.maximum(1 - (got[Query.AVAILABLE] + job_memory) / got[Query.MEMORY], 0),
        "cpu_outside_jobs": steady * np.maximum(got[Query.USER_CPUS] - job_cpus, 0) / got[Query.CPUS],
        "idle_load": idle * got[Query.LOAD],
        "idle_io_wait": idle * got[Query.IO_WAIT] / got[Query.CPUS],
        "idle_disk": idle * got[Query.DISK],
        "idle_network": idle * got[Query.TRAFFIC] / 1e6,
        "idle_power": idle * got[Query.POWER],
        "idle_temperature": idle * got[Query.TEMPERATURE],
        "loaded_temperature": loaded * got[Query.TEMPERATURE],
    }


def _with_jobs_on_their_host(answers: Mapping[Query, Vector]) -> dict[Query, Vector]:
    """Slurm may know a host by other names. Where a cluster has one polled host, all the jobs that are seen are its."""
    hosts: dict[str, list[Labels]] = defaultdict(list)
    for labels in answers[Query.MEMORY]:
        hosts[node_of(labels)[0]].append(labels)
    lone = {cluster: labels[0] for cluster, labels in hosts.items() if len(labels) == 1}
    moved: dict[Query, Vector] = {}
    for query in (Query.JOB_MEMORY, Query.JOB_CPUS, Query.POLLS_OF_JOBS, Query.HAD_JOBS) if lone else ():
        parts = defaultdict(list)
        for labels, value in answers[query].items():
            parts[lone.get(node_of(labels)[0], labels)].append(value)
        moved[query] = {host: min(own) if query is Query.POLLS_OF_JOBS else sum(own) for host, own in parts.items()}
    return moved
