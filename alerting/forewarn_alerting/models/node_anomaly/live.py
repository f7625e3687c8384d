"""The live node-anomaly model: it stores samples of the nodes, and scores them once a model is trained on those."""

import asyncio
import logging
import math
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.interface import LiveModel, ModelContext
from forewarn_alerting.models.node_anomaly import checkpoint
from forewarn_alerting.models.node_anomaly.features import (
    FELLOWS,
    KIND,
    MIN_SAMPLES,
    SIGNALS,
    Input,
    Node,
    Values,
    fellows_now,
    in_service,
    sample_now,
    samples_before,
    step_for,
)
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyModel
from forewarn_alerting.models.node_anomaly.tracker import Tracker
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.node_samples import NodeSampleTable, Sample, capacity
from forewarn_common.config.settings import MONTH, Config
from forewarn_common.durations import format_rounded

log = logging.getLogger(__name__)

MAX_QUERY_OFFSET = 3600
"""An evaluation up to this far in the past is a rule's `query_offset`. Any farther, and the clock was set back."""

REPLAYED_SAMPLES = 2 * max(SPANS)
"""Enough to bring the running levels back to about where they were."""
MAX_REASONS = 3
MIN_REASON_SHARE = 0.1

LEARNED = Gauge(
    "forewarn_node_anomaly_learned_ratio",
    "How much of the history that it needs the model has seen. 1 once it is trained.",
)


def expressions(config: Config) -> list[str]:
    return [*(query.over(window_of(config)) for query in Input), FELLOWS]


