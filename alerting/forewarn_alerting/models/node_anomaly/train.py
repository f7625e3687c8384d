"""Training the node-anomaly model on history that has no labels.

A baseline is fitted on the earlier part of each node's history, and the threshold is chosen on the later part.
"""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.node_anomaly.features import (
    KIND,
    MIN_SAMPLES,
    SIGNALS,
    History,
    Node,
    Values,
    histories_of,
    samples_before,
    step_for,
)
from forewarn_alerting.models.node_anomaly.model import (
    SPANS,
    AnomalyCard,
    AnomalyModel,
    Indices,
    Inputs,
    inputs_of,
    score_histories,
)
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.series.prometheus import SETTING, open_prometheus
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.settings import MONTH, AlerterConfig, Config
from forewarn_common.durations import DAY, format_rounded
from forewarn_common.files import write_output
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.text import counted

MAX_METRICS = 256
HELD_OUT = 0.25
HOURS = 24

MAX_GROUPS = 64
MAX_NODES_FITTED_PER_GROUP = 16
MIN_DAYS = 4
"""With less history, no daily pattern is fitted."""
TRIMMED = 0.001
MIN_RELATIVE_SCALE = 0.02
"""A metric that never moved gets this share of its value as its scale."""
# These are in units of a metric's scale. A wild sample must not drag the levels along, nor overflow anything.
MIN_SPREAD, RIDGE = 0.2, 0.01
MAX_PULL, MAX_DEVIATION = 5.0, 1000.0
KNEE = 10.0
"""Beyond this many spreads, a deviation counts by its logarithm."""
PACE = 1 / np.array(SPANS, np.float32)[:, None]

MERGED_SAMPLES = 6
"""Breaches that are no farther apart are one alert, as the bundled rule's `keep_firing_for` makes them."""
FEW_PEAKS, MANY_PEAKS = 5, 20
"""The very highest peaks could be chance or real faults, so a threshold is never read off fewer than FEW_PEAKS."""
MIN_THRESHOLD = 6.0
"""The score of one metric that stays three spreads off."""
CALM_SHARE = 0.25


@dataclass(frozen=True)
class NodeHistories:
    """The data to train on."""

    histories: Mapping[Node, History]
    metrics: Sequence[str]
    step: float
    counters: Sequence[str] = ()
    is_signals: bool = False
    """Whether the metrics are the alerter's own, of which it is known what is noise and that only a rise is bad."""

    @classmethod
    def of_samples(cls, samples: Sequence[Sample]) -> "NodeHistories":
        gaps = np.diff(np.unique([sample.time for sample in samples]))
        return cls(histories_of(samples), list(SIGNALS), float(np.median(gaps)) if len(gaps) else 1, is_signals=True)


async def train(request: TrainRequest) -> Trained:
    config, settings = request.config, request.config.alerter
    if request.series:
        origin, data = str(request.series), _from_file(request.series)
    elif settings.prometheus and not request.db:
        origin, data = str(settings.prometheus), await _from_prometheus(config, request.since or MONTH)
    else:
        start = time.time() - request.since if request.since else 0
        origin, data = str(request.store), from_store(request.store, start)
    return _learn_from(origin, data, settings)


def retrain(settings: AlerterConfig) -> list[str]:
    """Train on the store. There are no labels to compare models on, so the new one always replaces the old."""
    store = settings.data_dir / FILE_NAME
    trained = _learn_from(str(store), from_store(store, 0), settings)
    write_output(site_model_path(settings.data_dir, KIND), trained.raw)
    return [f"a new {KIND} model is in use", *trained.report]


def _learn_from(origin: str, data: NodeHistories, settings: AlerterConfig) -> Trained:
    try:
        return learn(data, settings.node_anomaly.false_alerts_per_node_month)
    except BadValueError as error:
        raise InputError(Problem(origin, None, error.cause, error.fix)) from None


def from_store(path: Path, start: float) -> NodeHistories:
    with read_store(path) as store:
        samples = list(store.node_samples.since(start))
    if not samples:
        fix = "run the alerter with a rule on `node-anomaly`, set `alerter.prometheus`, or use --series"
        cause = "has no samples of nodes from that time" if start else "has no samples of nodes"
        raise InputError(Problem(str(path), None, cause, fix))
    return NodeHistories.of_samples(samples)


