"""The model's file. One run of it takes one sample of each node, and says how surprising each metric is."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.models.node_anomaly.features import KIND, SIGNALS, History, Node, Values
from forewarn_common.problems import BadValueError

SPANS = (12, 288)
"""The samples that a node's two running levels reach back over: an hour and a day, at five minutes."""
DAY = 86400

SMOOTHING_SAMPLES = 3
HELD_SAMPLES = 6
"""For how long a metric that is unknown counts as it last did."""
NODES_AT_ONCE = 256

Rows = NDArray[np.intp]


class Card(BaseCard):
    nodes: list[Node]
    stand_ins: list[int] = Field(min_length=1)
    """A typical node of each group, for those that the model has not seen."""
    counters: list[str]
    """The metrics of which it takes the rate."""
    step: float = Field(gt=0)
    only_rises: bool
    """Whether a metric counts only if it is high, and twice in a row."""
    threshold: float = Field(gt=0)


def inputs_of(
    values: Values, nodes: NDArray[np.intp], times: Values, levels: Values, is_first: NDArray[np.bool_]
) -> dict[str, NDArray[Any]]:
    """`nodes` are places in the card's list. Where `is_first`, the levels start from this sample."""
    return {FEATURES: values, "node": nodes, "hour": times % DAY / 3600, "levels": levels, "is_first": is_first}


class AnomalyModel(TrainedModel[Card]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, Card)
        nodes, width = self.card.nodes, len(self.features)
        if not all(0 <= place < len(nodes) for place in self.card.stand_ins):
            raise BadValueError("the model's list of nodes is damaged", self.remedy)
        shapes = dict.fromkeys(("surprise", "usual", "is_judged"), (width,)) | {"next_levels": (len(SPANS), width)}
        self.check_outputs(self._trial(np.zeros(width), [len(nodes) - 1], 0), shapes)
        self._places = {node: place for place, node in enumerate(nodes)}
        namesakes = Counter(name for _, name in nodes)
        self._places |= {("", name): place for place, (_, name) in enumerate(nodes) if namesakes[name] == 1}

    def place_of(self, node: Node) -> int | None:
        """Only one side need name the cluster."""
        place = self._places.get(node, self._places.get(("", node[1])))
        return None if place is None or (node[0] and self.card.nodes[place][0] not in ("", node[0])) else place

    def likest(self, values: Values, time: float) -> int:
        """Give the place of the stand-in whose usual values are nearest to these."""
        said = self.run(self._trial(values, self.card.stand_ins, time))
        apart = np.abs(values - said["usual"]) / (np.abs(values) + np.abs(said["usual"]) + 1e-30)
        return self.card.stand_ins[int(np.where(said["is_judged"] > 0, apart, 1).sum(axis=1).argmin())]

    @staticmethod
    def _trial(values: Values, places: list[int], time: float) -> Mapping[str, NDArray[Any]]:
        rows = np.tile(values, (len(places), 1))
        levels = np.zeros((len(places), len(SPANS), len(values)))
        return inputs_of(rows, np.array(places), np.full(len(places), time), levels, np.zeros(rows.shape, bool))


def load(raw: bytes) -> AnomalyModel:
    """Load a model that the alerter can run."""
    model = AnomalyModel(raw)
    if model.features != list(SIGNALS):
        cause = "the model has not learnt the signals that this alerter samples"
        raise BadValueError(cause, "train it with --config or --db, not --series")
    return model


