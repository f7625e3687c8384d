"""What happened on one node over a span of time, and what was going on there at one moment."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import get_args

from forewarn_alerting.incidents.breakdowns import TOUCHING, end_of
from forewarn_alerting.incidents.incident import Incident
from forewarn_alerting.incidents.search import find_incidents
from forewarn_alerting.incidents.signs import name_of
from forewarn_alerting.store.episodes import Episode
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import Store
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.events import KernelEvent
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import span
from forewarn_insights.nodes.events import Kind, NodeEvent, alert_event, job_event, jobs_event, outage_event, sentence
from forewarn_insights.nodes.signs import SAME_FAULT

MAX_JOB_ROWS = 24
HINDSIGHT = 86400
"""How far past a moment to look for the rest of an incident."""

_PERIODS = ("%F %H", "%F", "%G %V", "%Y %m")
"""Jobs are summed up by the hour, day, week or month."""


def timeline(
    store: Store,
    cluster: str,
    node: str,
    since: float = -math.inf,
    until: float = math.inf,
    *,
    incidents: Sequence[Incident] | None = None,
    planned_reasons: str | None,
) -> list[NodeEvent]:
    """Return a span's events, the oldest first. What was under way at its start is listed with its own time.

    `incidents` are the node's in that span, if they have been searched for already.
    """
    outages, episodes = _outages(store, cluster, node, since, until), store.episodes_of(cluster, since, until, node)
    events = [outage_event(each, planned_reasons) for each in outages]
    events += [*_returns(outages), *_kernel_events(store, cluster, node, since, until)]
    events += [*map(_alert_start, episodes), *_alert_ends(episodes)]
    if incidents is None:
        incidents = find_incidents(store, cluster, since, until, [node], planned_reasons=planned_reasons)
    events += map(_incident_event, incidents)
    cuts = sorted(each.time for each in events if each.kind in ("outage", "maintenance", "return", "incident"))
    jobs = [
        job if (job.end or 0) <= until else job._replace(end=None, blamed_at=None, state="RUNNING")
        for job in store.jobs.on_node(cluster, node, since, min(until, time.time()))
    ]
    events += _ended_jobs([job for job in jobs if job.end is not None], cuts)
    events += _running_jobs([job for job in jobs if job.end is None], "started, and no end is on record")
    return _in_order(events)


def snapshot(store: Store, cluster: str, node: str, at: float, planned_reasons: str | None) -> list[NodeEvent]:
    """Return the node's state at a moment, and what was under way, each with the time it began and how it ended."""
    outages = [each for each in _outages(store, cluster, node, at, math.inf) if each.start <= at < end_of(each)]
    episodes = [each for each in store.episodes_of(cluster, at, node=node) if each.starts_at <= at]
    found = find_incidents(store, cluster, at, at + HINDSIGHT, [node], planned_reasons=planned_reasons)
    incidents = [each for each in found if each.starts_at <= at]
    # A job that failed in that very second is part of what happened.
    jobs = [job for job in store.jobs.on_node(cluster, node, at, at) if job.end != at or job.state != "COMPLETED"]
    events = [outage_event(each, planned_reasons) for each in outages]
    events += [*map(_alert_start, episodes), *map(_incident_event, incidents)]
    events += _kernel_events(store, cluster, node, at - SAME_FAULT, at)
    events += _running_jobs(jobs, "ran then")
    return [NodeEvent(at, "state", _state(store, cluster, node, at, outages, len(jobs))), *_in_order(events)]


def _state(store: Store, cluster: str, node: str, at: float, outages: Sequence[Outage], jobs: int) -> str:
    running = {0: "No job is known to have been running.", 1: "1 job was running."}.get(
        jobs, f"{jobs:,} jobs were running."
    )
    if outages:
        return f"{sentence(f'It was {outages[-1].state.upper()}', outages[-1].reason)} {running}"
    if seen := store.nodes.state_at(cluster, node, at):
        since, (_, state, flags, reason) = seen
        shown = "+".join((state, *flags)).upper()
        return f"{sentence(f'Slurm had shown it as {shown} for {format_rounded(at - since)}', reason)} {running}"
    return f"No outage is on record for that moment. {running}"


