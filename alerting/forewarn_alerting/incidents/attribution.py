"""Saying whose fault a job's failure was: the cluster's, the job's own, or unknown."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from signal import SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM, SIGXCPU, SIGXFSZ
from typing import Literal, NamedTuple

from forewarn_alerting.incidents.clues import Clues, Likes, is_node_out_of_memory, likes_of
from forewarn_alerting.incidents.failures import ended_at
from forewarn_alerting.incidents.incident import Incident, Victim
from forewarn_alerting.incidents.search import find_incidents
from forewarn_alerting.incidents.signs import STORAGE
from forewarn_alerting.incidents.victims import LATE_TIMEOUT
from forewarn_alerting.store.store import Store
from forewarn_common.slurm.hostlist import fold_hosts, hosts_in
from forewarn_common.slurm.jobs import FAILURES, LOST, Job
from forewarn_common.text import counted

Verdict = Literal["cluster", "job", "unknown"]
Key = tuple[int, int]

MAX_SPAN = 7 * 86400
"""Incidents are looked for this far back from an array's last failure. Older tasks go by what the store has marked."""
_BEFORE, _AFTER = 3600, 86400
_MAX_SAID, _MAX_TASK_LIST = 3, 80
_MOST = 0.9

_LAUNCH_FAILED = 53
_OWN_SIGNALS = frozenset((SIGABRT, SIGFPE, SIGPIPE, SIGSEGV, SIGXCPU, SIGXFSZ))
"""A program brings these on itself."""
_CONTAINED_ECC = 94
_TRY_AGAIN = "If its output does not say why it failed, submit it again, and tell the administrators if it recurs."


@dataclass(frozen=True)
class Attribution:
    to: Verdict | None = None
    """None if it did not fail, or only in an attempt that was followed by another."""
    sentences: tuple[str, ...] = ()
    """For the job's owner, with what to do. They name no other user, and do not repeat how the job ended."""
    incidents: tuple[Incident, ...] = ()
    """Those that hit it or were near it. Their victims and episodes can name other users."""
    by_job: Mapping[Key, Verdict] = field(default_factory=dict)
    """The verdict on each attempt that failed, by `Job.key`."""


class _Finding(NamedTuple):
    verdict: Verdict
    text: str


class _Hit(NamedTuple):
    incident: Incident
    victims: list[Victim]
    """Only those that are being judged."""


def attribute(store: Store | None, cluster: str, jobs: Sequence[Job], planned_reasons: str | None) -> Attribution:
    """Judge all attempts of one job, or of an array's tasks, with hindsight. With no store, only they are evidence."""
    states = (*FAILURES, *LOST, "REQUEUED")
    ended = [job for job in jobs if (job.state in states and not job.is_checkpoint) or job.blamed_at]
    if not ended:
        return Attribution()
    last, now = max(job.end or job.submit for job in ended), time.time()
    recent = [job for job in ended if (job.end or job.submit) >= last - MAX_SPAN]
    found = _incidents_around(store, cluster, recent, planned_reasons) if store else []
    keys = {job.key for job in ended}
    hits = [_Hit(each, own) for each in found if (own := [v for v in each.victims if v.job.key in keys])]
    victims = {victim.job.key for hit in hits for victim in hit.victims}
    blamed = frozenset(job.key for job in ended if job.key in victims or job.state in LOST or job.blamed_at)
    near: dict[Key, list[Incident]] = defaultdict(list)
    for incident in found:
        for job in (job for job in incident.bystanders if job.key in keys and job.key not in blamed):
            near[job.key].append(incident)

    findings: dict[Key, _Finding] = {}
    if failed := [job for job in ended if job.key not in blamed and job.state in FAILURES]:
        clues = Clues(store, cluster, min(job.end or job.submit for job in recent), last, planned_reasons)
        example = max((job for job in failed if job.state == "FAILED"), key=ended_at, default=None)
        script = _Script(likes_of(store, cluster, example, jobs, blamed, now) if example else Likes(), found)
        findings = {job.key: _judge(job, near.get(job.key, []), clues, script, store is not None) for job in failed}

    by_job: dict[Key, Verdict] = dict.fromkeys(blamed, "cluster")
    by_job |= {key: finding.verdict for key, finding in findings.items()}
    latest = {job.key: job for job in {job.job_id: job for job in sorted(jobs, key=lambda job: job.submit)}.values()}
    to = _overall(Counter(verdict for key, verdict in by_job.items() if key in latest))
    unplaced = [job for job in ended if job.key in blamed and job.key not in victims]
    lost = [job for key, job in latest.items() if key in blamed and job.state != "REQUEUED"]
    sentences = [
        *_on_the_cluster(hits, unplaced, latest),
        *_what_to_do(to, hits, lost, len(latest), now > last + _AFTER),
        *_on_the_rest([finding.text for key, finding in findings.items() if key in latest], len(latest)),
    ]
    spoken_of = {id(each): each for each in (*(hit.incident for hit in hits), *(i for n in near.values() for i in n))}
    return Attribution(to, tuple(sentences), tuple(spoken_of.values()), by_job)


