"""When the clocks go back an hour comes twice, and a local time in it has two readings."""

from contextlib import suppress
from datetime import datetime
from itertools import pairwise, product

from forewarn_common.durations import HOUR
from forewarn_common.slurm.jobs import Job


def is_repeated_hour(seconds: int) -> bool:
    """Return whether this machine's clock showed that time for the second time."""
    with suppress(ValueError, OverflowError, OSError):
        return bool(datetime.fromtimestamp(seconds).fold)  # noqa: DTZ006
    return False


def readings(seconds: int, clocks_back_at: int) -> tuple[int, ...]:
    """Return the moments, in order, at which the clock showed what it did at this one."""
    first = seconds - HOUR if seconds >= clocks_back_at else seconds
    return (first, first + HOUR) if clocks_back_at - HOUR <= first < clocks_back_at else (seconds,)


def likeliest_times(job: Job, *, after: Job | None = None, known: Job | None = None) -> Job:
    """Choose among the readings of a job's times. `after` is its previous attempt, and `known` another record of it."""
    turn = job.clocks_back_at or 0
    choices = [(None,) if seconds is None else readings(seconds, turn) for seconds in _times(job)]
    candidates = (
        job._replace(submit=known.submit if known else submit or 0, eligible=eligible, start=start, end=end)
        for submit, eligible, start, end in product(*choices)
    )

    def implausibility(each: Job) -> tuple[int, ...]:
        span = each.end - each.start if each.start and each.end else None
        # Time spent suspended can make a job's span longer than its Elapsed, but nothing makes it shorter.
        spare = 0 if span is None or each.elapsed is None else span - each.elapsed
        return (
            (span or 0) < 0,
            bool(after and each.submit <= after.submit),
            spare < 0,
            sum(own != other for own, other in zip(_times(each), _times(known), strict=True)) if known else 0,
            sum(later < earlier for earlier, later in pairwise(filter(None, _times(each)))),
            abs(spare),
        )

    return min(candidates, key=implausibility)


def _times(job: Job) -> tuple[int | None, ...]:
    return job.submit, job.eligible, job.start, job.end
