"""Writing what was fitted as an ONNX file, and checking that against the same arithmetic in numpy."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.node_anomaly.features import History, Values
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyCard, Inputs, inputs_of
from forewarn_alerting.models.node_anomaly.train.baseline import (
    MAX_DEVIATION,
    MAX_EXPLAINING,
    MAX_PULL,
    PACE,
    Baseline,
    daily_at,
    deviate,
)
from forewarn_alerting.models.node_anomaly.train.relations import Relations
from forewarn_alerting.training.graph import Graph

KNEE = 10.0
"""Beyond this many spreads, a deviation counts by its logarithm."""


def check_inputs(histories: Sequence[History]) -> Inputs:
    """Return samples on which to check the export, with some values unknown and levels of all sorts."""
    random = np.random.default_rng(0)
    nodes = random.integers(len(histories), size=200)
    picked = [histories[node].part(random.integers(len(histories[node].times))) for node in nodes]
    times, values = np.array([each.times[0] for each in picked]), np.array([each.values[0] for each in picked], "f4")
    # On ordinary samples, surprises are too small to tell a wrong file from rounding.
    values *= random.lognormal(0, 0.2, values.shape)
    values[random.random(values.shape) < 0.1] = np.nan
    levels = random.normal(size=(len(nodes), len(SPANS), values.shape[1])).astype(np.float32)
    return inputs_of(values, nodes, times, levels, random.random(values.shape) < 0.1)


def _spreads(baseline: Baseline) -> Values:
    """Return how much each node's metrics vary about their slower level, in their own units."""
    per_unit = baseline.gain * np.diagonal(baseline.weights[:, -1], axis1=1, axis2=2)[baseline.group]
    return np.asarray(1 / np.where(per_unit > 0, per_unit, 1))


def _views(baseline: Baseline) -> list[tuple[float, Values]]:
    """Return the largest deviation that counts, and the weights, for each metric alone and then given the others."""
    alone, given_others = np.split(baseline.weights, 2, axis=3)
    return [(MAX_DEVIATION, alone), (MAX_EXPLAINING, given_others)]


def _numpy_outputs(baseline: Baseline, lowest: float, given: Inputs) -> dict[str, Values]:
    nodes = given["node"]
    groups, gain = baseline.group[nodes], baseline.gain[nodes]
    is_judged = ~np.isnan(given[FEATURES]) & (gain > 0)
    daily = daily_at(baseline.day, groups, given["hour"])
    offsets = np.where(is_judged, (given[FEATURES] - baseline.centre[nodes]) * gain - daily, np.nan)
    levels = np.where((given["is_first"] & is_judged)[:, None], offsets[:, None], given["levels"])
    deviations, levels = deviate(offsets, levels)
    views = [
        np.einsum("nsi,nsij->nsj", deviations.clip(max(lowest, -most), most), weights[groups])
        for most, weights in _views(baseline)
    ]
    spreads = np.concatenate(views, axis=2).clip(lowest)
    squares = (KNEE * np.arcsinh(spreads / KNEE)).reshape(len(nodes), -1, gain.shape[1]) ** 2
    return {
        "surprise": squares.sum(axis=1) * is_judged,
        "usual": baseline.centre[nodes] + daily / np.where(gain > 0, gain, 1),
        "is_judged": is_judged.astype(np.float32),
        "next_levels": levels,
        "spread": _spreads(baseline)[nodes],
    }


def export(baseline: Baseline, metrics: Sequence[str], card: AnomalyCard, check: Inputs) -> bytes:
    """Return the ONNX file, if it agrees with `_numpy_outputs` on the inputs `check`. Raises ExportError."""
    graph, lowest = Graph(metrics), 0.0 if card.only_rises else -MAX_DEVIATION
    op, second = graph.op, np.array([1])
    nodes = op("Cast", "node", to=TensorProto.INT64)
    centre, gain, groups = (op("Gather", table, nodes) for table in (baseline.centre, baseline.gain, baseline.group))
    is_fitted = op("Greater", gain, 0.0)
    is_judged = op("And", op("Not", op("IsNaN", FEATURES)), is_fitted)

    hour = op("Floor", "hour")
    # The table runs on past midnight, which rounding can reach.
    day = np.concatenate([baseline.day, baseline.day[:, :2]], axis=1)
    row = op("Add", op("Mul", groups, np.array(day.shape[1])), op("Cast", hour, to=TensorProto.INT64))
    table = op("Identity", day.reshape(-1, len(metrics)))
    before, after = op("Gather", table, row), op("Gather", table, op("Add", row, np.array(1)))
    daily = op("Add", before, op("Mul", op("Unsqueeze", op("Sub", "hour", hour), second), op("Sub", after, before)))

    offsets = op("Unsqueeze", op("Sub", op("Mul", op("Sub", FEATURES, centre), gain), daily), second)
    deviations, next_levels = _deviate(graph, offsets, is_judged)

    rows = op("Unsqueeze", deviations, np.array([2]))
    views = [
        op("MatMul", op("Clip", rows, max(lowest, -most), most), op("Gather", weights, groups))
        for most, weights in _views(baseline)
    ]
    spreads = op("Max", op("Concat", *views, axis=3), lowest)
    softened = op("Reshape", op("Mul", op("Asinh", op("Div", spreads, KNEE)), KNEE), np.array([0, -1, len(metrics)]))
    judged = op("Cast", is_judged, to=TensorProto.FLOAT)
    outputs = {
        "surprise": op("Mul", op("ReduceSumSquare", softened, second, keepdims=0), judged),
        "usual": op("Add", centre, op("Div", daily, op("Where", is_fitted, gain, 1.0))),
        "is_judged": judged,
        "next_levels": next_levels,
    }
    if card.fellows_threshold:
        outputs["spread"] = op("Gather", _spreads(baseline), nodes)
    expected = _numpy_outputs(baseline, lowest, check)
    return graph.checked(card, check, {name: (value, expected[name]) for name, value in outputs.items()})


