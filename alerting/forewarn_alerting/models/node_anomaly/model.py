"""The model's file. One run of it takes one sample of each node, and says how surprising each metric is."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.models.node_anomaly.features import KIND, SIGNALS, History, Node, Values
from forewarn_alerting.store.node_samples import Sample
from forewarn_common.durations import DAY
from forewarn_common.problems import BadValueError

SPANS = (12, 288)
"""The samples that a node's two running levels reach back over: an hour and a day, at five minutes."""

SMOOTHING_SAMPLES = 3
MAX_HELD_SAMPLES = 6
"""For how long a metric that is unknown counts as it last did."""
NODES_AT_ONCE = 256

Indices = NDArray[np.intp]
Inputs = Mapping[str, NDArray[Any]]


class AnomalyCard(BaseCard):
    nodes: list[Node]
    stand_ins: list[int] = Field(min_length=1)
    """The prototypes: a typical node of each group, for scoring nodes that the model has not seen."""
    counters: list[str]
    """The metrics of which it takes the rate."""
    step: float = Field(gt=0)
    only_rises: bool
    """Whether a metric counts only if it is high, and twice in a row."""
    threshold: float = Field(gt=0)


def inputs_of(values: Values, nodes: Indices, times: Values, levels: Values, is_first: NDArray[np.bool_]) -> Inputs:
    """`nodes` are indices in the card's list. Where `is_first`, the levels start from this sample."""
    return {FEATURES: values, "node": nodes, "hour": times % DAY / 3600, "levels": levels, "is_first": is_first}


class AnomalyModel(TrainedModel[AnomalyCard]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, AnomalyCard)
        self.digest = hashlib.sha256(raw).hexdigest()
        nodes, width = self.card.nodes, len(self.features)
        if not all(0 <= index < len(nodes) for index in self.card.stand_ins):
            raise BadValueError("the model's list of nodes is damaged", self.remedy)
        shapes = dict.fromkeys(("surprise", "usual", "is_judged"), (width,)) | {"next_levels": (len(SPANS), width)}
        self.check_outputs(self._blank_inputs(np.zeros(width), [len(nodes) - 1], 0), shapes)
        self._indices = {node: index for index, node in enumerate(nodes)}
        namesakes = Counter(name for _, name in nodes)
        self._indices |= {("", name): index for index, (_, name) in enumerate(nodes) if namesakes[name] == 1}

    def index_of(self, node: Node) -> int:
        """Return a node's index in the card's list, or -1. Only one of the two need name the cluster."""
        cluster, name = node
        index = self._indices.get(node, self._indices.get(("", name), -1))
        return -1 if cluster and self.card.nodes[index][0] not in ("", cluster) else index

    def nearest_prototype(self, values: Values, time: float) -> int:
        """Return the index of the prototype whose usual values are nearest to these."""
        outputs = self.run(self._blank_inputs(values, self.card.stand_ins, time))
        apart = np.abs(values - outputs["usual"]) / (np.abs(values) + np.abs(outputs["usual"]) + 1e-30)
        return self.card.stand_ins[int(np.where(outputs["is_judged"] > 0, apart, 1).sum(axis=1).argmin())]

    @staticmethod
    def _blank_inputs(values: Values, indices: list[int], time: float) -> Inputs:
        rows = np.tile(values, (len(indices), 1))
        levels = np.zeros((len(indices), len(SPANS), len(values)))
        return inputs_of(rows, np.array(indices), np.full(len(indices), time), levels, np.zeros(rows.shape, bool))


def load(raw: bytes) -> AnomalyModel:
    """Load a model that the alerter can run."""
    model = AnomalyModel(raw)
    if model.features != list(SIGNALS):
        cause = "the model was not trained on the signals that this alerter samples"
        raise BadValueError(cause, "train it with --config or --db, not --series")
    return model


class Tracker:
    """Scores nodes one sample after another. The alerter, `score` and the choice of the threshold all use it."""

    def __init__(self, model: AnomalyModel, earlier: Iterable[Sample] = ()) -> None:
        self.model = model
        self.rows: dict[Node, int] = {}
        by_metric = (len(model.features),)
        fields = [
            ("index", np.intp, (), -1),
            ("is_new", bool, (), False),
            ("levels", np.float32, (len(SPANS), *by_metric), 0),
            ("last", np.float32, by_metric, np.nan),
            ("judged_at", np.float64, by_metric, -np.inf),
            ("surprise", np.float32, by_metric, 0),
            # Of the last sample that added to the surprise.
            ("value", np.float32, by_metric, np.nan),
            ("usual", np.float32, by_metric, np.nan),
        ]
        self._blank = {name: np.full((1, *shape), first, kind) for name, kind, shape, first in fields}
        self.state = {name: blank[:0] for name, blank in self._blank.items()}
        for sample in earlier:
            self.add(sample)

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
        is_judged, surprise = outputs["is_judged"] > 0, outputs["surprise"]
        old = np.where(self._is_fresh(rows, times), old, surprise)
        state["levels"][rows] = outputs["next_levels"]
        state["surprise"][rows] = np.where(is_judged, old + (surprise - old) / SMOOTHING_SAMPLES, old)
        state["judged_at"][rows] = np.where(is_judged, times[:, None], judged_at)
        is_worse = is_judged & (surprise >= old)
        state["value"][rows] = np.where(is_worse, values, state["value"][rows])
        state["usual"][rows] = np.where(is_worse, outputs["usual"], state["usual"][rows])

    def surprises(self, rows: Indices, times: Values) -> Values:
        """Return each metric's part in the square of the score, or NaN if it has not been judged lately."""
        surprises = np.where(self._is_fresh(rows, times), self.state["surprise"][rows], np.nan)
        return surprises / self.model.card.threshold**2

    def _is_fresh(self, rows: Indices, times: Values) -> NDArray[np.bool_]:
        return np.asarray(times[:, None] - self.state["judged_at"][rows] <= MAX_HELD_SAMPLES * self.model.card.step)


def scores_of(surprises: Values) -> Values:
    return np.asarray(np.sqrt(np.nansum(surprises, axis=1)))


def score_histories(model: AnomalyModel, histories: Mapping[Node, History]) -> Iterator[tuple[Node, Values]]:
    """Return a score for each sample of each node, from that sample and the node's earlier ones."""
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
