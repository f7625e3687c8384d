"""Each node's signals, and sampling them. A signal leaves out what jobs use, or is unknown while they could move it."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.rules import maintenance
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Source, Vector
from forewarn_alerting.store.node_samples import Sample, capacity
from forewarn_common.durations import DAY

KIND = "node-anomaly"

Node = tuple[str, str]
"""Its cluster, which may be empty, and its name."""
Values = NDArray[np.floating[Any]]
"""With a column for each metric. NaN is unknown."""

MIN_SAMPLES = 16
"""A node with fewer samples is not trained on."""

OUTAGE_LABELS = {
    "hpc_slurm_node_flag": ("flag", "maintenance|drain|fail|power.*|reboot.*"),
    "hpc_slurm_node_state": ("state", "down|future"),
}
"""By metric: a label, and its values that mean that a node is out of service."""
FELLOWS = "max by (cluster, node, fellows) (hpc_node_fellows_info)"
FULL_LOAD = 0.9
SETTLING_WINDOWS = 5

DEFAULT_STEP = 300.0
SAMPLES_IN_A_DAY = 288
# The answer to one query is parsed on the event loop.
POINTS_AT_ONCE = 25_000


class History(NamedTuple):
    times: NDArray[np.float64]
    values: Values

    def is_known(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.values).all(axis=1))

    def days(self, step: float) -> float:
        """Return for how long something was known."""
        return len(np.unique(self.times[self.is_known()] // step)) * step / DAY

    def where(self, is_kept: NDArray[np.bool_]) -> "History":
        return History(self.times[is_kept], self.values[is_kept])

    def part(self, start: int, end: int | None = None) -> "History":
        return History(self.times[start:end], self.values[start:end])


def histories_of(samples: Sequence[Sample]) -> dict[Node, History]:
    times = np.unique([sample.time for sample in samples])
    rows = {node: row for row, node in enumerate(sorted({node for sample in samples for node in sample.nodes}))}
    values = np.full((len(rows), len(times), samples[0].values.shape[1] if samples else 0), np.nan, np.float16)
    for sample in samples:
        values[[rows[node] for node in sample.nodes], np.searchsorted(times, sample.time)] = sample.values
    return {node: History(times, values[row]) for node, row in rows.items()}


class Signal(NamedTuple):
    description: str
    value_format: str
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


class Input(StrEnum):
    """The queries from which the signals are worked out."""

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
    OUT_OF_SERVICE = "count BY_NODE (time() - hpc_node_boot_timestamp_seconds < SECONDS or {} or {})".format(
        " or ".join(
            f'last_over_time({metric}{{{label}=~"{values}"}}[SETTLING])'
            for metric, (label, values) in OUTAGE_LABELS.items()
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


def sample_of(time: float, answers: Mapping[Input, Vector]) -> Sample:
    """Work out the signals of the nodes that answered and are in service."""
    answers = {**answers, **_with_jobs_on_their_host(answers)}
    nodes = [labels for labels in answers[Input.MEMORY] if labels not in answers[Input.OUT_OF_SERVICE]]
    columns = {query: np.array([vector.get(node, math.nan) for node in nodes]) for query, vector in answers.items()}
    with np.errstate(all="ignore"):
        signals = _signals(columns)
        values = np.column_stack([signals[name] for name in SIGNALS]).astype(np.float16)
    values[np.isinf(values)] = np.nan
    return Sample(time, [node_of(labels) for labels in nodes], values)


def _signals(got: Mapping[Input, Values]) -> dict[str, Values]:
    has_jobs, is_allocated = ~np.isnan(got[Input.JOB_MEMORY]), got[Input.ALLOCATED] > 0
    has_changed = (got[Input.CHANGED] > 0) | (got[Input.POLLS_OF_JOBS] < got[Input.POLLS])
    # What jobs use is unknown if Slurm has some there that the exporter cannot see.
    steady = np.where(has_changed | (is_allocated & ~has_jobs), np.nan, 1)
    idle = np.where(is_allocated | (got[Input.HAD_JOBS] > 0) | (got[Input.CHANGED_LATELY] > 0), np.nan, 1)
    job_memory, job_cpus = (np.where(has_jobs, got[query], 0) for query in (Input.JOB_MEMORY, Input.JOB_CPUS))
    loaded = np.where(job_cpus >= FULL_LOAD * got[Input.CPUS], steady, np.nan)
    return {
        "memory_outside_jobs": steady * np.maximum(1 - (got[Input.AVAILABLE] + job_memory) / got[Input.MEMORY], 0),
        "cpu_outside_jobs": steady * np.maximum(got[Input.USER_CPUS] - job_cpus, 0) / got[Input.CPUS],
        "idle_load": idle * got[Input.LOAD],
        "idle_io_wait": idle * got[Input.IO_WAIT] / got[Input.CPUS],
        "idle_disk": idle * got[Input.DISK],
        "idle_network": idle * got[Input.TRAFFIC] / 1e6,
        "idle_power": idle * got[Input.POWER],
        "idle_temperature": idle * got[Input.TEMPERATURE],
        "loaded_temperature": loaded * got[Input.TEMPERATURE],
    }


def _with_jobs_on_their_host(answers: Mapping[Input, Vector]) -> dict[Input, Vector]:
    """Slurm may know a host by other names. Where a cluster has one polled host, all the jobs that are seen are its."""
    hosts: dict[str, list[Labels]] = defaultdict(list)
    for labels in answers[Input.MEMORY]:
        hosts[node_of(labels)[0]].append(labels)
    lone = {cluster: labels[0] for cluster, labels in hosts.items() if len(labels) == 1}
    moved: dict[Input, Vector] = {}
    for query in (Input.JOB_MEMORY, Input.JOB_CPUS, Input.POLLS_OF_JOBS, Input.HAD_JOBS) if lone else ():
        parts = defaultdict(list)
        for labels, value in answers[query].items():
            parts[lone.get(node_of(labels)[0], labels)].append(value)
        moved[query] = {host: min(own) if query is Input.POLLS_OF_JOBS else sum(own) for host, own in parts.items()}
    return moved


def step_for(span: float, interval: float) -> float:
    """Return the seconds between samples. Less than a day is sampled as finely as a day would be."""
    return max(interval, min(DEFAULT_STEP, span / SAMPLES_IN_A_DAY))


async def sample_now(source: Source, window: int, now: float) -> Sample | None:
    """Sample all nodes, or return None if none answers."""
    answers = {}
    for query in Input:
        answers[query] = await source.instant(query.over(window), now)
        if not answers[Input.MEMORY]:
            return None
    return await asyncio.to_thread(sample_of, now, answers)


async def fellows_now(source: Source, now: float) -> dict[Node, int]:
    """Number the groups of fellows, and return each node's. No group spans clusters."""
    numbers: dict[tuple[str, str], int] = {}
    groups = {}
    for named in map(dict, await source.instant(FELLOWS, now)):
        cluster = named.get("cluster", "")
        groups[cluster, named.get("node", "")] = numbers.setdefault((cluster, named.get("fellows", "")), len(numbers))
    return groups


