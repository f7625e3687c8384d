"""The list of built-in collectors, and choosing among them and those that other packages add."""

import logging
import re
from functools import cache
from importlib.metadata import entry_points
from typing import get_args

from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, suggest
from forewarn_exporter.collectors import (
    clock,
    cpu,
    disks,
    edac,
    filesystems,
    gpus,
    infiniband,
    jobs,
    load,
    memory,
    mining,
    network,
    nfs,
    perf,
    pressure,
    rapl,
    sensors,
    slurm_accounting,
    slurm_events,
    slurm_fair_share,
    slurm_licenses,
    slurm_limits,
    slurm_nodes,
    slurm_partition_settings,
    slurm_partitions,
    slurm_queue,
    slurm_reservations,
    slurm_running_jobs,
    slurm_scheduler,
    slurm_visibility,
    strays,
    vpenso,
)
from forewarn_exporter.collectors.base import Collector, Scope

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "forewarn.collectors"

# In the order in which they run. A later one may use what an earlier one found, and a node that is over its
# budget loses the series of the last ones.
BUILT_IN: tuple[type[Collector], ...] = (
    slurm_nodes.SlurmNodesCollector,
    slurm_queue.SlurmQueueCollector,
    slurm_running_jobs.SlurmRunningJobsCollector,
    slurm_partitions.SlurmPartitionsCollector,
    slurm_events.SlurmEventsCollector,
    slurm_scheduler.SlurmSchedulerCollector,
    vpenso.VpensoCollector,
    slurm_accounting.SlurmAccountingCollector,
    slurm_partition_settings.SlurmPartitionSettingsCollector,
    slurm_reservations.SlurmReservationsCollector,
    slurm_licenses.SlurmLicensesCollector,
    slurm_fair_share.SlurmFairShareCollector,
    slurm_limits.SlurmLimitsCollector,
    slurm_visibility.SlurmVisibilityCollector,
    cpu.CpuCollector,
    load.LoadCollector,
    memory.MemoryCollector,
    pressure.PressureCollector,
    clock.ClockCollector,
    edac.EdacCollector,
    jobs.JobsCollector,
    strays.StraysCollector,
    perf.PerfCollector,
    gpus.GpusCollector,
    mining.MiningCollector,
    sensors.SensorsCollector,
    rapl.RaplCollector,
    infiniband.InfinibandCollector,
    network.NetworkCollector,
    filesystems.FilesystemsCollector,
    nfs.NfsCollector,
    disks.DisksCollector,
)

# Counters in /proc/stat, /proc/vmstat and memory.stat that none of the above reads. They are half of a poll's bytes.
UNREAD_LINES = "^(total_)?(intr|softirq|(nr_|pg|thp_|numa_|compact_|workingset_)[a-z0-9_]*)( [0-9]+)+$"


def chosen_collectors(config: Config) -> list[type[Collector]]:
    available, switches = _available(), config.exporter.collectors
    if unknown := [name for name in switches if name not in available]:
        raise InputError(
            *(
                config.problem(
                    ("exporter", "collectors", name), f"there is no collector `{name}`", suggest(name, available)
                )
                for name in unknown
            )
        )
    return [kind for name, kind in available.items() if switches.get(name, kind.on_by_default)]


@cache
def _available() -> dict[str, type[Collector]]:
    kinds = {kind.name: kind for kind in BUILT_IN}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            kind = entry.load()
            if not issubclass(kind, Collector) or kind.__abstractmethods__ or kind.scope not in get_args(Scope):
                raise TypeError("it is not a Collector with `request`, `collect` and a known `scope`")
            if kind.name in kinds or not re.fullmatch(r"\w+", kind.name):
                raise ValueError(f"its name `{kind.name}` is taken, or is not one word")
        except (Exception, SystemExit) as error:  # Another package's import can fail in any way.
            log.warning("Ignoring the collector %s: %s", entry.value, error)
        else:
            kinds[kind.name] = kind
    return kinds
