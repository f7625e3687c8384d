"""The live mining model. Only what the exporter has flagged is scored, so behaviour alone accuses nobody."""

import asyncio
from collections.abc import Sequence

from forewarn_alerting.models.interface import LiveModel
from forewarn_alerting.models.mining.features import Samples
from forewarn_alerting.models.mining.model import MiningModel
from forewarn_alerting.models.mining.recent import Recent
from forewarn_alerting.models.mining.weighing import suspects_in, weigh
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.source import QueryError, Source
from forewarn_common.config.settings import Config

_FLAGS = ("hpc_job_mining_evidence", "hpc_stray_process_mining_evidence")


def expressions(config: Config) -> tuple[str, ...]:
    return (*_FLAGS, *Recent(config).expressions)


def history(config: Config) -> float:
    return Recent(config).history


class LiveMining(LiveModel[MiningModel]):
    async def scores(self, source: Source, now: float) -> list[Score]:
        suspects = suspects_in([labels for query in _FLAGS for labels in await source.instant(query, now)])
        if looked_at := [suspect for suspect in suspects if suspect.is_worth_a_look]:
            samples = await Recent(self.context.config).samples(source, [suspect.labels for suspect in looked_at], now)
            for suspect, likeness in zip(looked_at, await asyncio.to_thread(self._likeness, samples), strict=True):
                suspect.likeness = likeness
        return weigh(suspects)

    def _likeness(self, samples: Sequence[Samples]) -> list[float]:
        if (model := self.file.current()) is None:
            raise QueryError("there is no mining model")
        return list(map(float, model.likeness(samples)))
