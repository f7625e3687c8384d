"""Telling checkpoints from failures: work that is too long for one job runs to the limit, and goes on in the next."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.slurm.jobs import Job, has_own_name

MIN_LINKS = 3
"""Many people try a job twice before they give it more time."""
MAX_PAUSE = 3 * DAY
"""Whoever submits the next job by hand may first have a weekend."""
MIN_SHARE = 2 / 3
"""Of the jobs of that name which ended meanwhile. Among many jobs a few always run out of time."""
OVERLAP = 0.1
"""Of a job's run. One that submits the next as it saves its work can see that start."""


def find_checkpoints(store: Store, cluster: str, since: float, until: float) -> list[Job]:
    """Return the timeouts that those of a span newly show to be checkpoints, each with its `chain_id`."""
    timeouts = store.jobs.ended_as(cluster, ["TIMEOUT"], since, until)
    names = {(job.user, job.account, job.name): job for job in timeouts if has_own_name(job) and not job.is_checkpoint}
    found = []
    for example in names.values():
        streaks = list(filter(_is_chain, _streaks(store.chains.timeouts_like(cluster, example, since, until))))
        others = store.chains.other_ends(cluster, example, _start(streaks[0][0]), until) if streaks else []
        for streak in streaks:
            for chain in [streak] if _mostly_time_out(streak, others) else _campaigns(streak, others):
                chain_id = chain[0].chain_id or chain[0].job_id
                found += [job._replace(chain_id=chain_id) for job in chain if not job.is_checkpoint]
    return found


def may_continue(earlier: Iterable[Job], job: Job) -> bool:
    """All have the same owner and name. Whoever asks for more time after timeouts did not mean them to happen."""
    limit = job.time_limit or 0
    return any(job.submit <= _end(each) + MAX_PAUSE and limit <= (each.time_limit or 0) for each in earlier)


def _streaks(timeouts: Sequence[Job]) -> Iterator[Sequence[Job]]:
    """Cut one name's timeouts, which are in the order of their starts, wherever one continues none before it."""
    first, last_by_limit = 0, dict[float | None, Job]()
    for index, job in enumerate(timeouts):
        if index and not may_continue(last_by_limit.values(), job):
            yield timeouts[first:index]
            first, last_by_limit = index, {}
        last_by_limit[job.time_limit] = job
    if timeouts:
        yield timeouts[first:]


def _campaigns(streak: Sequence[Job], other_ends: Sequence[int]) -> Iterator[Sequence[Job]]:
    """Return the chains between runs of other ends. When its work is done, a chain's spare jobs all end at once."""
    gaps = enumerate(pairwise(streak), 1)
    cuts = [index for index, (last, job) in gaps if _count(other_ends, _end(last), _start(job)) >= MIN_LINKS]
    parts = (streak[first:end] for first, end in pairwise([0, *cuts, len(streak)]))
    return (part for part in parts if _is_chain(part) and _mostly_time_out(part, other_ends))


def _mostly_time_out(chain: Sequence[Job], other_ends: Sequence[int]) -> bool:
    return len(chain) > MIN_SHARE * (len(chain) + _count(other_ends, _start(chain[0]), max(map(_end, chain))))


def _count(times: Sequence[int], since: int, until: int) -> int:
    return bisect_right(times, until) - bisect_left(times, since)


def _is_chain(streak: Sequence[Job]) -> bool:
    """Jobs that were submitted together, and time out in waves as the queue lets them in, do not follow each other."""
    arrays = defaultdict(list)
    for job in streak:
        arrays[job.array_job_id].append(job)
    links, last = 1, streak[0]
    for job in streak[1:]:
        is_same_task = bool(job.array_tasks) and job.array_tasks == last.array_tasks
        if _start(job) >= _nearly_done(last) and (is_same_task or _released(job) >= _start(last)):
            links, last = links + 1, job
    return links >= MIN_LINKS or any(map(_is_serial, (streak, *arrays.values())))


def _is_serial(jobs: Sequence[Job]) -> bool:
    done_by = accumulate(map(_nearly_done, jobs), max)
    return len(jobs) >= MIN_LINKS and all(_start(job) >= done for done, job in zip(done_by, jobs[1:], strict=False))


def _released(job: Job) -> int:
    """A job is eligible once those that it depends on have ended. So is a task, once its array's throttle lets it."""
    return job.submit if job.array_tasks else max(job.submit, job.eligible or 0)


def _nearly_done(job: Job) -> float:
    return _end(job) - OVERLAP * (_end(job) - _start(job))


def _start(job: Job) -> int:
    return job.start or 0


def _end(job: Job) -> int:
    return job.end or 0
