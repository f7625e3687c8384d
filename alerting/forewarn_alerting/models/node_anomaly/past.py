"""The nodes' anomalies over a source's past, for a backtest."""

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.node_anomaly.live import REPLAYED_SAMPLES, Live
from forewarn_alerting.models.node_anomaly.model import AnomalyModel
from forewarn_alerting.models.node_anomaly.sampling import in_service, sample_now, samples_before
from forewarn_alerting.models.node_anomaly.signals import Query
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.source import Source
from forewarn_common.config.settings import Config


class PastAnomalies:
    history = 0.0

    def __init__(self, config: Config, model: AnomalyModel) -> None:
        self._model, self._window, self._step = model, window_of(config), model.card.step
        self.expressions = tuple(query.over(self._window) for query in Query)
        self._live: Live | None = None
        self._sampled_at = 0.0
        self._verdicts: list[Verdict] = []

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        if self._live is None:
            pieces = samples_before(source, self._window, now, REPLAYED_SAMPLES * self._step, self._step)
            earlier = [sample async for piece in pieces for sample in piece]
            self._live = Live(self._model, sorted(earlier, key=lambda sample: sample.time))
        if now // self._step > self._sampled_at // self._step:
            if sample := await sample_now(source, self._window, now):
                self._sampled_at = now
                self._live.add(sample)
            self._verdicts = self._live.verdicts(now)
        return await in_service(self._verdicts, source, self._window, now)