def _incidents_around(store: Store, cluster: str, jobs: Sequence[Job], planned_reasons: str | None) -> list[Incident]:
    ends = [job.end or job.submit for job in jobs]
    before = LATE_TIMEOUT if any(job.state == "TIMEOUT" for job in jobs) else _BEFORE
    nodes = {node for job in jobs for node in hosts_in(job.nodes)}
    since, until = min(ends) - before, max(ends) + _AFTER
    return find_incidents(store, cluster, since, until, nodes or None, planned_reasons=planned_reasons)


def _overall(counts: Counter[Verdict]) -> Verdict | None:
    """A few tasks of unknown cause do not change an array's verdict. One that failed by itself does need a look."""
    if not counts:
        return None
    ((verdict, count),) = counts.most_common(1)
    return verdict if count >= _MOST * counts.total() and not (verdict == "cluster" and counts["job"]) else "unknown"


class _Script:
    """What the job's like say, worked out once for all of an array's tasks."""

    def __init__(self, likes: Likes, incidents: Sequence[Incident]) -> None:
        nodes = likes.broken_on()
        self.broken = nodes and (
            f"The same script failed {len(likes.failed):,} times on {nodes:,} nodes, while other users' jobs ran well."
        )
        troubled = frozenset(node for each in incidents if not each.is_shared for node in each.nodes)
        self.fails_on_good_nodes = likes.broken_on(troubled) > 0
        self.node = likes.only_fails_on()
        self.doubt = (
            f"The same script failed {len(likes.failed):,} times on {self.node} and ran well on other nodes, which is "
            f"too little to blame the node. To find out, submit it again with --exclude={self.node}."
        )


def _judge(job: Job, near: Sequence[Incident], clues: Clues, script: _Script, has_store: bool) -> _Finding:
    if finding := _of_memory(job, clues):
        return finding
    has_failed = job.state == "FAILED"
    quota = clues.quota(job) if has_failed else None
    note = f" {quota.sentence}" if quota else ""
    amiss = [each.summary for each in near] or (list(clues.doubts(job)) if has_failed else [])
    # Only this user may be using the file system that is in trouble.
    if amiss and not (has_failed and script.fails_on_good_nodes and not any(each.is_shared for each in near)):
        return _Finding("unknown", f"{amiss[0]}, but nothing shows that this was the cause.{note} {_TRY_AGAIN}")
    if has_failed and (finding := _of_gpu(job, clues)):
        return finding
    if quota and quota.is_full and _signal_of(job) in (0, _LAUNCH_FAILED, SIGBUS, SIGXFSZ):
        return _Finding("job", quota.sentence)
    if has_failed and script.broken:
        return _Finding("job", f"{script.broken}{note}")
    if has_failed and script.node and job.nodes == script.node:
        return _Finding("unknown", f"{script.doubt}{note}")
    seen = "No fault of the cluster is known at that place and time."
    seen = seen if has_store else "Only Slurm's own record of it was looked at."
    if not has_failed or _signal_of(job) in _OWN_SIGNALS or (job.exit_code and not _signal_of(job)):
        return _Finding("job", f"{seen}{note}")
    return _Finding("unknown", f"{seen}{note} {_TRY_AGAIN}")


def _signal_of(job: Job) -> int:
    """A shell gives 128 more than the signal that ended a command, and sacct may take the 128 off again."""
    code = job.exit_code or 0
    return job.signal or (code - 128 if 128 < code <= 128 + 64 else code if code in (SIGKILL, SIGTERM) else 0)


