"""Querying every job's series, combining them over its nodes, and matching the jobs to the attempts in the store."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.series.columns import SeriesSet, label_keys, positions
from forewarn_alerting.series.source import Source
from forewarn_alerting.series.table import Table
from forewarn_alerting.store.jobs import Attempt, Running
from forewarn_alerting.store.usage import STALLS
from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist

WINDOW_INTERVALS = 4

Key: TypeAlias = tuple[str, ...]
"""A series' cluster, and then the values of some other labels."""


class JobQuery(StrEnum):
    # `rate` would spread a young job's work over the whole window, and so make it look idle.
    CPUS = "deriv(hpc_job_cpu_seconds_total[WINDOW])"
    MEMORY = "hpc_job_memory_bytes"
    MEMORY_LIMIT = "hpc_job_memory_limit_bytes"
    VIRTUAL_MEMORY = "hpc_job_virtual_memory_bytes"
    OPEN_FILES = "hpc_job_open_files"
    PROCESSES = "hpc_job_processes"
    THREADS = "hpc_job_threads"
    IO = "deriv(hpc_job_io_bytes_total[WINDOW])"
    STORING = "deriv(hpc_job_stored_bytes_total[WINDOW])"
    STORED = "hpc_job_stored_bytes_total"
    STALLED = "deriv(hpc_job_pressure_seconds_total[WINDOW])"
    INSTRUCTIONS = "hpc_job_instructions_per_cycle"
    START = "hpc_slurm_job_start_timestamp_seconds"
    NODE_UP = "hpc_node_up"
    NODE_CPUS = "hpc_node_cpus"
    NODE_LOAD = "hpc_node_load1"
    NODE_MEMORY = "hpc_node_memory_bytes"
    NODE_AVAILABLE = "hpc_node_memory_available_bytes"
    NODE_IO_WAIT = 'deriv(hpc_node_cpu_seconds_total{mode="iowait"}[WINDOW])'
    NODE_SWAPPING = "deriv(hpc_node_swapped_pages_total[WINDOW])"
    NODE_SENSORS = "hpc_node_power_watts"
    # The other zones are parts of a package, or overlap with all of them.
    NODE_RAPL = 'deriv(hpc_node_energy_joules_total{zone=~"package[^/]*(/dram)?"}[WINDOW])'
    GPU_HOLDERS = "hpc_gpu_job_info"
    GPU_UTILIZATION = "hpc_gpu_utilization_ratio"
    GPU_MEMORY = "hpc_gpu_memory_used_bytes"
    GPU_POWER = "hpc_gpu_power_watts"

    def over(self, window: int) -> str:
        return self.value.replace("WINDOW", f"{window}s")


def window_of(config: Config) -> int:
    """Return the seconds that rates are taken over: enough to even out polls and scrapes that are out of step."""
    return math.ceil(WINDOW_INTERVALS * max(config.alerter.interval, config.exporter.interval))


@dataclass(frozen=True)
class Reading:
    jobs: list[Key]
    """The cluster and id of each job that a node reports. Each array has a value for each, or NaN."""
    totals: dict[str, Floats]
    """Sums over the nodes that report the job, which may not be all of them."""
    levels: dict[str, Floats]
    starts: Floats
    nodes: dict[Key, list[str]]
    nodes_up: set[Key]

    @cached_property
    def rows(self) -> dict[Key, int]:
        return {job: row for row, job in enumerate(self.jobs)}

    @cached_property
    def clusters(self) -> set[str]:
        return {cluster for cluster, _ in self.jobs}


