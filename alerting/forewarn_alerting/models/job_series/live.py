"""What the running jobs' stored samples add to their failure risk, and the symptoms that explain it.

A symptom must be true of the job, and the model must give it weight.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import samples_in
from forewarn_alerting.models.job_series.features import steps_of
from forewarn_alerting.models.job_series.model import SeriesModel, batches
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.usage import STALLS, UsageTables
from forewarn_common.durations import format_rounded

MAX_SILENCE = 900
"""Seconds past the time at which a job's next sample is due. After that, its samples no longer tell how it is doing."""
MIN_EVIDENCE, MIN_EFFECT = 0.5, 0.1
"""In log-odds."""
NEARLY_FULL = 0.9
MIN_CLIMB = 0.05
IDLE = 0.05
"""As a share of the job's own use before, and of what it was given."""

_LAST_SAMPLE = np.array([-1])
_MEMORY = ("memory_bytes", "memory_share")
_IO = (f"{kind}_bytes_per_second" for kind in ("read", "written", "local", "network"))
_WORK = ("cpus_busy", "cpu_efficiency", "gpu_utilization", "gpu_power_watts", "node_power_watts", *_IO, *STALLS)


class Symptom(NamedTuple):
    reason: str
    states: tuple[str, ...] = ()
    """The end states that it points to."""


class LiveSeries:
    def __init__(self, tables: UsageTables, model: SeriesModel | None, now: float) -> None:
        self._tables, self._now = tables, now
        self._model = model if model and model.card.weight else None

    def evidence(self, attempts: Sequence[Attempt], risks: Floats) -> Floats:
        """Return what to add to the log-odds of each one's risk: 0 with no model or no samples."""
        evidence = np.zeros(len(attempts))
        if model := self._model:
            for places in batches(np.arange(len(attempts))):
                steps = {
                    place: steps_of(samples.of(model.series), _LAST_SAMPLE)[0]
                    for place in places.tolist()
                    if (samples := self._fresh_samples(model, attempts[place]))
                }
                if steps:
                    odds = model.odds(np.array(list(steps.values())))
                    evidence[list(steps)] = model.card.evidence(odds, risks[list(steps)])
        return evidence

    def symptoms(self, attempt: Attempt) -> list[Symptom]:
        samples = self._model and self._fresh_samples(self._model, attempt)
        return symptoms_of(self._model, samples) if self._model and samples else []

    def _fresh_samples(self, model: SeriesModel, attempt: Attempt) -> Samples | None:
        samples = samples_in(self._tables.summary(attempt))
        if not samples or np.isnan(samples.of(model.series).values[:, -1]).all():
            return None
        due = samples.times[-1] + np.diff(samples.times).max(initial=0)
        return samples if self._now <= due + MAX_SILENCE else None


def symptoms_of(model: SeriesModel, samples: Samples) -> list[Symptom]:
    """Return nothing unless the samples raise the risk. They must have every series that the alerter samples."""

    def evidence(of: Samples) -> float:
        return model.card.weight * float(model.odds_at(of, _LAST_SAMPLE)[0] - model.card.usual_odds)

    if (own := evidence(samples)) < MIN_EVIDENCE:
        return []
    found = [*_memory(samples), *_idle(samples, "CPU", "cpu_efficiency"), *_idle(samples, "GPU", "gpu_utilization")]
    important = [symptom for symptom, without in found if own - evidence(without) > MIN_EFFECT]
    return important or [Symptom("its use of resources so far is like that of jobs that failed")]


def _memory(samples: Samples) -> Iterator[tuple[Symptom, Samples]]:
    """Yield each symptom with the samples as they would be without it."""
    used, share = samples.of(_MEMORY).values
    if (since := _start_of_climb(used)) is not None:
        if np.isnan(share[[since, -1]]).any():
            climb = f"{used[since] / 2**20:,.0f} to {used[-1] / 2**20:,.0f} MiB"
        else:
            climb = f"{share[since]:.0%} to {share[-1]:.0%} of its limit"
        reason = f"its memory has climbed steadily from {climb} in {_time_since(samples, since)}"
        yield Symptom(reason, ("OUT_OF_MEMORY",)), _frozen(samples, _MEMORY, since)
    elif share[-1] >= NEARLY_FULL:
        halved = np.where(np.isin(samples.names, _MEMORY)[:, None], samples.values / 2, samples.values)
        reason = f"its memory is at {share[-1]:.0%} of its limit"
        yield Symptom(reason, ("OUT_OF_MEMORY",)), samples._replace(values=halved)


def _start_of_climb(used: Floats) -> int | None:
    """A steady climb lasts until now, never falls much or rests for two samples, and is not mostly one jump."""
    rose = used[1:] > 1.001 * used[:-1]
    goes_on = (rose | np.append(False, rose[:-1])) & (used[1:] >= 0.98 * used[:-1])
    since = int(np.flatnonzero(~goes_on).max(initial=-1)) + 1
    steps = np.diff(used[since:])
    is_steady = len(steps) > 1 and steps.sum() >= MIN_CLIMB * used[-1] and steps.max() <= 0.6 * steps.sum()
    return since if is_steady else None


def _idle(samples: Samples, what: str, name: str) -> Iterator[tuple[Symptom, Samples]]:
    (use,) = samples.of((name,)).values
    if not (use > 0).any():
        return
    usual = np.percentile(use[use > 0], 90, method="lower")
    since = int(np.flatnonzero(~(use <= IDLE * min(usual, 1))).max()) + 1
    if since < len(use):
        span = f", and has been for {_time_since(samples, since)}" if since < len(use) - 1 else ""
        last_busy = int(np.flatnonzero(use == usual)[-1])
        yield Symptom(f"its {what} has gone idle{span}", ("FAILED", "TIMEOUT")), _frozen(samples, _WORK, last_busy)


def _frozen(samples: Samples, names: tuple[str, ...], at: int) -> Samples:
    """Hold these series at the values that they had at one sample."""
    values, rows = samples.values.copy(), np.isin(samples.names, names)
    values[rows, at:] = values[rows, at : at + 1]
    return samples._replace(values=values)


def _time_since(samples: Samples, index: int) -> str:
    return format_rounded(samples.times[-1] - samples.times[index])
