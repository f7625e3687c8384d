"""Telling recovery from silence.

A series can vanish because all is well, or because whatever gave it has stopped answering. So each time that an alert
is found, it records the `up` series that its data came through, such as `up`, `hpc_node_up` and `hpc_slurm_up`. When it
is no longer found, it resolves only if their targets still answer, or are gone for good.

Two more kinds are recorded with them: the job's `hpc_job_info`, whose end resolves the alert, and
`forewarn_collector_up` of each collector that was failing already, which therefore holds nothing.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from forewarn_alerting.rules.health import (
    COLLECTOR_UP,
    DCGM,
    EXPORTER,
    NODE,
    SILENT_SHARES,
    TARGET,
    UP,
    Health,
    LabelMap,
)
from forewarn_alerting.rules.inputs import (
    JOB_INFO,
    NODE_UP,
    ORIGINAL,
    SLURM_UP,
    Inputs,
    Kind,
    Relabelling,
    collector_of,
    is_built_in,
    is_gpu_metric,
    is_site_collector,
    is_slurm_metric,
)
from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import QueryError

MAX_MEMBERS = 100
"""For an aggregation over more nodes than this, a sample of them is recorded."""

_SUBJECT = (*NODE, "mountpoint", "source", "gpu", "job_id")

_Collectors = Collection[tuple[str, str]]
"""Pairs of a node and a collector. Slurm's collectors have no node."""


