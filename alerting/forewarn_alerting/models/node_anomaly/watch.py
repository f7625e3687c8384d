"""Watching the nodes: keeping samples of them, having a model trained once there are enough, and scoring with it."""

import asyncio
import logging
import math
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, generate_latest

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models import health
from forewarn_alerting.models.gauges import gauges_in
from forewarn_alerting.models.kinds import site_model_path
from forewarn_alerting.models.node_anomaly.history import FEWEST_SAMPLES, KIND
from forewarn_alerting.models.node_anomaly.sampling import in_service, sample_now, samples_before, step_for
from forewarn_alerting.models.node_anomaly.signals import Query
from forewarn_alerting.models.schedule import Schedule
from forewarn_alerting.models.watch import Watch
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.node_samples import NodeSampleTable, Sample, capacity
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import MONTH, Config
from forewarn_common.durations import format_rounded

if TYPE_CHECKING:
    from forewarn_alerting.models.in_force import InForce
    from forewarn_alerting.models.node_anomaly.live import Live
    from forewarn_alerting.models.node_anomaly.model import AnomalyModel

log = logging.getLogger(__name__)

SET_BACK = 3600
"""A rule that asks of a time less far back has a `query_offset`. Any farther, and the clock was set back."""

GAUGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "forewarn_node_anomaly_learned_ratio": (
        "Under 1 while the model is learning: the share that it has of the history it needs.",
        (),
    ),
}


class AnomalyWatch(Watch):
    schedule: Schedule

    def __init__(self, config: Config, store: Store, summaries: Summaries) -> None:
        super().__init__(config, store, summaries)
        self._data_dir = config.alerter.data_dir
        self.schedule = Schedule(self._data_dir, KIND, "node_anomaly.train.retrain")
        self._live: Live | None = None
        self._verdicts: list[Verdict] = []
        self._source: Source | None = None
        self._now = self._sampled_at = 0.0
        self._node_count, self._progress = 0, 0.0
        self._has_back_filled = False
        self._said: dict[str, str] = {}
        self._evaluated, self._scoring = asyncio.Event(), asyncio.Lock()

    def configure(self, config: Config) -> None:
        super().configure(config)
        self.expressions = tuple(query.over(window_of(config)) for query in Query)

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        window = window_of(self.config)
        async with self._scoring:
            self._now = now
            if self._source is None:
                # An alert from before a restart must not resolve for want of a model.
                await self._take_up(await asyncio.to_thread(self._restored))
                self._sampled_at = max(self._table.times(), default=0)
            self._source = source
            self._evaluated.set()
            is_due = now // self._step > self._sampled_at // self._step or now < self._sampled_at - SET_BACK
            if is_due and (sample := await sample_now(source, window, now)):
                self._sampled_at, self._node_count = now, len(sample.nodes)
                self._keep([sample])
                if self._live:
                    await asyncio.to_thread(self._live.add, sample)
            if is_due:
                await self._take_up(self._live)
        if not self._live and site_model_path(self._data_dir, KIND).exists():
            self._in_force.check()
        return await in_service(self._verdicts, source, window, now)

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
            if self.config.alerter.prometheus and self._progress < 1 and not self._has_back_filled:
                await self._back_fill()
            settings = self.config.alerter.node_anomaly
            may_train = self._progress >= 1 and not self.config.alerter.models_from
            if may_train and self.schedule.is_due(settings.retrain_interval):
                await self.schedule.train(str(settings.false_alerts_per_node_month))
                await self._load_model()
            self._say("learning", logging.WARNING, "")
        except Exception as error:  # Alerts must go on, whatever the source or the store hold.
            log.debug("Learning the nodes failed", exc_info=True)
            self._say("learning", logging.WARNING, f"cannot learn: {error}")

    def exposition(self) -> bytes:
        if not self._source:
            return b""
        registry = CollectorRegistry()
        (learnt,) = gauges_in(registry, GAUGES).values()
        learnt.set(1 if self._live else min(self._progress, 0.99))
        return generate_latest(registry)

    @property
    def _table(self) -> NodeSampleTable:
        return self.store.node_samples

    @property
    def _step(self) -> float:
        return step_for(self.config.alerter.node_anomaly.learn_for, self.config.alerter.interval)

    def _keep(self, samples: list[Sample]) -> None:
        """A full disk does not stop the scoring."""
        try:
            self._table.add(samples)
            if self.store.may_prune():
                self._table.prune(self._now, self._node_count)
            self._say("store", logging.WARNING, "")
        except StoreError as error:
            self._say("store", logging.WARNING, f"cannot keep samples: {error}")

    def _measure_progress(self) -> None:
        step, learn_for = self._step, self.config.alerter.node_anomaly.learn_for
        # Some margin, as a node's samples are unknown while it settles.
        needed = max(2 * FEWEST_SAMPLES, min(round(learn_for / step), 0.9 * capacity(self._node_count)))
        self._progress = len({time // step for time in self._table.times()}) / needed
        if not self._live:
            share = min(1, math.floor(self._progress * 4) / 4)
            self._say("progress", logging.INFO, f"learning, with {share:.0%} of {format_rounded(needed * step)} seen")

    async def _back_fill(self) -> None:
        assert self._source
        end = min(self._table.times(), default=self._now)
        span = MONTH - (self._now - end)
        async for samples in samples_before(self._source, window_of(self.config), end, span, self._step):
            self._node_count = max(self._node_count, *(len(sample.nodes) for sample in samples))
            self._keep(samples)
            self._measure_progress()
        self._has_back_filled = True

    async def _load_model(self) -> None:
        if (live := await asyncio.to_thread(self._restored)) is not self._live:
            async with self._scoring:
                await self._take_up(live)

    async def _take_up(self, live: "Live | None") -> None:
        self._live, self._verdicts = live, await asyncio.to_thread(live.verdicts, self._now) if live else []
        if live:
            self._say("progress", logging.INFO, "has learnt what is usual, and is watching")

    def _restored(self) -> "Live | None":
        """Give the model in force. A new one is first shown the latest samples."""
        is_looked_for = KIND in health.usable or site_model_path(self._data_dir, KIND).exists()
        if not is_looked_for or not (model := self._in_force.current()):
            return None
        if self._live and self._live.model is model:
            return self._live
        from forewarn_alerting.models.node_anomaly.live import REPLAYED_SAMPLES, Live

        with self.store.snapshot() as snapshot:
            table = snapshot.node_samples
            # A clock that was once ahead has left samples in the future.
            times = [time for time in table.times() if time < self._now + SET_BACK][-REPLAYED_SAMPLES:]
            earlier = takewhile(lambda sample: sample.time <= times[-1], table.since(times[0])) if times else ()
            return Live(model, earlier)

    @cached_property
    def _in_force(self) -> "InForce[AnomalyModel]":
        from forewarn_alerting.models.in_force import InForce
        from forewarn_alerting.models.node_anomaly.live import load

        return InForce(self._data_dir, KIND, load)

    def _say(self, topic: str, level: int, text: str) -> None:
        """Log only what is news."""
        if text and text != self._said.get(topic):
            log.log(level, "Node anomalies: %s", text)
        self._said[topic] = text
