"""Whether a series that has stopped growing is only pausing, as it has before, or has levelled off."""

import numpy as np

from forewarn_alerting.rules.forecast.history import Window
from forewarn_alerting.series.table import Floats

PAUSE_RATE = 1 / 2
"""A series pauses while it grows at under this share of its estimated rate, and too slowly to reach the limit."""
RISE_SIGMAS = 3
"""A rise of this many standard deviations is no noise."""
RECURRING = 4
"""A pause is usual for a series that has had this many of that length. Fewer are the phases of a job."""
# Any series may pause for this share of its age, up to this share of the horizon, and for this many samples.
OF_AGE, OF_HORIZON, SAMPLES = 1 / 24, 1 / 3, 2


def chance_of_resuming(window: Window, rate: Floats, gap: Floats, horizon: float) -> Floats:
    """Return 1 for a row that is growing, and less the longer its pause is beside its usual ones."""
    pace = np.clip(PAUSE_RATE * rate, 0, gap / horizon)
    times, noise = window.times, RISE_SIGMAS * window.noise[:, None]
    heights = window.values - pace[:, None] * times
    pause = -np.where(heights[:, :-1] < -noise, times[:, 1:], times[:, :1]).max(axis=1)

    rises = np.diff(heights) > noise
    last_rise = np.fmax.accumulate(np.where(rises, times[:, 1:], np.nan), axis=1)
    ended = np.nan_to_num(rises[:, 1:] * (times[:, 1:-1] - last_rise[:, :-1]))
    usual = np.sort(ended)[:, -RECURRING:][:, 0]

    allowed = np.maximum(np.minimum(OF_AGE * window.age, OF_HORIZON * horizon), -SAMPLES * times[:, -2])
    # Slow growth takes a while to show through the noise, which may also have lowered the last sample.
    hidden = np.nan_to_num(2 * noise[:, 0] / np.maximum(rate - pace, 0))
    return np.asarray(np.exp(-((np.maximum(pause - hidden, 0) / (usual + allowed)) ** 2)))
