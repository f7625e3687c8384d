"""How early a forecast rule warned, and how often wrongly."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from forewarn_alerting.offline.backtest.record import Episode, Record
from forewarn_alerting.series.labels import Labels

# An episode came true if the limit was reached within this many horizons of it.
GRACE = 2

Verdict = Literal["true", "false", "undecided"]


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
