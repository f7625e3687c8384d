"""Finding black holes: nodes that fail the jobs which they are given. `comparison.py` weighs the evidence.

A node's failures are replayed in order, and judged at each moment by what was known then. So an imported history
gives the verdicts that the alerter would have given live, and at the same times.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from forewarn_alerting.incidents.comparison import Verdict, could_convince, judge
from forewarn_alerting.incidents.failures import ended_at
from forewarn_alerting.incidents.incident import Incident, Victim
from forewarn_alerting.incidents.runs import MAX_NODES, Outline, R, Run, Runs, end_of, long_enough, start_of, started
from forewarn_alerting.store.store import Store
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import counted, listed, span

MAX_GAP = 6 * 3600
"""Failures further apart than this are separate matters, even if the node ran nothing between them."""
CLOSE = 300
"""Failures this close belong together, although a job or two may have worked between them."""
QUIET = 900
"""With no victim for this long, a black hole counts as over."""
LOOK_BACK = 86400
STEP = 30
RECHECKS = (60, 90, 120, 300, 900, 3600)
"""Seconds after a failure. Tasks on other nodes need time to show that they live."""
MAX_WEIGHED = 200
MAX_CUTS = 3


class Acquittal(NamedTuple):
    """A search that found nothing against a node. Only another failure or a recheck can change that."""

    failures: set[tuple[int, int]]
    """The id and end of each that was recent then."""
    recheck_at: float


def find_black_holes(
    store: Store,
    cluster: str,
    since: float,
    until: float,
    nodes: Collection[str] | None = None,
    acquittals: dict[str, Acquittal] | None = None,
) -> list[Incident]:
    """Whoever searches again and again passes the same `acquittals`, by node, which are kept up to date."""
    runs, found = Runs(store, cluster, since - LOOK_BACK, until), []
    if nodes is None:
        recent = _recent_failures(store, cluster, since - QUIET, until)
    else:
        recent = {node: set() for node in nodes}
    before, after = acquittals or {}, {}
    for node, failures in recent.items():
        if node in before and until < before[node].recheck_at and failures <= before[node].failures:
            after[node] = before[node]
            continue
        spells, recheck_at = _spells(runs, node, since, until)
        found += [_incident(cluster, node, victims, until) for victims in spells]
        if not spells:
            after[node] = Acquittal(failures, recheck_at)
    if acquittals is not None:
        acquittals.clear()
        acquittals.update(after)
    overlapping = (each for each in found if each.ends_at is None or each.ends_at >= since)
    return sorted(overlapping, key=lambda each: (each.starts_at, each.nodes))


def _recent_failures(store: Store, cluster: str, since: float, until: float) -> dict[str, set[tuple[int, int]]]:
    by_node = defaultdict(set)
    for nodes, job_id, end in store.outlines.failed(cluster, since, until):
        for node in hosts if len(hosts := hosts_in(nodes)) <= MAX_NODES else ():
            by_node[node].add((job_id, end))
    return by_node


def _spells(runs: Runs, node: str, since: float, until: float) -> tuple[list[list[Victim]], float]:
    """Return those that may reach `since`, and when one of the node's failures is next due to be judged again."""
    spells: list[list[Victim]] = []
    reach, recheck_at = since - QUIET, math.inf
    # Whole records are read only where the outlines leave a doubt. That spares nearly every healthy node.
    for suspect in _streaks(runs.failure_outlines(node), runs.alone_on(node)):
        if suspect[-1].end < reach:
            break
        if not could_convince(suspect):
            continue
        runs.make_room()
        first, last = ((run.end, run.start) for run in (suspect[0], suspect[-1]))
        failures = [run for run in runs.failed_on(node, first[0], last[0]) if first <= (run.end, run.start) <= last]
        on_node = runs.started_on(node, min(map(start_of, suspect)), min(last[0] + STEP + max(RECHECKS), until))
        for streak in filter(could_convince, _streaks(failures, on_node)):
            moments = _moments(streak)
            recheck_at = min([recheck_at, *(moment for moment in moments if moment > until)])
            if not (victims := _victims(runs, node, on_node, streak, moments[: bisect_right(moments, until)])):
                continue
            if spells and ended_at(spells[-1][0].job) - ended_at(victims[-1].job) <= QUIET:
                victims += spells.pop()
            spells.append(victims)
            reach = min(reach, ended_at(victims[0].job) - QUIET)
    return spells, recheck_at


