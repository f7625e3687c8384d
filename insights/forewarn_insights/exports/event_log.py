"""The store as events and the objects that they concern."""

import heapq
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from forewarn_alerting.store.jobs import JobEvent
from forewarn_alerting.store.store import Store, read_store
from forewarn_common.progress import with_progress
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.values import parse_partitions
from forewarn_insights.attempts import nodes_in, with_predecessors

# But for `cluster` and those of a node's state, an attribute is the field of Job with that name.
EVENT_TYPES: dict[str, dict[str, str]] = {
    "submit": {},
    "start": dict.fromkeys(("cpus", "memory_bytes", "node_count", "gpus"), "integer"),
    "end": {"state": "string", "cpu_seconds": "float"}
    | dict.fromkeys(("exit_code", "signal", "max_rss_bytes"), "integer"),
    "node state change": dict.fromkeys(("state", "flags", "reason"), "string"),
}
_OF_JOB = (
    dict.fromkeys(("name", "qos", "array_tasks"), "string")
    | dict.fromkeys(
        ("job_id", "array_job_id", "requested_cpus", "requested_memory_bytes", "requested_nodes"), "integer"
    )
    | {"time_limit": "float"}
)
OBJECT_TYPES = {"job": {"cluster": "string"} | _OF_JOB} | {
    name: {"cluster": "string", "name": "string"} for name in ("user", "account", "partition", "node")
}

# Slurm's times are whole seconds, and readers order events by time alone. So a step in the same second as one of the
# steps before it is put this much later.
_STEPS: dict[JobEvent, tuple[tuple[str, ...], float]] = {
    "end": (("submit", "start"), 0.002),
    "submit": ((), 0),
    "start": (("submit",), 0.001),
}

Link = tuple[str, str]
"""An object's id, and a qualifier."""


class Entry(NamedTuple):
    """An event, or with no time an object."""

    id: str
    type: str
    time: float | None
    attributes: Mapping[str, object]
    links: list[Link]


def read_log(path: Path, since: float) -> Iterator[Entry]:
    """Yield the events in the order of time, then the objects. Only the objects that jobs share are held in memory."""
    with read_store(path) as store:
        shared = _SharedObjects()
        streams = [_job_events(store, since, kind, shared) for kind in _STEPS]
        events = heapq.merge(*streams, _node_events(store, since, shared), key=attrgetter("time"))
        for number, event in enumerate(with_progress(events, "Writing events"), start=1):
            yield event._replace(id=f"e{number}")
        yield from shared.entries.values()
        for cluster, job, earlier in with_progress(with_predecessors(store, since), "Writing jobs"):
            attributes = _known({"cluster": cluster} | {name: getattr(job, name) for name in _OF_JOB})
            links = [(_job_id(cluster, earlier), "continues")] if earlier else []
            yield Entry(_job_id(cluster, job), "job", None, attributes, links)


class _SharedObjects:
    def __init__(self) -> None:
        self.entries: dict[tuple[str, str, str], Entry] = {}

    def link(self, kind: str, cluster: str, name: str) -> Link:
        if (key := (kind, cluster, name)) not in self.entries:
            attributes = _known({"cluster": cluster, "name": name})
            self.entries[key] = Entry(_prefix(kind, cluster) + quote(name, safe=""), kind, None, attributes, [])
        return self.entries[key].id, kind


def _job_events(store: Store, since: float, kind: JobEvent, shared: _SharedObjects) -> Iterator[Entry]:
    earlier, delay = _STEPS[kind]
    for cluster, job in store.jobs.by_event(kind, since):
        if (time := getattr(job, kind)) is None:
            continue
        if any(time == getattr(job, step) for step in earlier):
            time += delay
        names = [("user", job.user), ("account", job.account)]
        # A waiting job may name several partitions.
        names += [("partition", name) for name in dict.fromkeys(parse_partitions(job.partition))]
        if kind != "submit" and job.start is not None:
            names += [("node", name) for name in nodes_in(job.nodes)]
        links = [(_job_id(cluster, job), "job"), *(shared.link(what, cluster, name) for what, name in names if name)]
        yield Entry("", kind, time, _known({name: getattr(job, name) for name in EVENT_TYPES[kind]}), links)


def _node_events(store: Store, since: float, shared: _SharedObjects) -> Iterator[Entry]:
    for cluster, node, time, state, flags, reason in store.history.node_states(since):
        attributes = _known({"state": state, "flags": flags, "reason": reason})
        yield Entry("", "node state change", time, attributes, [shared.link("node", cluster, node)])


def _job_id(cluster: str, job: Job) -> str:
    return f"{_prefix('job', cluster)}{job.job_id}@{job.submit}"


@lru_cache
def _prefix(kind: str, cluster: str) -> str:
    return f"{kind}:{quote(cluster, safe='')}/" if cluster else f"{kind}:"


def _known(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in attributes.items() if value not in (None, "")}
