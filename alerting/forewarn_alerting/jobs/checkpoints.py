"""Telling checkpoints from failures: work that is too long for one job runs to the limit, and goes on in the next."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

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
        chains = list(filter(_is_chain, _streaks(store.chains.timeouts_like(cluster, example, since, until))))
        others = store.chains.other_ends(cluster, example, _start(chains[0][0]), until) if chains else []
        for chain in chains:
            meanwhile = bisect_right(others, max(map(_end, chain))) - bisect_left(others, _start(chain[0]))
            if len(chain) > MIN_SHARE * (len(chain) + meanwhile):
                chain_id = chain[0].chain_id or chain[0].job_id
                found += [job._replace(chain_id=chain_id) for job in chain if not job.is_checkpoint]
    return found


def may_continue(earlier: Job, job: Job) -> bool:
    """Both have the same owner and name. Whoever asks for more time after a timeout did not mean it to happen."""
    return job.submit <= _end(earlier) + MAX_PAUSE and (job.time_limit or 0) <= (earlier.time_limit or 0)


def _streaks(timeouts: Sequence[Job]) -> Iterator[Sequence[Job]]:
    """Cut one name's timeouts, which are in the order of their starts, wherever one does not continue the last."""
    first = 0
    for index in range(1, len(timeouts) + 1):
        if index == len(timeouts) or not may_continue(timeouts[index - 1], timeouts[index]):
            yield timeouts[first:index]
            first = index


def _is_chain(streak: Sequence[Job]) -> bool:
    """Jobs that were submitted together, and time out in waves as the queue lets them in, do not follow each other."""
    done_by = list(accumulate(map(_nearly_done, streak), max))
    is_serial = all(_start(job) >= earlier for earlier, job in zip(done_by, streak[1:], strict=False))
    links, last = 1, streak[0]
    for job in streak[1:]:
        is_same_task = bool(job.array_tasks) and job.array_tasks == last.array_tasks
        if _start(job) >= _nearly_done(last) and (is_serial or is_same_task or job.submit >= _start(last)):
            links, last = links + 1, job
    return links >= MIN_LINKS


def _nearly_done(job: Job) -> float:
    return _end(job) - OVERLAP * (_end(job) - _start(job))


def _start(job: Job) -> int:
    return job.start or 0


def _end(job: Job) -> int:
    return job.end or 0