async def in_service(scores: list[Score], source: Source, window: int, now: float) -> list[Score]:
    out_of_service = await source.instant(Input.OUT_OF_SERVICE.over(window), now) if scores else {}
    return [score for score in scores if score.labels not in out_of_service]


async def samples_before(
    source: Source, window: int, end: float, span: float, step: float
) -> AsyncIterator[list[Sample]]:
    """Go back from `end` a piece at a time, for no more samples than the store would keep."""
    done, nodes = 0, 0
    while (left := min(math.floor(span / step), capacity(nodes)) - done) > 0:
        count = min(left, SAMPLES_IN_A_DAY, max(1, POINTS_AT_ONCE // max(nodes, 1)))
        last = end - (done + 1) * step
        # A quarter of a step more, so that rounding cannot lose the last one.
        times = last - (count - 1) * step, last + step / 4, step
        counts = await source.range(f"count({Input.MEMORY.over(window)})", *times)
        most = int(max((vector[()] for vector in counts.values()), default=0))
        if most > nodes:
            nodes = most
            continue  # With a shorter piece, if need be.
        done += count
        if counts:
            answers: dict[float, dict[Input, Vector]] = defaultdict(lambda: {query: {} for query in Input})
            for query in Input:
                for time, vector in (await source.range(query.over(window), *times)).items():
                    answers[time][query] = vector
            yield [await asyncio.to_thread(sample_of, time, answers[time]) for time in sorted(counts)]