class UpSeries:
    """The `up` series of one rule's alerts, at one evaluation. Raises QueryError if the source cannot tell."""

    def __init__(self, inputs: Inputs, health: Health) -> None:
        self._inputs, self._health = inputs, health
        # Prometheus makes these itself, for every target.
        self._metrics = frozenset(name for name in inputs.metrics if name != UP and not name.startswith("scrape_"))
        self._member_metrics = frozenset().union(*(each.metrics for each in inputs.aggregations)) or self._metrics

    async def behind(self, series: Labels, earlier: Sequence[Labels] | None) -> tuple[Labels, ...]:
        """Return those of a series that has just been found. `earlier` is None if its alert is new."""
        labels = dict(series)
        found = [up for each in await self._with_originals(labels) for up in await self._current(each)]
        if found or earlier:
            found += await self._already_failing(labels, earlier)
        # A range goes on giving a series after its node has fallen silent, and aggregated nodes fall silent one by one.
        for up in set(earlier or ()).difference(found):
            if (NAME, JOB_INFO) in up or await self._is_silent(dict(up), labels, _ignored_collectors(found)):
                found.append(up)
        members = sorted({each for each in found if _is_member(dict(each))}, key=_sampling_order)
        return tuple(sorted(set(found).difference(members[MAX_MEMBERS:])))

    async def all_up(self, alert: Labels, recorded: Sequence[Labels]) -> bool:
        """Tell whether enough of an alert's recorded series are up for its absence to be believed."""
        labels, ups, ignored = dict(alert), list(map(dict, recorded)), _ignored_collectors(recorded)
        if not ups:
            return True
        if "origin" in labels and await self._health.is_origin_silent(labels, self._metrics):
            return False
        members = [each for each in ups if _is_member(each)]
        for up in ups:
            if not _is_member(up) and await self._is_silent(up, labels, ignored):
                return False
        if not members and any(each[NAME] == EXPORTER for each in ups):
            return await self._enough_nodes_answer(labels)
        silent = [member for member in members if await self._is_silent(member, labels, ignored)]
        return not silent or await self._enough_have_recovered(labels, members, silent)

    async def _with_originals(self, series: LabelMap) -> list[LabelMap]:
        """Add the labels that a series had before the rule renamed its node, mount or the like."""
        found = [series]
        for each in self._inputs.relabellings:
            if each.label in (*_SUBJECT, *TARGET):
                with suppress(QueryError):
                    found += [
                        dict(to_labels({**later, each.label: value}))
                        for later in found
                        for value in await self._earlier_values(each, later)
                    ]
        return found

    async def _earlier_values(self, relabelling: Relabelling, series: LabelMap) -> set[str]:
        rows = await self._health.matching(relabelling.query, series) if relabelling.label in series else []
        return {row.labels.get(ORIGINAL, "") for row in rows} - {series.get(relabelling.label)}

    async def _current(self, series: LabelMap) -> list[Labels]:
        health, metrics = self._health, self._metrics
        unknown = [metric for metric in metrics if not is_built_in(metric)]
        servers = {metric: await health.targets_serving(metric, series) for metric in unknown}
        # Only what forewarn serves can hold an alert.
        own = {metric for metric in metrics if servers.get(metric, True) or metric.startswith("forewarn_")}
        if not own:
            return []
        found = [_up_series(UP, row.labels, TARGET) for rows in servers.values() for row in rows if "job" in row.labels]
        if "instance" in series:
            found += [_up_series(UP, row.labels, TARGET) for row in await health.find(UP, series, TARGET)]
        members = [] if all(map(is_slurm_metric, own)) else await self._members(series)
        if await self._needs_slurm(series, own, has_nodes=bool(members)):
            rows = await health.find(SLURM_UP, series, ("cluster",))
            found += [_up_series(SLURM_UP, row.labels, ("cluster", *TARGET)) for row in rows]
        if not (found or members):
            found += [_up_series(UP, row.labels, TARGET) for row in await health.targets_behind(own, series)]
        if "job_id" in series:
            rows = await health.find(JOB_INFO, series, ("cluster", "job_id"))
            found += [_up_series(JOB_INFO, row.labels, ("cluster", "job_id")) for row in rows]
        return found + members

    async def _needs_slurm(self, series: LabelMap, metrics: Collection[str], *, has_nodes: bool) -> bool:
        if not any(map(is_slurm_metric, metrics)):
            # A site's own metric that is about no node comes from one of Slurm's polls.
            return not has_nodes and any(map(_is_site_metric, metrics))
        other = self._inputs.without_slurm
        return not (other and has_nodes and await self._health.matching(other, series))

    async def _members(self, series: LabelMap) -> list[Labels]:
        """Return an `up` series for the series' own node, or for each node, mount or GPU that it aggregates."""
        subjects: list[LabelMap] = []
        with suppress(QueryError):
            subjects = await self._members_now(series)
        reads_gpus = any(map(is_gpu_metric, self._metrics))
        members = []
        for subject in subjects or ([series] if "node" in series else []):
            rows = await self._health.find(DCGM, subject, NODE) if reads_gpus else []
            for row in rows or await self._health.find(NODE_UP, subject, NODE):
                through = _picked(row.labels, (*NODE, *TARGET))
                members.append(to_labels(_picked(subject, _SUBJECT) | through | {NAME: DCGM if rows else NODE_UP}))
        return members

    async def _members_now(self, series: LabelMap) -> list[LabelMap]:
        queries = [each.members for each in self._inputs.aggregations]
        rows = [row for query in queries for row in await self._health.matching(query, series)]
        return [each for row in rows for each in await self._with_originals(row.labels) if "node" in each]

    async def _already_failing(self, series: LabelMap, earlier: Sequence[Labels] | None) -> list[Labels]:
        """Return the collectors that have failed since before the alert began. It cannot need those."""
        found = []
        for place in (_picked(series, ("cluster",)), _picked(series, NODE)):
            failing = await self._health.failing_collectors(place)
            found += [to_labels(place | {NAME: COLLECTOR_UP, "collector": name}) for name in failing]
        return [each for each in found if earlier is None or each in earlier]

    async def _is_silent(self, up: LabelMap, alert: LabelMap, ignored: _Collectors) -> bool:
        health, kind = self._health, up[NAME]
        if kind in (UP, EXPORTER):  # The second is from a store of format 1, which did not say which exporter.
            return await health.is_target_silent(up)
        if kind == SLURM_UP:
            return await self._is_slurm_silent(up, ignored) and not await self._is_exempt(alert)
        is_silent = _is_member(up) and await self._is_member_silent(up, alert, ignored)
        return is_silent and not await self._is_exempt(up)

    async def _is_exempt(self, subject: LabelMap) -> bool:
        """Tell whether Slurm alone exempts the node, as for maintenance. The node's own data is then not needed."""
        queries = self._inputs.slurm_exemptions if "node" in subject else ()
        return any([await self._health.find(query, subject, NODE) for query in queries])

    async def _is_slurm_silent(self, up: LabelMap, ignored: _Collectors) -> bool:
        metrics = {metric for metric in self._metrics if is_slurm_metric(metric) or _is_site_metric(metric)}
        if not metrics:
            return False
        # A rule that reads only an `up` series has its data even when that is 0.
        is_down = metrics != {SLURM_UP} and await self._health.is_slurm_down(up)
        if is_down or await self._health.is_slurm_unreported(up):
            return True
        return await self._has_lost_collector(_picked(up, ("cluster",)), metrics, ignored)

    async def _is_member_silent(self, up: LabelMap, alert: LabelMap, ignored: _Collectors) -> bool:
        health, subject = self._health, _picked(alert, ("check", "mountpoint", "gpu")) | dict(up)
        metrics = {m for m in (self._metrics if "node" in alert else self._member_metrics) if not is_slurm_metric(m)}
        if not metrics:
            return False
        if await (health.is_dcgm_silent(up) if up[NAME] == DCGM else health.is_node_unreported(up)):
            return True
        # A rule that reads only an `up` series has its data even when that is 0.
        if not (metrics := metrics - {NODE_UP, UP, EXPORTER}):
            return False
        if up[NAME] == NODE_UP and await health.is_node_down(subject):
            return True
        is_silent = await health.is_device_silent(subject, metrics) or await health.is_pending(subject, metrics)
        return is_silent or await self._has_lost_collector(subject, metrics, ignored)

    async def _has_lost_collector(self, subject: LabelMap, metrics: Collection[str], ignored: _Collectors) -> bool:
        every = await self._health.failing_collectors(subject)
        failing = {name for name in every if (subject.get("node", ""), name) not in ignored}
        suspects = [metric for metric in metrics if collector_of(metric) in failing]
        if any(map(is_site_collector, failing)):
            # Which metrics a site's own collector gives is not known, and their names may be like forewarn's.
            suspects += filter(_is_site_metric, metrics)
            if not suspects and "node" in subject:
                return not any([await self._health.has_metric(metric, subject) for metric in metrics])
        return not all([await self._health.has_metric(metric, subject) for metric in suspects])

    async def _enough_have_recovered(
        self, alert: LabelMap, members: list[dict[str, str]], silent: list[dict[str, str]]
    ) -> bool:
        """Some members are silent. Tell whether the others are enough, so that one node cannot hold the alert."""
        most_answer = 2 * len(silent) < len(members)
        kind = self._inputs.aggregations[0].kind if self._inputs.aggregations else Kind.PARTS
        if kind is Kind.READINGS:
            return most_answer or bool(await self._members_now(alert))
        if kind is Kind.PARTS:
            return most_answer
        now = {_place(each) for each in await self._members_now(alert)}
        still_in_breach = [_place(member) in now for member in members if member not in silent]
        return bool(still_in_breach) and 2 * sum(still_in_breach) <= len(still_in_breach)

    async def _enough_nodes_answer(self, alert: LabelMap) -> bool:
        """Count all nodes as members, for an alert from a store of format 1, which did not record them."""
        reads_nodes = any(metric != NODE_UP and not is_slurm_metric(metric) for metric in self._member_metrics)
        if not (self._inputs.aggregations and reads_nodes):
            return True
        nodes = await self._health.find(NODE_UP, alert, ("cluster",))
        is_silent = 2 * sum(not node.value for node in nodes) >= len(nodes) > 0
        is_silent |= await self._health.may_omit_nodes(alert)
        is_silent |= "source" in alert and bool(await self._health.matching(SILENT_SHARES, alert))
        return not is_silent or bool(await self._members_now(alert))