def _numpy_outputs_of(relations: Relations, given: Inputs) -> dict[str, Values]:
    nodes = given["node"]
    centre, gain, weights = relations.centre[nodes], relations.gain[nodes], relations.weights[relations.group[nodes]]
    is_judged = ~np.isnan(given[FEATURES]) & (gain > 0)
    offsets = np.where(is_judged, (np.arcsinh(given[FEATURES] / relations.knees) - centre) * gain, np.nan)
    levels = np.where((given["is_first"] & is_judged)[:, None], offsets[:, None], given["levels"])
    deviations, levels = deviate(offsets, levels)
    spreads = np.minimum(*(np.abs(each[:, None] @ weights) for each in (np.nan_to_num(offsets), deviations[:, -1])))
    spreads = (spreads / (1 + ~is_judged[:, None] @ np.abs(weights)))[:, 0]
    return {
        "surprise": (spreads / relations.leeway) ** 2 * is_judged,
        "usual": np.sinh(centre) * relations.knees,
        "is_judged": is_judged.astype(np.float32),
        "next_levels": levels,
    }


def export_relations(relations: Relations, metrics: Sequence[str], card: AnomalyCard, check: Inputs) -> bytes:
    """Return the ONNX file, if it agrees with `_numpy_outputs_of` on the inputs `check`. Raises ExportError."""
    graph = Graph(metrics)
    op, second = graph.op, np.array([1])
    nodes = op("Cast", "node", to=TensorProto.INT64)
    centre, gain, groups = (op("Gather", table, nodes) for table in (relations.centre, relations.gain, relations.group))
    is_judged = op("And", op("Not", op("IsNaN", FEATURES)), op("Greater", gain, 0.0))
    judged, weights = op("Cast", is_judged, to=TensorProto.FLOAT), op("Gather", relations.weights, groups)
    offsets = op("Mul", op("Sub", op("Asinh", op("Div", FEATURES, relations.knees)), centre), gain)
    offsets = op("Unsqueeze", op("Where", is_judged, offsets, 0.0), second)
    deviations, next_levels = _deviate(graph, offsets, is_judged)

    # It must be off both from the history and from its slower level, which follows drift but outlasts a fault.
    both = op("Concat", offsets, op("Gather", deviations, np.array([-1]), axis=1), axis=1)
    spreads = op("ReduceMin", op("Abs", op("MatMul", both, weights)), second)
    # A relation says little while one of its metrics is unknown, which could be off by its whole scale.
    doubt = op("MatMul", op("Unsqueeze", op("Sub", 1.0, judged), second), op("Abs", weights))
    spreads = op("Div", spreads, op("Mul", op("Add", doubt, 1.0), relations.leeway))
    outputs = {
        "surprise": op("Mul", op("ReduceSumSquare", spreads, second, keepdims=0), judged),
        "usual": op("Mul", op("Sinh", centre), relations.knees),
        "is_judged": judged,
        "next_levels": next_levels,
    }
    expected = _numpy_outputs_of(relations, check)
    return graph.checked(card, check, {name: (value, expected[name]) for name, value in outputs.items()})


def _deviate(graph: Graph, offsets: str, is_judged: str) -> tuple[str, str]:
    """Return the deviations from the running levels, and the next levels."""
    op, second = graph.op, np.array([1])
    starts = op("Unsqueeze", op("And", op("Greater", "is_first", 0.0), is_judged), second)
    levels = op("Where", starts, offsets, "levels")
    deviations = op("Where", op("Unsqueeze", is_judged, second), op("Sub", offsets, levels), 0.0)
    return deviations, op("Add", levels, op("Mul", PACE, op("Clip", deviations, -MAX_PULL, MAX_PULL)))
