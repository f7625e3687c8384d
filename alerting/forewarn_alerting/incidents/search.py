"""Finding the incidents in a store. The alerts, the commands and the pages all use this."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from forewarn_alerting.incidents.black_holes import LOOK_BACK, Acquittal, find_black_holes
from forewarn_alerting.incidents.failures import Failures, ended_at
from forewarn_alerting.incidents.incident import Incident
from forewarn_alerting.incidents.joining import Fault, join
from forewarn_alerting.incidents.lost_nodes import Outages, lost_node_signs
from forewarn_alerting.incidents.signs import Sign, alert_signs, black_hole_sign, kernel_signs
from forewarn_alerting.incidents.victims import find_victims
from forewarn_alerting.incidents.wording import censor_for, describe
from forewarn_alerting.store.episodes import Episode
from forewarn_alerting.store.store import Store
from forewarn_common.slurm.hostlist import hosts_in


def find_incidents(
    store: Store,
    cluster: str,
    since: float = -math.inf,
    until: float = math.inf,
    nodes: Collection[str] | None = None,
    *,
    planned_reasons: str | None,
    acquittals: dict[str, Acquittal] | None = None,
) -> list[Incident]:
    """Return the incidents that overlap a span, the oldest first, from only what was known at its end.

    With `nodes`, return only those that involve one of them. `planned_reasons` is the config's.
    `acquittals` spares a search that is repeated the nodes on which nothing has changed.
    """
    first, until, wanted = since - LOOK_BACK, min(until, time.time()), None if nodes is None else set(nodes)
    failures, outages = Failures(store, cluster, first, until), Outages(store, cluster, first, until, planned_reasons)
    episodes = store.episodes_of(cluster, first, until)
    # A black hole may be the cause of a loss within the span, although it was over by then.
    signs = [*map(black_hole_sign, find_black_holes(store, cluster, since - 3600, until, wanted, acquittals))]
    signs += _fault_signs(episodes, outages, failures)
    stalls: dict[str, list[Episode]] = defaultdict(list)
    for stall in (each for each in episodes if each.name == "JobStalled"):
        stalls[stall.labels.get("job_id", "")].append(stall)
    for sign in (each for each in signs if each.kind != "nodes_lost"):
        find_victims(sign, failures, stalls)
    censor = censor_for(store, cluster)
    found = [
        describe(fault, cluster, outages, censor, first)
        for fault in join(signs, episodes)
        if _reaches(fault, since) and (wanted is None or _involves(fault, wanted))
    ]
    return sorted(found, key=lambda each: (each.starts_at, each.nodes, each.kind))


def _fault_signs(episodes: Sequence[Episode], outages: Outages, failures: Failures) -> list[Sign]:
    logged = failures.store.history.kernel_events(failures.since, failures.until)
    # The alerts excuse maintenance themselves.
    lines = ((at, line) for cluster, at, line in logged if cluster == failures.cluster)
    lines = ((at, line) for at, line in lines if not outages.in_maintenance(line.node, at))
    signs = [*kernel_signs(lines), *alert_signs(episodes)]
    lost = lost_node_signs(outages, [sign for sign in signs if sign.kind == "nodes_lost"], failures)
    return [*lost, *(sign for sign in signs if sign.kind != "nodes_lost")]


def _reaches(fault: Fault, since: float) -> bool:
    """A job can die of a fault that is over."""
    return fault.end >= since or any(ended_at(claim.victim.job) >= since for claim in fault.claims)


def _involves(fault: Fault, nodes: set[str]) -> bool:
    """Where its nodes are not all known, those of the jobs that it may have hit count too."""
    if not nodes.isdisjoint(fault.nodes) or any(each.node in nodes for each in fault.episodes):
        return True
    jobs = (*(claim.victim.job for claim in fault.claims), *fault.bystanders)
    return any(not sign.node for sign in fault.signs) and any(not nodes.isdisjoint(hosts_in(j.nodes)) for j in jobs)


def record_blame(store: Store, incidents: Iterable[Incident]) -> None:
    """Mark the victims in the store, so that whatever reads a job knows that its failure was the cluster's."""
    store.jobs.blame((each.cluster, job, known_at) for each in incidents for job, known_at, _ in each.victims)
