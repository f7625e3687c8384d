"""Training the node-anomaly model on history that has no labels."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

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
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyCard, AnomalyModel
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.tracker import score_histories
from forewarn_alerting.models.node_anomaly.train.baseline import Baseline, ending_as, fit
from forewarn_alerting.models.node_anomaly.train.export import check_inputs, export, export_relations
from forewarn_alerting.models.node_anomaly.train.relations import Relations, fit_relations, follows_jobs, leeway_for
from forewarn_alerting.models.node_anomaly.train.threshold import (
    MIN_PEAK,
    MIN_STRETCHES,
    Peaks,
    caution,
    peaks_of,
    rarity,
    threshold_for,
)
from forewarn_alerting.series.prometheus import SETTING, open_prometheus
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.settings import MONTH, AlerterConfig, Config
from forewarn_common.durations import format_rounded
from forewarn_common.files import write_output
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.text import counted

MAX_METRICS = 256
MAX_DAYS_REPLAYED = 6000
"""The node-days from which the threshold is chosen. More would cost time, and barely move it."""
FOLDS = 4
MIN_SHARE_OF_HISTORY = 0.25
"""A node with less of the usual history has seen too few jobs, and would pass the others' threshold all the time."""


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
    histories = {node: history for node, history in data.histories.items() if history.is_known().sum() >= MIN_SAMPLES}
    if not histories:
        raise BadValueError(f"no node has {MIN_SAMPLES} samples from while it was in service", "give more history")
    data, skipped = replace(data, histories=histories), len(data.histories) - len(histories)
    has_jobs = not data.is_signals and follows_jobs(list(_selection(data).histories.values()), data.step)
    if has_jobs:
        data = _without_newcomers(data)
    # One thread gives the same model on any machine.
    with threadpool_limits(1):
        fitted, peaks = (_learn_relations if has_jobs else _learn_levels)(data, _selection(data), budget)
    threshold = threshold_for(budget, peaks)

    span = max(each.times[-1] for each in histories.values()) - min(each.times[0] for each in histories.values())
    stretches, days = np.concatenate([node.values for node in peaks]), float(np.median([node.days for node in peaks]))
    report = [
        f"Trained on {counted(int(fitted.gain.any(axis=0).sum()), 'metric')} of {counted(len(data.histories), 'node')}"
        f" in {counted(len(fitted.prototypes), 'group')}, with {format_rounded(span)} of history.",
        f"The threshold aims at no more than {budget:g} false alerts per node and month. The history passed it in"
        f" {(stretches > threshold).sum():,} of {len(stretches):,} stretches of a day or less on one node.",
    ]
    if has_jobs:
        report.append("Metrics often step together, as with jobs, so the model judges their relations, not levels.")
    elif (raised := caution(days)) > 1.1:
        report.append(f"With under {MIN_STRETCHES} days of history, the threshold is {raised:.1f} times as high.")
    if skipped:
        report.append(f"Left out {counted(skipped, 'node')} with under {MIN_SAMPLES} samples.")
    if newcomers := len(histories) - len(data.histories):
        report.append(f"Left out {counted(newcomers, 'node')} with much less history than the others.")
    return Trained(_file_of(fitted, data, budget, threshold), report)


def _without_newcomers(data: NodeHistories) -> NodeHistories:
    spans = {node: np.ptp(history.times[history.is_known()]) for node, history in data.histories.items()}
    least = MIN_SHARE_OF_HISTORY * np.median(list(spans.values()))
    return replace(data, histories={node: data.histories[node] for node, span in spans.items() if span >= least})


def _selection(data: NodeHistories) -> NodeHistories:
    """Return the nodes from which the threshold is chosen: all, or an even selection of them."""
    days = sum(history.days(data.step) for history in data.histories.values())
    return replace(data, histories=dict(list(data.histories.items())[:: math.ceil(days / MAX_DAYS_REPLAYED)]))


def _learn_levels(data: NodeHistories, chosen: NodeHistories, budget: float) -> tuple[Baseline, list[Peaks]]:
    histories = list(data.histories.values())
    noise = np.array([SIGNALS[metric].noise if data.is_signals else 0 for metric in data.metrics])
    baseline = fit(histories, noise, data.step)
    model = AnomalyModel(_file_of(baseline, data, budget))
    lasting = score_histories(model, chosen.histories, lambda tracker, rows, _: tracker.lasting(rows))
    peaks = [_peaks(chosen, node, own) for node, own in lasting]
    return baseline if data.is_signals else ending_as(baseline, histories, data.step), peaks


def _learn_relations(data: NodeHistories, chosen: NodeHistories, budget: float) -> tuple[Relations, list[Peaks]]:
    lasting = _held_out(chosen, budget)
    leeway = leeway_for(np.concatenate([_peaks(chosen, node, own).values for node, own in lasting.items()]))
    peaks = [_peaks(chosen, node, np.linalg.norm(own / leeway, axis=1)) for node, own in lasting.items()]
    return fit_relations(list(data.histories.values()), leeway), [each._replace(is_held_out=True) for each in peaks]


def _held_out(data: NodeHistories, budget: float) -> Mapping[Node, Values]:
    """Replay each part of the history on relations from the other parts. They fit the jobs that they saw too well."""
    lasting = {node: np.empty_like(history.values) for node, history in data.histories.items()}
    folds = {node: np.arange(len(own)) * FOLDS // len(own) for node, own in lasting.items()}
    for fold in range(FOLDS):
        others = [history.where(folds[node] != fold) for node, history in data.histories.items()]
        model = AnomalyModel(_file_of(fit_relations(others, np.ones(len(data.metrics))), data, budget))
        bounds = {node: np.searchsorted(own, [fold, fold + 1]).tolist() for node, own in folds.items()}
        # The samples before a part bring the levels there.
        parts = {node: data.histories[node].part(max(0, at - max(SPANS)), end) for node, (at, end) in bounds.items()}
        for node, own in score_histories(model, parts, lambda tracker, rows, _: tracker.lasting_by_metric(rows)):
            start, end = bounds[node]
            lasting[node][start:end] = own[start - end :]
    return lasting


def _peaks(data: NodeHistories, node: Node, lasting: Values) -> Peaks:
    history = data.histories[node]
    days = history.days(data.step)
    return Peaks(peaks_of(lasting[history.is_known()], days), days)


def _file_of(fitted: Baseline | Relations, data: NodeHistories, budget: float, threshold: float = 1) -> bytes:
    """Return the model's file. Raises BadValueError."""
    if not fitted.gain.any():
        raise BadValueError(f"no metric has {MIN_SAMPLES} samples on one node", "give more history")
    card = AnomalyCard(
        kind=KIND,
        nodes=list(data.histories),
        stand_ins=fitted.prototypes,
        counters=list(data.counters),
        step=data.step,
        only_rises=data.is_signals,
        threshold=threshold,
        must_last=True,
        follows_jobs=isinstance(fitted, Relations),
        fellows_threshold=MIN_PEAK * rarity(budget) if data.is_signals else None,
    )
    check = check_inputs(list(data.histories.values()))
    if isinstance(fitted, Relations):
        return export_relations(fitted, data.metrics, card, check)
    return export(fitted, data.metrics, card, check)
