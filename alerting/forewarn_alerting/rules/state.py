"""The alert state machine. It has no clock and does no I/O, so live runs and replays share it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

from forewarn_alerting.labels import Labels

MAX_UNKNOWN = 3600.0
# A resolved alert is kept this long, so that an Alertmanager that was away still hears of it.
RESOLVED_RETENTION = 900.0


@dataclass(frozen=True)
class Breach:
    """What a rule saw of one alert at one evaluation."""

    labels: Labels
    value: float
    annotations: Mapping[str, str]
    witnesses: tuple[Labels, ...] = ()
    """The `up` series that vouch for the data behind it."""
    can_start: bool = True


class Absence(Enum):
    CLEAR = "the data says that all is well"
    UNKNOWN = "there is no data to say"


@dataclass(frozen=True)
class Alert:
    breach: Breach
    """The latest one."""
    active_at: float
    seen_at: float
    fired_at: float | None = None
    clear_at: float | None = None
    resolved_at: float | None = None
    held: bool = False

    @property
    def state(self) -> Literal["pending", "firing", "resolved"]:
        if self.resolved_at is not None:
            return "resolved"
        return "pending" if self.fired_at is None else "firing"


Alerts = dict[Labels, Alert]


def step_all(
    old: Alerts, readings: Mapping[Labels, Breach | Absence], now: float, *, hold: float, keep: float
) -> Alerts:
    stepped = ((key, step(old.get(key), reading, now, hold=hold, keep=keep)) for key, reading in readings.items())
    return {labels: alert for labels, alert in stepped if alert}


def step(old: Alert | None, reading: Breach | Absence, now: float, *, hold: float, keep: float) -> Alert | None:
    """Advance one alert. `hold` is the rule's `for`, and `keep` its `keep_firing_for`."""
    active = old if old and old.resolved_at is None else None
    if isinstance(reading, Breach) and (active or reading.can_start):
        active_at, fired_at = (active.active_at, active.fired_at) if active else (now, None)
        if fired_at is None and now - active_at >= hold:
            fired_at = now
        return Alert(reading, active_at, seen_at=now, fired_at=fired_at)
    if active is None:
        return old if old and old.resolved_at is not None and now - old.resolved_at < RESOLVED_RETENTION else None
    # Data that has just come back gets one more evaluation: a rate needs two samples to reappear.
    if (reading is Absence.UNKNOWN or active.held) and now - active.seen_at < MAX_UNKNOWN:
        return replace(active, held=reading is Absence.UNKNOWN)
    if active.fired_at is None:
        return None
    clear_at = now if active.clear_at is None else active.clear_at
    if now - clear_at < keep:
        return replace(active, clear_at=clear_at, held=False)
    return replace(active, resolved_at=max(now, active.fired_at), held=False)
