"""The live mining model. Only what the exporter has flagged is scored, so behaviour alone accuses nobody."""

import asyncio
from collections.abc import Sequence

from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.in_force import InForce
from forewarn_alerting.models.mining.features import CPUS, Samples
from forewarn_alerting.models.mining.model import KIND, MiningModel
from forewarn_alerting.models.mining.recent import Recent
from forewarn_alerting.models.mining.weighing import suspects_in, weigh
from forewarn_alerting.models.watch import Watch
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.source import QueryError, Source
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError

_FLAGS = ("hpc_job_mining_evidence", "hpc_stray_process_mining_evidence")


class MiningWatch(Watch):
    def __init__(self, config: Config, store: Store, summaries: Summaries) -> None:
        super().__init__(config, store, summaries)
        self._model = InForce(config.alerter.data_dir, KIND, load)
        self.configure(config)

    def configure(self, config: Config) -> None:
        super().configure(config)
        self._recent = Recent(config)
        self.expressions, self.history = (*_FLAGS, *self._recent.expressions), self._recent.history

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        suspects = suspects_in([labels for query in _FLAGS for labels in await source.instant(query, now)])
        if looked_at := [suspect for suspect in suspects if suspect.is_worth_a_look]:
            samples = await self._recent.samples(source, [suspect.labels for suspect in looked_at], now)
            for suspect, likeness in zip(looked_at, await asyncio.to_thread(self._likeness, samples), strict=True):
                suspect.likeness = likeness
        return weigh(suspects)

    def _likeness(self, samples: Sequence[Samples]) -> list[float]:
        if (model := self._model.current()) is None:
            raise QueryError("there is no mining model")
        return list(map(float, model.likeness(samples)))


def load(raw: bytes) -> MiningModel:
    model = MiningModel(raw)
    if CPUS not in model.series:
        raise BadValueError(f"the model does not know `{CPUS}`", "train it on a file that has that column")
    return model
