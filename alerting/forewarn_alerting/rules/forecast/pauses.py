"""Whether a series that has stopped growing is only pausing, as it has before, or has levelled off."""

import numpy as np

from forewarn_alerting.rules.forecast.history import Window
from forewarn_alerting.series.table import Floats

RISE_SIGMAS = 3
"""A rise of this many standard deviations is no noise."""
RECURRING = 6
"""A pause is usual for a series that has had this many of that length. Fewer are the phases of a job."""
# Any series may pause for this many samples, or for this share of its age beyond one horizon, up to this share of one.
SAMPLES, OF_AGE, OF_HORIZON = 2, 1 / 24, 1 / 3


def chance_of_resuming(window: Window, rate: Floats, pace: Floats, horizon: float) -> Floats:
    """Return 1 for a row that grows at `pace` or faster, and less the longer its pause is beside its usual ones."""
    times, noise = window.times, RISE_SIGMAS * window.noise[:, None]
    heights = window.values - pace[:, None] * times
    pause = -np.where(heights[:, :-1] < -noise, times[:, 1:], times[:, :1]).max(axis=1)

    rises = np.diff(heights) > noise
    last_rise = np.fmax.accumulate(np.where(rises, times[:, 1:], np.nan), axis=1)
    ended = np.nan_to_num(rises[:, 1:] * (times[:, 1:-1] - last_rise[:, :-1]))
    usual = np.sort(ended)[:, -RECURRING:][:, 0]

    allowed = np.maximum(np.minimum(OF_AGE * (window.age - horizon), OF_HORIZON * horizon), -SAMPLES * times[:, -2])
    # Slow growth takes a while to show through the noise, which may also have lowered the last sample.
    hidden = np.nan_to_num(2 * noise[:, 0] / np.maximum(rate - pace, pace))
    return np.asarray(np.exp(-((np.maximum(pause - hidden, 0) / (usual + allowed)) ** 2)))