async def has_job_ended(alert: Labels, recorded: Sequence[Labels], health: Health) -> bool:
    listed = [each for each in recorded if (NAME, JOB_INFO) in each]
    return bool(recorded) and await health.has_job_ended(dict(listed[0] if listed else alert), was_listed=bool(listed))


def _is_site_metric(metric: str) -> bool:
    return not (is_built_in(metric) or metric.startswith("forewarn_"))


def _is_member(up: LabelMap) -> bool:
    return up[NAME] in (NODE_UP, DCGM)


def _sampling_order(up: Labels) -> int:
    """Return a sort key that has nothing to do with racks, and is the same at every evaluation."""
    return zlib.crc32(ascii(up).encode())


def _up_series(metric: str, labels: LabelMap, names: Iterable[str]) -> Labels:
    return to_labels(_picked(labels, names) | {NAME: metric})


def _ignored_collectors(recorded: Iterable[Labels]) -> _Collectors:
    return {(each.get("node", ""), each["collector"]) for each in map(dict, recorded) if "collector" in each}


def _picked(labels: LabelMap, names: Iterable[str]) -> dict[str, str]:
    return {name: labels[name] for name in names if name in labels}


def _place(member: LabelMap) -> Labels:
    return to_labels(_picked(member, _SUBJECT[1:]))
