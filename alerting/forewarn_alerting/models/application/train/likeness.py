"""How far a job is from each class's training jobs. A classifier alone is often sure of a program it never saw."""

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.application.features import LEVELS, USED, Rows
from forewarn_alerting.training.graph import Graph

MOST_REFERENCES = 1000
KNOWN_WITHIN = 0.96
"""The least share of training jobs that are within the limit of another job of their class."""
STRANGERS_WITHIN = 0.2
_LEAST_SPREAD = 0.03
_CHECKED_ROWS = 600


class Likeness:
    """The distance to a class is that to its nearest reference, over the features that the job has.

    Each feature counts by the logarithm of its difference in the class's spreads, so no single one decides.
    """

    def __init__(self, rows: Rows, classes: NDArray[np.intp], jobs: NDArray[np.intp], is_mature: NDArray[np.bool_]):
        """`rows` are views of `jobs`, of `classes` numbered from 0. The limit is set on the mature ones."""
        chance = np.random.default_rng(0)
        self._columns = np.flatnonzero(np.arange(rows.shape[1]) % len(USED) < len(LEVELS))
        members = [chance.permutation(np.flatnonzero(classes == label)) for label in range(classes.max() + 1)]
        filled = rows[:, self._columns]
        for own in members:  # What no job of a class has, such as a GPU, it does not use.
            filled[own] = np.where(np.isnan(filled[own]), typical(filled[own]), filled[own])
        variances = np.array([filled[own].var(axis=0) for own in members])
        self._spreads = np.sqrt((variances + variances.mean(axis=0)) / 2 + _LEAST_SPREAD**2)[:, None]
        size = min(max(map(len, members)), max(16, MOST_REFERENCES // len(members)))
        chosen = np.array([np.resize(own, size) for own in members])
        self._references = filled[chosen]
        checked = chance.permutation(np.flatnonzero(is_mature))[:_CHECKED_ROWS]
        nearest = np.array([np.where(jobs[chosen] == jobs[r], np.inf, self._to_each(rows[r])).min(1) for r in checked])
        is_own = classes[checked, None] == np.arange(len(members))
        self._limit = _limit(nearest[is_own], np.where(is_own, np.inf, nearest).min(axis=1))

    def distances(self, rows: Rows) -> Rows:
        """Give jobs by classes, where 1 is the limit."""
        return np.array([self._to_each(row).min(axis=1) / self._limit for row in rows])

    def add_to(self, graph: Graph) -> str:
        """Do as `distances` does."""
        op, last = graph.op, np.array([-1])
        values = op("Unsqueeze", graph.pick(FEATURES, self._columns.tolist()), np.array([1, 2]))
        is_unknown = op("IsNaN", values)
        known = op("Cast", op("Not", is_unknown), to=TensorProto.FLOAT)
        offsets = op("Abs", op("Sub", op("Where", is_unknown, 0.0, values), self._references))
        terms = op("Mul", op("Log", op("Add", op("Div", offsets, self._spreads), 1.0)), known)
        nearest = op("ReduceMin", op("ReduceSum", terms, last, keepdims=0), last, keepdims=0)
        count = op("Max", op("ReduceSum", known, np.array([2, 3]), keepdims=0), 1.0)
        return op("Div", nearest, op("Mul", count, self._limit))

    def _to_each(self, row: Rows) -> Rows:
        values = row[self._columns]
        known = ~np.isnan(values)
        terms = np.log1p(abs(np.nan_to_num(values) - self._references) / self._spreads)
        return np.asarray(terms @ known.astype(np.float32) / max(1, known.sum()))


def typical(rows: Rows) -> Rows:
    """Give each column's median, or 0 if it has no value."""
    return np.asarray(np.nanmedian(np.where(np.isnan(rows).all(axis=0), 0, rows), axis=0), np.float32)


def _limit(to_own: Rows, to_others: Rows) -> float:
    """A job's distance to the other classes shows how far off an application is that was never trained on.

    The limit moves towards that where there is room. Training jobs that repeat one input are nearer to each other
    than a new input will be.
    """
    to_own = to_own[np.isfinite(to_own)]  # A class of one job has no other.
    known = float(np.quantile(to_own, KNOWN_WITHIN)) if len(to_own) else 0.0
    strangers = float(np.quantile(to_others, STRANGERS_WITHIN))
    return max(known, (known + 2 * strangers) / 3, 0.01)
