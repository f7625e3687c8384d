"""What the deep members read besides the features: other jobs one by one, each as seen from the job at hand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.features import View
from forewarn_alerting.models.job_risk.lookback import Latest
from forewarn_alerting.models.job_risk.table import OUTCOMES, Matrix

COUNT = 16
WIDTH = len(OUTCOMES) + 13


def latest_jobs(view: View) -> Matrix:
    """The user's latest jobs, the oldest first."""
    rows, present = view.user.newest(COUNT)
    return _described(view, Latest(rows[:, ::-1], present[:, ::-1]), np.zeros(rows.shape, np.float32))


def neighbours(view: View) -> Matrix:
    """The job's nearest in the similarity network. Of each, the first number is 1, and the second its similarity."""
    rows, cosine = view.neighbours.rows[:, :COUNT], view.neighbours.similarity[:, :COUNT]
    return _described(view, Latest(rows, cosine > 0), cosine)


def _described(view: View, jobs: Latest, cosine: Matrix) -> Matrix:
    past, table, rows, own = view.past, view.table, jobs.rows, view.rows[:, None]
    with np.errstate(all="ignore"):
        columns: tuple[NDArray[Any], ...] = (
            np.ones(rows.shape),
            cosine,
            2 * table.failed[rows] - 1,
            *(table.outcome[rows] == code for code in range(len(OUTCOMES))),
            *(past.log_request[index][rows] - view.log_request[index][:, None] for index in range(3)),
            *(table.keys[name][rows] == table.keys[name][own] for name in ("user", "name", "array")),
            past.log_share_used[rows] / 3,
            (past.log_run_time[rows] - np.log1p(view.elapsed)[:, None]) / 5,
            np.log1p(view.now[:, None] - table.end[rows]) / 10,
            np.arcsinh((table.submit[own] - table.end[rows]) / 60) / 5,
        )
    described = np.nan_to_num(np.stack(columns, axis=2, dtype=np.float32)).clip(-4, 4)
    return np.where(jobs.present[..., None], described, 0)


INPUTS = {"latest_jobs": latest_jobs, "neighbours": neighbours}
"""By their names in a model file."""
