"""One step of the model, twice: in numpy, as it is fitted, and as the ONNX file that must agree with that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.node_anomaly.features import Values
from forewarn_alerting.models.node_anomaly.model import SPANS, Card
from forewarn_alerting.training.graph import Graph

HOURS = 24
PACE = 1 / np.array(SPANS, np.float32)[:, None]
# In units of a metric's scale. A wild sample must not drag the levels along, nor overflow anything.
STRONGEST_PULL, FARTHEST = 5.0, 1000.0
# Beyond this many spreads, a deviation counts by its logarithm.
KNEE = 10.0


@dataclass(frozen=True)
class Normal:
    """What is usual. The last axis of each array but `group` is the metrics."""

    centre: Values
    gain: Values
    """By node: one over a metric's scale, or 0 if it was not learnt."""
    group: NDArray[np.intp]
    day: Values
    """By group and hour, in units of the scale."""
    weights: Values
    """By group and span: from the deviations to themselves and to what the others leave unexplained, in spreads."""


def usual_at(day: Values, groups: NDArray[np.intp], hours: Values) -> Values:
    hour = np.floor(hours).astype(np.intp)
    before, after = day[groups, hour % HOURS], day[groups, (hour + 1) % HOURS]
    return np.asarray(before + (hours - hour)[:, None] * (after - before))


def deviate(offsets: Values, levels: Values) -> tuple[Values, Values]:
    """Give how far each row is from its running levels, which is 0 where it is unknown, and the next levels."""
    deviations = np.where(np.isnan(offsets)[:, None], 0, offsets[:, None] - levels)
    return deviations, levels + PACE * deviations.clip(-STRONGEST_PULL, STRONGEST_PULL)


def _expected(normal: Normal, lowest: float, given: Mapping[str, NDArray[Any]]) -> dict[str, Values]:
    nodes = given["node"]
    groups, gain = normal.group[nodes], normal.gain[nodes]
    is_judged = ~np.isnan(given[FEATURES]) & (gain > 0)
    daily = usual_at(normal.day, groups, given["hour"])
    offsets = np.where(is_judged, (given[FEATURES] - normal.centre[nodes]) * gain - daily, np.nan)
    levels = np.where((given["is_first"] & is_judged)[:, None], offsets[:, None], given["levels"])
    deviations, levels = deviate(offsets, levels)
    spreads = np.einsum("nsi,nsij->nsj", deviations.clip(lowest, FARTHEST), normal.weights[groups]).clip(lowest)
    squares = (KNEE * np.arcsinh(spreads / KNEE)).reshape(len(nodes), -1, gain.shape[1]) ** 2
    return {
        "surprise": squares.sum(axis=1) * is_judged,
        "usual": normal.centre[nodes] + daily / np.where(gain > 0, gain, 1),
        "is_judged": is_judged.astype(np.float32),
        "next_levels": levels,
    }


def exported(normal: Normal, metrics: Sequence[str], card: Card, trial: Mapping[str, NDArray[Any]]) -> bytes:
    """Give the file, if it agrees with numpy on the inputs `trial`. Raises ExportError."""
    graph, lowest = Graph(metrics), 0.0 if card.only_rises else -FARTHEST
    op, second = graph.op, np.array([1])
    nodes = op("Cast", "node", to=TensorProto.INT64)
    centre, gain, groups = (op("Gather", table, nodes) for table in (normal.centre, normal.gain, normal.group))
    is_learnt = op("Greater", gain, 0.0)
    is_judged = op("And", op("Not", op("IsNaN", FEATURES)), is_learnt)

    hour = op("Floor", "hour")
    # The table runs on past midnight, which rounding can reach.
    day = np.concatenate([normal.day, normal.day[:, :2]], axis=1)
    row = op("Add", op("Mul", groups, np.array(day.shape[1])), op("Cast", hour, to=TensorProto.INT64))
    table = op("Identity", day.reshape(-1, len(metrics)))
    before, after = op("Gather", table, row), op("Gather", table, op("Add", row, np.array(1)))
    daily = op("Add", before, op("Mul", op("Unsqueeze", op("Sub", "hour", hour), second), op("Sub", after, before)))

    offsets = op("Unsqueeze", op("Sub", op("Mul", op("Sub", FEATURES, centre), gain), daily), second)
    starts = op("Unsqueeze", op("And", op("Greater", "is_first", 0.0), is_judged), second)
    levels = op("Where", starts, offsets, "levels")
    deviations = op("Where", op("Unsqueeze", is_judged, second), op("Sub", offsets, levels), 0.0)
    next_levels = op("Add", levels, op("Mul", PACE, op("Clip", deviations, -STRONGEST_PULL, STRONGEST_PULL)))

    bounded = op("Unsqueeze", op("Clip", deviations, lowest, FARTHEST), np.array([2]))
    spreads = op("Max", op("MatMul", bounded, op("Gather", normal.weights, groups)), lowest)
    softened = op("Reshape", op("Mul", op("Asinh", op("Div", spreads, KNEE)), KNEE), np.array([0, -1, len(metrics)]))
    judged = op("Cast", is_judged, to=TensorProto.FLOAT)
    outputs = {
        "surprise": op("Mul", op("ReduceSumSquare", softened, second, keepdims=0), judged),
        "usual": op("Add", centre, op("Div", daily, op("Where", is_learnt, gain, 1.0))),
        "is_judged": judged,
        "next_levels": next_levels,
    }
    expected = _expected(normal, lowest, trial)
    return graph.checked(card, trial, {name: (value, expected[name]) for name, value in outputs.items()})
