"""Telling recovery from silence.

A series can vanish because all is well, or because whatever gave it has stopped answering. So each time that an alert
is found, it notes what its data came through: its witnesses. When it is no longer found, it is over only if they still
answer, or are gone for good. A witness is a set of labels, and its name says what kind of thing it is.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from forewarn_alerting.rules.health import COLLECTOR_UP, DCGM, EXPORTER, NODE, TARGET, UNSEEN_SHARES, UP, Health, Named
from forewarn_alerting.rules.inputs import (
    JOB_INFO,
    NODE_UP,
    SLURM_UP,
    Inputs,
    Kind,
    collector_of,
    is_built_in,
    is_site_collector,
    is_slurms,
)
from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import QueryError

MAX_MEMBERS = 100
"""Of a total over more nodes, a sample stands for all."""

_SUBJECT = (*NODE, "mountpoint", "source", "gpu", "job_id")


class Witnesses:
    """For one rule at one evaluation. Both methods raise QueryError if the source cannot tell."""

    def __init__(self, inputs: Inputs, health: Health) -> None:
        self._inputs, self._health = inputs, health
        # Prometheus makes these itself, for every target.
        self._metrics = frozenset(name for name in inputs.metrics if name != UP and not name.startswith("scrape_"))
        self._of_members = frozenset().union(*(total.metrics for total in inputs.totals)) or self._metrics

    async def note(self, series: Labels, earlier: Sequence[Labels] | None) -> tuple[Labels, ...]:
        """Name the witnesses of a series that has just been found. `earlier` is None if its alert is new."""
        labels = dict(series)
        noted = await self._behind(labels)
        if noted or earlier:
            noted += await self._excused(labels, earlier)
        # A range goes on giving a series after its node has fallen silent, and a total's nodes fall silent one by one.
        for witness in set(earlier or ()).difference(noted):
            if (NAME, JOB_INFO) in witness or await self._is_silent(dict(witness), labels, _excuses(noted)):
                noted.append(witness)
        members = sorted({each for each in noted if _is_member(dict(each))}, key=_scattered)
        return tuple(sorted(set(noted).difference(members[MAX_MEMBERS:])))

    async def vouch(self, alert: Labels, witnesses: Sequence[Labels]) -> bool:
        """Tell whether the absence of the alert with these labels can be believed."""
        labels, named, excuses = dict(alert), list(map(dict, witnesses)), _excuses(witnesses)
        if not named:
            return True
        listed = [each for each in named if each[NAME] == JOB_INFO]
        if await self._health.has_job_ended(listed[0] if listed else labels, was_listed=bool(listed)):
            return True
        members = [each for each in named if _is_member(each)]
        for witness in named:
            if not _is_member(witness) and await self._is_silent(witness, labels, excuses):
                return False
        if not members and any(each[NAME] == EXPORTER for each in named):
            return await self._is_total_over_without_members(labels)
        silent = [member for member in members if await self._is_silent(member, labels, excuses)]
        return not silent or await self._is_total_over(labels, members, silent)

    async def _behind(self, series: Named) -> list[Labels]:
        health, metrics = self._health, self._metrics
        unknown = [metric for metric in metrics if not is_built_in(metric)]
        servers = {metric: await health.serving(metric, series) for metric in unknown}
        own = {metric for metric in metrics if servers.get(metric, True) or metric.startswith("forewarn_")}
        if not own:
            return []
        noted = [_witness(UP, row.labels, TARGET) for rows in servers.values() for row in rows if "job" in row.labels]
        if "instance" in series:
            noted += [_witness(UP, row.labels, TARGET) for row in await health.find(UP, series, TARGET)]
        members = [] if all(map(is_slurms, own)) else await self._members(series)
        if await self._needs_slurm(series, own, has_nodes=bool(members)):
            rows = await health.find(SLURM_UP, series, ("cluster",))
            noted += [_witness(SLURM_UP, row.labels, ("cluster", *TARGET)) for row in rows]
        if not (noted or members):
            noted += [_witness(UP, row.labels, TARGET) for row in await health.targets_behind(own, series)]
        if "job_id" in series:
            rows = await health.find(JOB_INFO, series, ("cluster", "job_id"))
            noted += [_witness(JOB_INFO, row.labels, ("cluster", "job_id")) for row in rows]
        return noted + members

    async def _needs_slurm(self, series: Named, metrics: Collection[str], *, has_nodes: bool) -> bool:
        if not any(map(is_slurms, metrics)):
            # A site's own metric that is about no node comes from one of Slurm's polls.
            return not has_nodes and any(map(_is_sites, metrics))
        other = self._inputs.without_slurm
        return not (other and has_nodes and await self._health.matching(other, series))

    async def _members(self, series: Named) -> list[Labels]:
        """Give a witness for the series' own node, or for each node, mount or GPU that goes into its total."""
        subjects: list[Named] = []
        with suppress(QueryError):
            subjects = await self._members_now(series)
        reads_gpus = "gpus" in map(collector_of, self._metrics)
        members = []
        for subject in subjects or ([series] if "node" in series else []):
            rows = await self._health.find(DCGM, subject, NODE) if reads_gpus else []
            for row in rows or await self._health.find(NODE_UP, subject, NODE):
                through = _picked(row.labels, (*NODE, *TARGET))
                members.append(to_labels(_picked(subject, _SUBJECT) | through | {NAME: DCGM if rows else NODE_UP}))
        return members

    async def _members_now(self, series: Named) -> list[Named]:
        rows = [row for total in self._inputs.totals for row in await self._health.matching(total.members, series)]
        return [row.labels for row in rows if "node" in row.labels]

    async def _excused(self, series: Named, earlier: Sequence[Labels] | None) -> list[Labels]:
        """A collector that has failed since before the alert began is not one that it needs."""
        noted = []
        for place in (_picked(series, ("cluster",)), _picked(series, NODE)):
            failing = await self._health.failing_collectors(place)
            noted += [to_labels(place | {NAME: COLLECTOR_UP, "collector": name}) for name in failing]
        return [each for each in noted if earlier is None or each in earlier]

    async def _is_silent(self, witness: Named, alert: Named, excuses: Collection[tuple[str, str]]) -> bool:
        health, kind = self._health, witness[NAME]
        if kind in (UP, EXPORTER):  # The second is from a store of format 1, which did not say which exporter.
            return await health.is_away(witness)
        if kind == SLURM_UP:
            return await self._is_slurm_silent(witness, excuses) and not await self._is_taken_out(alert)
        is_silent = _is_member(witness) and await self._is_member_silent(witness, alert, excuses)
        return is_silent and not await self._is_taken_out(witness)

    async def _is_taken_out(self, subject: Named) -> bool:
        """Slurm's word that a node is under maintenance makes the condition false, whatever the node would say."""
        queries = self._inputs.excused if "node" in subject else ()
        return any([await self._health.find(query, subject, NODE) for query in queries])

    async def _is_slurm_silent(self, witness: Named, excuses: Collection[tuple[str, str]]) -> bool:
        metrics = {metric for metric in self._metrics if is_slurms(metric) or _is_sites(metric)}
        if not metrics:
            return False
        # A rule about an `up` has seen its 0 for itself.
        is_down = metrics != {SLURM_UP} and await self._health.is_slurm_down(witness)
        if is_down or await self._health.is_slurm_away(witness):
            return True
        return await self._has_lost_collector(_picked(witness, ("cluster",)), metrics, excuses)

    async def _is_member_silent(self, witness: Named, alert: Named, excuses: Collection[tuple[str, str]]) -> bool:
        health, subject = self._health, _picked(alert, ("mountpoint", "gpu")) | dict(witness)
        metrics = {m for m in (self._metrics if "node" in alert else self._of_members) if not is_slurms(m)}
        if not metrics:
            return False
        if await (health.is_dcgm_away(witness) if witness[NAME] == DCGM else health.is_node_away(witness)):
            return True
        # A rule about an `up` has seen its 0 for itself.
        if not (metrics := metrics - {NODE_UP, UP, EXPORTER}):
            return False
        if witness[NAME] == NODE_UP and await health.is_node_down(subject):
            return True
        is_silent = await health.is_device_silent(subject, metrics)
        return is_silent or await self._has_lost_collector(subject, metrics, excuses)

    async def _has_lost_collector(
        self, subject: Named, metrics: Collection[str], excuses: Collection[tuple[str, str]]
    ) -> bool:
        every = await self._health.failing_collectors(subject)
        failing = {name for name in every if (subject.get("node", ""), name) not in excuses}
        suspects = [metric for metric in metrics if collector_of(metric) in failing]
        if any(map(is_site_collector, failing)):
            # Which metrics a site's own collector gives is not known, and their names may be like forewarn's.
            suspects += filter(_is_sites, metrics)
            if not suspects and "node" in subject:
                return not any([await self._health.gives(metric, subject) for metric in metrics])
        return not all([await self._health.gives(metric, subject) for metric in suspects])

    async def _is_total_over(self, alert: Named, members: list[dict[str, str]], silent: list[dict[str, str]]) -> bool:
        """Some members are silent. Tell whether the others are enough, so that no one node can hold a total."""
        is_mostly_heard = 2 * len(silent) < len(members)
        if self._is(Kind.READINGS):
            return is_mostly_heard or bool(await self._members_now(alert))
        if not self._is(Kind.BREACHES):
            return is_mostly_heard
        now = {_place(each) for each in await self._members_now(alert)}
        heard = [_place(member) in now for member in members if member not in silent]
        return bool(heard) and 2 * sum(heard) <= len(heard)

    async def _is_total_over_without_members(self, alert: Named) -> bool:
        """A store of format 1 does not say which nodes went into a total, so all of them may have."""
        if not self._inputs.totals or self._of_members <= {NODE_UP, *filter(is_slurms, self._of_members)}:
            return True
        nodes = await self._health.find(NODE_UP, alert, ("cluster",))
        is_silent = 2 * sum(not node.value for node in nodes) >= len(nodes) > 0
        is_silent |= await self._health.is_unsure_of_nodes(alert)
        is_silent |= "source" in alert and bool(await self._health.matching(UNSEEN_SHARES, alert))
        return not is_silent or bool(await self._members_now(alert))

    def _is(self, kind: Kind) -> bool:
        return any(total.kind is kind for total in self._inputs.totals[:1])


def _is_sites(metric: str) -> bool:
    return not (is_built_in(metric) or metric.startswith("forewarn_"))


def _is_member(witness: Named) -> bool:
    return witness[NAME] in (NODE_UP, DCGM)


def _scattered(witness: Labels) -> int:
    """An order that has nothing to do with racks, and is the same at every evaluation."""
    return zlib.crc32(ascii(witness).encode())


def _witness(kind: str, labels: Named, names: Iterable[str]) -> Labels:
    return to_labels(_picked(labels, names) | {NAME: kind})


def _excuses(witnesses: Iterable[Labels]) -> set[tuple[str, str]]:
    return {(each.get("node", ""), each["collector"]) for each in map(dict, witnesses) if "collector" in each}


def _picked(labels: Named, names: Iterable[str]) -> dict[str, str]:
    return {name: labels[name] for name in names if name in labels}


def _place(member: Named) -> Labels:
    return to_labels(_picked(member, _SUBJECT[1:]))
