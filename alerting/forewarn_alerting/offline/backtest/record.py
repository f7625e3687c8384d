"""What one rule did during a replay: its episodes, and the series behind them."""

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field

from forewarn_alerting.rules.rule import AlertRule
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.series.source import Source

MOST_POINTS = 2000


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