class LiveNodeAnomaly(LiveModel[AnomalyModel]):
    def __init__(self, file: ModelFile[AnomalyModel], context: ModelContext) -> None:
        super().__init__(file, context)
        self._tracker: Tracker | None = None
        self._scores: list[Score] = []
        self._source: Source | None = None
        self._fellows: dict[Node, int] = {}
        self._now = self._sampled_at = 0.0
        self._node_count, self._progress = 0, 0.0
        self._has_back_filled = self._is_back_filling = False
        self._logged: dict[str, str] = {}
        self._evaluated, self._scoring = asyncio.Event(), asyncio.Lock()

    async def scores(self, source: Source, now: float) -> list[Score]:
        window = window_of(self.context.config)
        async with self._scoring:
            self._now = now
            if self._source is None:
                self._fellows = await fellows_now(source, now)
                # An alert from before a restart must not resolve for want of a model.
                await self._use(await asyncio.to_thread(self._current_tracker))
                self._sampled_at = max(self._table.times(), default=0)
            self._source = source
            self._evaluated.set()
            is_due = now // self._step > self._sampled_at // self._step or now < self._sampled_at - MAX_QUERY_OFFSET
            if is_due and (sample := await sample_now(source, window, now)):
                self._fellows = await fellows_now(source, now) or self._fellows
                self._sampled_at, self._node_count = now, len(sample.nodes)
                self._store([sample])
                if self._tracker:
                    await asyncio.to_thread(self._track, self._tracker, [sample])
            if is_due:
                await self._use(self._tracker)
        if not self._tracker:
            self.file.check()
        return await in_service(self._scores, source, window, now)

    async def run(self) -> None:
        while True:
            await self._evaluated.wait()
            self._evaluated.clear()
            await self.learn()

    async def learn(self) -> None:
        """Load a new model, and gather history to train on. It runs between evaluations, and never raises."""
        try:
            tracker = await asyncio.to_thread(self._current_tracker)
            if tracker is not self._tracker:
                async with self._scoring:
                    await self._use(tracker)
            self._measure_progress()
            if self.context.config.alerter.prometheus and self._progress < 1 and not self._has_back_filled:
                self._is_back_filling = True  # Training waits for all of the past, not just for enough.
                await self._back_fill()
            self._log_change("learning", "")
        except Exception as error:  # Alerts must go on, whatever the source or the store hold.
            log.debug("Preparing for training failed", exc_info=True)
            self._log_change("learning", f"cannot prepare for training: {error}")
        self._is_back_filling = False

    def metrics(self) -> Iterator[GaugeMetricFamily]:
        if self._source:
            yield LEARNED.value(1 if self._tracker else min(self._progress, 0.99))

    def retrain_interval(self) -> float:
        return self.context.config.alerter.node_anomaly.retrain_interval

    def can_retrain(self) -> bool:
        return KIND in self.context.thresholds and self._progress >= 1 and not self._is_back_filling

    @property
    def _table(self) -> NodeSampleTable:
        return self.context.store.node_samples

    @property
    def _step(self) -> float:
        return step_for(self.context.config.alerter.node_anomaly.learn_for, self.context.config.alerter.interval)

    def _store(self, samples: list[Sample]) -> None:
        """Store samples. A full disk does not stop the scoring."""
        try:
            self._table.add(samples)
            if self.context.store.may_prune():
                self._table.prune(self._now, self._node_count)
            self._log_change("store", "")
        except StoreError as error:
            self._log_change("store", f"cannot store samples: {error}")

    def _measure_progress(self) -> None:
        step, learn_for = self._step, self.context.config.alerter.node_anomaly.learn_for
        # Some margin, as a node's samples are unknown while it settles.
        needed = max(2 * MIN_SAMPLES, min(round(learn_for / step), 0.9 * capacity(self._node_count)))
        self._progress = len({time // step for time in self._table.times()}) / needed
        if not self._tracker:
            share = min(1, math.floor(self._progress * 4) / 4)
            seen = f"{share:.0%} of {format_rounded(needed * step)}"
            self._log_change("progress", f"collecting history to train on, and has {seen}", logging.INFO)

    async def _back_fill(self) -> None:
        assert self._source
        end = min(self._table.times(), default=self._now)
        span = MONTH - (self._now - end)
        async for samples in samples_before(self._source, window_of(self.context.config), end, span, self._step):
            self._node_count = max(self._node_count, *(len(sample.nodes) for sample in samples))
            self._store(samples)
            self._measure_progress()
        self._has_back_filled = True

    async def _use(self, tracker: Tracker | None) -> None:
        self._scores = await asyncio.to_thread(scores_at, tracker, self._now) if tracker else []
        self._tracker = tracker
        if tracker:
            self._log_change("progress", "the model is trained, and nodes are being scored", logging.INFO)

    def _current_tracker(self) -> Tracker | None:
        """Return the tracker of the current model. A new one is first given the latest samples."""
        model = self.file.current()
        if model is None:
            return None
        if self._tracker and self._tracker.model is model:
            return self._tracker
        with self.context.store.snapshot() as snapshot:
            table = snapshot.node_samples
            # A clock that was once ahead has left samples in the future.
            times = [time for time in table.times() if time < self._now + MAX_QUERY_OFFSET][-REPLAYED_SAMPLES:]
            tracker = Tracker(model)
            known_until = checkpoint.restore(tracker, self.file.saved_state(), times)
            if missing := [time for time in times if time > known_until]:
                self._track(tracker, takewhile(lambda sample: sample.time <= missing[-1], table.since(missing[0])))
            return tracker

    def _track(self, tracker: Tracker, samples: Iterable[Sample]) -> None:
        time = -math.inf
        tracker.set_fellows(self._fellows)
        for sample in samples:
            tracker.add(sample)
            time = sample.time
        self.file.save_state(checkpoint.encoded(tracker, time))

    def _log_change(self, topic: str, text: str, level: int = logging.WARNING) -> None:
        if text and text != self._logged.get(topic):
            log.log(level, "Node anomalies: %s", text)
        self._logged[topic] = text


def scores_at(tracker: Tracker, now: float) -> list[Score]:
    """Return a score for each node that has been judged lately."""
    rows, times = np.arange(len(tracker.rows)), np.full(len(tracker.rows), now)
    surprises, values = tracker.surprises(rows, times), tracker.scores(rows, times).tolist()
    return [
        Score(to_labels({"cluster": cluster, "node": node}), values[row], "; ".join(_reasons(tracker, row, surprises)))
        for (cluster, node), row in tracker.rows.items()
        if not np.isnan(surprises[row]).all()
    ]


def _reasons(tracker: Tracker, row: int, of_all_nodes: Values) -> Iterator[str]:
    """Name a node's most surprising signal, and others only if they are high in themselves."""
    signals, surprises = list(SIGNALS.values()), np.nan_to_num(of_all_nodes[row])
    values, usual = tracker.state["value"][row], tracker.state["usual"][row]
    for rank, column in enumerate(np.argsort(-surprises)[:MAX_REASONS]):
        description, value_format, noise = signals[column]
        is_high = surprises[column] >= MIN_REASON_SHARE * surprises.sum() and values[column] - usual[column] > noise
        if surprises[column] > 0 and (is_high or rank == 0):
            reached, usually = value_format.format(values[column]), value_format.format(max(0, usual[column]))
            beside = "while its fellows have" if tracker.state["is_by_fellows"][row, column] else "and is usually"
            yield f"{description} reached {reached}, {beside} {usually}"


class ReplayedNodeAnomaly:
    """Scores a source's past, for a backtest."""

    def __init__(self, model: AnomalyModel, config: Config, start: float, end: float) -> None:
        self._model, self._window, self._step = model, window_of(config), model.card.step
        self._tracker: Tracker | None = None
        self._sampled_at = 0.0
        self._scores: list[Score] = []

    async def __call__(self, source: Source, now: float) -> list[Score]:
        if self._tracker is None:
            pieces = samples_before(source, self._window, now, REPLAYED_SAMPLES * self._step, self._step)
            earlier = [sample async for piece in pieces for sample in piece]
            self._tracker = Tracker(self._model)
            self._tracker.set_fellows(await fellows_now(source, now))
            for past in sorted(earlier, key=lambda sample: sample.time):
                self._tracker.add(past)
        if now // self._step > self._sampled_at // self._step:
            if sample := await sample_now(source, self._window, now):
                self._sampled_at = now
                self._tracker.set_fellows(await fellows_now(source, now))
                self._tracker.add(sample)
            self._scores = scores_at(self._tracker, now)
        return await in_service(self._scores, source, self._window, now)