def _in_order(events: Iterable[NodeEvent]) -> list[NodeEvent]:
    return sorted(events, key=lambda event: (event.time, get_args(Kind).index(event.kind)))


def _outages(store: Store, cluster: str, node: str, since: float, until: float) -> list[Outage]:
    return [each for each in store.outages.between(since, until, node) if each.cluster == cluster]


def _returns(outages: Sequence[Outage]) -> Iterator[NodeEvent]:
    """A node is back only when its last outage ends, since a change of state or reason begins another."""
    end = -math.inf
    for outage, following in zip(outages, [*outages[1:], None], strict=False):
        end = max(end, end_of(outage))
        if end < math.inf and (following is None or following.start > end + TOUCHING):
            yield NodeEvent(end, "return", "It was returned to service.")


def _alert_start(episode: Episode) -> NodeEvent:
    return alert_event(episode, episode.fired_at, "alert", sentence(f"{episode.name} fired", episode.summary))


def _alert_ends(episodes: Iterable[Episode]) -> Iterator[NodeEvent]:
    for each in episodes:
        if each.ends_at is not None:
            end = max(each.ends_at, each.fired_at)
            yield alert_event(each, end, "resolved", f"{each.name} ended after {format_rounded(end - each.starts_at)}.")


def _incident_event(incident: Incident) -> NodeEvent:
    return NodeEvent(incident.starts_at, "incident", " ".join((f"{incident.summary}.", *incident.evidence)))


def _kernel_events(store: Store, cluster: str, node: str, since: float, until: float) -> Iterator[NodeEvent]:
    """A line that keeps coming is one event, until it has paused for an hour."""
    runs: dict[tuple[object, ...], list[list[tuple[float, KernelEvent]]]] = defaultdict(list)
    for its_cluster, when, line in store.history.kernel_events(since, until, node):
        if its_cluster == cluster:
            alike = runs[line.name, line.code, line.device]
            if not alike or when - alike[-1][-1][0] > SAME_FAULT:
                alike.append([])
            alike[-1].append((when, line))
    for run in (run for alike in runs.values() for run in alike):
        (first, line), (last, _) = run[0], run[-1]
        device = f"GPU {line.device}" if line.kind == "xid" else line.device
        text = f"The kernel logged {name_of(line)}" + (f" on {device}" if line.device else "")
        text += f", {len(run):,} times {span(first, last)}" if len(run) > 1 else ""
        job_ids = {each.job_id for _, each in run if each.job_id is not None}
        text += f", for job {min(job_ids)}" if len(job_ids) == 1 else f", for {len(job_ids):,} jobs" if job_ids else ""
        kind: Kind = "gpu" if line.kind in ("xid", "sxid") else "kernel"
        yield NodeEvent(first, kind, sentence(text, line.text), job_ids=tuple(job_ids) if len(job_ids) == 1 else ())


def _ended_jobs(jobs: list[Job], cuts: Sequence[float]) -> Iterator[NodeEvent]:
    """List a few jobs one by one. Sum up many, by the shortest period that gives few rows, and never across a cut."""
    jobs.sort(key=lambda job: (job.end, job.job_id))
    groups = [[job] for job in jobs]
    if len(jobs) > MAX_JOB_ROWS:
        clocks = [time.localtime(job.end) for job in jobs]
        for form in _PERIODS:
            periods = [time.strftime(form, clock) for clock in clocks]
            if len(set(periods)) <= MAX_JOB_ROWS:
                break
        keyed = groupby(zip(periods, jobs, strict=True), lambda pair: (pair[0], bisect_right(cuts, pair[1].end or 0)))
        groups = [[job for _, job in group] for _, group in keyed]
    for group in groups:
        first, last = group[0].end or 0, group[-1].end or 0
        yield job_event(group[0], first) if len(group) == 1 else jobs_event(group, first, f"ended {span(first, last)}")


def _running_jobs(jobs: list[Job], what: str) -> Iterator[NodeEvent]:
    """List a few jobs one by one, and many by user."""
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.start, job.job_id)):
        groups[job.user if len(jobs) > MAX_JOB_ROWS else job.key].append(job)
    for group in groups.values():
        start = group[0].start or 0
        yield job_event(group[0], start) if len(group) == 1 else jobs_event(group, start, what)
