"""From the nodes' histories to a model: fitted on the earlier part of each, with a threshold from the later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from forewarn_alerting.models.node_anomaly.features import FEWEST_SAMPLES, KIND, SIGNALS, History, Node, histories_of
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyModel, Card, inputs_of, score_histories
from forewarn_alerting.models.node_anomaly.train.cell import exported
from forewarn_alerting.models.node_anomaly.train.fitting import fit
from forewarn_alerting.models.node_anomaly.train.threshold import FEW, alerts_at, threshold_for
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.training.request import Trained
from forewarn_common.config.settings import MONTH
from forewarn_common.durations import format_rounded
from forewarn_common.problems import BadValueError
from forewarn_common.text import counted

HELD_OUT = 0.25


@dataclass(frozen=True)
class Past:
    histories: Mapping[Node, History]
    metrics: Sequence[str]
    step: float
    counters: Sequence[str] = ()
    is_signals: bool = False
    """Whether the metrics are the alerter's own, of which it is known what is noise and that only a rise is bad."""

    @classmethod
    def of_samples(cls, samples: Sequence[Sample]) -> "Past":
        gaps = np.diff(np.unique([sample.time for sample in samples]))
        return cls(histories_of(samples), list(SIGNALS), float(np.median(gaps)) if len(gaps) else 1, is_signals=True)


def learn(past: Past, budget: float) -> Trained:
    """`budget` is in false alerts per node and month. Raises BadValueError."""
    earlier, later, warm_up = {}, {}, {}
    for node, history in past.histories.items():
        known = np.flatnonzero(~np.isnan(history.values).all(axis=1))
        if len(known) >= FEWEST_SAMPLES:
            cut = known[round(len(known) * (1 - HELD_OUT))]
            warm_up[node] = min(cut, max(SPANS))
            earlier[node], later[node] = history.part(0, cut), history.part(cut - warm_up[node])
    if not earlier:
        raise BadValueError(f"no node has {FEWEST_SAMPLES} samples from while it was in service", "give more history")
    noise = np.array([SIGNALS[metric].noise if past.is_signals else 0 for metric in past.metrics])
    # One thread gives the same model on any machine.
    with threadpool_limits(1):
        normal, stand_ins = fit(list(earlier.values()), noise)
    if not normal.gain.any():
        raise BadValueError(f"no metric has {FEWEST_SAMPLES} samples on one node", "give more history")
    card = Card(
        kind=KIND,
        nodes=list(earlier),
        stand_ins=stand_ins,
        counters=list(past.counters),
        step=past.step,
        only_rises=past.is_signals,
        threshold=1,
    )
    trial = _trial(list(later.values()))
    unscaled = AnomalyModel(exported(normal, past.metrics, card, trial))
    scores = [own[warm_up[node] :] for node, own in score_histories(unscaled, later)]
    steps = sum(len(np.unique(later[node].part(warm_up[node]).known().times // past.step)) for node in later)
    months = steps * past.step / MONTH
    card.threshold = threshold_for(budget * months, scores)
    alerts = sum(int(alerts_at(np.array([card.threshold]), own)[0]) for own in scores)
    span = max(history.times[-1] for history in later.values()) - min(each.times[0] for each in earlier.values())
    report = [
        f"Learnt {counted(int(normal.gain.any(axis=0).sum()), 'metric')} of {counted(len(earlier), 'node')}"
        f" in {counted(len(stand_ins), 'group')}, from {format_rounded(span)} of history",
        f"The last {HELD_OUT:.0%} was held out: {months:.3g} node-months, in which a budget of {budget:g} allows"
        f" {budget * months:.3g} alerts, and a score over 1 raises {alerts}",
    ]
    if budget * months < FEW:
        report.append("That is too short to count so few, so the threshold is extrapolated and may miss the budget")
    if skipped := len(past.histories) - len(earlier):
        report.append(f"Left out {counted(skipped, 'node')} with under {FEWEST_SAMPLES} samples")
    return Trained(exported(normal, past.metrics, card, trial), report)


def _trial(histories: Sequence[History]) -> dict[str, NDArray[Any]]:
    """Give held-out samples on which to check the export, with some values unknown and levels of all sorts."""
    random = np.random.default_rng(0)
    nodes = random.integers(len(histories), size=200)
    picked = [histories[node].part(random.integers(len(histories[node].times))) for node in nodes]
    times, values = np.array([each.times[0] for each in picked]), np.array([each.values[0] for each in picked], "f4")
    values[random.random(values.shape) < 0.1] = np.nan
    levels = random.normal(size=(len(nodes), len(SPANS), values.shape[1])).astype(np.float32)
    return inputs_of(values, nodes, times, levels, random.random(values.shape) < 0.1)
