"""The nodes' anomalies over a source's past, for a backtest."""

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.node_anomaly.live import REPLAYED_SAMPLES, NodeScorer
from forewarn_alerting.models.node_anomaly.model import AnomalyModel
from forewarn_alerting.models.node_anomaly.sampling import in_service, sample_now, samples_before
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.source import Source
from forewarn_common.config.settings import Config


class ReplayedNodeAnomaly:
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
