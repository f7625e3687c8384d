"""The live mining model: it weighs the exporter's evidence together with a suspect's behaviour.

Only what the exporter has flagged is scored, so behaviour alone accuses nobody.
"""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.interface import LiveModel
from forewarn_alerting.models.mining.features import CPUS, GPU, MEMORY, READ, WINDOW_SAMPLES, WRITTEN, JobWindow
from forewarn_alerting.models.mining.model import ALIKE, MiningModel
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import Labels, only, without
from forewarn_alerting.series.source import QueryError, Source
from forewarn_common.config.settings import Config
from forewarn_common.mining_evidence import Evidence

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

# The bundled rule alerts from 5 points, which nothing gives alone.
FULL_POINTS = 6
CIRCUMSTANTIAL = 0.75
"""The highest score for what honest work could show too. The bundled rule warns above 0.7, and pages above 0.8."""
BEHAVIOUR_POINTS = 2
POINTS = {
    Evidence.MINER_NAME: (3, "a known miner's name"),
    Evidence.POOL_ADDRESS: (3, "a mining pool's address in its arguments"),
    Evidence.POOL_OPTION: (0, "an option that tells it to use that pool"),
    Evidence.SITE_PATTERN: (3, "a match of one of the site's patterns"),
    Evidence.POOL_CONNECTION: (3, "a lasting connection to a port that mining pools use"),
    Evidence.SHARED_POOL_CONNECTION: (3, "its user's lasting connection to a port that mining pools use"),
    Evidence.KERNEL_THREAD_NAME: (3, "a process that is named like a kernel thread"),
    Evidence.WALLET: (2, "an argument shaped like a wallet's address"),
    Evidence.MEMORY_EXECUTABLE: (2, "an executable that is only in memory"),
    Evidence.DELETED_EXECUTABLE: (1, "an executable that has been deleted"),
    Evidence.RENAMED: (1, "a process that is named unlike its executable"),
}
# Rebuilding a program and setting its title are everyday things, like a steady load. Only one of the three counts.
_EVERYDAY = {Evidence.DELETED_EXECUTABLE, Evidence.RENAMED}
_CONCLUSIVE = {Evidence.POOL_OPTION, Evidence.SITE_PATTERN}
# A benchmark may have a miner's name, and a study a pool's address. Each needs a second sign that is about mining.
_STRONG = {Evidence.MINER_NAME, Evidence.POOL_ADDRESS, Evidence.KERNEL_THREAD_NAME}
_SUPPORTING = {Evidence.POOL_CONNECTION, Evidence.SHARED_POOL_CONNECTION, Evidence.WALLET}
_UNLIKE = ALIKE / 2
_MAX_LISTED = 5


def expressions(config: Config) -> list[str]:
    queries = [*(query for *_, query in _QUERIES), _UTILIZATION]
    return [*_FLAGS, *(_filled(query, config, "node", ()) for query in queries), *_HOLDERS]


def history(config: Config) -> float:
    return WINDOW_SAMPLES * _step(config)


class LiveMining(LiveModel[MiningModel]):
    async def scores(self, source: Source, now: float) -> list[Score]:
        suspects = _suspects_in([labels for query in _FLAGS for labels in await source.instant(query, now)])
        if notable := [suspect for suspect in suspects if suspect.evidence - _EVERYDAY]:
            windows = await self._windows(source, [_place(suspect.labels) for suspect in notable], now)
            model = await asyncio.to_thread(self.file.current)
            if model is None:
                raise QueryError("there is no mining model")
            for suspect, likeness in zip(notable, await asyncio.to_thread(model.likeness, windows), strict=True):
                suspect.likeness = float(likeness)
        return _weigh(suspects)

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
                own, values = found[_place(labels)], past.get(_identity(labels, "node", "gpu"), [])
                own[GPU] = max(own.get(GPU, []), values[-len(own.get(CPUS, values)) :], key=sum)
        return [{series: np.array(values) for series, values in found[place].items()} for place in places]

    async def _past(self, source: Source, query: str, now: float, *names: str) -> dict[Labels, list[float]]:
        past, step = defaultdict(list), _step(self.context.config)
        # The end is a little late, so that rounding cannot lose the last step.
        vectors = await source.range(query, now - WINDOW_SAMPLES * step + step, now + step / 100, step)
        for vector in vectors.values():
            for key, value in {_identity(labels, "node", *names): value for labels, value in vector.items()}.items():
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
    return _identity(labels, "node", "job_id", "pid")


