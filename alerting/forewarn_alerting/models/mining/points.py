"""Adding up the evidence against each suspect, and putting it in words."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from forewarn_alerting.models.mining.features import MIN_CPUS
from forewarn_alerting.models.mining.model import ALIKE
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import Labels, only, without
from forewarn_common.mining_evidence import FULL_LOAD, Evidence

# The bundled rule alerts from 5 points, which nothing gives alone.
FULL_POINTS = 6
CIRCUMSTANTIAL = 0.75
"""The highest score for what honest work could show too. The bundled rule warns above 0.7, and pages above 0.8."""
BEHAVIOUR_POINTS = 2
_ONLY_COMPUTES = "an hour or more of work in little memory"
_LIKE_A_POOLS = "on which a server keeps sending small messages unasked, as a mining pool does"
POINTS = {
    Evidence.MINER_NAME: (3, "a known miner's name"),
    Evidence.POOL_ADDRESS: (3, "a mining pool's address in its arguments"),
    Evidence.POOL_OPTION: (0, "an option that tells it to use that pool"),
    Evidence.SITE_PATTERN: (3, "a match of one of the site's patterns"),
    Evidence.POOL_CONNECTION: (3, "a lasting connection to a port that mining pools use"),
    Evidence.SHARED_POOL_CONNECTION: (3, "its user's lasting connection to a port that mining pools use"),
    Evidence.POOL_TRAFFIC: (3, f"{_ONLY_COMPUTES}, and a connection {_LIKE_A_POOLS}"),
    Evidence.SHARED_POOL_TRAFFIC: (3, f"{_ONLY_COMPUTES}, and its user's connection {_LIKE_A_POOLS}"),
    Evidence.NO_FILE_IO: (0, "next to no sign of reading or writing files"),
    Evidence.KERNEL_THREAD_NAME: (3, "a process that is named like a kernel thread"),
    Evidence.WALLET: (2, "an argument shaped like a wallet's address"),
    Evidence.MEMORY_EXECUTABLE: (2, "an executable that is only in memory"),
    Evidence.DELETED_EXECUTABLE: (1, "an executable that has been deleted"),
    Evidence.RENAMED: (1, "a process that is named unlike its executable"),
}
# Rebuilding a program and setting its title are everyday things, like a busy job. Only one of the three counts.
EVERYDAY = {Evidence.DELETED_EXECUTABLE, Evidence.RENAMED}
_CONCLUSIVE = {Evidence.POOL_OPTION, Evidence.SITE_PATTERN}
# A benchmark may have a miner's name, and a study a pool's address. Each needs a second sign that is about mining.
_STRONG = {Evidence.MINER_NAME, Evidence.POOL_ADDRESS, Evidence.KERNEL_THREAD_NAME}
_SHARED = {Evidence.SHARED_POOL_CONNECTION, Evidence.SHARED_POOL_TRAFFIC}
_TRAFFIC = {Evidence.POOL_TRAFFIC, Evidence.SHARED_POOL_TRAFFIC, Evidence.NO_FILE_IO}
_SUPPORTING = {Evidence.POOL_CONNECTION, Evidence.POOL_TRAFFIC, *_SHARED, Evidence.WALLET}
_UNLIKE = ALIKE / 2
_MAX_LISTED = 5


@dataclass
class Suspect:
    """A job on one node, or a stray process."""

    labels: Labels
    evidence: set[Evidence] = field(default_factory=set)
    servers: dict[Evidence, set[str]] = field(default_factory=dict)
    """The addresses that the exporter gave with each kind of evidence."""
    load: float = math.nan
    likeness: float = math.nan
    """NaN if the model has no weight, or answers `unknown`. The plain rule then holds: a miner is busy."""

    @property
    def is_alike(self) -> bool:
        return self.load >= MIN_CPUS if math.isnan(self.likeness) else self.likeness >= ALIKE

    @property
    def is_unlike(self) -> bool:
        return self.load < MIN_CPUS if math.isnan(self.likeness) else self.likeness < _UNLIKE

    def get(self, label: str) -> str:
        return dict(self.labels).get(label, "")

    def score(self, evidence: set[Evidence]) -> float:
        points = sum(POINTS[kind][0] for kind in evidence - EVERYDAY)
        points += BEHAVIOUR_POINTS if self.is_alike else bool(evidence & EVERYDAY)
        is_convincing = evidence & _CONCLUSIVE or (evidence & _STRONG and len(evidence & (_STRONG | _SUPPORTING)) > 1)
        return min(1.0 if is_convincing else CIRCUMSTANTIAL, points / FULL_POINTS)

    def describe(self, evidence: set[Evidence]) -> str:
        words = [text for kind, (_, text) in POINTS.items() if kind in evidence]
        if self.is_alike:
            words.append("a sustained load" if math.isnan(self.likeness) else "behaviour like that of known miners")
        return "; ".join(words)

    def servers_of(self, evidence: set[Evidence]) -> set[str]:
        return {server for kind in evidence for server in self.servers.get(kind, ())}


def weigh(suspects: Sequence[Suspect]) -> list[Score]:
    """Return one score for each job or stray process, and one for a user whose connection has no clear owner."""
    by_user = defaultdict(list)
    for suspect in suspects:
        if not suspect.load >= FULL_LOAD:  # The exporter sees that a job is on a GPU, and not whether that is busy.
            suspect.evidence -= _TRAFFIC
        if suspect.evidence & _SHARED:
            by_user[without(suspect.labels, ("job_id", "node", "pid"))].append(suspect)
    owners, scores = set(), []
    for user, group in by_user.items():
        possible = [suspect for suspect in group if not suspect.is_unlike]
        if len(possible) == 1 and len(group) > 1:
            owners.add(possible[0].labels)
        elif alike := [suspect for suspect in possible if suspect.is_alike]:
            which = _listed([f"{_title(suspect)} on {suspect.get('node')}" for suspect in possible])
            shared = alike[0].evidence & _SHARED
            reasons = f"{alike[0].describe(shared)}. The connection may belong to any of these: {which}"
            scores.append(Score(user, alike[0].score(shared), reasons + _naming(alike[0].servers_of(shared))))
    places, servers = defaultdict(list), defaultdict[Labels, set[str]](set)
    for suspect in suspects:
        evidence = suspect.evidence if suspect.labels in owners else suspect.evidence - _SHARED
        if evidence:
            labels = without(suspect.labels, ("node",)) if suspect.get("job_id") else suspect.labels
            places[labels].append((suspect.score(evidence), suspect.get("node"), suspect.describe(evidence)))
            servers[labels] |= suspect.servers_of(evidence)
    for labels, found in places.items():
        score, _, seen = max(found)
        nodes = _listed(sorted(node for other, node, _ in found if other == score))
        scores.append(Score(labels, score, f"{seen} (on {nodes}){_naming(servers[labels])}"))
    return scores


def suspects_in(flags: Sequence[Labels]) -> list[Suspect]:
    found: dict[Labels, Suspect] = {}
    for labels in flags:
        if (kind := dict(labels).get("evidence", "")) in POINTS:  # A later exporter may know more kinds.
            own = identity(labels, "node", "job_id", "user", "pid", "uid")
            suspect = found.setdefault(own, Suspect(own))
            suspect.evidence.add(Evidence(kind))
            suspect.servers.setdefault(Evidence(kind), set()).update(dict(labels).get("servers", "").split())
    return list(found.values())


def identity(labels: Labels, *names: str) -> Labels:
    """Keep these and the cluster, so that a series that two exporters or replicas have counts once."""
    return only(labels, ("cluster", "exported_cluster", *names))


def _title(suspect: Suspect) -> str:
    return f"job {suspect.get('job_id')}" if suspect.get("job_id") else f"process {suspect.get('pid')}"


def _naming(servers: set[str]) -> str:
    return f". The {'servers are' if len(servers) > 1 else 'server is'} {_listed(sorted(servers))}" if servers else ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_LISTED]) + (
        f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    )
