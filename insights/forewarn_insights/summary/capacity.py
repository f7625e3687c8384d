"""A cluster's size in a period, and what is filling up, from the levels and the alerts that the alerter has saved."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.forecast.condition import DEFAULT_CONFIDENCE
from forewarn_alerting.rules.forecast.history import History
from forewarn_alerting.rules.forecast.predict import WINDOW_IN_HORIZONS, predict
from forewarn_alerting.series.table import Table
from forewarn_alerting.store.levels import Kind, Level
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_insights.summary.periods import Span

HORIZON = 30 * DAY
_LOOK_BACK = 4 * HORIZON
_FRESH = 2 * DAY

FILLING_ALERTS = (
    "SharedFilesystemFull",
    "SharedFilesystemInodesFull",
    "SharedFilesystemFillingUp",
    "SharedFilesystemInodesFillingUp",
    "SharedFilesystemAlmostFull",
    "SharedFilesystemInodesAlmostFull",
    "LustreTargetAlmostFull",
    "AccountAllocationRunningOut",
    "QuotaFillingUp",
    "QuotaAlmostFull",
    "FilesystemFillingUp",
    "FilesystemInodesFillingUp",
    "FilesystemAlmostFull",
    "FilesystemInodesAlmostFull",
)
"""The bundled alerts about something that runs out, those that hit the most people first."""


class Sizes:
    """The mean cores and GPUs of a cluster and its partitions over a period."""

    def __init__(self, levels: Iterable[Level], span: Span) -> None:
        self._values: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.known_from = math.inf
        for level in levels:
            if level.kind in ("cpus", "gpus") and level.value:
                self._values[level.kind, level.name].append(level.value)
                self.known_from = min(self.known_from, level.time)
        self.is_assumed = bool(self._values) and self.known_from > span.start + _FRESH
        """Whether a later size stands in for that of the period's start."""

    def of(self, kind: Kind, partition: str = "") -> float | None:
        values = self._values.get((kind, partition))
        return fmean(values) if values else None

    @property
    def partitions(self) -> list[str]:
        return [name for kind, name in self._values if kind == "cpus" and name]

    @property
    def partitions_overlap(self) -> bool:
        return sum(self.of("cpus", name) or 0 for name in self.partitions) > 1.01 * (self.of("cpus") or 0)


class Filesystem(NamedTuple):
    name: str
    kind: str
    used: float
    used_before: float | None
    seconds_left: float | None
    """Set if it is likely to be full within the horizon."""

    @property
    def title(self) -> str:
        return self.name if self.kind == "space" else f"{self.name} (inodes)"


class Filling(NamedTuple):
    """An alert that fires."""

    name: str
    source: str
    text: str
    since: float


def levels_of(store: Store, cluster: str, span: Span) -> list[Level]:
    cluster_of = cache(store.cluster_of)
    return [level for level in store.levels.between(*span) if cluster_of(level.cluster) == cluster]


def filesystems_at(store: Store, cluster: str, end: float, earlier: float | None) -> list[Filesystem]:
    """Return those that fill soonest first, and then the fullest. `earlier` is the end of the period before."""
    series: dict[tuple[str, str], list[Level]] = defaultdict(list)
    for level in levels_of(store, cluster, Span(min(end - _LOOK_BACK, earlier or end) - _FRESH, end)):
        if level.kind in ("space", "inodes") and level.time < end + DAY:
            series[level.name, level.kind].append(level)
    found = []
    for key, levels in series.items():
        if levels[-1].time > end - _FRESH:
            then = min(levels, key=lambda level: abs(level.time - (earlier or 0)))
            before = then.value if earlier and abs(then.time - earlier) < DAY else None
            found.append(Filesystem(*key, levels[-1].value, before, _seconds_left(levels)))
    return sorted(found, key=lambda each: (math.inf if each.seconds_left is None else each.seconds_left, -each.used))


def _seconds_left(levels: Iterable[Level]) -> float | None:
    """Forecast as the rules do, which allows for purges, but further ahead."""
    history, rows, last = History(_LOOK_BACK), np.zeros(0, np.intp), 0.0
    for level in levels:
        if level.time > last:
            rows, last = history.add(level.time, Table.of({(): level.value})), level.time
    found = predict(*history.of(rows, last), 1, HORIZON, WINDOW_IN_HORIZONS * HORIZON)
    return float(found.time_left[0]) if found.probability[0] >= DEFAULT_CONFIDENCE else None


def filling_now(store: Store, cluster: str) -> list[Filling]:
    """Return one alert for each thing that is running out."""
    cluster_of, found = cache(store.cluster_of), []
    for alerts in store.alerts.load().values():
        for labels, alert in alerts.items():
            named = dict(labels)
            name = named.pop("alertname", "")
            # A user's own quota is no matter for the head of the centre.
            is_wanted = name in FILLING_ALERTS and alert.state == "firing" and named.get("kind") != "user"
            if is_wanted and cluster_of(named.get("cluster", cluster)) == cluster:
                subject = "Inodes" in name, *(value for label, value in named.items() if label != "severity")
                text = alert.breach.annotations.get("summary", name)
                found.append((subject, Filling(name, named.get("source", ""), text, alert.active_at)))
    first: dict[object, Filling] = {}
    for subject, each in sorted(found, key=lambda item: (FILLING_ALERTS.index(item[1].name), item[1].since)):
        first.setdefault(subject, each)
    return list(first.values())
