"""The model's file. One run of it takes one sample of each node, and says how surprising each metric is."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.models.node_anomaly.features import KIND, SIGNALS, Node, Values
from forewarn_common.durations import DAY
from forewarn_common.problems import BadValueError

SPANS = (5, 288)
"""The samples that a node's two running levels reach back over: 25 minutes and a day, at five minutes."""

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
    must_last: bool = False
    """Whether a score passes 1 only once a deviation has lasted. In the models of release 0.1.0 it need not."""
    follows_jobs: bool = False
    """Whether jobs move the metrics, so that only the relations between those are judged."""
    fellows_threshold: float | None = Field(default=None, gt=0)
    """The threshold for a node's excess over its fellows, in spreads. Without it, they are not compared."""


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
        shapes |= {"spread": (width,)} if self.card.fellows_threshold else {}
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