def _of_memory(job: Job, clues: Clues) -> _Finding | None:
    is_certain = job.state == "OUT_OF_MEMORY" or job.reason == "OutOfMemory"
    if not (is_certain or job.state == "FAILED"):
        return None
    kills = [line for line in clues.lines(job) if line.kind == "oom"]
    if any(line.category == "application" for line in kills) or (is_certain and not kills):
        return _Finding("job", "It reached its own limit on memory, so ask for more, or use less.")
    if not (whole := [line for line in kills if is_node_out_of_memory(line)]):
        return None
    said = f"{whole[0].node} as a whole ran out of memory"
    if job.memory_bytes and (job.max_rss_bytes or 0) > job.memory_bytes:
        return _Finding("job", f"{said}, and the job was using more than it had asked for. Ask for more, or use less.")
    return _Finding("unknown", f"{said}, and it is not known which job took it. {_TRY_AGAIN}")


def _of_gpu(job: Job, clues: Clues) -> _Finding | None:
    xids = [line for line in clues.lines(job) if line.kind == "xid" and line.category == "application"]
    if not xids:
        return None
    said = f"A GPU of {xids[-1].node} logged Xid {xids[-1].code} for it"
    if xids[-1].code == _CONTAINED_ECC:  # It needs no repair, but nor did the program cause it.
        return _Finding("unknown", f"{said}, which is an error in the GPU's memory. Submit it again unchanged.")
    return _Finding("job", f"{said}, which points to the program, as after a bad memory access on the GPU.")


def _on_the_cluster(hits: Sequence[_Hit], unplaced: Sequence[Job], latest: Mapping[Key, Job]) -> Iterator[str]:
    def which(jobs: Sequence[Job]) -> str:
        if not any(job.key in latest for job in jobs):
            return "an earlier attempt" if len(jobs) == 1 else f"{len(jobs):,} earlier attempts"
        return f"{len({job.job_id for job in jobs}):,} of its tasks" if len(latest) > 1 else "this job"

    known = [hit for hit in hits if hit.incident.nodes or hit.incident.is_shared]
    known.sort(key=lambda hit: -len(hit.victims))
    for incident, victims in known[:_MAX_SAID]:
        jobs = [victim.job for victim in victims]
        if incident.kind in STORAGE and len(incident.users) > 1 and (incident.is_shared or not incident.black_holes):
            whose = f"{len(incident.victims):,} jobs of {len(incident.users):,} users"
            yield f"{incident.summary}, and that ended {whose}, including {which(jobs)}."
        elif incident.is_shared or not incident.black_holes:
            yield f"{incident.summary}, and that ended {which(jobs)}."
        elif any(victim.survivors_elsewhere for victim in victims) and any(job.key in latest for job in jobs):
            yield f"{incident.summary}; yours ran well elsewhere."
        else:
            yield f"{incident.summary}, including {which(jobs)}."
    said = {victim.job.key for hit in known[:_MAX_SAID] for victim in hit.victims}
    if rest := [*unplaced, *(victim.job for hit in hits for victim in hit.victims if victim.job.key not in said)]:
        cause = "the failure of a node" if all(job.state in LOST for job in rest) else "a fault of the cluster"
        yield f"{'Besides, ' + cause if said else cause.capitalize()} ended {which(rest)}."


def _what_to_do(
    to: Verdict | None, hits: Sequence[_Hit], lost: Sequence[Job], tasks: int, is_old: bool
) -> Iterator[str]:
    if not lost:
        return
    yield "Submit it again unchanged." if to == "cluster" else "Submit those tasks again unchanged."
    if len(lost) < tasks and all(job.array_tasks.isdecimal() for job in lost):
        numbers = fold_hosts(job.array_tasks for job in lost).strip("[]")
        if len(numbers) <= _MAX_TASK_LIST:
            yield f"With --array={numbers}, only the tasks that were lost will run."
    # The search stops a day after the failure, so an older incident may have ended since.
    if not is_old and (precaution := while_it_lasts([hit.incident for hit in hits])):
        yield precaution


def while_it_lasts(incidents: Sequence[Incident]) -> str:
    """Say how a job that is submitted again can keep clear of the faults that are not over, if there are any."""
    lasting = [each for each in incidents if each.ends_at is None]
    if any(each.is_shared for each in lasting):
        return "That fault is not over, so wait until it is."
    nodes = {node for each in lasting if each.kind != "nodes_lost" for node in each.nodes}
    return f"That fault may not be over, so add --exclude={fold_hosts(nodes)}." if nodes else ""


def _on_the_rest(texts: Sequence[str], tasks: int) -> Iterator[str]:
    counts = Counter(texts)
    is_uniform = len(texts) == tasks and len(counts) == 1
    for text, count in counts.most_common(_MAX_SAID):
        yield text if is_uniform else f"For {counted(count, 'task')}: {text}"
