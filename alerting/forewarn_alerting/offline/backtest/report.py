"""What each rule did during a replay, and reporting that for people and for programs."""

import json
import math
import statistics
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from forewarn_alerting.rules.condition import Condition
from forewarn_alerting.rules.matching import Known
from forewarn_alerting.rules.rule import AlertRule
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels, unnamed, without
from forewarn_alerting.series.source import Source
from forewarn_common.durations import format_rounded
from forewarn_common.text import aligned, counted, printable

MAX_POINTS = 2000

# An episode came true if the limit was reached within this many horizons of it.
GRACE = 2

_COLUMNS = ("RULE", "FIRED", "SERIES", "TIME_FIRING")
_FORECAST_COLUMNS = ("CROSSINGS", "WARNED", "MEDIAN_LEAD", "FALSE", "UNDECIDED")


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
        if len(self.times) > MAX_POINTS:
            self.times, self.values, self._stride = self.times[::2], self.values[::2], self._stride * 2


class Record:
    """What one rule did."""

    def __init__(self, rule: AlertRule, *, with_curves: bool) -> None:
        self.rule = rule
        self.episodes: list[Episode] = []
        self.by_series: dict[Labels, list[Episode]] = defaultdict(list)
        self.curves: dict[Labels, Curve] = defaultdict(Curve)
        self.at_limit: dict[Labels, array[float]] = defaultdict(lambda: array("d"))
        """For a forecast, the times at which each series was at its limit."""
        self.first_seen: dict[Labels, float] = {}
        self.last_time = -math.inf
        """Of the latest evaluation. Minus infinity if there was nothing to evaluate."""
        self._with_curves = with_curves
        self._conditions: dict[Labels, Condition] = {}
        self._open: dict[Labels, Episode] = {}

    async def note(self, alerts: Alerts, source: Source, now: float, at: float, known: Known) -> None:
        """Note an evaluation. `alerts` are those that it stepped, and `at` is when it read the series."""
        self.last_time = now
        for labels, alert in alerts.items():
            if alert.state == "firing":
                if labels not in self._open:
                    self._open[labels] = new = Episode(labels, unnamed(alert.breach.series), now, now)
                    self.episodes.append(new)
                    self.by_series[new.series].append(new)
                self._open[labels].seen_until = now
            elif episode := self._open.pop(labels, None):
                episode.ends_at = episode.seen_until = now
        for condition in self.rule.conditions:
            for series, seen in condition.latest.items():
                self._conditions[unnamed(series)] = condition
                self.first_seen.setdefault(unnamed(series), now)
                if seen.time_left == 0:
                    self.at_limit[unnamed(series)].append(now)
            if self._with_curves:
                for series, value in (await condition.values(source, at)).items():
                    variant = self.rule.variants_for(series, known)[-1]
                    if variant.is_enabled and variant.condition is condition:
                        self._conditions[unnamed(series)] = condition
                        self.curves[unnamed(series)].add(now, value)

    def condition_of(self, series: Labels) -> Condition:
        """Return the condition that last judged a series. With overrides, each may have its own."""
        return self._conditions.get(series, self.rule.condition)

    def verdict(self, episode: Episode) -> Literal["true", "false", "undecided"]:
        """Say whether a forecast's episode came true."""
        horizon = self.condition_of(episode.series).within
        at_limit = self.at_limit.get(episode.series, ())
        index = bisect_left(at_limit, episode.starts_at)
        if index < len(at_limit) and at_limit[index] <= episode.seen_until + GRACE * horizon:
            return "true"
        return "false" if episode.starts_at + GRACE * horizon <= self.last_time else "undecided"

    def leads(self) -> Iterator[float]:
        """Yield how long before each crossing it was warned of, up to the horizon, or 0 if it was not.

        A crossing is a series reaching its limit after it was under it for a horizon.
        """
        for series, at_limit in self.at_limit.items():
            horizon = self.condition_of(series).within
            for before, time in pairwise([-math.inf, *at_limit]):
                if time - before > horizon and time > self.first_seen[series]:
                    recent = (e for e in self.by_series[series] if (e.ends_at or math.inf) > time - horizon)
                    warned_at = min((e.starts_at for e in recent if e.starts_at < time), default=time)
                    yield min(time - warned_at, horizon)


def json_lines(records: Iterable[Record]) -> Iterator[str]:
    episodes = [(record.rule.name, episode) for record in records for episode in record.episodes]
    for name, episode in sorted(episodes, key=lambda pair: pair[1].starts_at):
        labels = dict(without(episode.labels, ("alertname",)))
        yield json.dumps({"alert": name, "labels": labels, "starts_at": episode.starts_at, "ends_at": episode.ends_at})


def table(records: Collection[Record]) -> Iterator[str]:
    rows = [_row(record) for record in records if record.last_time > -math.inf]
    if rows:
        header = (_COLUMNS + _FORECAST_COLUMNS)[: max(map(len, rows))]
        yield from aligned(header, rows)
    yield from unevaluated(records)


def unevaluated(records: Iterable[Record]) -> Iterator[str]:
    if count := sum(record.last_time == -math.inf for record in records):
        yield f"Not evaluated, because their metrics are missing: {counted(count, 'rule')}"


def _row(record: Record) -> list[str]:
    episodes = record.episodes
    series = {episode.labels for episode in episodes}
    firing = sum(episode.seen_until - episode.starts_at for episode in episodes)
    row = [printable(record.rule.name), str(len(episodes)), str(len(series)), format_rounded(firing)]
    if record.rule.condition.within:
        crossings = list(record.leads())
        leads = [lead for lead in crossings if lead]
        verdicts = Counter(map(record.verdict, episodes))
        median = format_rounded(statistics.median(leads)) if leads else "-"
        row += [str(len(crossings)), str(len(leads)), median, str(verdicts["false"]), str(verdicts["undecided"])]
    return row
