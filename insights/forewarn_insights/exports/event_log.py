"""The store as an event log: events, and the objects that they concern. `ocel.py` writes it."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from forewarn_alerting.incidents.search import find_incidents
from forewarn_alerting.store.jobs import JobEvent
from forewarn_alerting.store.node_loads import NodeLoad
from forewarn_alerting.store.store import Store, read_store
from forewarn_common.privacy import Mentions, Pseudonymizer
from forewarn_common.progress import progress_bar, with_progress
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.values import parse_partitions
from forewarn_insights.attempts import with_predecessors

# These attributes are the fields of Job with the same names.
_OF_STEP: dict[JobEvent, dict[str, str]] = {
    "submit": {},
    "start": dict.fromkeys(("cpus", "memory_bytes", "node_count", "gpus"), "integer"),
    "end": {"state": "string", "cpu_seconds": "float"}
    | dict.fromkeys(("exit_code", "signal", "max_rss_bytes", "run_time"), "integer"),
}
_OF_JOB = (
    dict.fromkeys(("name", "qos", "array_tasks"), "string")
    | dict.fromkeys(
        ("job_id", "array_job_id", "requested_cpus", "requested_memory_bytes", "requested_nodes"), "integer"
    )
    | {"time_limit": "float"}
)
_TRANSITIONS = {"SUSPENDED": "suspend", "RUNNING": "resume", "COMPLETING": "completing"}
_NAMED = {"cluster": "string", "name": "string"}
_CHANGING = {"load": "float", "free_memory_bytes": "integer"}

EVENT_TYPES: dict[str, dict[str, str]] = {
    **{str(step): attributes for step, attributes in _OF_STEP.items()},
    **{name: {} for name in _TRANSITIONS.values()},
    "requeue": {"state": "string"},
    "node state change": dict.fromkeys(("state", "flags", "reason"), "string"),
    "incident start": {},
    "incident end": {},
}
OBJECT_TYPES = {
    "job": {"cluster": "string"} | _OF_JOB,
    **dict.fromkeys(("user", "group", "account", "partition"), _NAMED),
    "node": _NAMED | _CHANGING,
    "incident": dict.fromkeys(("cluster", "kind", "summary"), "string"),
}

# Slurm's times are whole seconds, and readers order events by time alone. So a step in the same second as one of the
# steps before it is put this much later.
_STEPS: dict[JobEvent, tuple[tuple[str, ...], float]] = {
    "submit": ((), 0),
    "start": (("submit",), 0.001),
    "end": (("submit", "start"), 0.002),
}

Link = tuple[str, str]
"""An object's id, and a qualifier."""


class Change(NamedTuple):
    time: float
    attribute: str
    value: object


class LogEntry(NamedTuple):
    """An event, or with no time an object."""

    id: str
    type: str
    time: float | None
    attributes: Mapping[str, object]
    links: Sequence[Link] = ()
    changes: Sequence[Change] = ()
    """The values that an object's other attributes took, in the order of time."""


