"""Watching the nodes: keeping samples of them, and scoring them once a model has been trained on those."""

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
from forewarn_alerting.models.node_anomaly.features import (
    FEWEST_SAMPLES,
    KIND,
    SIGNALS,
    Query,
    Values,
    in_service,
    sample_now,
    samples_before,
    step_for,
)
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyModel, Tracker, scores_of
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.node_samples import NodeSampleTable, Sample, capacity
from forewarn_common.config.settings import MONTH, Config
from forewarn_common.durations import format_rounded

log = logging.getLogger(__name__)

SET_BACK = 3600
"""A rule that asks of a time less far back has a `query_offset`. Any farther, and the clock was set back."""

REPLAYED_SAMPLES = 2 * max(SPANS)
"""Enough to bring the running levels back to about where they were."""
MOST_REASONS = 3
LEAST_SHARE = 0.1

LEARNED = Gauge(
    "forewarn_node_anomaly_learned_ratio",
    "How much of the history that it needs the model has seen. 1 once it is trained.",
)


def expressions(config: Config) -> list[str]:
    return [query.over(window_of(config)) for query in Query]


class LiveNodeAnomaly(LiveModel[AnomalyModel]):
    def __init__(self, file: ModelFile[AnomalyModel], context: ModelContext) -> None:
        super().__init__(file, context)
        self._scorer: NodeScorer | None = None
        self._scores: list[Score] = []
        self._source: Source | None = None
        self._now = self._sampled_at = 0.0
        self._node_count, self._progress = 0, 0.0
        self._has_back_filled = self._is_back_filling = False
        self._said: dict[str, str] = {}
        self._evaluated, self._scoring = asyncio.Event(), asyncio.Lock()

    async def scores(self, source: Source, now: float) -> list[Score]:
        window = window_of(self.context.config)
        async with self._scoring:
            self._now = now
            if self._source is None:
                # An alert from before a restart must not resolve for want of a model.
                await self._use(await asyncio.to_thread(self._restored))
                self._sampled_at = max(self._table.times(), default=0)
            self._source = source
            self._evaluated.set()
            is_due = now // self._step > self._sampled_at // self._step or now < self._sampled_at - SET_BACK
            if is_due and (sample := await sample_now(source, window, now)):
                self._sampled_at, self._node_count = now, len(sample.nodes)
                self._keep([sample])
                if self._scorer:
                    await asyncio.to_thread(self._scorer.add, sample)
            if is_due:
                await self._use(self._scorer)
        if not self._scorer:
            self.file.check()
        return await in_service(self._scores, source, window, now)

    async def run(self) -> None:
        while True:
            await self._evaluated.wait()
            self._evaluated.clear()
            await self.learn()

    async def learn(self) -> None:
        """Do whatever is due beside the evaluations. Never raises."""
        try:
            await self._load_model()
            self._measure_progress()
            if self.context.config.alerter.prometheus and self._progress < 1 and not self._has_back_filled:
                self._is_back_filling = True  # Training waits for all of the past, not just for enough.
                await self._back_fill()
            self._say("learning", logging.WARNING, "")
        except Exception as error:  # Alerts must go on, whatever the source or the store hold.
            log.debug("Learning the nodes failed", exc_info=True)
            self._say("learning", logging.WARNING, f"cannot learn: {error}")
        self._is_back_filling = False

    def metrics(self) -> Iterator[GaugeMetricFamily]:
        if self._source:
            yield LEARNED.value(1 if self._scorer else min(self._progress, 0.99))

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

    def _keep(self, samples: list[Sample]) -> None:
        """A full disk does not stop the scoring."""
        try:
            self._table.add(samples)
            if self.context.store.may_prune():
                self._table.prune(self._now, self._node_count)
            self._say("store", logging.WARNING, "")
        except StoreError as error:
            self._say("store", logging.WARNING, f"cannot keep samples: {error}")

    def _measure_progress(self) -> None:
        step, learn_for = self._step, self.context.config.alerter.node_anomaly.learn_for
        # Some margin, as a node's samples are unknown while it settles.
        needed = max(2 * FEWEST_SAMPLES, min(round(learn_for / step), 0.9 * capacity(self._node_count)))
        self._progress = len({time // step for time in self._table.times()}) / needed
        if not self._scorer:
            share = min(1, math.floor(self._progress * 4) / 4)
            self._say("progress", logging.INFO, f"learning, with {share:.0%} of {format_rounded(needed * step)} seen")

    async def _back_fill(self) -> None:
        assert self._source
        end = min(self._table.times(), default=self._now)
        span = MONTH - (self._now - end)
        async for samples in samples_before(self._source, window_of(self.context.config), end, span, self._step):
            self._node_count = max(self._node_count, *(len(sample.nodes) for sample in samples))
            self._keep(samples)
            self._measure_progress()
        self._has_back_filled = True

    async def _load_model(self) -> None:
        if (scorer := await asyncio.to_thread(self._restored)) is not self._scorer:
            async with self._scoring:
                await self._use(scorer)

    async def _use(self, scorer: "NodeScorer | None") -> None:
        self._scorer, self._scores = scorer, await asyncio.to_thread(scorer.scores, self._now) if scorer else []
        if scorer:
            self._say("progress", logging.INFO, "has learnt what is usual, and is watching")

    def _restored(self) -> "NodeScorer | None":
        """Give the model in force. A new one is first shown the latest samples."""
        if not (model := self.file.current()):
            return None
        if self._scorer and self._scorer.model is model:
            return self._scorer
        with self.context.store.snapshot() as snapshot:
            table = snapshot.node_samples
            # A clock that was once ahead has left samples in the future.
            times = [time for time in table.times() if time < self._now + SET_BACK][-REPLAYED_SAMPLES:]
            earlier = takewhile(lambda sample: sample.time <= times[-1], table.since(times[0])) if times else ()
            return NodeScorer(model, earlier)

    def _say(self, topic: str, level: int, text: str) -> None:
        """Log only what is news."""
        if text and text != self._said.get(topic):
            log.log(level, "Node anomalies: %s", text)
        self._said[topic] = text


class NodeScorer:
    """Keeps the nodes' scores up to date, as it is given one sample after another."""

    def __init__(self, model: AnomalyModel, earlier: Iterable[Sample]) -> None:
        self.model, self._tracker = model, Tracker(model)
        for sample in earlier:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        if sample.nodes:
            rows = self._tracker.rows_of(sample.nodes)
            self._tracker.advance(rows, np.full(len(rows), sample.time), sample.values)

    def scores(self, now: float) -> list[Score]:
        """Give one for each node that has been judged lately."""
        nodes = list(self._tracker.rows)
        surprises = self._tracker.surprises(np.arange(len(nodes)), np.full(len(nodes), now))
        values = scores_of(surprises).tolist()
        return [
            Score(
                to_labels({"cluster": nodes[row][0], "node": nodes[row][1]}),
                values[row],
                "; ".join(_reasons(np.nan_to_num(surprises[row]), *self._tracker.evidence(row))),
            )
            for row in np.flatnonzero(~np.isnan(surprises).all(axis=1)).tolist()
        ]


def _reasons(surprises: Values, values: Values, usual: Values) -> Iterator[str]:
    """The most surprising signal is named, and others only if they are high in themselves."""
    signals = list(SIGNALS.values())
    for rank, column in enumerate(np.argsort(-surprises)[:MOST_REASONS]):
        wording, spelling, noise = signals[column]
        is_off = surprises[column] >= LEAST_SHARE * surprises.sum() and values[column] - usual[column] > noise
        if surprises[column] > 0 and (is_off or rank == 0):
            reached, usually = spelling.format(values[column]), spelling.format(max(0, usual[column]))
            yield f"{wording} reached {reached}, and is usually {usually}"


class ReplayedNodeAnomaly:
    """Scores a source's past, for a backtest."""

    def __init__(self, model: AnomalyModel, config: Config, start: float, end: float) -> None:
        self._model, self._window, self._step = model, window_of(config), model.card.step
        self._scorer: NodeScorer | None = None
        self._sampled_at = 0.0
        self._scores: list[Score] = []

    async def __call__(self, source: Source, now: float) -> list[Score]:
        if self._scorer is None:
            pieces = samples_before(source, self._window, now, REPLAYED_SAMPLES * self._step, self._step)
            earlier = [sample async for piece in pieces for sample in piece]
            self._scorer = NodeScorer(self._model, sorted(earlier, key=lambda sample: sample.time))
        if now // self._step > self._sampled_at // self._step:
            if sample := await sample_now(source, self._window, now):
                self._sampled_at = now
                self._scorer.add(sample)
            self._scores = self._scorer.scores(now)
        return await in_service(self._scores, source, self._window, now)
