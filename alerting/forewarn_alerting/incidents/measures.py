"""What the job history says to the rules: which nodes are eating jobs, and whose own jobs fail more than they did."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from forewarn_alerting.incidents.black_holes import MAX_GAP, QUIET, ending_of, how_many, on_survivors
from forewarn_alerting.incidents.incident import Incident, Victim
from forewarn_alerting.incidents.runs import long_enough, runs_of
from forewarn_alerting.rules.condition import Finding
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import listed, percent, span

MAX_NAMED = 5

# These are the numbers of UserFailuresRising's other form, in rules/jobs.yml.
LATELY = 2 * 3600
MIN_JOBS = 10
COUNTED_A_SECOND = 300
"""A span with many jobs is counted again only so often that no more than this are read, on average."""

Spells = dict[str, list[Victim]]
"""By node, the victims of a black hole that has not been seen to end, in the order of their ends."""


def lasting_spells(store: Store, cluster: str, before: Spells, incidents: Iterable[Incident], now: float) -> Spells:
    """Add a search's victims to those that were known before, and drop the spells that are over."""
    by_node = {node: {victim.job.key: victim for victim in victims} for node, victims in before.items()}
    # A shared file system's fault has an alert of its own, and draining nodes would not mend it.
    for hole in (hole for incident in incidents if not incident.is_shared for hole in incident.black_holes):
        by_node.setdefault(hole.nodes[0], {}).update((victim.job.key, victim) for victim in hole.victims)
    spells = {}
    for node, known in by_node.items():
        victims = sorted(known.values(), key=_end_of)
        out_at = _last_out_of_service(store, cluster, node, min(map(_start_of, victims), default=now))
        victims = [victim for victim in victims if _start_of(victim) >= out_at]
        if victims := _since_it_worked(store, cluster, node, victims, now):
            spells[node] = victims
    return spells


def _last_out_of_service(store: Store, cluster: str, node: str, since: float) -> float:
    """Return a time after which only a node that is back in service can have started a job."""
    changed_at = math.inf
    while changed_at > since and (found := store.nodes.state_at(cluster, node, math.nextafter(changed_at, 0))):
        until, (changed_at, state) = changed_at, found
        if "maintenance" in state.flags:  # Its administrators' own jobs run meanwhile.
            return until
        if state.state == "down" or {"drain", "fail"} & set(state.flags):
            return changed_at
    return -math.inf


def _since_it_worked(store: Store, cluster: str, node: str, victims: Sequence[Victim], now: float) -> list[Victim]:
    """A black hole that has emptied the queue fails nothing for a while, and is not mended by that."""
    first = 0
    for index, (end, following) in enumerate(pairwise([*map(_end_of, victims), now])):
        if following - end > QUIET:
            enough = long_enough(victims[index].job.run_time or 0)
            later = (run for run in runs_of(store.jobs.on_node(cluster, node, end, following)) if run.start >= end)
            if following - end > MAX_GAP or any(run.has_survived(following, enough) for run in later):
                first = index + 1
    return list(victims[first:])


def node_victims(spells: Spells, now: float) -> list[Finding]:
    return [
        Finding(
            (("node", node),),
            len(victims),
            can_start=now - max(victim.known_at for victim in victims) <= QUIET,
            since=_end_of(victims[0]),
            details={"victims": how_many(victims), "evidence": " ".join(_evidence(victims))},
        )
        for node, victims in spells.items()
    ]


def _evidence(victims: Sequence[Victim]) -> Iterator[str]:
    jobs = [victim.job for victim in victims]
    yield f"They failed {span(_end_of(victims[0]), _end_of(victims[-1]))}{_endings(jobs)}."
    if users := Counter(job.user for job in jobs if job.user):
        names = [f"{user} ({count:,})" for user, count in users.most_common()]
        yield f"They belong to {listed(names, MAX_NAMED)}."
    yield from on_survivors(victims)


def _endings(jobs: Sequence[Job]) -> str:
    endings = Counter(filter(None, map(ending_of, jobs))).most_common(3)
    parts = [f"{'all' if count == len(jobs) else f'{count:,}'} with {ending}" for ending, count in endings]
    return f", {listed(parts)}" if parts else ""


class _FailureCounts:
    """Each user's own failures, and all their ends, in a span that moves along with the present."""

    def __init__(self, oldest: float, newest: float) -> None:
        self._ages = oldest, newest
        self._counts: dict[str, tuple[int, int]] = {}
        self._counted_at = math.inf

    def at(self, store: Store, cluster: str, now: float) -> dict[str, tuple[int, int]]:
        if not 0 < now - self._counted_at < sum(ended for _, ended in self._counts.values()) / COUNTED_A_SECOND:
            self._counts = store.jobs.own_failures(cluster, *(now - age for age in self._ages))
            self._counted_at = now
        return self._counts


class UserFailures:
    def __init__(self) -> None:
        self._lately, self._earlier = _FailureCounts(LATELY, 0), _FailureCounts(DAY, LATELY)

    def findings(self, store: Store, cluster: str, now: float) -> Iterator[Finding]:
        """Yield how far each user's share of failures is above that in the rest of the day, without the cluster's."""
        failing = {
            user: each for user, each in self._lately.at(store, cluster, now).items() if user and each[0] >= MIN_JOBS
        }
        usual = self._earlier.at(store, cluster, now) if failing else {}
        for user, (failed, ended) in failing.items():
            failed_before, ended_before = usual.get(user, (0, 0))
            if ended_before >= MIN_JOBS and (rise := failed / ended - failed_before / ended_before) > 0:
                evidence = (
                    f"{failed:,} of {ended:,} failed in the last two hours,"
                    f" against {percent(failed_before / ended_before)} in the rest of the day."
                    " Failures that were the cluster's are not counted."
                )
                yield Finding((("user", user),), rise, details={"evidence": evidence})


def _start_of(victim: Victim) -> int:
    return victim.job.start or 0


def _end_of(victim: Victim) -> int:
    return victim.job.end or 0