class EventLog:
    """Most of it is streamed. Only requeues, incidents and the objects that jobs share are held in memory."""

    def __init__(
        self, path: Path, since: float, planned_reasons: str | None, pseudonymize: Pseudonymizer | None
    ) -> None:
        self._path, self._since, self._planned_reasons = path, since, planned_reasons
        self._pseudonymize = pseudonymize
        self._shared: dict[tuple[str, str, str], LogEntry] = {}
        self._causes: dict[str, Link] = {}
        """The incident that ended a job, by the job's id in the log."""
        self._has_transitions = self._has_loads = False

    def entries(self) -> Iterator[LogEntry]:
        """Yield the events in the order of time, then the objects."""
        with read_store(self._path) as store:
            time = attrgetter("time")
            with progress_bar("Finding incidents"):
                incidents = sorted(self._incidents(store), key=time)
            submits, starts, ends = (self._steps(store, step) for step in _STEPS)
            requeues = sorted(self._requeues(store), key=time)
            # Of events with the same time, those of the earlier stream come first.
            streams = ends, requeues, submits, starts, self._transitions(store), self._node_states(store), incidents
            for number, event in enumerate(with_progress(heapq.merge(*streams, key=time), "Writing events"), start=1):
                yield event._replace(id=f"e{number}")
            yield from self._shared_objects(store)
            hide = self._hider(store)
            for cluster, job, earlier in with_progress(
                with_predecessors(store.jobs.by_job(self._since)), "Writing jobs"
            ):
                attributes = _known({"cluster": cluster} | {name: getattr(job, name) for name in _OF_JOB})
                attributes |= _known({"name": hide(job.name)})
                links = [(_job_id(cluster, earlier), "continues")] if earlier else []
                yield LogEntry(_job_id(cluster, job), "job", None, attributes, links)

    def missing(self) -> Iterator[str]:
        """Say what the log lacks, once its entries have been read."""
        if not self._has_transitions:
            yield "The log has no suspend, resume or completing event. Only a running alerter records those."
        if not self._has_loads:
            yield "The log has no node's load or free memory. Only a running alerter records those."
        if not any(kind == "group" for kind, _, _ in self._shared):
            yield "The log has no groups. They come from sacct's Group, and `user_labels: none` leaves them out."

    def _hider(self, store: Store) -> Callable[[str], str]:
        """People name jobs after themselves, and one such name would tell whose a pseudonym is."""
        if self._pseudonymize is None:
            return str
        mentions, pseudonyms = Mentions(self._pseudonymize), set(store.jobs.users())

        @lru_cache(maxsize=1 << 14)
        def hide(name: str) -> str:
            mentions.learn_from_pseudonyms([name], pseudonyms)
            return mentions.hide(name)

        return hide

    def _link(self, kind: str, cluster: str, name: str) -> Link:
        if (key := (kind, cluster, name)) not in self._shared:
            attributes = _known({"cluster": cluster, "name": name})
            self._shared[key] = LogEntry(_prefix(kind, cluster) + quote(name, safe=""), kind, None, attributes)
        return self._shared[key].id, kind

    def _links_of(self, cluster: str, job: Job, *, with_nodes: bool = True) -> list[Link]:
        names = [("user", job.user), ("group", job.unix_group), ("account", job.account)]
        # A waiting job may name several partitions.
        names += [("partition", name) for name in dict.fromkeys(parse_partitions(job.partition))]
        if with_nodes and job.start is not None:
            names += [("node", name) for name in hosts_in(job.nodes)]
        return [(_job_id(cluster, job), "job"), *(self._link(kind, cluster, name) for kind, name in names if name)]

    def _steps(self, store: Store, step: JobEvent) -> Iterator[LogEntry]:
        for cluster, job in store.jobs.by_event(step, self._since):
            if (when := _time_of(job, step)) is None:
                continue
            links = self._links_of(cluster, job, with_nodes=step != "submit")
            if step == "end" and (cause := self._causes.get(_job_id(cluster, job))):
                links.append(cause)
            yield LogEntry("", step, when, _known({name: getattr(job, name) for name in _OF_STEP[step]}), links)

    def _transitions(self, store: Store) -> Iterator[LogEntry]:
        for cluster, job, when, state in store.transitions.seen(self._since):
            self._has_transitions = True
            yield LogEntry("", _TRANSITIONS[state], when, {}, self._links_of(cluster, job))

    def _requeues(self, store: Store) -> Iterator[LogEntry]:
        for cluster, job, earlier in with_predecessors(store.transitions.of_repeated_ids(self._since)):
            if earlier and earlier.state != "RESIZING":
                links = [*self._links_of(cluster, earlier), (_job_id(cluster, job), "next attempt")]
                when = max(job.submit, _time_of(earlier, "end") or 0)
                yield LogEntry("", "requeue", when, {"state": earlier.state}, links)

    def _node_states(self, store: Store) -> Iterator[LogEntry]:
        for cluster, node, when, state, flags, reason in store.history.node_states(self._since):
            attributes = _known({"state": state, "flags": flags, "reason": reason})
            yield LogEntry("", "node state change", when, attributes, [self._link("node", cluster, node)])

    def _incidents(self, store: Store) -> Iterator[LogEntry]:
        for cluster in store.clusters():
            found = find_incidents(store, cluster, self._since or -math.inf, planned_reasons=self._planned_reasons)
            for number, each in enumerate(found, start=1):
                own = f"{_prefix('incident', cluster)}{number}"
                attributes = _known({"cluster": cluster, "kind": each.kind, "summary": each.summary})
                self._shared["incident", cluster, own] = LogEntry(own, "incident", None, attributes)
                self._causes |= {_job_id(cluster, victim.job): (own, "cause") for victim in each.victims}
                links = [(own, "incident"), *(self._link("node", cluster, node) for node in each.nodes)]
                yield LogEntry("", "incident start", each.starts_at, {}, links)
                if each.ends_at is not None:
                    yield LogEntry("", "incident end", max(each.ends_at, each.starts_at + 0.001), {}, links)

    def _shared_objects(self, store: Store) -> Iterator[LogEntry]:
        written, cluster_of = set(), cache(store.cluster_of)
        for (label, node), readings in groupby(store.node_loads.by_node(self._since), attrgetter("cluster", "node")):
            if (key := ("node", cluster_of(label), node)) not in written:  # The label may have changed once.
                written.add(key)
                self._link(*key)
                yield self._shared[key]._replace(changes=list(_changes(readings)))
        self._has_loads = bool(written)
        yield from (entry for key, entry in self._shared.items() if key not in written)


def _changes(readings: Iterable[NodeLoad]) -> Iterator[Change]:
    last = None
    for reading in readings:
        for name in _CHANGING:
            if getattr(reading, name) != getattr(last, name, None):
                yield Change(reading.time, name, getattr(reading, name))
        last = reading


def _time_of(job: Job, step: JobEvent) -> float | None:
    earlier, delay = _STEPS[step]
    when: float | None = getattr(job, step)
    return when + delay if when is not None and any(when == getattr(job, each) for each in earlier) else when


def _job_id(cluster: str, job: Job) -> str:
    return f"{_prefix('job', cluster)}{job.job_id}@{job.submit}"


@lru_cache
def _prefix(kind: str, cluster: str) -> str:
    return f"{kind}:{quote(cluster, safe='')}/" if cluster else f"{kind}:"


def _known(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in attributes.items() if value not in (None, "")}
