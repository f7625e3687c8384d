"""The run time of a job whose kin all took the same time, which trees that learnt from all jobs doubt too much."""

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.features import FEW, View
from forewarn_alerting.models.job_risk.past import SHORTEST
from forewarn_alerting.models.job_risk.table import Floats

SPREAD, MARGIN = 1.1, 1.05
"""Factors: between the shortest and longest of run times that agree, and beyond them."""
FEWEST = 3


def with_steady_kin(seconds: Floats, view: View) -> Floats:
    """Correct the model's quantiles. The range takes in a few kin that agree, and narrows to many."""
    table, latest = view.table, view.kin.newest(FEW)
    runs = np.where(latest.present & (table.failed[latest.rows] >= 0), table.run_time[latest.rows], np.nan)
    few = runs[:, :FEWEST]
    widened = np.column_stack(
        [np.fmin(seconds[:, 0], few.min(axis=1)), seconds[:, 1], np.fmax(seconds[:, 2], few.max(axis=1))]
    )
    shortest, longest = runs.min(axis=1), runs.max(axis=1)
    low, high = (shortest + SHORTEST) / MARGIN - SHORTEST, (longest + SHORTEST) * MARGIN - SHORTEST
    narrowed = np.column_stack([low, np.median(runs, axis=1), high])
    # Of jobs that run side by side the shortest end first, and say little of the others.
    came_in_turns = table.end[latest.rows[:, 0]] >= table.end[latest.rows[:, -1]] + 2 * longest
    is_typical = came_in_turns | (view.started & ~_has_older_kin(view, np.nan_to_num(shortest)))
    seconds = np.where(_agree(few, view)[:, None], widened, seconds)
    return np.where((_agree(runs, view) & is_typical)[:, None], narrowed, seconds)


def _agree(runs: Floats, view: View) -> NDArray[np.bool_]:
    """They must all be known, and the job must not have outlasted them."""
    longest = runs.max(axis=1)
    return np.asarray((longest + SHORTEST <= SPREAD * (runs.min(axis=1) + SHORTEST)) & (view.elapsed <= longest))


def _has_older_kin(view: View, seconds: Floats) -> NDArray[np.bool_]:
    """Tell whether more jobs with its request had started that long ago than have ended by now."""
    keys, tallies = view.past.key("request", view.moments), view.past.tallies
    started = tallies["request", "started"].before(keys, view.now - seconds)
    return np.asarray(started > tallies["request", "ended"].before(keys, view.now))
