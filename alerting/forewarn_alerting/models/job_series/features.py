"""The model's input for a prefix of a job: its run up to one sample. Training, `score` and live scoring share it.

A prefix uses that sample, and of the earlier ones only those that the alerter would have held then. So it is the same
whatever follows, and however long the job goes on.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, PositiveFloat

from forewarn_alerting.jobs.sampling.samples import Numbers, Samples, stride_at
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.series.files import Track

STEPS = 24
CHANNELS = 4
MAX_Z_SCORE = 6


def steps_of(samples: Samples, cuts: Numbers) -> Floats:
    """Resample the run up to each of `cuts` in even steps. The axes are cuts, STEPS, and the age and each series."""
    last = samples.numbers[cuts, None]
    stride, wanted = stride_at(last), last * np.linspace(0, 1, STEPS)
    low = wanted // stride * stride
    high = np.minimum(low + stride, last)
    columns = np.vstack([samples.times - samples.times[0], samples.values]).T
    before, after = (columns[samples.numbers.searchsorted(side, "right") - 1] for side in (low, high))
    between = before + (after - before) * ((wanted - low) / np.maximum(high - low, 1))[..., None]
    return np.where(np.isnan(between), np.fmax(before, after), between)


class Scale(BaseModel):
    """Series span orders of magnitude, so a level is linear up to `typical`, and a logarithm past it."""

    typical: PositiveFloat
    centre: FiniteFloat
    spread: PositiveFloat

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        known = values[~np.isnan(values)]
        if not known.any():
            return cls(typical=1, centre=0, spread=1)
        typical = max(float(np.median(abs(known[known != 0]))), 1e-30)
        levels = np.arcsinh(known / typical)
        return cls(typical=typical, centre=levels.mean(), spread=max(levels.std(), 1e-3))


def channels_of(steps: Floats, scales: list[Scale]) -> NDArray[np.float32]:
    """Return each series' level, its share of the job's peak so far, that share's change, and whether it is known."""
    typical, centre, spread = np.array([(scale.typical, scale.centre, scale.spread) for scale in scales]).T
    peak = np.fmax.reduce(abs(steps), axis=1, keepdims=True)
    share = steps / np.where(peak > 0, peak, 1)
    change = np.tanh(STEPS * np.diff(share, axis=1, prepend=share[:, :1]))
    level = ((np.arcsinh(steps / typical) - centre) / spread).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    channels = np.stack([level, 2 * share - 1, change, ~np.isnan(steps)], axis=-1, dtype=np.float32)
    return np.nan_to_num(channels, copy=False)


def samples_of(tracks: Mapping[str, Sequence[Track]]) -> Samples:
    """Return a sample for each time at which any series has one: the mean of each node's or GPU's latest value."""
    times = np.unique(np.concatenate([track.times for several in tracks.values() for track in several]))
    values = np.array([_mean_of_latest(several, times) for several in tracks.values()])
    return Samples(tuple(tracks), np.arange(len(times)), times, values)


def _mean_of_latest(tracks: Sequence[Track], times: Floats) -> Floats:
    total, count = np.zeros(len(times)), np.zeros(len(times))
    for track in tracks:
        latest = np.append(np.nan, track.values)[track.times.searchsorted(times, "right")]
        total += np.nan_to_num(latest)
        count += ~np.isnan(latest)
    return total / np.where(count > 0, count, np.nan)
