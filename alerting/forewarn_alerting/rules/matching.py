"""Whether a series fits an override's `match`, by its own labels or by what is looked up about its job or node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from forewarn_alerting.series.source import Partial, QueryError, Source, Vector
from forewarn_common.config.regexes import compile_regex

KEEP_FOR = 900.0
"""How long a job or node is remembered once it is no longer listed. A rate goes on for minutes after a job's end."""


@dataclass(frozen=True)
class Lookup:
    """Metrics that give further labels for a job or a node."""

    subject: str
    labels: tuple[str, ...]
    metrics: tuple[str, ...]
    collector: str

    @property
    def query(self) -> str:
        return f"max by (cluster, {self.subject}, {', '.join(self.labels)}) ({' or '.join(self.metrics)})"

    @property
    def silence_query(self) -> str:
        """Finds the clusters of which it has no answer for now."""
        return (
            "max by (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) hpc_slurm_up == 1"
            ' or forewarn_unpolled_targets{scope="slurm"}'
            f' or forewarn_collector_up{{collector="{self.collector}"}} == 0)'
        )


LOOKUPS = (
    Lookup("job_id", ("user", "account", "partition"), ("hpc_job_info",), "slurm_running_jobs"),
    Lookup("job_id", ("node",), ("hpc_job_cpu_seconds_total", "hpc_gpu_job_info"), "slurm_running_jobs"),
    Lookup("node", ("partition",), ("hpc_slurm_node_partition_info",), "slurm_nodes"),
)
"""Jobs come first: a job's partition is the one that it runs in, whichever others its node is in."""


class _Listing(NamedTuple):
    rows: list[dict[str, str]]
    seen_at: float


class Known:
    """What the lookups last said. It outlasts an outage of Slurm, so that no series changes its override then."""

    def __init__(self) -> None:
        self.errors: dict[Lookup, str] = {}
        self._listings: dict[Lookup, dict[str, dict[str, _Listing]]] = defaultdict(dict)
        """By cluster, and then by subject."""
        self._silent: dict[Lookup, set[str]] = defaultdict(set)

    async def refresh(self, lookups: Iterable[Lookup], source: Source, now: float) -> None:
        for lookup in lookups:
            try:
                vector = await source.instant(lookup.query, now)
                if isinstance(vector, Partial):
                    raise QueryError(vector.warning)
                silent = await source.instant(lookup.silence_query, now)
            except QueryError as error:
                self.errors[lookup], self._silent[lookup] = f"cannot read {lookup.metrics[0]}: {error}", {""}
            else:
                self.errors.pop(lookup, None)
                self._silent[lookup] = {dict(labels).get("cluster", "") for labels in silent}
                self._learn(lookup, vector, now)

    def values(self, lookup: Lookup, series: Mapping[str, str], label: str) -> list[str] | None:
        """Return the values that a label has for the series' subject, or None if there is no telling."""
        cluster, subject = series.get("cluster", ""), series[lookup.subject]
        listed = [part for name, part in self._listings[lookup].items() if _may_be_same(name, cluster)]
        if rows := [row for part in listed if subject in part for row in part[subject].rows]:
            return [row[label] for row in rows if label in row]
        # A host that Slurm did not list before is no new node, but a job may well be new.
        if listed and lookup.subject == "node":
            return []
        return None if any(_may_be_same(name, cluster) for name in self._silent[lookup]) else []

    def _learn(self, lookup: Lookup, vector: Vector, now: float) -> None:
        fresh: dict[str, dict[str, _Listing]] = defaultdict(dict)
        for row in map(dict, vector):
            fresh[row.get("cluster", "")].setdefault(row.get(lookup.subject, ""), _Listing([], now)).rows.append(row)
        listings = self._listings[lookup]
        for cluster, part in fresh.items():
            recent = {name: old for name, old in listings.get(cluster, {}).items() if now - old.seen_at < KEEP_FOR}
            listings[cluster] = recent | part


@dataclass(frozen=True)
class Matcher:
    """One label of a `match`."""

    label: str
    pattern: str
    lookups: tuple[Lookup, ...]
    """Where to find the label for a series that lacks it. The first whose subject the series has counts."""
    is_private: bool = False
    """Whether the pattern may have a name that `user_labels` hides."""

    def test(self, series: Mapping[str, str], known: Known) -> bool | None:
        """Return None if there is no telling."""
        if self.label in series:
            return matches(self.pattern, series[self.label])
        for lookup in self.lookups:
            if lookup.subject in series:
                values = known.values(lookup, series, self.label)
                return None if values is None else any(matches(self.pattern, value) for value in values)
        return False


@lru_cache(maxsize=1 << 16)
def matches(pattern: str, value: str) -> bool:
    return compile_regex(pattern, dot_matches_newline=True).fullmatch(value) is not None


def _may_be_same(cluster: str, other: str) -> bool:
    """A site's rule may have dropped the label `cluster`."""
    return cluster == other or not (cluster and other)
