"""Which exporters, nodes, collectors, mounts and GPUs answer at one evaluation, and which are gone for good."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.inputs import JOB_INFO, NODE_UP, SLURM_UP, collector_of, is_built_in, is_gpu_metric
from forewarn_alerting.series.columns import label_keys
from forewarn_alerting.series.expressions import quoted
from forewarn_alerting.series.labels import Labels, only
from forewarn_alerting.series.narrowing import SUBJECTS, Narrower, can_narrow
from forewarn_alerting.series.source import Partial, QueryError, Source
from forewarn_alerting.series.table import Table
from forewarn_common.problems import BadValueError

UP = "up"
GPU_UP = "hpc_gpu_up"
COLLECTOR_UP = "forewarn_collector_up"
_PENDING = "forewarn_collector_pending"
EXPORTER = "forewarn_exporter_info"
DCGM = "instance:hpc_gpu:name"
"""The DCGM mapping records this for each DCGM exporter that answers."""
# A log that may not be read is no failure, but says as little.
_HIDDEN_LOG = 'label_join(forewarn_hidden_data_info{data="kernel_log"}, "collector", "", "data")'
_FAILING, _FAILING_OF_SLURM = f"({COLLECTOR_UP} == 0 or {_HIDDEN_LOG})", f'{COLLECTOR_UP}{{node=""}} == 0'
SILENT_MOUNTS = "hpc_filesystem_hung == 1 or hpc_filesystem_unreadable == 1"
SILENT_SHARES = f"hpc_filesystem_shared_info and ignoring (source) ({SILENT_MOUNTS})"
_FOREWARN = f"{EXPORTER} or forewarn_alerter_info"
_UNPOLLED = "forewarn_unpolled_targets"
_MAY_OMIT_NODES = f'{_UNPOLLED}{{scope=~"node|slurm"}} or {SLURM_UP} == 0 or forewarn_inventory_up == 0'
_STORAGE_UP = "forewarn_storage_up"
_UNKNOWN_USAGE = 'hpc_quota_limit unless hpc_quota_used or hpc_lustre_target_state{state="unreachable"}'
# Lustre's file systems are known only from nodes that have answered.
_MAY_OMIT_STORAGE = f'{_UNPOLLED}{{scope="storage"}} or {_MAY_OMIT_NODES} or max by (cluster) ({NODE_UP}) == 0'
_SLURM_UNPOLLED = f'{_UNPOLLED}{{scope=~"slurm.*"}}'
_MAY_HIDE_JOBS = (
    f'forewarn_hidden_data_info{{data="slurm_jobs"}} or {COLLECTOR_UP}{{collector="slurm_visibility"}} == 0'
    f" or {_SLURM_UNPOLLED}"
)
_LISTS_ALL_JOBS = f'{COLLECTOR_UP}{{collector="slurm_running_jobs"}} == 1 unless on (cluster) ({_MAY_HIDE_JOBS})'
_WARMING_UP = "count(up) unless count(up offset 2m)"
SILENCE_QUERIES = (
    *(UP, EXPORTER, NODE_UP, SLURM_UP, GPU_UP, DCGM, SILENT_MOUNTS, SILENT_SHARES),
    *(_FAILING, _FAILING_OF_SLURM, _FOREWARN, _MAY_OMIT_NODES, _SLURM_UNPOLLED, _PENDING),
)
"""These are also asked of the past, for rules that read it."""
QUERIES = (*SILENCE_QUERIES, _STORAGE_UP, _UNKNOWN_USAGE, _MAY_OMIT_STORAGE, JOB_INFO, _LISTS_ALL_JOBS)

TARGET = ("job", "instance")
NODE = ("cluster", "node")
# These metrics are missing or frozen while a mount does not answer.
_MEASURED_ON_MOUNTS = (
    *("hpc_filesystem_size_", "hpc_filesystem_available_", "hpc_filesystem_inodes"),
    *("hpc_filesystem_unreadable", "hpc_node_nfs_"),
)

LabelMap = Mapping[str, str]
_Batch = frozenset[Labels]
"""The jobs or nodes that one query asks about."""
_ALL: _Batch = frozenset()


class Row(NamedTuple):
    labels: LabelMap
    value: float


class Health:
    """Answers from cached queries, each run when first needed. Raises QueryError if the source cannot tell."""

    def __init__(self, source: Source, at: float, exporters: int, narrower: Narrower | None = None) -> None:
        """`exporters` is how many the config names."""
        self._source, self._at, self._exporters, self._narrower = source, at, exporters, narrower
        self._batches: dict[tuple[str, str], _Batch] = {}
        self._locks: dict[tuple[str, _Batch], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._answers: dict[tuple[str, _Batch], list[Row] | str] = {}
        self._indexes: dict[tuple[str, _Batch, tuple[str, ...]], dict[tuple[str, ...], list[Row]]] = {}
        self._label_names: dict[tuple[str, _Batch], set[str]] = {}
        self._by_target: dict[str, dict[tuple[str, ...], float]] = {}

    def expect(self, subjects: Collection[Labels]) -> None:
        """Say whose jobs and nodes will be asked about, so that the source need not read all the others."""
        for label in SUBJECTS:
            new = {pair for labels in subjects for pair in only(labels, (label,))} - self._batches.keys()
            self._batches |= dict.fromkeys(new, frozenset((pair,) for pair in new))

    async def check_source(self) -> None:
        """Fail as any query would while the source is down."""
        await self._rows("vector(0)")

    async def find(self, query: str, like: LabelMap, names: Collection[str] = ()) -> list[Row]:
        """Return the series that agree with `like` on those of the labels `names` that it has."""
        shared = tuple(name for name in names if like.get(name))
        batch = self._batch_for(query, like, shared)
        if (query, batch, shared) not in self._indexes:
            index = defaultdict(list)
            for row in await self._rows(query, batch):
                index[tuple(row.labels.get(name, "") for name in shared)].append(row)
            self._indexes[query, batch, shared] = index
        return self._indexes[query, batch, shared].get(tuple(like[name] for name in shared), [])

    async def matching(self, query: str, like: LabelMap) -> list[Row]:
        """Return the series that agree with `like` on every label that the two have in common."""
        batch = self._batch_for(query, like, like)
        if (query, batch) not in self._label_names:
            # If the batch has no series, that may be because none has its label.
            rows = await self._rows(query, batch) or await self._rows(query)
            self._label_names[query, batch] = {name for row in rows for name in row.labels} - {"__name__"}
        return await self.find(query, like, sorted(self._label_names[query, batch]))

    async def targets_serving(self, metric: str, like: LabelMap) -> list[Row]:
        """Return the targets among forewarn's own processes that serve a metric."""
        series = _selector(metric)
        # Recorded series, and those of a rule test, name no target. They count if they are about a polled node.
        ours = f"{series} and on (job, instance) ({_FOREWARN}) or {series} and on (job, instance, node) {NODE_UP}"
        return await self.matching(f"count by (cluster, job, instance) ({ours})", like)

    async def targets_behind(self, metrics: Collection[str], like: LabelMap) -> list[Row]:
        """Return the exporters that these of forewarn's metrics can have come from."""
        if not (named := sorted(filter(is_built_in, metrics))):
            return []
        scraped = f"{UP} and on (job, instance) ({' or '.join(map(_selector, named))})"
        return await self.find(EXPORTER, like, ("cluster",)) or await self.matching(scraped, like)

    async def is_warming_up(self) -> bool:
        """Tell whether Prometheus has just started after a long stop, and may not have scraped everything yet."""
        return bool(await self.find(_WARMING_UP, {}))

    async def is_target_silent(self, target: LabelMap) -> bool:
        """Tell whether a scrape target is silent, and has neither come back nor been replaced or retired."""
        address = _address(target)
        if address in await self._targets(_FOREWARN):
            return False
        if address in (ups := await self._targets(UP)):
            return not ups[address]
        # It has left the targets, as a pod does while it restarts.
        is_any_down = not all(row.value for row in await self.find(UP, {"job": "forewarn"}, ("job",)))
        return is_any_down or len(await self._targets(EXPORTER)) < self._exporters

    async def is_slurm_unreported(self, up: LabelMap) -> bool:
        """Tell whether Slurm has no `hpc_slurm_up`, not even 0, though it is still meant to be polled."""
        if await self.find(_SLURM_UNPOLLED, up, ("cluster",)):
            return True
        return not await self.find(SLURM_UP, up, ("cluster",)) and await self.is_target_silent(up)

    async def is_slurm_down(self, up: LabelMap) -> bool:
        rows = await self.find(SLURM_UP, up, ("cluster",))
        return not all(row.value for row in rows)

    async def is_node_unreported(self, up: LabelMap) -> bool:
        """Tell whether a node has no `hpc_node_up`, not even 0, though it is still meant to be polled."""
        if await self.find(NODE_UP, up, NODE):
            return False
        if await self.may_omit_nodes(up):
            return True
        if "instance" not in up and await self.find(NODE_UP, up, ("cluster",)):
            return False  # It was recorded from node_exporter, and Prometheus goes on with the others.
        return await self.is_target_silent(up)

    async def may_omit_nodes(self, up: LabelMap) -> bool:
        """Tell whether an exporter may leave a node out only because it has not yet discovered or polled it."""
        return bool(await self.find(_MAY_OMIT_NODES, up, ("cluster",)))

    async def is_node_down(self, subject: LabelMap) -> bool:
        rows = await self.find(NODE_UP, subject, NODE)
        return bool(rows) and not any(row.value for row in rows)

    async def is_dcgm_silent(self, up: LabelMap) -> bool:
        return not await self.find(DCGM, up, NODE) and bool(await self.find(UP, up, TARGET))

    async def is_device_silent(self, subject: LabelMap, metrics: Collection[str]) -> bool:
        if "gpu" in subject and any(is_gpu_metric(metric) and metric != GPU_UP for metric in metrics):
            return not all(row.value for row in await self.find(GPU_UP, subject, (*NODE, "gpu")))
        if any(metric.startswith(_MEASURED_ON_MOUNTS) for metric in metrics):
            for name, query in (("mountpoint", SILENT_MOUNTS), ("source", SILENT_SHARES)):
                if name in subject:
                    return bool(await self.find(query, subject, (*NODE, name)))
        return False

    async def is_pending(self, subject: LabelMap, metrics: Collection[str]) -> bool:
        """Tell whether the collector of one of the metrics, or the subject's check, has no result yet."""
        rows = await self.find(_PENDING, subject, (*NODE, "check"))
        return any(row.labels.get("collector", "") in map(collector_of, metrics) for row in rows)

    async def is_origin_silent(self, alert: LabelMap, metrics: Collection[str]) -> bool:
        """Tell whether the quota or Lustre file system that an alert is about cannot be read, on any node."""
        subject = ("cluster", "origin", "kind", "name", "filesystem")
        is_measured = any(collector_of(metric) in ("quotas", "lustre") for metric in metrics)
        if not (is_measured or _STORAGE_UP in metrics):
            return False
        if is_measured:
            for row in await self.find(_UNKNOWN_USAGE, alert, subject):
                if "resource" not in row.labels or row.labels["resource"] == alert.get("resource"):
                    return True
        if not (ups := await self.find(_STORAGE_UP, alert, subject[:2])):
            return bool(await self.find(_MAY_OMIT_STORAGE, alert, ("cluster",)))
        if any(row.value for row in ups):
            return False
        # A report may have failed only in part.
        return not all([await self.matching(_selector(metric), alert) for metric in metrics])

    async def failing_collectors(self, subject: LabelMap) -> set[str]:
        """Return the failing collectors of the subject's node, or Slurm's if it has no node."""
        rows = await self.find(_FAILING if "node" in subject else _FAILING_OF_SLURM, subject, NODE)
        return {row.labels.get("collector", "") for row in rows}

    async def has_metric(self, metric: str, subject: LabelMap) -> bool:
        """Tell whether a metric is there for a subject whose collectors fail. One may fail only in part."""
        query = f"count by (cluster, node, gpu) ({_selector(metric)} and on (cluster, node) {_FAILING})"
        return bool(await self.matching(query, subject))

    async def has_job_ended(self, subject: LabelMap, *, was_listed: bool) -> bool:
        if "job_id" not in subject or await self.find(JOB_INFO, subject, ("cluster", "job_id")):
            return False
        if not was_listed:
            return bool(await self.find(_LISTS_ALL_JOBS, subject, ("cluster",)))
        slurm = {"cluster": subject.get("cluster", "")}
        is_up = any(row.value for row in await self.find(SLURM_UP, slurm, ("cluster",)))
        return is_up and collector_of(JOB_INFO) not in await self.failing_collectors(slurm)

    async def _targets(self, query: str) -> dict[tuple[str, ...], float]:
        if query not in self._by_target:
            self._by_target[query] = {_address(row.labels): row.value for row in await self._rows(query)}
        return self._by_target[query]

    def _batch_for(self, query: str, like: LabelMap, names: Collection[str]) -> _Batch:
        batches = (
            self._batches.get((label, like[label])) for label in SUBJECTS if label in names and can_narrow(query, label)
        )
        return next(filter(None, batches), _ALL) if self._batches else _ALL

    async def _rows(self, query: str, batch: _Batch = _ALL) -> list[Row]:
        async with self._locks[query, batch]:
            if (query, batch) not in self._answers:
                try:
                    if self._narrower and batch:
                        vector = await self._narrower.instant(self._source, query, self._at, batch)
                    else:
                        vector = await self._source.instant(query, self._at)
                    if isinstance(vector, Table) and batch:  # The labels of 50,000 jobs take long to spell out.
                        vector = _only_of(batch, vector)
                    rows = [Row(dict(labels), value) for labels, value in vector.items()]
                    self._answers[query, batch] = vector.warning if isinstance(vector, Partial) else rows
                except (QueryError, BadValueError) as error:
                    self._answers[query, batch] = str(error)
        if isinstance(answer := self._answers[query, batch], str):
            raise QueryError(answer)
        return answer


def _only_of(batch: _Batch, table: Table) -> Table:
    labels, texts = zip(*(pair for (pair,) in batch), strict=True)
    return table.where(np.isin(table.series.keys(labels[:1]), label_keys(labels[0], texts)))


def _address(labels: LabelMap) -> tuple[str, ...]:
    return tuple(labels.get(name, "") for name in TARGET)


def _selector(metric: str) -> str:
    if "{" in metric:  # It stands for a selector with no name.
        return metric[metric.index("{") :]
    return metric if metric.isascii() and metric.replace(":", "_").isidentifier() else f"{{__name__={quoted(metric)}}}"