@dataclass
class Suspect:
    """A job on one node, or a stray process."""

    labels: Labels
    evidence: set[Evidence] = field(default_factory=set)
    likeness: float = math.nan

    def get(self, label: str) -> str:
        return dict(self.labels).get(label, "")

    def score(self, evidence: set[Evidence]) -> float:
        points = sum(POINTS[kind][0] for kind in evidence - _EVERYDAY)
        points += BEHAVIOUR_POINTS if self.likeness >= ALIKE else bool(evidence & _EVERYDAY)
        is_convincing = evidence & _CONCLUSIVE or (evidence & _STRONG and len(evidence & (_STRONG | _SUPPORTING)) > 1)
        return min(1.0 if is_convincing else CIRCUMSTANTIAL, points / FULL_POINTS)

    def describe(self, evidence: set[Evidence]) -> str:
        words = [text for kind, (_, text) in POINTS.items() if kind in evidence]
        if self.likeness >= ALIKE:
            words.append("a load as steady as a miner's")
        return "; ".join(words)


def _weigh(suspects: Sequence[Suspect]) -> list[Score]:
    """Return one score for each job or stray process, and one for a user whose connection has no clear owner."""
    shared = {Evidence.SHARED_POOL_CONNECTION}
    by_user = defaultdict(list)
    for suspect in suspects:
        if suspect.evidence & shared:
            by_user[without(suspect.labels, ("job_id", "node", "pid"))].append(suspect)
    owners, scores = set(), []
    for user, group in by_user.items():
        possible = [suspect for suspect in group if not suspect.likeness < _UNLIKE]
        if len(possible) == 1 and len(group) > 1:
            owners.add(possible[0].labels)
        elif alike := [suspect for suspect in possible if suspect.likeness >= ALIKE]:
            which = _listed([f"{_title(suspect)} on {suspect.get('node')}" for suspect in possible])
            reasons = f"{alike[0].describe(shared)}. The connection may belong to any of these: {which}"
            scores.append(Score(user, alike[0].score(shared), reasons))
    places = defaultdict(list)
    for suspect in suspects:
        evidence = suspect.evidence if suspect.labels in owners else suspect.evidence - shared
        if evidence:
            labels = without(suspect.labels, ("node",)) if suspect.get("job_id") else suspect.labels
            places[labels].append((suspect.score(evidence), suspect.get("node"), suspect.describe(evidence)))
    for labels, found in places.items():
        score, _, seen = max(found)
        nodes = _listed(sorted(node for other, node, _ in found if other == score))
        scores.append(Score(labels, score, f"{seen} (on {nodes})"))
    return scores


def _suspects_in(flags: Sequence[Labels]) -> list[Suspect]:
    found: dict[Labels, Suspect] = {}
    for labels in flags:
        if (kind := dict(labels).get("evidence", "")) in POINTS:  # A later exporter may know more kinds.
            own = _identity(labels, "node", "job_id", "user", "pid", "uid")
            found.setdefault(own, Suspect(own)).evidence.add(Evidence(kind))
    return list(found.values())


def _identity(labels: Labels, *names: str) -> Labels:
    """Keep these and the cluster, so that a series that two exporters or replicas have counts once."""
    return only(labels, ("cluster", "exported_cluster", *names))


def _title(suspect: Suspect) -> str:
    return f"job {suspect.get('job_id')}" if suspect.get("job_id") else f"process {suspect.get('pid')}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_LISTED]) + (
        f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    )
