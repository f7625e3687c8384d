"""Joining evidence and behaviour into one score, with what was seen in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from forewarn_alerting.models.mining.model import ALIKE
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import Labels, only, without
from forewarn_common.mining_evidence import Evidence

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
_TELLING = {Evidence.MINER_NAME, Evidence.POOL_ADDRESS, Evidence.KERNEL_THREAD_NAME}
_SUPPORTING = {Evidence.POOL_CONNECTION, Evidence.SHARED_POOL_CONNECTION, Evidence.WALLET}
_UNLIKE = ALIKE / 2
_NAMED = 5


@dataclass
class Suspect:
    """A job on one node, or a stray process."""

    labels: Labels
    evidence: set[Evidence] = field(default_factory=set)
    likeness: float = math.nan

    @property
    def is_worth_a_look(self) -> bool:
        return not self.evidence <= _EVERYDAY

    def get(self, label: str) -> str:
        return dict(self.labels).get(label, "")

    def score(self, evidence: set[Evidence]) -> float:
        points = sum(POINTS[kind][0] for kind in evidence - _EVERYDAY)
        points += BEHAVIOUR_POINTS if self.likeness >= ALIKE else bool(evidence & _EVERYDAY)
        is_a_miners = evidence & _CONCLUSIVE or (evidence & _TELLING and len(evidence & (_TELLING | _SUPPORTING)) > 1)
        return min(1.0 if is_a_miners else CIRCUMSTANTIAL, points / FULL_POINTS)

    def seen(self, evidence: set[Evidence]) -> str:
        words = [text for kind, (_, text) in POINTS.items() if kind in evidence]
        return "; ".join(words + ["a load as steady as a miner's"] * (self.likeness >= ALIKE))


def weigh(suspects: Sequence[Suspect]) -> list[Score]:
    """Give one score for each job or stray process, and one for a user whose connection has no clear owner."""
    shared, rivals, scores = {Evidence.SHARED_POOL_CONNECTION}, defaultdict(list), []
    for suspect in suspects:
        if suspect.evidence & shared:
            rivals[without(suspect.labels, ("job_id", "node", "pid"))].append(suspect)
    owners = set()
    for user, group in rivals.items():
        possible = [suspect for suspect in group if not suspect.likeness < _UNLIKE]
        if len(possible) == 1 < len(group):
            owners.add(possible[0].labels)
        elif alike := [suspect for suspect in possible if suspect.likeness >= ALIKE]:
            which = _listed([f"{_title(suspect)} on {suspect.get('node')}" for suspect in possible])
            reasons = f"{alike[0].seen(shared)}. It cannot be told whose the connection is, so look at {which}"
            scores.append(Score(user, alike[0].score(shared), reasons))
    counted = [(each, each.evidence if each.labels in owners else each.evidence - shared) for each in suspects]
    return [*scores, *_by_job([(suspect, evidence) for suspect, evidence in counted if evidence])]


def _by_job(counted: Sequence[tuple[Suspect, set[Evidence]]]) -> Iterator[Score]:
    places = defaultdict(list)
    for suspect, evidence in counted:
        labels = without(suspect.labels, ("node",)) if suspect.get("job_id") else suspect.labels
        places[labels].append((suspect.score(evidence), suspect.get("node"), suspect.seen(evidence)))
    for labels, found in places.items():
        score, _, seen = max(found)
        nodes = _listed(sorted(node for other, node, _ in found if other == score))
        yield Score(labels, score, f"{seen} (on {nodes})")


def suspects_in(flags: Sequence[Labels]) -> list[Suspect]:
    found: dict[Labels, Suspect] = {}
    for labels in flags:
        if (kind := dict(labels).get("evidence", "")) in POINTS:  # A later exporter may know more kinds.
            own = identity(labels, "node", "job_id", "user", "pid", "uid")
            found.setdefault(own, Suspect(own)).evidence.add(Evidence(kind))
    return list(found.values())


def identity(labels: Labels, *names: str) -> Labels:
    """Keep these and the cluster, so that a series that two exporters or replicas have counts once."""
    return only(labels, ("cluster", "exported_cluster", *names))


def _title(suspect: Suspect) -> str:
    return f"job {suspect.get('job_id')}" if suspect.get("job_id") else f"process {suspect.get('pid')}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
