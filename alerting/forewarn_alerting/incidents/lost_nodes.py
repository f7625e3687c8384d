"""The signs of lost nodes: Slurm's outages, NodeDown, and the jobs that Slurm ended because a node failed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from forewarn_alerting.incidents.breakdowns import TOUCHING, end_of
from forewarn_alerting.incidents.failures import Failures, ended_at
from forewarn_alerting.incidents.incident import Victim
from forewarn_alerting.incidents.signs import WENT_DOWN, Claim, Meaning, Sign
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import Store
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import LOST, Job

_NOTICED = 300
"""How far a job's end may lie from the time at which its node was seen to be down."""
_SAME_MOMENT = 60
_DYING = 600
"""By default, Slurm waits for five minutes and more before it gives up on a node."""
_DRAINED_BEFORE = 900

_LOST, _NOT_BOOTED = Meaning("nodes_lost", WENT_DOWN), Meaning("nodes_lost", "{nodes} failed to boot")


def is_down(outage: Outage) -> bool:
    return "down" in outage.state.split("+")


class Outages:
    """The unplanned ones of a period, by node. One that began earlier comes with those that led up to it."""

    def __init__(self, store: Store, cluster: str, since: float, until: float, planned_reasons: str | None) -> None:
        self.by_node: dict[str, list[Outage]] = defaultdict(list)
        self._planned: dict[str, list[Outage]] = defaultdict(list)
        for outage in (each for each in store.outages.between(since, until) if each.cluster == cluster):
            (self._planned if outage.is_planned(planned_reasons) else self.by_node)[outage.node].append(outage)
        for node, outages in self.by_node.items():
            if (reach := outages[0].start) > since:
                continue
            earlier = (each for each in store.outages.between(until=until, node=node) if end_of(each) < since)
            for each in sorted(earlier, key=end_of, reverse=True):
                if each.cluster == cluster and end_of(each) + TOUCHING >= reach:
                    if each.is_planned(planned_reasons):
                        self._planned[node].append(each)
                    else:
                        outages.append(each)
                        reach = min(reach, each.start)
            outages.sort(key=lambda each: each.start)

    def on(self, node: str, first: float, last: float) -> list[Outage]:
        return [each for each in self.by_node.get(node, ()) if each.start <= last and end_of(each) >= first]

    def in_maintenance(self, node: str, time: float, seen_within: float = 0) -> bool:
        return any(each.start - seen_within <= time < end_of(each) - TOUCHING for each in self._planned.get(node, ()))


def lost_node_signs(outages: Outages, alerts: Iterable[Sign], failures: Failures) -> list[Sign]:
    """Return them with their victims. `alerts` are the signs from NodeDown, which count where outages are lacking."""
    signs = [sign for each in outages.by_node.values() for sign in _down_signs(each, outages)]
    signs += [
        sign for sign in alerts if not any(map(is_down, outages.on(sign.node, sign.start - _NOTICED, sign.known_at)))
    ]
    for sign in signs:
        _find_victims(sign, failures, _NOTICED)
    hit = failures.by_their_nodes()
    signs += _job_signs(hit, outages, failures)
    claimed = {claim.victim.job.key for sign in signs for claim in sign.claims}
    for job in hit:
        end = ended_at(job)
        if job.key not in claimed and not _ended_for_maintenance(job, outages):
            signs.append(Sign(_LOST, "", end, end, end, claims=[Claim(Victim(job, end), "lost")]))
    return signs


def _down_signs(own: Sequence[Outage], outages: Outages) -> Iterator[Sign]:
    """A node that had long been drained is usually taken down to be repaired. That counts only if it ends a job."""
    reach, drained_at = -math.inf, math.inf
    for outage in own:
        if outage.start > reach + TOUCHING:
            drained_at = math.inf if is_down(outage) else outage.start
        reach = max(reach, end_of(outage))
        if is_down(outage) and not outages.in_maintenance(outage.node, outage.start):
            meaning, start = _LOST._replace(is_sure=outage.start <= drained_at + _DRAINED_BEFORE), outage.start
            yield Sign(meaning, outage.node, start, end_of(outage), start, detail=outage.reason, outage=outage)


def _ended_for_maintenance(job: Job, outages: Outages) -> bool:
    nodes = hosts_in(job.failed_node or job.nodes)
    return any(outages.in_maintenance(node, ended_at(job), _SAME_MOMENT) for node in nodes)


def _job_signs(jobs: Iterable[Job], outages: Outages, failures: Failures) -> Iterator[Sign]:
    latest: dict[str, float] = {}
    for job in jobs:
        end, nodes = ended_at(job), hosts_in(job.failed_node or job.nodes)
        if len(nodes) != 1 or end <= latest.get(nodes[0], 0) + _SAME_MOMENT or _ended_for_maintenance(job, outages):
            continue
        latest[nodes[0]] = end
        sign = Sign(_NOT_BOOTED if job.state == "BOOT_FAIL" else _LOST, nodes[0], end, end, end)
        _find_victims(sign, failures, _SAME_MOMENT)
        yield sign


def _find_victims(sign: Sign, failures: Failures, leeway: float) -> None:
    for job in failures.around(sign.node, sign.start - _DYING, sign.start + leeway):
        end, was_running = ended_at(job), job.start is not None and job.start <= sign.start
        is_this_node = end >= sign.start - leeway and job.failed_node in (None, "", sign.node)
        if is_this_node and (job.state in LOST or job.failed_node):
            sign.claims.append(Claim(Victim(job, end), "lost"))  # Its own record says so.
        elif is_this_node and was_running and job.state == "REQUEUED":
            sign.claim(job, "lost")
        elif was_running and job.state == "FAILED":
            if sign.start < end <= sign.end:
                sign.claim(job, "lost")
            else:
                sign.bystanders.append(job)
