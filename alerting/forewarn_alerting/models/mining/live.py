"""The live mining model. Only what the exporter has flagged is scored, so behaviour alone accuses nobody."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.interface import LiveModel
from forewarn_alerting.models.mining.features import CPUS, GPU, MEMORY, READ, WINDOW_SAMPLES, WRITTEN, Samples
from forewarn_alerting.models.mining.model import MiningModel
from forewarn_alerting.models.mining.weighing import identity, suspects_in, weigh
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import Labels, only
from forewarn_alerting.series.source import QueryError, Source
from forewarn_common.config.settings import Config

_FLAGS = ("hpc_job_mining_evidence", "hpc_stray_process_mining_evidence")

# Each has the series that it gives, and the label that picks the suspects.
_QUERIES = (
    (CPUS, "job_id", "deriv(hpc_job_cpu_seconds_total{WHICH}[WINDOW])"),
    (MEMORY, "job_id", "hpc_job_memory_bytes{WHICH}"),
    (READ, "job_id", 'deriv(hpc_job_io_bytes_total{WHICH,direction="read"}[WINDOW])'),
    (WRITTEN, "job_id", 'deriv(hpc_job_io_bytes_total{WHICH,direction="write"}[WINDOW])'),
    (CPUS, "pid", "hpc_stray_process_cpus{WHICH}"),
)
_HOLDERS = ("hpc_gpu_job_info", "hpc_gpu_stray_process_info")
_UTILIZATION = "hpc_gpu_utilization_ratio{WHICH}"
# Beyond this many, picking them by name would make the query longer than its answer.
_MAX_PICKED = 500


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


class Recent:
    """Reads the last minutes of the suspects' series."""

    def __init__(self, config: Config) -> None:
        self._step, self._window = max(config.alerter.interval, config.exporter.interval), window_of(config)
        self.history = WINDOW_SAMPLES * self._step
        queries = [*(query for *_, query in _QUERIES), _UTILIZATION]
        self.expressions = (*(self._filled(query, "node", ()) for query in queries), *_HOLDERS)

    async def samples(self, source: Source, suspects: Sequence[Labels], now: float) -> list[Samples]:
        places = [_place(labels) for labels in suspects]
        found: dict[Labels, dict[str, list[float]]] = {place: {} for place in places}
        for series, label, query in _QUERIES:
            if picked := {value for place in places for _, value in only(place, (label,))}:
                past = await self._past(source, self._filled(query, label, picked), now, "job_id", "pid")
                for place in past.keys() & found.keys():
                    found[place][series] = past[place]
        holders = [labels for query in _HOLDERS for labels in await source.instant(query, now)]
        if held := [labels for labels in holders if _place(labels) in found]:
            nodes = {dict(labels).get("node", "") for labels in held}
            past = await self._past(source, self._filled(_UTILIZATION, "node", nodes), now, "gpu")
            for labels in held:
                # What a GPU did before this job had it says nothing of the job. The busiest one stands for all.
                own, values = found[_place(labels)], past.get(identity(labels, "node", "gpu"), [])
                own[GPU] = max(own.get(GPU, []), values[-len(own.get(CPUS, values)) :], key=sum)
        return [{series: np.array(values) for series, values in found[place].items()} for place in places]

    async def _past(self, source: Source, query: str, now: float, *names: str) -> dict[Labels, list[float]]:
        past = defaultdict(list)
        # The end is a little late, so that rounding cannot lose the last step.
        vectors = await source.range(query, now - self.history + self._step, now + self._step / 100, self._step)
        for vector in vectors.values():
            for key, value in {identity(labels, "node", *names): value for labels, value in vector.items()}.items():
                if value >= 0:
                    past[key].append(value)
        return past

    def _filled(self, query: str, label: str, values: Iterable[str]) -> str:
        # A dot matches itself, so it can stand for any character that would need escaping.
        names = sorted(re.sub(r"[^\w-]", ".", value) for value in values)
        pattern = "|".join(names) if 0 < len(names) <= _MAX_PICKED else ".+"
        return query.replace("WINDOW", f"{self._window}s").replace("WHICH", f'{label}=~"{pattern}"')


def _place(labels: Labels) -> Labels:
    return identity(labels, "node", "job_id", "pid")