class _Groups(NamedTuple):
    """Aggregates values by group. `owners` has each value's group."""

    owners: NDArray[np.intp]
    size: int

    @classmethod
    def of(cls, members: Sequence[Key], groups: Sequence[Key]) -> "_Groups":
        """A member's key starts with its group's. Members of no group go to a spare one at the end."""
        rows = {group: row for row, group in enumerate(groups)}
        return cls(np.array([rows.get(member[:2], len(rows)) for member in members], np.intp), len(rows))

    def total(self, values: Floats) -> Floats:
        """A sum with an unknown term, or with none, is unknown."""
        return np.where(self._add(np.ones_like(values)) > 0, self._add(values), np.nan)

    def mean(self, values: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._add(np.nan_to_num(values)) / self._add(1.0 - np.isnan(values))

    def peak(self, values: Floats) -> Floats:
        peaks = np.full(self.size + 1, np.nan)
        np.fmax.at(peaks, self.owners, values)
        return peaks[:-1]

    def _add(self, values: Floats) -> Floats:
        return np.bincount(self.owners, values, self.size + 1)[:-1].astype(np.float64)


class JobReader:
    def __init__(self, source: Source, window: int, at: float) -> None:
        self._source, self._window, self._at = source, window, at

    async def read(self) -> Reading:
        memory, processes = await self._table(JobQuery.MEMORY), await self._table(JobQuery.PROCESSES)
        # Only gauges tell where a job is now. A rate outlives its series by the window.
        places, nodes, by_job = await asyncio.to_thread(_places_in, Table.joined([memory, processes]).series)
        jobs, used = list(nodes), _in_places(memory, places)
        hosts = list(_keys(places, "node"))
        io_wait, load, swapping, power = await self._of_nodes(hosts)
        free = _ratio(
            await self._per_node(JobQuery.NODE_AVAILABLE, hosts), await self._per_node(JobQuery.NODE_MEMORY, hosts)
        )
        gpu_utilization, gpu_memory, gpu_power = await self._of_gpus(jobs)
        read, written = await self._split(JobQuery.IO, places, "direction", "read", "write")
        local, network = await self._split(JobQuery.STORING, places, "storage", "local", "network")
        all_local, all_network = await self._split(JobQuery.STORED, places, "storage", "local", "network")
        terms = {
            "cpus_busy": await self._per_place(JobQuery.CPUS, places),
            "memory_bytes": used,
            "read_bytes_per_second": read,
            "written_bytes_per_second": written,
            "local_bytes_per_second": local,
            "network_bytes_per_second": network,
            "processes": _in_places(processes, places),
            "threads": await self._per_place(JobQuery.THREADS, places),
            "virtual_memory_bytes": await self._per_place(JobQuery.VIRTUAL_MEMORY, places),
            "open_files": await self._per_place(JobQuery.OPEN_FILES, places),
            "node_power_watts": power,
        }
        totals = {name: by_job.total(values) for name, values in terms.items()}
        totals |= {"gpu_memory_bytes": gpu_memory, "gpu_power_watts": gpu_power}
        levels = {
            # The fullest node is the one that gets the job killed.
            "memory_share": by_job.peak(_ratio(used, await self._per_place(JobQuery.MEMORY_LIMIT, places))),
            "io_wait": by_job.mean(io_wait),
            "swapping": by_job.mean(swapping),
            "node_load": by_job.mean(load),
            "node_free_memory": -by_job.peak(-free),
            "gpu_utilization": gpu_utilization,
            "instructions_per_cycle": by_job.mean(await self._per_place(JobQuery.INSTRUCTIONS, places)),
            "network_share": _ratio(by_job.total(all_network), by_job.total(all_local + all_network)),
        }
        stalls = await self._split(JobQuery.STALLED, places, "resource", "io", "memory", "cpu")
        levels |= {name: by_job.mean(np.minimum(shares, 1)) for name, shares in zip(STALLS, stalls, strict=True)}
        nodes_up = {node for node, up in (await self._query(JobQuery.NODE_UP, "node")).items() if up}
        starts = _at(await self._query(JobQuery.START, "job_id"), jobs)
        return Reading(jobs, totals, levels, starts, nodes, nodes_up)

    async def _of_nodes(self, nodes: list[Key]) -> tuple[Floats, Floats, Floats, Floats]:
        """Return I/O wait and load, both for each CPU, swapping and power. A node may be named many times."""
        waiting, load, cpus = [
            await self._per_node(query, nodes)
            for query in (JobQuery.NODE_IO_WAIT, JobQuery.NODE_LOAD, JobQuery.NODE_CPUS)
        ]
        swapping = _by_node(await self._query(JobQuery.NODE_SWAPPING, "node", "direction"))
        rapl = _by_node(await self._query(JobQuery.NODE_RAPL, "node", "zone"))
        # A meter of the whole node includes what its chips report.
        sensors = _by_node(await self._query(JobQuery.NODE_SENSORS, "node", "chip"))
        power = np.fmax(
            _at({node: sum(zones) for node, zones in rapl.items()}, nodes),
            _at({node: max(chips) for node, chips in sensors.items()}, nodes),
        )
        swapped = _at({node: sum(ways) for node, ways in swapping.items()}, nodes)
        return _ratio(waiting, cpus), _ratio(load, cpus), swapped, power

    async def _of_gpus(self, jobs: list[Key]) -> tuple[Floats, Floats, Floats]:
        """Return utilisation, memory and power."""
        held = list(await self._query(JobQuery.GPU_HOLDERS, "job_id", "node", "gpu"))
        by_job, gpus = _Groups.of(held, jobs), [(cluster, node, gpu) for cluster, _, node, gpu in held]
        utilization, memory, power = [
            _at(await self._query(query, "node", "gpu"), gpus)
            for query in (JobQuery.GPU_UTILIZATION, JobQuery.GPU_MEMORY, JobQuery.GPU_POWER)
        ]
        return by_job.mean(utilization), by_job.total(memory), by_job.total(power)

    async def _per_node(self, query: JobQuery, nodes: list[Key]) -> Floats:
        return _at(await self._query(query, "node"), nodes)

    async def _per_place(self, query: JobQuery, places: SeriesSet) -> Floats:
        return _in_places(await self._table(query), places)

    async def _split(self, query: JobQuery, places: SeriesSet, label: str, *kinds: str) -> list[Floats]:
        table = await self._table(query)
        return [_in_places(table.where(table.series.keys([label]) == key), places) for key in label_keys(label, kinds)]

    async def _query(self, query: JobQuery, *names: str) -> dict[Key, float]:
        """Key the answer by cluster and `names` alone, so that a series from two exporters or replicas counts once."""
        table = await self._table(query)
        return dict(zip(_keys(table.series, *names), table.numbers.tolist(), strict=True))

    async def _table(self, query: JobQuery) -> Table:
        table = Table.of(await self._source.instant(query.over(self._window), self._at))
        # A rate under 0 is a counter's reset.
        return Table(table.series, np.where((table.numbers >= 0) & (table.numbers < np.inf), table.numbers, np.nan))


def _keys(series: SeriesSet, *names: str) -> Iterator[Key]:
    # Prometheus renames the exporter's label if it adds its own.
    both = zip(series.texts("exported_cluster"), series.texts("cluster"), strict=True)
    return zip([own or added for own, added in both], *map(series.texts, names), strict=True)


def _places_in(series: SeriesSet) -> tuple[SeriesSet, dict[Key, list[str]], _Groups]:
    """Return a series for each job on each of its nodes, each job's nodes, and which job each of the series is of."""
    rows = {place: row for row, place in enumerate(_keys(series, "job_id", "node"))}
    nodes: dict[Key, list[str]] = defaultdict(list)
    for place in rows:
        nodes[place[:2]].append(place[2])
    return series.take(np.fromiter(rows.values(), np.intp)), nodes, _Groups.of(list(rows), list(nodes))


def _in_places(table: Table, places: SeriesSet) -> Floats:
    names = ("exported_cluster", "cluster", "job_id", "node")
    return np.append(table.numbers, np.nan)[positions(table.series.keys(names), places.keys(names))]


def _at(found: Mapping[Key, float], names: Sequence[Key]) -> Floats:
    return np.array([found.get(name, np.nan) for name in names], np.float64)


def _by_node(found: Mapping[Key, float]) -> dict[Key, list[float]]:
    parts: dict[Key, list[float]] = defaultdict(list)
    for name, value in found.items():
        parts[name[:2]].append(value)
    return parts


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


def match_attempts(
    reading: Reading, running: Sequence[Running], first_sampled: Mapping[Attempt, int]
) -> tuple[list[Running], dict[str, Floats]]:
    """Return the attempts that have series, and for each series an array with those attempts' values."""
    is_shared, starts, jobs, rows = len(reading.clusters) > 1, reading.starts, [], []
    for job in running:
        row = reading.rows.get((job.cluster, str(job.job_id)))
        if row is None:
            # Only one side may name the cluster. Where the source has several, the start tells whose job this is.
            fitting = [
                row
                for cluster in reading.clusters
                if (row := reading.rows.get((cluster, str(job.job_id)))) is not None
                and not (cluster and job.cluster)
                and (not is_shared or starts[row] == job.start)
            ]
            row = fitting[0] if len(fitting) == 1 else None
        # A start after the attempt's first sample is that of a requeue, which the feed has not yet reported.
        # One before it may be this attempt's own: Slurm moves the start once a node has booted.
        if row is not None and not starts[row] > max(job.start, first_sampled.get(job.attempt, np.inf)):
            jobs.append(job)
            rows.append(row)
    is_covered = np.array([_covers_job(reading, row, job) for row, job in zip(rows, jobs, strict=True)], bool)
    values = {name: np.where(is_covered, totals[rows], np.nan) for name, totals in reading.totals.items()}
    values |= {name: levels[rows] for name, levels in reading.levels.items()}
    values["cpu_efficiency"] = values["cpus_busy"] / np.array([job.cpus or np.nan for job in jobs])
    return jobs, values


def _covers_job(reading: Reading, row: int, job: Running) -> bool:
    """Tell whether sums cover the whole job. A node that answers but has no series of it runs none of its steps."""
    name = reading.jobs[row]
    reporting = reading.nodes[name]
    if len(reporting) >= job.node_count:
        return True
    with suppress(BadValueError):
        return all((name[0], node) in reading.nodes_up for node in set(expand_hostlist(job.nodes)) - set(reporting))
    return False
