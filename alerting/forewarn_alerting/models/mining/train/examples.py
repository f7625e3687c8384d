"""Short, patchy stretches of jobs, as the alerter sees them."""

import re
from collections.abc import Sequence

import numpy as np

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import CPUS, MEMORY, MIN_SAMPLES, WINDOW_SAMPLES, Job, Samples

_MINING = re.compile(r"(?:crypto[-_ ]?)?min(?:er|ing)(?:[-_:/ ].*)?|crypto|1|true|yes", re.IGNORECASE)
# What is left of a job to an account with no privileges, and of a stray process.
_VIEWS = (None, None, {CPUS, MEMORY}, {CPUS})


def is_miner(job: Job) -> bool:
    return bool(_MINING.fullmatch(job.label))


def stretches(job: Job, count: int, random: np.random.Generator) -> Sequence[Samples]:
    """Give the whole run, and then `count` less one random parts of it."""
    times = max((track.times for track in job.tracks.values()), key=len)
    found = [job.samples()]
    for _ in range(count - 1):
        stride, size = int(random.choice([1, 1, 2, 4])), int(random.integers(MIN_SAMPLES, WINDOW_SAMPLES + 1))
        stride = max(1, min(stride, len(times) // size))
        first = int(random.integers(max(1, len(times) - size * stride + 1)))
        start, end = times[first], times[first : first + size * stride][-1]
        view = _VIEWS[random.integers(len(_VIEWS))] if CPUS in job.tracks else None
        samples = {
            name: values[(at >= start) & (at <= end)][::stride]
            for name, (at, values) in job.tracks.items()
            if view is None or name in view
        }
        if CPUS in samples and random.random() < 0.5:
            samples[CPUS] = _contended(samples[CPUS], random)
        found.append(samples)
    return found


def _contended(cpus: Floats, random: np.random.Generator) -> Floats:
    """Let other work take a wandering share of the CPU."""
    return cpus * np.exp(np.cumsum(random.normal(0, random.uniform(0, 0.1), len(cpus))))