class Tracker:
    """Scores nodes one sample after another. The alerter, `score` and the choice of the threshold all use it."""

    def __init__(self, model: AnomalyModel) -> None:
        self.model = model
        self.rows: dict[Node, int] = {}
        by_metric = (len(model.features),)
        fields = [
            ("place", np.intp, (), -1),
            ("is_stranger", bool, (), False),
            ("levels", np.float32, (len(SPANS), *by_metric), 0),
            ("last", np.float32, by_metric, np.nan),
            ("judged_at", np.float64, by_metric, -np.inf),
            ("surprise", np.float32, by_metric, 0),
            # Of the last sample that added to the surprise.
            ("value", np.float32, by_metric, np.nan),
            ("usual", np.float32, by_metric, np.nan),
        ]
        self._blank = {name: np.full((1, *shape), first, kind) for name, kind, shape, first in fields}
        self._state = {name: blank[:0] for name, blank in self._blank.items()}

    def rows_of(self, nodes: Sequence[Node]) -> Rows:
        if new := [node for node in nodes if node not in self.rows]:
            added = {name: blank.repeat(len(new), axis=0) for name, blank in self._blank.items()}
            added["place"][:] = [-1 if (place := self.model.place_of(node)) is None else place for node in new]
            added["is_stranger"] = added["place"] < 0
            self._state = {name: np.concatenate([old, added[name]]) for name, old in self._state.items()}
            self.rows |= {node: row for row, node in enumerate(new, len(self.rows))}
        return np.array([self.rows[node] for node in nodes], np.intp)

    def advance(self, rows: Rows, times: Values, values: Values) -> None:
        """Take the next sample of each of these nodes."""
        state, values = self._state, values.astype(np.float32)
        if self.model.card.only_rises:
            before = state["last"][rows]
            state["last"][rows] = np.where(np.isnan(values), before, values)
            values = np.minimum(values, before)
        for index in np.flatnonzero(state["place"][rows] < 0):
            if not np.isnan(values[index]).all():
                state["place"][rows[index]] = self.model.likest(values[index], times[index])
        judged_at, old = state["judged_at"][rows], state["surprise"][rows]
        is_first = state["is_stranger"][rows, None] & np.isinf(judged_at)
        said = self.model.run(inputs_of(values, state["place"][rows].clip(0), times, state["levels"][rows], is_first))
        is_judged, surprise = said["is_judged"] > 0, said["surprise"]
        old = np.where(self._is_fresh(rows, times), old, surprise)
        state["levels"][rows] = said["next_levels"]
        state["surprise"][rows] = np.where(is_judged, old + (surprise - old) / SMOOTHING_SAMPLES, old)
        state["judged_at"][rows] = np.where(is_judged, times[:, None], judged_at)
        is_worse = is_judged & (surprise >= old)
        state["value"][rows] = np.where(is_worse, values, state["value"][rows])
        state["usual"][rows] = np.where(is_worse, said["usual"], state["usual"][rows])

    def surprises(self, rows: Rows, times: Values) -> Values:
        """Give each metric's part in the square of the score. It is NaN if the metric has not been judged lately."""
        return np.where(self._is_fresh(rows, times), self._state["surprise"][rows], np.nan) / self._unit

    def evidence(self, row: int) -> tuple[Values, Values]:
        """Give each metric's value when it last surprised, and what is usual."""
        return self._state["value"][row], self._state["usual"][row]

    @property
    def _unit(self) -> float:
        return self.model.card.threshold**2

    def _is_fresh(self, rows: Rows, times: Values) -> NDArray[np.bool_]:
        return np.asarray(times[:, None] - self._state["judged_at"][rows] <= HELD_SAMPLES * self.model.card.step)


def scores_of(surprises: Values) -> Values:
    return np.asarray(np.sqrt(np.nansum(surprises, axis=1)))


def score_histories(model: AnomalyModel, histories: Mapping[Node, History]) -> Iterator[tuple[Node, Values]]:
    """Give a score for each sample of each node, from that sample and the node's earlier ones."""
    remaining = iter(histories)
    while nodes := list(islice(remaining, NODES_AT_ONCE)):
        tracker, lengths = Tracker(model), np.array([len(histories[node].times) for node in nodes])
        times, values = (np.concatenate(part) for part in zip(*(histories[node] for node in nodes), strict=True))
        all_rows, starts, scores = tracker.rows_of(nodes), np.cumsum(lengths) - lengths, np.empty(len(times))
        for index in range(lengths.max()):
            rows = all_rows[lengths > index]
            at = starts[rows] + index
            tracker.advance(rows, times[at], values[at])
            scores[at] = scores_of(tracker.surprises(rows, times[at]))
        yield from zip(nodes, np.split(scores, starts[1:]), strict=True)
