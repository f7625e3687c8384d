"""Turning snapshots of the queue and sacct's records into events, each only once, and counting jobs that end."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import IntEnum
from operator import attrgetter

from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import FAILURES, Job
from forewarn_common.slurm.outages import is_out_of_service
from forewarn_common.slurm.values import count_array_tasks, parse_partitions
from forewarn_exporter.feed.event_log import EventLog
from forewarn_exporter.metrics import Histogram
from forewarn_exporter.slurm.scontrol import SlurmNode

MAX_EXECUTABLES = 16
# MUNGE lets Slurm's clock and this host's differ by five minutes.
_CLOCK_SLACK = 300

WAIT_BOUNDS = (10, 60, 600, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)
# An attempt that has ended is remembered this long, as sacct or squeue may report it again.
RETENTION = 3600

# The state of an attempt that left the queue with no final state. Its end is by this host's clock, and not by Slurm's.
_VANISHED = "UNKNOWN"
_AMENDABLE = attrgetter("array_tasks", "name", "account", "partition", "qos", "time_limit", "nodes", "suspended")


class Executables:
    """Program names by job id, with when they were seen, since ids wrap around and sacct returns every job with one.

    There is no lock: only the event loop writes, and it replaces whole entries.
    """

    def __init__(self) -> None:
        self._seen: dict[int, dict[str, tuple[float, float]]] = {}
        self._job_seen_at: dict[int, float] = {}
        self._swept_at = 0.0

    def record(self, job_id: int, names: Iterable[str], now: float) -> None:
        seen = dict(self._seen.get(job_id, {}))
        for name in sorted(set(names)):
            if name in seen or len(seen) < MAX_EXECUTABLES:
                seen[name] = min(seen.get(name, (now, now))[0], now), now
        self._seen[job_id], self._job_seen_at[job_id] = seen, now
        if abs(now - self._swept_at) > RETENTION / 10:  # Here, as there may be no queue to read.
            self._swept_at = now
            self.forget(now - RETENTION)

    def of(self, job: Job) -> tuple[str, ...]:
        if not (job.start and job.end):
            return ()
        start, end, seen = job.start - _CLOCK_SLACK, job.end + _CLOCK_SLACK, self._seen.get(job.job_id, {})
        return tuple(sorted(name for name, (first, last) in seen.items() if first <= end and last >= start))

    def by_job(self) -> dict[int, list[str]]:
        return {job_id: sorted(seen) for job_id, seen in list(self._seen.items())}

    def forget(self, seen_before: float) -> None:
        for job_id, seen_at in list(self._job_seen_at.items()):
            if seen_at < seen_before:
                del self._seen[job_id], self._job_seen_at[job_id]


class _Stage(IntEnum):
    UNSEEN = 0
    SUBMITTED = 1
    STARTED = 2
    ENDED = 3
    ACCOUNTED = 4


def _is_transition(old: Job | None, job: Job) -> bool:
    """Tell whether it was suspended, was resumed, or began completing, which sacct may already count as ended."""
    before = old.state if old and old.submit == job.submit else ""
    return job.state != before and not job.end and (job.state in ("SUSPENDED", "COMPLETING") or before == "SUSPENDED")


class JobTracker:
    """Tracks each job attempt. Slurm's collectors write from several threads, so hold `lock` to read the counters."""

    def __init__(self) -> None:
        self.log = EventLog()
        self.lock = threading.Lock()
        self.started_at = time.time()
        self.accounting_works_since: float | None = None
        self.queue_read_at = self.accounted_until = self.started_at
        self.finished: Counter[tuple[str, str]] = Counter()
        """By partition and state."""
        self.finished_on: Counter[str] = Counter()
        self.failed_on: Counter[str] = Counter()
        self.finished_by: Counter[str] = Counter()
        self.failed_by: Counter[str] = Counter()
        self.users_since: dict[str, float] = {}
        """When each user was first seen with a job."""
        self.waits: dict[str, Histogram] = defaultdict(lambda: Histogram(WAIT_BOUNDS))
        self._queue: dict[int, Job] = {}
        self._stages: dict[tuple[int, int], _Stage] = {}
        self._ended_at: dict[tuple[int, int], float] = {}
        self._unaccounted: dict[tuple[int, int], float] = {}
        self._counts_from, self._latest_by_slurm = int(self.started_at), 0
        self.executables = Executables()
        self._node_states: dict[str, NodeState] = {}

    @property
    def complete_until(self) -> float:
        """Every job that ended between the start of the exporter and this time has its events in the log."""
        return self.accounted_until if self.accounted_until > self.started_at else self.queue_read_at

    def record_time(self, now: float) -> None:
        """Move the cursors back if this host's clock was ahead, but not to before the latest time that Slurm gave."""
        with self.lock:
            latest = max(now, self._latest_by_slurm) + 1
            self.accounted_until = min(self.accounted_until, latest)
            self._counts_from = min(self._counts_from, int(latest))
            self.accounting_works_since = self.accounting_works_since and min(self.accounting_works_since, now)

    def record_queue(self, jobs: Iterable[Job], now: float, *, is_whole: bool = True) -> None:
        with self.lock:
            before, self._queue, events = self._queue, {job.job_id: job for job in jobs}, []
            for job_id, job in self._queue.items():
                if (old := before.get(job_id)) is job:
                    continue
                if old and old.submit != job.submit:
                    events += self._guess_end(old, "REQUEUED", job.submit)
                advanced = self._advance(job, _Stage.ENDED)
                events += advanced
                if _is_transition(old, job) or (not advanced and self._is_amended(old, job)):
                    events.append(Event("update", now, job))
            for job_id in before.keys() - self._queue.keys():
                if is_whole:
                    events += self._guess_end(before[job_id], _VANISHED, int(now))
                else:
                    self._queue[job_id] = before[job_id]
            self.log.append(events)
            self.queue_read_at = now
            self._forget(now)

    def record_accounting(self, jobs: Iterable[Job], until: float, partial: Iterable[Job] = ()) -> None:
        """Take sacct's records. The `partial` jobs get their end events now, and their full records later."""
        with self.lock:
            events = [event for job in jobs for event in self._advance(job, _Stage.ACCOUNTED)]
            for job in partial:
                events += self._advance(job, _Stage.ENDED)
                if self._stages[job.job_id, job.submit] != _Stage.ACCOUNTED:
                    self._unaccounted[job.job_id, job.submit] = 0  # Due at once.
            self.log.append(events)
            self.accounted_until = max(until, self.accounted_until)
            self._forget(until)

    def take_unaccounted(self, ended_before: float, limit: int) -> list[int]:
        """Return, once, the jobs whose records sacct gave in part or missed, such as one cancelled while suspended."""
        with self.lock:
            keys = [key for key, end in self._unaccounted.items() if end < ended_before][:limit]
            for key in keys:
                del self._unaccounted[key]
        return [job_id for job_id, _ in keys]

    def record_nodes(self, nodes: Iterable[SlurmNode], now: float, *, is_whole: bool = True) -> None:
        before = self._node_states
        self._node_states = {node.name: NodeState(node.name, node.state, node.flags, node.reason) for node in nodes}
        changed = [state for name, state in self._node_states.items() if before.get(name) != state]
        for name in sorted(before.keys() - self._node_states.keys()):
            if not is_whole:
                self._node_states[name] = before[name]
            elif is_out_of_service((before[name].state, *before[name].flags)):  # Or its outage would never end.
                changed.append(NodeState(name, "removed", (), ""))
        self.log.append([Event("node_state", now, node=state) for state in changed])

    def _guess_end(self, job: Job, state: str, end: int) -> list[Event]:
        """End an attempt that has left the queue, unless sacct works and will soon say how it really ended."""
        if job.end:
            return []
        if self.accounting_works_since:
            if self._stages.get((job.job_id, job.submit)) != _Stage.ACCOUNTED:
                self._unaccounted[job.job_id, job.submit] = end
            self._ended_at.setdefault((job.job_id, job.submit), end)
            return []
        return self._advance(job._replace(state=state, end=end), _Stage.ENDED)

    def _is_amended(self, old: Job | None, job: Job) -> bool:
        is_open = self._stages.get((job.job_id, job.submit), _Stage.ENDED) < _Stage.ENDED
        return old is not None and is_open and _AMENDABLE(old) != _AMENDABLE(job)

    def _advance(self, job: Job, if_ended: _Stage) -> list[Event]:
        key, events = (job.job_id, job.submit), []
        old = self._stages.get(key, _Stage.UNSEEN)
        new = if_ended if job.end else _Stage.STARTED if job.start else _Stage.SUBMITTED
        if new <= old:
            return []
        self._stages[key], accounted = new, new == _Stage.ACCOUNTED
        if job.state != _VANISHED:
            self._latest_by_slurm = max(self._latest_by_slurm, job.submit, job.end or 0)
        if names := self.executables.of(job):
            job = job._replace(executables=names)
        if old == _Stage.UNSEEN:
            events.append(Event("submit", job.submit, job, accounted=accounted))
        if job.start and old < _Stage.STARTED:
            events.append(Event("start", job.start, job, accounted=accounted))
            if job.start >= self._counts_from and job.start >= job.submit:
                self.waits[job.partition].observe(max(job.start - (job.eligible or job.submit), 0))
        if job.end:
            events.append(Event("end", job.end, job, accounted=accounted))
            self._ended_at[key] = max(job.end, self.queue_read_at)
            if accounted:
                self._unaccounted.pop(key, None)
            elif old and self.accounting_works_since:
                self._unaccounted[key] = job.end
            is_news = old < _Stage.ENDED if old else job.end >= self._counts_from
            if is_news and job.state != "RESIZING":
                self._count_end(job)
        return events

    def _count_end(self, job: Job) -> None:
        partition = next(iter(parse_partitions(job.partition)), "")
        try:
            tasks, nodes = count_array_tasks(job.array_tasks), expand_hostlist(job.nodes)
        except ValueError:
            tasks, nodes = 1, []
        self.finished[partition, job.state.lower()] += tasks
        self.finished_on.update(nodes)
        self.failed_on.update(nodes if job.state in FAILURES else ())
        if job.start:
            self.finished_by[job.user] += 1
            self.failed_by[job.user] += job.state in FAILURES and job.state != "NODE_FAIL"

    def _forget(self, now: float) -> None:
        # A clock that is ahead of Slurm's would make every new job look like an old one.
        cutoff = min(now, self._latest_by_slurm) - RETENTION
        if cutoff - self._counts_from < RETENTION / 10:
            return
        # What ended before the cutoff may be reported again, but is then not counted again.
        self._counts_from = int(cutoff)
        for key in [key for key, end in self._ended_at.items() if end < cutoff]:
            del self._ended_at[key]
            self._stages.pop(key, None)