def _from_file(path: Path) -> NodeHistories:
    file = NodeFile(path)
    if len(file.metrics) > MAX_METRICS:
        cause = f"has {len(file.metrics):,} metrics, counting each set of labels, and the limit is {MAX_METRICS}"
        raise InputError(Problem(str(path), None, cause, "leave some out, or sum over labels such as `device`"))
    counters, step = list(filter(file.is_counter, file.metrics)), file.step()
    return NodeHistories(file.histories(file.metrics, counters, step), file.metrics, step, counters)


async def _from_prometheus(config: Config, span: float) -> NodeHistories:
    step = step_for(min(span, config.alerter.node_anomaly.learn_for), config.alerter.interval)
    async with open_prometheus(config) as source:
        pieces = samples_before(source, window_of(config), time.time(), span, step)
        samples = [sample async for piece in pieces for sample in piece]
    if not samples:
        cause = "Prometheus has no `hpc_node_memory_bytes` from that time"
        raise InputError(config.problem(SETTING, cause, "have it scrape an exporter that polls the nodes"))
    return NodeHistories.of_samples(samples)


def learn(data: NodeHistories, budget: float) -> Trained:
    """Train a model for a `budget` of false alerts per node and month. Raises BadValueError."""
    earlier, later, warm_up = {}, {}, {}
    for node, history in data.histories.items():
        known = np.flatnonzero(~np.isnan(history.values).all(axis=1))
        if len(known) >= MIN_SAMPLES:
            cut = known[round(len(known) * (1 - HELD_OUT))]
            warm_up[node] = min(cut, max(SPANS))
            earlier[node], later[node] = history.part(0, cut), history.part(cut - warm_up[node])
    if not earlier:
        raise BadValueError(f"no node has {MIN_SAMPLES} samples from while it was in service", "give more history")
    noise = np.array([SIGNALS[metric].noise if data.is_signals else 0 for metric in data.metrics])
    # One thread gives the same model on any machine.
    with threadpool_limits(1):
        baseline, prototypes = _fit(list(earlier.values()), noise)
    if not baseline.gain.any():
        raise BadValueError(f"no metric has {MIN_SAMPLES} samples on one node", "give more history")
    card = AnomalyCard(
        kind=KIND,
        nodes=list(earlier),
        stand_ins=prototypes,
        counters=list(data.counters),
        step=data.step,
        only_rises=data.is_signals,
        threshold=1,
    )
    check = _check_inputs(list(later.values()))
    unscaled = AnomalyModel(_export(baseline, data.metrics, card, check))
    scores = [own[warm_up[node] :] for node, own in score_histories(unscaled, later)]
    steps = sum(len(np.unique(later[node].part(warm_up[node]).known_times() // data.step)) for node in later)
    months = steps * data.step / MONTH
    card.threshold = threshold_for(budget * months, scores)
    alerts = sum(int(alerts_at(np.array([card.threshold]), own)[0]) for own in scores)
    span = max(history.times[-1] for history in later.values()) - min(each.times[0] for each in earlier.values())
    report = [
        f"Trained on {counted(int(baseline.gain.any(axis=0).sum()), 'metric')} of {counted(len(earlier), 'node')}"
        f" in {counted(len(prototypes), 'group')}, with {format_rounded(span)} of history.",
        f"The last {HELD_OUT:.0%} ({format_rounded(steps * data.step)}, over all nodes) was held out. The budget allows"
        f" {budget * months:.2g} false alerts in that time, and the model raises {alerts}.",
    ]
    if budget * months < FEW_PEAKS:
        report.append("That is too few alerts to count, so the threshold is extrapolated and may miss the budget.")
    if skipped := len(data.histories) - len(earlier):
        report.append(f"Left out {counted(skipped, 'node')} with under {MIN_SAMPLES} samples.")
    return Trained(_export(baseline, data.metrics, card, check), report)


def _check_inputs(histories: Sequence[History]) -> Inputs:
    """Return held-out samples on which to check the export, with some values unknown and levels of all sorts."""
    random = np.random.default_rng(0)
    nodes = random.integers(len(histories), size=200)
    picked = [histories[node].part(random.integers(len(histories[node].times))) for node in nodes]
    times, values = np.array([each.times[0] for each in picked]), np.array([each.values[0] for each in picked], "f4")
    values[random.random(values.shape) < 0.1] = np.nan
    levels = random.normal(size=(len(nodes), len(SPANS), values.shape[1])).astype(np.float32)
    return inputs_of(values, nodes, times, levels, random.random(values.shape) < 0.1)


@dataclass(frozen=True)
class Baseline:
    """What is usual for each node and group of nodes. The last axis of each array but `group` is the metrics."""

    group: Indices
    centre: Values
    gain: Values
    """By node: one over a metric's scale, or 0 if it was not fitted."""
    day: Values
    """By group and hour, in units of the scale."""
    weights: Values
    """By group and span: from the deviations to themselves and to what the others leave unexplained, in spreads."""


def _fit(histories: Sequence[History], noise: Values) -> tuple[Baseline, list[int]]:
    """Return the baseline, and a typical node of each group. `noise` is each metric's smallest spread."""
    # The warnings are about metrics that a node lacks, and about fewer distinct nodes than groups.
    with warnings.catch_warnings(action="ignore"):
        centre, scale = map(np.array, zip(*map(_centre_and_scale, histories), strict=True))
        # Of a metric that was always 0 on a node, only the other nodes can say what a small change is.
        elsewhere = np.nan_to_num(np.nanmedian(np.where(scale > 0, scale, np.nan), axis=0), nan=1e-6)
        scale = np.where((scale == 0) & (noise == 0), elsewhere, scale)
        scale = np.maximum(scale, noise / MIN_SPREAD)
        group, prototypes = _groups(centre, scale)
        days, weights = [], []
        for number in range(len(prototypes)):
            rows = np.flatnonzero(group == number)
            centre[rows] = np.where(np.isnan(centre[rows]), np.nanmedian(centre[rows], axis=0), centre[rows])
            scale[rows] = np.fmax(scale[rows], np.nanmedian(scale[rows], axis=0))
            chosen = rows[:: math.ceil(len(rows) / MAX_NODES_FITTED_PER_GROUP)]
            scaled = [History(histories[i].times, (histories[i].values - centre[i]) / scale[i]) for i in chosen]
            days.append(_daily_pattern(scaled))
            weights.append(_weights(scaled, days[-1]))
    tables = [np.nan_to_num(np.array(table, np.float32)) for table in (centre, 1 / scale, days, weights)]
    return Baseline(group, *tables), prototypes


def _centre_and_scale(history: History) -> tuple[Values, Values]:
    centre, scale = np.full((2, history.values.shape[1]), np.nan)
    for metric, column in enumerate(history.values.T):
        ordered = np.sort(column[~np.isnan(column)]).astype(np.float64)
        if len(ordered) >= MIN_SAMPLES / 2:
            cut = int(len(ordered) * TRIMMED) + 1
            centre[metric] = ordered[len(ordered) // 2]
            scale[metric] = max(ordered[cut:-cut].std(), MIN_RELATIVE_SCALE * abs(centre[metric]))
    return centre, scale


def _groups(centre: Values, scale: Values) -> tuple[Indices, list[int]]:
    """Return each node's group, and each group's most typical node. With few nodes, each is a group of its own."""
    if len(centre) <= MAX_GROUPS:
        return np.arange(len(centre)), list(range(len(centre)))
    typical = np.nanmedian(scale, axis=0)
    traits = np.hstack([np.arcsinh((centre - np.nanmedian(centre, axis=0)) / typical), np.log(scale / typical)])
    traits = np.hstack([np.nan_to_num(traits), 3 * np.isnan(centre)])
    distances = KMeans(MAX_GROUPS, n_init=1, random_state=0).fit_transform(traits)
    used, group = np.unique(distances.argmin(axis=1), return_inverse=True)
    distances = np.where(group[:, None] == np.arange(len(used)), distances[:, used], np.inf)
    return group, distances.argmin(axis=0).tolist()


def _daily_pattern(histories: Sequence[History]) -> Values:
    """Return the median at each hour, as far as the earlier and the later days agree on it."""
    times, values = (np.concatenate(part) for part in zip(*histories, strict=True))
    if len(np.unique(times // 3600)) < MIN_DAYS * HOURS / 2 or np.ptp(times) < MIN_DAYS * DAY:
        return np.zeros((HOURS, values.shape[1]))
    hours, is_early = np.round(times / 3600) % HOURS, times < np.median(times)

    def pattern(rows: NDArray[np.bool_]) -> Values:
        medians = np.array([np.nanmedian(values[rows & (hours == hour)], axis=0) for hour in range(HOURS)])
        return np.asarray(np.nan_to_num(medians - np.nanmean(medians, axis=0)))

    early, late = pattern(is_early), pattern(~is_early)
    agreement = np.nan_to_num((early * late).sum(axis=0) / np.sqrt((early**2).sum(axis=0) * (late**2).sum(axis=0)))
    return np.asarray(pattern(np.full(len(times), True)) * agreement.clip(0))


def _weights(histories: Sequence[History], day: Values) -> Values:
    """Return one group's part of `Baseline.weights`."""
    width = day.shape[1]
    offsets = np.full((max(len(history.times) for history in histories), len(histories), width), np.nan, np.float32)
    for member, (times, values) in enumerate(histories):
        offsets[: len(times), member] = values - _daily_at(day[None], np.zeros(len(times), np.intp), times % DAY / 3600)
    levels: Values = np.zeros((len(histories), len(SPANS), width), np.float32)
    deviations = np.empty((len(offsets), *levels.shape), np.float32)
    for index, row in enumerate(offsets):
        deviations[index], levels = _deviate(row, levels)
    is_known = ~np.isnan(offsets).reshape(-1, width)
    weights = []
    # The history may hold anomalies, which must not pass for the usual spread.
    for own in deviations.clip(-4 * MAX_PULL, 4 * MAX_PULL).reshape(-1, len(SPANS), width).swapaxes(0, 1):
        precision = np.linalg.inv(own.T.astype(np.float64) @ own / is_known.any(axis=1).sum() + RIDGE * np.eye(width))
        views = np.hstack([np.eye(width), precision / np.diag(precision)])
        spread = np.sqrt(np.nanmean(np.where(np.tile(is_known, 2), own @ views, np.nan) ** 2, axis=0))
        weights.append(views / np.fmax(spread, MIN_SPREAD))
    return np.array(weights)


def _daily_at(day: Values, groups: Indices, hours: Values) -> Values:
    hour = np.floor(hours).astype(np.intp)
    before, after = day[groups, hour % HOURS], day[groups, (hour + 1) % HOURS]
    return np.asarray(before + (hours - hour)[:, None] * (after - before))


def _deviate(offsets: Values, levels: Values) -> tuple[Values, Values]:
    """Return how far each row is from its running levels, which is 0 where it is unknown, and the next levels."""
    deviations = np.where(np.isnan(offsets)[:, None], 0, offsets[:, None] - levels)
    return deviations, levels + PACE * deviations.clip(-MAX_PULL, MAX_PULL)


def _numpy_outputs(baseline: Baseline, lowest: float, given: Inputs) -> dict[str, Values]:
    nodes = given["node"]
    groups, gain = baseline.group[nodes], baseline.gain[nodes]
    is_judged = ~np.isnan(given[FEATURES]) & (gain > 0)
    daily = _daily_at(baseline.day, groups, given["hour"])
    offsets = np.where(is_judged, (given[FEATURES] - baseline.centre[nodes]) * gain - daily, np.nan)
    levels = np.where((given["is_first"] & is_judged)[:, None], offsets[:, None], given["levels"])
    deviations, levels = _deviate(offsets, levels)
    spreads = np.einsum("nsi,nsij->nsj", deviations.clip(lowest, MAX_DEVIATION), baseline.weights[groups]).clip(lowest)
    squares = (KNEE * np.arcsinh(spreads / KNEE)).reshape(len(nodes), -1, gain.shape[1]) ** 2
    return {
        "surprise": squares.sum(axis=1) * is_judged,
        "usual": baseline.centre[nodes] + daily / np.where(gain > 0, gain, 1),
        "is_judged": is_judged.astype(np.float32),
        "next_levels": levels,
    }


def _export(baseline: Baseline, metrics: Sequence[str], card: AnomalyCard, check: Inputs) -> bytes:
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
    starts = op("Unsqueeze", op("And", op("Greater", "is_first", 0.0), is_judged), second)
    levels = op("Where", starts, offsets, "levels")
    deviations = op("Where", op("Unsqueeze", is_judged, second), op("Sub", offsets, levels), 0.0)
    next_levels = op("Add", levels, op("Mul", PACE, op("Clip", deviations, -MAX_PULL, MAX_PULL)))

    bounded = op("Unsqueeze", op("Clip", deviations, lowest, MAX_DEVIATION), np.array([2]))
    spreads = op("Max", op("MatMul", bounded, op("Gather", baseline.weights, groups)), lowest)
    softened = op("Reshape", op("Mul", op("Asinh", op("Div", spreads, KNEE)), KNEE), np.array([0, -1, len(metrics)]))
    judged = op("Cast", is_judged, to=TensorProto.FLOAT)
    outputs = {
        "surprise": op("Mul", op("ReduceSumSquare", softened, second, keepdims=0), judged),
        "usual": op("Add", centre, op("Div", daily, op("Where", is_fitted, gain, 1.0))),
        "is_judged": judged,
        "next_levels": next_levels,
    }
    expected = _numpy_outputs(baseline, lowest, check)
    return graph.checked(card, check, {name: (value, expected[name]) for name, value in outputs.items()})


def alerts_at(levels: Values, scores: Values) -> Indices:
    """Count the alerts that one node's scores raise with each of these thresholds."""
    held = np.append(0, _held(scores))
    rises = held[1:] > held[:-1]
    lows, highs = np.sort(held[:-1][rises]), np.sort(held[1:][rises])
    return np.searchsorted(lows, levels, side="right") - np.searchsorted(highs, levels, side="right")


def threshold_for(allowed: float, scores: Sequence[Values]) -> float:
    """Return the lowest threshold from which on the nodes' scores raise no more than `allowed` alerts."""
    if allowed < FEW_PEAKS:
        return max(MIN_THRESHOLD, _extrapolated(allowed, scores))
    levels = np.geomspace(MIN_THRESHOLD, 2000, 2000)
    too_low = np.flatnonzero(sum(alerts_at(levels[:-1], own) for own in scores) > allowed)
    return float(levels[too_low[-1] + 1]) if len(too_low) else MIN_THRESHOLD


def _extrapolated(allowed: float, scores: Sequence[Values]) -> float:
    """Extrapolate a threshold. Each halving of the alerts costs as much as it did from MANY_PEAKS to FEW_PEAKS."""
    peaks = np.sort(np.concatenate([_peaks(own) for own in scores]))[::-1]
    many = min(MANY_PEAKS, len(peaks))
    few = math.ceil(many * FEW_PEAKS / MANY_PEAKS)
    rise = (peaks[few - 1] - peaks[many - 1]) / math.log(many / few) if many > few else 0
    return float(peaks[few - 1] + rise * math.log(few / max(allowed, 1e-9)))


def _peaks(scores: Values) -> Values:
    """Return the highest score between each two calm spells, so that a long fault counts once."""
    held = _held(scores)
    is_calm = held <= np.quantile(held, CALM_SHARE)
    return np.maximum.reduceat(held, np.flatnonzero(np.append(True, is_calm[1:] & ~is_calm[:-1])))


def _held(scores: Values) -> Values:
    """Return the running maximum over MERGED_SAMPLES, which is what keeps an alert firing."""
    padded = np.append(np.zeros(MERGED_SAMPLES), scores)
    return np.asarray(sliding_window_view(padded, MERGED_SAMPLES + 1).max(axis=1))
