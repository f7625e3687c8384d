"""The live mining model: it weighs the exporter's evidence together with a suspect's behaviour.

Only what the exporter has flagged is scored, so behaviour alone accuses nobody.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.interface import LiveModel
from forewarn_alerting.models.mining.features import (
    CPUS,
    GPU,
    MEMORY,
    READ,
    WINDOW_SAMPLES,
    WRITTEN,
    JobWindow,
    load_of,
)
from forewarn_alerting.models.mining.model import MiningModel
from forewarn_alerting.models.mining.points import EVERYDAY, identity, suspects_in, weigh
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


def expressions(config: Config) -> list[str]:
    queries = [*(query for *_, query in _QUERIES), _UTILIZATION]
    return [*_FLAGS, *(_filled(query, config, "node", ()) for query in queries), *_HOLDERS]


def history(config: Config) -> float:
    return WINDOW_SAMPLES * _step(config)


class LiveMining(LiveModel[MiningModel]):
    async def scores(self, source: Source, now: float) -> list[Score]:
        suspects = suspects_in([labels for query in _FLAGS for labels in await source.instant(query, now)])
        if notable := [suspect for suspect in suspects if suspect.evidence - EVERYDAY]:
            windows = await self._windows(source, [_place(suspect.labels) for suspect in notable], now)
            model = await asyncio.to_thread(self.file.current)
            if model is None:
                raise QueryError("there is no mining model")
            for suspect, window in zip(notable, windows, strict=True):
                suspect.load = load_of(window)
            if model.card.has_weight:
                for suspect, likeness in zip(notable, await asyncio.to_thread(model.likeness, windows), strict=True):
                    suspect.likeness = float(likeness)
        return weigh(suspects)

    async def _windows(self, source: Source, places: Sequence[Labels], now: float) -> list[JobWindow]:
        """Read the last minutes of the suspects' series."""
        config = self.context.config
        found: dict[Labels, dict[str, list[float]]] = {place: {} for place in places}
        for series, label, query in _QUERIES:
            if picked := {value for place in places for _, value in only(place, (label,))}:
                past = await self._past(source, _filled(query, config, label, picked), now, "job_id", "pid")
                for place in past.keys() & found.keys():
                    found[place][series] = past[place]
        holders = [labels for query in _HOLDERS for labels in await source.instant(query, now)]
        if held := [labels for labels in holders if _place(labels) in found]:
            nodes = {dict(labels).get("node", "") for labels in held}
            past = await self._past(source, _filled(_UTILIZATION, config, "node", nodes), now, "gpu")
            for labels in held:
                # What a GPU did before this job had it says nothing of the job. The busiest one stands for all.
                own, values = found[_place(labels)], past.get(identity(labels, "node", "gpu"), [])
                own[GPU] = max(own.get(GPU, []), values[-len(own.get(CPUS, values)) :], key=sum)
        return [{series: np.array(values) for series, values in found[place].items()} for place in places]

    async def _past(self, source: Source, query: str, now: float, *names: str) -> dict[Labels, list[float]]:
        past, step = defaultdict(list), _step(self.context.config)
        # The end is a little late, so that rounding cannot lose the last step.
        vectors = await source.range(query, now - WINDOW_SAMPLES * step + step, now + step / 100, step)
        for vector in vectors.values():
            for key, value in {identity(labels, "node", *names): value for labels, value in vector.items()}.items():
                if value >= 0:
                    past[key].append(value)
        return past


def _step(config: Config) -> float:
    return max(config.alerter.interval, config.exporter.interval)


def _filled(query: str, config: Config, label: str, values: Iterable[str]) -> str:
    # A dot matches itself, so it can stand for any character that would need escaping.
    names = sorted(re.sub(r"[^\w-]", ".", value) for value in values)
    pattern = "|".join(names) if 0 < len(names) <= _MAX_PICKED else ".+"
    return query.replace("WINDOW", f"{window_of(config)}s").replace("WHICH", f'{label}=~"{pattern}"')


def _place(labels: Labels) -> Labels:
    return identity(labels, "node", "job_id", "pid")
