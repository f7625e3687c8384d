"""The samples of a series file's job, for `score` and for training."""

from collections.abc import Mapping, Sequence

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.series.files import Track


def samples_of(tracks: Mapping[str, Sequence[Track]]) -> Samples:
    """Give a sample for each time at which any series has one: the mean of each node's or GPU's latest value."""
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
