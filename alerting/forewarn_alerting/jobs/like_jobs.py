"""Which of a user's jobs are alike. Slurm keeps no script, so the name and the size have to stand for it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from forewarn_common.slurm.jobs import Job, cpus_asked_for, has_own_name, without_numbers


def script_of(job: Job) -> Hashable:
    """Return a key that the jobs of one script share."""
    return without_numbers(job.name) if has_own_name(job) else (job.name, size_of(job))


def size_of(job: Job) -> tuple[int, int]:
    return cpus_asked_for(job) or 1, job.gpus


def is_same_size(job: Job, other: Job) -> bool:
    """`job` may be a script's request, which need not say how many nodes it takes, or how many CPUs go with a GPU."""
    cpus = cpus_asked_for(other) if job.gpus and not cpus_asked_for(job) else size_of(job)[0]
    nodes = job.node_count or job.requested_nodes
    nodes_agree = not nodes or not other.node_count or nodes in (other.node_count, other.requested_nodes)
    return (cpus or 1, job.gpus) == size_of(other) and nodes_agree


class EarlierJobs:
    """One user's jobs, among which to find those like another. They keep their order."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._by_name: dict[str, list[Job]] = defaultdict(list)
        self._by_script: dict[Hashable, list[Job]] = defaultdict(list)
        for job in jobs:
            self._by_name[job.name].append(job)
            self._by_script[script_of(job)].append(job)
        self._sized: dict[Hashable, list[Job]] = {}

    def like(self, job: Job, at_least: int = 1) -> Sequence[Job]:
        """Return the nearest kind of like jobs of which there are enough."""
        if not job.user:  # Where users are not named, a job's name may be anybody's.
            return ()
        return next((jobs for jobs in self._nearest_first(job) if len(jobs) >= at_least), ())

    def _nearest_first(self, job: Job) -> Iterator[list[Job]]:
        named = self._by_name.get(job.name, [])
        yield self._of_size(job, ("name", job.name), named)
        if has_own_name(job):
            yield named
            yield self._of_size(job, ("script", script := script_of(job)), self._by_script.get(script, []))

    def _of_size(self, job: Job, kind: Hashable, jobs: list[Job]) -> list[Job]:
        """A workflow has thousands of jobs of one script and size, so the answer is kept."""
        key = kind, cpus_asked_for(job), job.gpus, job.node_count or job.requested_nodes
        if key not in self._sized:
            self._sized[key] = [other for other in jobs if is_same_size(job, other)]
        return self._sized[key]
