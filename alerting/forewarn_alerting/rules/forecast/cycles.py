"""Recognising a series that is purged again and again before it gets to the limit."""

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.rules.forecast.past import Floats, Past

FEWEST_CYCLES = 2
FALL_SIGMAS = 8
# Shares of the deepest fall: peaks this near the top are alike, and a fall this deep ends a cycle.
NEAR_TOP = 1 / 4
FALLEN = 1 / 2
# A cycle may outdo those before it by this share of the room that they left.
OVERSHOOT = 1 / 3


def is_held_by_cycles(past: Past, gap: Floats, horizon: float) -> NDArray[np.bool_]:
    """Tell which series have twice turned back at a peak that is safely under the limit, and are not past it."""
    values, every, columns = past.values, np.arange(len(gap)), np.arange(past.values.shape[1])
    highest = np.maximum.accumulate(values, axis=1)
    falls = highest - values
    depth = falls.max(axis=1)
    top = highest[every, _last(falls >= FALLEN * depth[:, None])]

    room = gap - top
    high, low = values >= (top - np.minimum(NEAR_TOP * depth, room))[:, None], values <= (top - FALLEN * depth)[:, None]
    latest_high, latest_low = (np.maximum.accumulate(side * columns, axis=1) for side in (high, low))
    ends = low[:, 1:] & (latest_high > latest_low)[:, :-1]
    first, last = ends.argmax(axis=1), _last(ends)
    # Peaks that climb, as those of a leak under a garbage collector, are a trend of their own.
    climb = (top - highest[every, first]) / (past.times[every, last] - past.times[every, first])
    allowed = top + np.minimum(NEAR_TOP * depth, OVERSHOOT * room)
    is_cyclic = (np.count_nonzero(ends, axis=1) >= FEWEST_CYCLES) & (depth > FALL_SIGMAS * past.noise)
    return np.asarray(is_cyclic & (climb * horizon < room) & (allowed > 0))


def _last(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.asarray(marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1))
