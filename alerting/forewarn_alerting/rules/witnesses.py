"""Telling recovery from silence.

A series can vanish because all is well, or because its node, Slurm or the exporter stopped answering.
While an alert is active it notes the `up` series that stand behind it: its witnesses. If its series then
vanishes while a witness is 0 or gone, or while the collector behind it fails, nothing is known, and the alert is held.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from forewarn_alerting.labels import NAME, Labels, only, to_labels, without
from forewarn_alerting.rules.collectors import collector_of
from forewarn_alerting.sources.source import Source

SHARD = "forewarn_shard_info"

# Each witness metric, and the labels that tie it to an alert.
WITNESSES = {
    "hpc_node_up": ("cluster", "node"),
    "hpc_slurm_up": ("cluster",),
    "forewarn_exporter_info": ("cluster",),
    SHARD: ("cluster", "shard"),
    "up": ("job", "instance"),
}
COLLECTOR_UP = "forewarn_collector_up"
FAILING_COLLECTORS = f"{COLLECTOR_UP} == 0"
QUERIES = (*WITNESSES, FAILING_COLLECTORS)


class Witnesses:
    def __init__(self, values: dict[Labels, float], failing: Mapping[Labels, set[str]]) -> None:
        """`failing` has collectors' names, by the witness of their node or of Slurm."""
        self._values, self._failing = values, failing
        self._shards = [key for key in values if (NAME, SHARD) in key]

    @classmethod
    async def query(cls, source: Source, now: float) -> "Witnesses":
        values: dict[Labels, float] = {}
        for metric, names in WITNESSES.items():
            for labels, value in (await source.instant(metric, now)).items():
                key = only(labels, (NAME, *names))
                # The second key serves rules that aggregate `cluster` away.
                for each in (key, without(key, ("cluster",))):
                    values[each] = min(value, values.get(each, value))
        failing = defaultdict(set)
        for labels in await source.instant(FAILING_COLLECTORS, now):
            named = dict(labels)
            witness = "hpc_node_up" if "node" in named else "hpc_slurm_up"
            key = _key(witness, named)
            for each in (key, without(key, ("cluster",))):
                failing[each].add(named.get("collector", ""))
        return cls(values, failing)

    def behind(self, series: Labels, metrics: Collection[str]) -> tuple[Labels, ...]:
        """Name the witnesses of a series that was computed from `metrics`."""
        labels = dict(series)
        kinds = sorted({witness for metric in metrics for witness in _witnesses_of(metric)})
        keys = [_key(witness, labels) for witness in kinds]
        if "hpc_node_up" in kinds and "node" not in labels:
            # A total over nodes falls when any shard is away.
            keys += [key for key in self._shards if dict(key).get("cluster") == labels.get("cluster")]
        return tuple(key for key in keys if key in self._values)

    def vouch(self, witnesses: Iterable[Labels], metrics: Collection[str]) -> bool:
        """Tell whether an alert's absence can be believed. A rule about an `up` has seen its 0 for itself."""
        return all(self._is_up(key, metrics) and not self._has_lost(key, metrics) for key in witnesses)

    def _is_up(self, key: Labels, metrics: Collection[str]) -> bool:
        return key in self._values and (self._values[key] != 0 or dict(key)[NAME] in metrics)

    def _has_lost(self, key: Labels, metrics: Collection[str]) -> bool:
        failing = self._failing.get(key)
        return bool(failing and COLLECTOR_UP not in metrics and failing & set(map(collector_of, metrics)))


def _key(witness: str, labels: Mapping[str, str]) -> Labels:
    return to_labels({NAME: witness} | {name: labels.get(name, "") for name in WITNESSES[witness]})


def _witnesses_of(metric: str) -> tuple[str, ...]:
    if metric.startswith("hpc_slurm_") or metric == "hpc_job_info":
        return "hpc_slurm_up", "forewarn_exporter_info", "up"
    if metric.startswith(("hpc_", "forewarn_")):
        return "hpc_node_up", "forewarn_exporter_info", "up"
    # A recorded series, or another exporter's, could have come from anywhere.
    return "hpc_node_up", "hpc_slurm_up", "up"
