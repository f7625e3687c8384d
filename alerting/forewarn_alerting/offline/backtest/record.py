"""What one rule did during a replay: its episodes, the series behind them, and how well a forecast warned."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from forewarn_alerting.rules.rule import AlertRule
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.series.source import Source

MOST_POINTS = 2000

# An episode came true if the limit was reached within this many horizons of it.
GRACE = 2

Verdict = Literal["true", "false", "undecided"]


@dataclass
class Episode:
    labels: Labels
    series: Labels
    starts_at: float
    seen_until: float
    ends_at: float | None = None


@dataclass
class Curve:
    """A series' values for a plot, evenly thinned as they grow."""

    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    _stride: int = 1
    _offered: int = 0

    def add(self, time: float, value: float) -> None:
        if self._offered % self._stride == 0:
            self.times.append(time)
            self.values.append(value)
        self._offered += 1
        if len(self.times) > MOST_POINTS:
            self.times, self.values, self._stride = self.times[::2], self.values[::2], self._stride * 2


class Record:
    def __init__(self, rule: AlertRule, *, with_curves: bool) -> None:
        self.rule = rule
        self.episodes: list[Episode] = []
        self.curves: dict[Labels, Curve] = defaultdict(Curve)
        self.at_limit: dict[Labels, array[float]] = defaultdict(lambda: array("d"))
        """For a forecast, the times at which each series was at its limit."""
        self.first_seen: dict[Labels, float] = {}
        self.last_time = -math.inf
        """Of the latest evaluation. Minus infinity if there was nothing to evaluate."""
        self._with_curves = with_curves
        self._open: dict[Labels, Episode] = {}

    async def note(self, alerts: Alerts, source: Source, now: float, at: float) -> None:
        """Note an evaluation. `alerts` are those that it stepped, and `at` is when it read the series."""
        self.last_time = now
        for labels, alert in alerts.items():
            if alert.state == "firing":
                if labels not in self._open:
                    self._open[labels] = Episode(labels, unnamed(alert.breach.series), now, now)
                    self.episodes.append(self._open[labels])
                self._open[labels].seen_until = now
            elif episode := self._open.pop(labels, None):
                episode.ends_at = episode.seen_until = now
        for series, seen in self.rule.condition.latest.items():
            self.first_seen.setdefault(unnamed(series), now)
            if seen.time_left == 0:
                self.at_limit[unnamed(series)].append(now)
        if self._with_curves:
            for series, value in (await self.rule.condition.values(source, at)).items():
                self.curves[unnamed(series)].add(now, value)


@dataclass
class Warnings:
    crossings: int = 0
    """Times that a series reached its limit, having been under it for a horizon."""
    leads: list[float] = field(default_factory=list)
    """For each crossing with a warning in the horizon before it, how long before it came, up to that horizon."""


def verdict(record: Record, episode: Episode, horizon: float) -> Verdict:
    at_limit, deadline = record.at_limit.get(episode.series, ()), episode.seen_until + GRACE * horizon
    index = bisect_left(at_limit, episode.starts_at)
    if index < len(at_limit) and at_limit[index] <= deadline:
        return "true"
    return "false" if episode.starts_at + GRACE * horizon <= record.last_time else "undecided"


def warnings(record: Record, horizon: float) -> Warnings:
    episodes: dict[Labels, list[Episode]] = defaultdict(list)
    for episode in record.episodes:
        episodes[episode.series].append(episode)
    result = Warnings()
    for series, at_limit in record.at_limit.items():
        for before, time in zip([-math.inf, *at_limit], at_limit, strict=False):
            if time - before > horizon and time > record.first_seen[series]:
                result.crossings += 1
                timely = (
                    e for e in episodes[series] if e.starts_at < time and (e.ends_at or math.inf) > time - horizon
                )
                if first := next(timely, None):
                    result.leads.append(min(time - first.starts_at, horizon))
    return result
