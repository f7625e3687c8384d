"""What in a job's series puts it at risk. A sign must be true of the job, and the model must give it weight."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.job_series.model import SeriesModel
from forewarn_common.durations import format_rounded

LEAST_EVIDENCE, LEAST_EFFECT = 0.5, 0.1
"""In log-odds."""
NEARLY_FULL = 0.9
LEAST_CLIMB = 0.05
IDLE = 0.05
"""As a share of the job's own use before, and of what it was given."""

_MEMORY = ("memory_bytes", "memory_share")
_IO = (f"{kind}_bytes_per_second" for kind in ("read", "written", "local", "network"))
_WORK = ("cpus_busy", "cpu_efficiency", "gpu_utilization", "gpu_power_watts", "node_power_watts", *_IO)


class Sign(NamedTuple):
    reason: str
    endings: tuple[str, ...] = ()
    """The ways of failing that it points to."""


def signs_of(model: SeriesModel, samples: Samples) -> list[Sign]:
    """`samples` has every series that the alerter samples. Give nothing unless they raise the risk."""

    def evidence(of: Samples) -> float:
        return model.card.weight * float(model.odds_at(of, np.array([-1]))[0] - model.card.usual_odds)

    if (own := evidence(samples)) < LEAST_EVIDENCE:
        return []
    found = [*_memory(samples), *_idle(samples, "CPU", "cpu_efficiency"), *_idle(samples, "GPU", "gpu_utilization")]
    weighty = [sign for sign, without in found if own - evidence(without) > LEAST_EFFECT]
    return weighty or [Sign("its series so far are like those of jobs that failed")]


def _memory(samples: Samples) -> Iterator[tuple[Sign, Samples]]:
    """Give each sign with the samples as they would be without it."""
    used, share = samples.of(_MEMORY).values
    if (since := _start_of_climb(used)) is not None:
        if np.isnan(share[[since, -1]]).any():
            climb = f"{used[since] / 2**20:,.0f} to {used[-1] / 2**20:,.0f} MiB"
        else:
            climb = f"{share[since]:.0%} to {share[-1]:.0%} of its limit"
        reason = f"its memory has climbed steadily from {climb} in {_time_since(samples, since)}"
        yield Sign(reason, ("OUT_OF_MEMORY",)), _held(samples, _MEMORY, since)
    elif share[-1] >= NEARLY_FULL:
        halved = np.where(np.isin(samples.names, _MEMORY)[:, None], samples.values / 2, samples.values)
        yield (
            Sign(f"its memory is at {share[-1]:.0%} of its limit", ("OUT_OF_MEMORY",)),
            samples._replace(values=halved),
        )


def _start_of_climb(used: Floats) -> int | None:
    """A steady climb lasts until now, never falls much or rests for two samples, and is not mostly one jump."""
    rose = used[1:] > 1.001 * used[:-1]
    goes_on = (rose | np.append(False, rose[:-1])) & (used[1:] >= 0.98 * used[:-1])
    since = int(np.flatnonzero(~goes_on).max(initial=-1)) + 1
    steps = np.diff(used[since:])
    is_steady = len(steps) > 1 and steps.sum() >= LEAST_CLIMB * used[-1] and steps.max() <= 0.6 * steps.sum()
    return since if is_steady else None


def _idle(samples: Samples, what: str, name: str) -> Iterator[tuple[Sign, Samples]]:
    (use,) = samples.of((name,)).values
    if not (busy := use[use > 0]).size:
        return
    usual = np.percentile(busy, 90, method="lower")
    since = int(np.flatnonzero(~(use <= IDLE * min(usual, 1))).max()) + 1
    if since < len(use):
        span = f", and has been for {_time_since(samples, since)}" if since < len(use) - 1 else ""
        yield (
            Sign(f"its {what} has gone idle{span}", ("FAILED", "TIMEOUT")),
            _held(samples, _WORK, int(np.flatnonzero(use == usual)[-1])),
        )


def _held(samples: Samples, names: tuple[str, ...], at: int) -> Samples:
    values, rows = samples.values.copy(), np.isin(samples.names, names)
    values[rows, at:] = values[rows, at : at + 1]
    return samples._replace(values=values)


def _time_since(samples: Samples, index: int) -> str:
    return format_rounded(samples.times[-1] - samples.times[index])
