"""The programs that were seen to run under each job id."""

from collections.abc import Iterable

from forewarn_common.slurm.jobs import Job

MAX_EXECUTABLES = 16
# MUNGE lets Slurm's clock and this host's differ by five minutes.
_CLOCK_SLACK = 300


class Executables:
    """Program names by job id, with when they were seen, since ids wrap around and sacct returns every job with one.

    There is no lock: only the event loop writes, and it replaces whole entries.
    """

    def __init__(self) -> None:
        self._seen: dict[int, dict[str, tuple[float, float]]] = {}
        self._job_seen_at: dict[int, float] = {}

    def see(self, job_id: int, names: Iterable[str], now: float) -> None:
        seen = dict(self._seen.get(job_id, {}))
        for name in sorted(set(names)):
            if name in seen or len(seen) < MAX_EXECUTABLES:
                seen[name] = min(seen.get(name, (now, now))[0], now), now
        self._seen[job_id], self._job_seen_at[job_id] = seen, now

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
