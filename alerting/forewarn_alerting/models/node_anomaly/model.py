"""The model's file. One run of it takes one sample of each node, and says how surprising each metric is."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.models.node_anomaly.history import KIND, Node, Values
from forewarn_common.problems import BadValueError

SPANS = (12, 288)
"""The samples that a node's two running levels reach back over: an hour and a day, at five minutes."""
DAY = 86400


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
