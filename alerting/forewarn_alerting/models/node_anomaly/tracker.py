"""Following nodes from sample to sample: how surprising each is, for how long it has been, and so its score."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.node_anomaly.features import History, Node, Values
from forewarn_alerting.models.node_anomaly.fellows import Comparison, compare
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyModel, Indices, inputs_of
from forewarn_alerting.store.node_samples import Sample

SMOOTHING_SAMPLES = 3
MAX_HELD_SAMPLES = 6
"""For how long a metric that is unknown counts as it last did."""
LASTING = {2: 4, 4: 2, 6: 1}
"""By the samples for which a deviation has lasted, how many metrics must share it."""
RECOVERED = 0.75
"""An alert goes on until a sample is under this share of the threshold, so that it does not flicker."""
CAUTION_IF_UNSEEN = 2.0
"""How much higher the threshold is for a node that is judged by another node's past."""
NODES_AT_ONCE = 256


class Tracker:
    """Scores nodes one sample after another. The alerter, `score` and the choice of the threshold all use it."""

    def __init__(self, model: AnomalyModel) -> None:
        self.model = model
        self.rows: dict[Node, int] = {}
        self._fellows: Mapping[Node, int] = {}
        self._groups = np.empty(0, np.intp)
        by_metric = (len(model.features),)
        fields = [
            ("index", np.intp, (), -1),
            ("is_new", bool, (), False),
            ("levels", np.float32, (len(SPANS), *by_metric), 0),
            ("last", np.float32, by_metric, np.nan),
            ("judged_at", np.float64, by_metric, -np.inf),
            # The seconds between its samples, which in a file can differ from metric to metric.
            ("step", np.float64, by_metric, model.card.step),
            ("spread", np.float32, by_metric, np.nan),
            ("surprise", np.float32, by_metric, 0),
            # Not smoothed, and the newest first.
            ("recent", np.float32, (max(LASTING), *by_metric), 0),
            ("is_alerting", bool, (), False),
            # Of the last sample that added to the surprise.
            ("value", np.float32, by_metric, np.nan),
            ("usual", np.float32, by_metric, np.nan),
            ("is_by_fellows", bool, by_metric, False),
        ]
        self._blank = {name: np.full((1, *shape), first, kind) for name, kind, shape, first in fields}
        self.state = {name: blank[:0] for name, blank in self._blank.items()}

    def set_fellows(self, groups: Mapping[Node, int]) -> None:
        """Say which nodes are fellows, by numbering their groups from 0."""
        self._fellows, self._groups = groups, np.empty(0, np.intp)

    def rows_of(self, nodes: Sequence[Node]) -> Indices:
        if new := [node for node in nodes if node not in self.rows]:
            added = {name: blank.repeat(len(new), axis=0) for name, blank in self._blank.items()}
            added["index"][:] = [self.model.index_of(node) for node in new]
            added["is_new"] = added["index"] < 0
            self.state = {name: np.concatenate([old, added[name]]) for name, old in self.state.items()}
            self.rows |= {node: row for row, node in enumerate(new, len(self.rows))}
        return np.array([self.rows[node] for node in nodes], np.intp)

    def add(self, sample: Sample) -> None:
        if sample.nodes:
            self.advance(self.rows_of(sample.nodes), np.full(len(sample.nodes), sample.time), sample.values)

    def advance(self, rows: Indices, times: Values, values: Values) -> None:
        """Take the next sample of each of these nodes."""
        state, values = self.state, values.astype(np.float32)
        if self.model.card.only_rises:
            before = state["last"][rows]
            state["last"][rows] = np.where(np.isnan(values), before, values)
            values = np.minimum(values, before)
        for at in np.flatnonzero(state["index"][rows] < 0):
            if not np.isnan(values[at]).all():
                state["index"][rows[at]] = self.model.nearest_prototype(values[at], times[at])
        judged_at, old = state["judged_at"][rows], state["surprise"][rows]
        is_first = state["is_new"][rows, None] & np.isinf(judged_at)
        outputs = self.model.run(
            inputs_of(values, state["index"][rows].clip(0), times, state["levels"][rows], is_first)
        )
        is_judged, was_fresh = outputs["is_judged"] > 0, self._is_fresh(rows, times)
        state["levels"][rows] = outputs["next_levels"]
        state["judged_at"][rows] = np.where(is_judged, times[:, None], judged_at)
        surprise, usual = outputs["surprise"], outputs["usual"]
        if self.model.card.must_last:
            surprise = np.where(state["is_new"][rows, None], surprise / CAUTION_IF_UNSEEN**2, surprise)
        is_by_fellows = np.zeros(values.shape, bool)
        if self._fellows and (limit := self.model.card.fellows_threshold):
            state["spread"][rows] = np.where(is_judged, outputs["spread"], state["spread"][rows])
            excess, median = self._beside_fellows(rows, times.max(), values)
            odd = (excess * self.model.card.threshold / limit) ** 2
            is_by_fellows = is_judged & (odd > surprise)
            surprise, usual = np.where(is_by_fellows, odd, surprise), np.where(is_by_fellows, median, usual)
        old = np.where(was_fresh, old, surprise)
        state["surprise"][rows] = np.where(is_judged, old + (surprise - old) / SMOOTHING_SAMPLES, old)
        is_worse = is_judged & (surprise >= old)
        for name, new in {"value": values, "usual": usual, "is_by_fellows": is_by_fellows}.items():
            state[name][rows] = np.where(is_worse, new, state[name][rows])
        if self.model.card.must_last and not self.model.card.only_rises:
            gaps = np.maximum(times[:, None] - judged_at, self.model.card.step)
            state["step"][rows] = np.where(is_judged & np.isfinite(gaps), gaps, state["step"][rows])
        if self.model.card.must_last:
            recent = state["recent"][rows] * was_fresh[:, None]
            moved = np.concatenate([surprise[:, None], recent[:, :-1]], axis=1)
            state["recent"][rows] = np.where(is_judged[:, None], moved, recent)
            self._start_and_end_alerts(rows)

    def _beside_fellows(self, rows: Indices, now: float, values: Values) -> Comparison:
        if len(self._groups) != len(self.rows):
            self._groups = np.array([self._fellows.get(node, -1) for node in self.rows], np.intp)
        # On a busy cluster, few nodes are idle at the same moment.
        is_recent = now - self.state["judged_at"] <= max(SPANS) * self.model.card.step
        readings, spreads = (np.where(is_recent, self.state[name], np.nan) for name in ("last", "spread"))
        return compare(values, self._groups[rows], readings, spreads, self._groups)

    def _start_and_end_alerts(self, rows: Indices) -> None:
        is_alerting, threshold = self.state["is_alerting"], self.model.card.threshold
        latest = np.sqrt(self.state["recent"][rows, 0].sum(axis=1))
        is_off = (self.lasting(rows) if self.model.card.follows_jobs else latest) >= RECOVERED * threshold
        is_alerting[rows[~is_off]] = False
        is_alerting[rows[is_off]] |= self.lasting(rows[is_off]) > threshold

    def lasting(self, rows: Indices) -> Values:
        """Return the size of the deviation that has lasted long enough, which is what the threshold applies to."""
        if self.model.card.follows_jobs:  # When a job starts or ends, many metrics are briefly out of step.
            return np.asarray(np.linalg.norm(self.lasting_by_metric(rows), axis=1))
        recent, sums = self.state["recent"][rows], []
        for samples, metrics in LASTING.items():
            largest_first = np.sort(recent[:, :samples].min(axis=1))[:, ::-1]
            # Without its largest parts, only what is shared remains. What fewer share must also be larger.
            sums.append(largest_first[:, metrics - 1 :].sum(axis=1) * math.sqrt(metrics / max(LASTING.values())))
        return np.asarray(np.sqrt(np.max(sums, axis=0)))

    def lasting_by_metric(self, rows: Indices) -> Values:
        return np.asarray(np.sqrt(self.state["recent"][rows].min(axis=1)))

    def scores(self, rows: Indices, times: Values) -> Values:
        """Return scores that are over 1 just while a node alerts. On each side of 1, they rank nodes by surprise."""
        if self.model.card.follows_jobs:
            scores = self.lasting(rows) / self.model.card.threshold
        else:
            scores = np.sqrt(np.nansum(self.surprises(rows, times), axis=1))
        if not self.model.card.must_last:
            return np.asarray(scores)
        return np.asarray(np.where(self.state["is_alerting"][rows], np.maximum(scores, 1.01), 0.99 * np.tanh(scores)))

    def surprises(self, rows: Indices, times: Values) -> Values:
        """Return each metric's part in the square of the score, or NaN if it has not been judged lately."""
        surprises = np.where(self._is_fresh(rows, times), self.state["surprise"][rows], np.nan)
        return surprises / self.model.card.threshold**2

    def _is_fresh(self, rows: Indices, times: Values) -> NDArray[np.bool_]:
        ages = times[:, None] - self.state["judged_at"][rows]
        return np.asarray(ages <= MAX_HELD_SAMPLES * self.state["step"][rows])


def score_histories(
    model: AnomalyModel,
    histories: Mapping[Node, History],
    read: Callable[[Tracker, Indices, Values], Values] = Tracker.scores,
) -> Iterator[tuple[Node, Values]]:
    """Return a score, or what else is `read`, for each sample of each node, from that and earlier samples."""
    remaining = iter(histories)
    while nodes := list(islice(remaining, NODES_AT_ONCE)):
        tracker, lengths = Tracker(model), np.array([len(histories[node].times) for node in nodes])
        times, values = (np.concatenate(part) for part in zip(*(histories[node] for node in nodes), strict=True))
        all_rows, starts = tracker.rows_of(nodes), np.cumsum(lengths) - lengths
        scores = np.empty((len(times), *read(tracker, all_rows, np.zeros(len(nodes))).shape[1:]))
        for index in range(lengths.max()):
            rows = all_rows[lengths > index]
            at = starts[rows] + index
            tracker.advance(rows, times[at], values[at])
            scores[at] = read(tracker, rows, times[at])
        yield from zip(nodes, np.split(scores, starts[1:]), strict=True)