def _streaks(failures: Sequence[R], on_node: Sequence[Outline]) -> Iterator[Sequence[R]]:
    """Split failures wherever the node was seen to work between two of them. The last streak comes first."""
    end = len(failures)
    for index in reversed(range(len(failures))):
        if index == 0 or _are_apart(failures[index - 1], failures[index], on_node):
            yield failures[index:end]
            end = index


def _are_apart(before: Outline, failure: Outline, on_node: Sequence[Outline]) -> bool:
    enough, gap = long_enough(before.seconds), failure.end - before.end
    if gap > MAX_GAP or (failure.start >= before.end and failure.seconds > max(10 * enough, CLOSE)):
        return True
    worked = sum(run.has_survived(failure.end, enough) for run in started(on_node, before.start, failure.end))
    return worked >= (3 if gap <= CLOSE else 1)


def _victims(
    runs: Runs, node: str, on_node: Sequence[Outline], streak: Sequence[Run], moments: Sequence[float]
) -> list[Victim]:
    victims: dict[tuple[int, int], Victim] = {}
    judged = 0
    for now in moments:
        known = bisect_right(streak, now, key=end_of)
        if known == judged and streak[known - 1].job.key in victims:
            continue
        weighed, judged = streak[min(judged, max(known - MAX_WEIGHED, 0)) : known], known
        if verdict := _best_verdict(runs, node, on_node, weighed, now):
            for run in verdict.victims:
                known_at = victims[run.job.key].known_at if run.job.key in victims else now
                victims[run.job.key] = Victim(run.job, known_at, verdict.survivors_elsewhere[run.user])
    return sorted(victims.values(), key=lambda victim: (victim.job.end, victim.job.job_id))


def _moments(streak: Sequence[Run]) -> list[float]:
    steps = sorted({math.ceil(run.end / STEP) * STEP for run in streak})
    return [
        step + wait
        for step, following in pairwise([*steps, math.inf])
        for wait in (0, *RECHECKS)
        if step + wait < following
    ]


def _best_verdict(
    runs: Runs, node: str, on_node: Sequence[Outline], failures: Sequence[Run], now: float
) -> Verdict | None:
    """The fault may have begun partway through, so try from the start, from the last pauses and the last success."""
    pauses = [index for index in range(1, len(failures)) if failures[index].end - failures[index - 1].end > CLOSE]
    since_first, enough = started(on_node, failures[0].start, now), long_enough(failures[-1].seconds)
    worked_at = max((run.start for run in since_first if run.has_survived(now, enough)), default=-math.inf)
    choices = [failures[cut:] for cut in (0, *pauses[-MAX_CUTS:])]
    if worked_at > -math.inf:
        choices.append([run for run in failures if run.start > worked_at])
    verdicts = (judge(runs, node, on_node, each, now) for each in choices if could_convince(each))
    return max(filter(None, verdicts), key=lambda verdict: verdict.weight, default=None)


def _incident(cluster: str, node: str, victims: Sequence[Victim], now: float) -> Incident:
    ends = [victim.job.end or 0 for victim in victims]
    summary = f"{node} failed {counted(len(victims), 'job')} {span(ends[0], ends[-1])}"
    ends_at = ends[-1] if now - ends[-1] > QUIET else None
    return Incident(
        cluster, "black_hole", (node,), ends[0], ends_at, summary, tuple(_evidence(victims)), tuple(victims)
    )


def _evidence(victims: Sequence[Victim]) -> Iterator[str]:
    jobs = [victim.job for victim in victims]
    yield f"{how_many(victims)} failed on this node."
    yield from on_survivors(victims)
    seconds = sorted(job.run_time or 0 for job in jobs)
    yield f"Half of the failed jobs ran for {format_rounded(max(seconds[len(seconds) // 2], 1))} or less."
    if endings := Counter(filter(None, map(ending_of, jobs))):
        parts = [f"{count:,} with {ending}" for ending, count in endings.most_common(3)]
        yield f"They ended as follows: {listed(parts)}." if len(endings) > 1 else f"They ended with {min(endings)}."


def how_many(victims: Sequence[Victim]) -> str:
    users = {victim.job.user for victim in victims} - {""}
    return counted(len(victims), "job") + (f" of {counted(len(users), 'user')}" if users else "")


def on_survivors(victims: Sequence[Victim]) -> Iterator[str]:
    if survivors := sum({victim.job.user: victim.survivors_elsewhere for victim in victims}.values()):
        yield f"{counted(survivors, 'job')} of the same arrays or scripts ran well on other nodes."


def ending_of(job: Job) -> str:
    """Say "exit code 1" or "signal 9", or nothing if the history lacks that."""
    return f"signal {job.signal}" if job.signal else f"exit code {job.exit_code}" if job.exit_code else ""
