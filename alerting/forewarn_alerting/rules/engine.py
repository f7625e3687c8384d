"""Evaluating every rule that is due, and keeping each one's alerts."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from forewarn_alerting.rules.breaches import Found, check_size, find_breaches
from forewarn_alerting.rules.condition import Condition
from forewarn_alerting.rules.guards import Guarded
from forewarn_alerting.rules.health import Health
from forewarn_alerting.rules.inputs import Inputs, inputs_of
from forewarn_alerting.rules.job_owners import find_owners
from forewarn_alerting.rules.matching import Known
from forewarn_alerting.rules.own_alerts import WithOwnAlerts, alert_series
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule, alert_rules
from forewarn_alerting.rules.scans import Scans
from forewarn_alerting.rules.state import Absence, Alert, Alerts, Breach, step_all
from forewarn_alerting.rules.templates import Context, External
from forewarn_alerting.rules.up_series import UpSeries, has_job_ended
from forewarn_alerting.series.embedded.storage import LOOKBACK
from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import Partial, QueryError, Source, Vector

log = logging.getLogger(__name__)

MIN_PAUSE = 300.0
"""A longer time between two evaluations does not count towards `for`."""

SELF_CHECK_KEY = "forewarn's own rules check"
SELF_CHECK_NAME = "ForewarnRulesFailing"
SELF_CHECK_INTERVALS = 10

Recorder = Callable[[str, str, float, Vector], None]
"""Takes a metric's name, the key of the rule that made it, the time, and its series."""
_HealthAt = Callable[[float], Health]
_Checks = dict[Condition, list[UpSeries]]
"""For each condition, the `up` series now, and then at each earlier time that it reads."""


@dataclass(frozen=True)
class RuleStatus:
    name: str
    evaluated_at: float
    duration: float
    error: str
    is_partial: bool = False
    """The error is only that the answer may lack series. Alerts start, but none resolves."""


@dataclass
class _WatchedSource:
    """A source that notes, for one evaluation of one rule, partial answers and the time of the last query."""

    source: Source
    idle_since: float
    """Infinite while a query is under way, since that has its own timeout."""
    warning: str = ""

    async def instant(self, expr: str, at: float) -> Vector:
        with self._querying():
            return self._checked(await self.source.instant(expr, at))

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        with self._querying():
            return {at: self._checked(each) for at, each in (await self.source.range(expr, start, end, step)).items()}

    def _checked(self, vector: Vector) -> Vector:
        if isinstance(vector, Partial):
            self.warning = vector.warning
        return vector

    @contextmanager
    def _querying(self) -> Iterator[None]:
        self.idle_since = math.inf
        try:
            yield
        finally:
            self.idle_since = time.monotonic()


@dataclass
class Engine:
    groups: list[Group]
    source: Source
    record: Recorder | None = None
    """Without it, recording rules are left to the source."""
    alerts: dict[str, Alerts] = field(default_factory=dict)
    """By rule key."""
    statuses: dict[str, RuleStatus] = field(default_factory=dict)
    external: External = field(default_factory=External)
    holds_firing: bool = False
    """While the data may mislead, no firing alert resolves."""
    lead: float = 0.0
    """How far the source's clock is ahead of ours."""
    exporters: int = 1
    """How many exporters the config names."""
    model_timeout: float = math.inf
    """How long a model may work between two queries before the evaluation goes on without it."""
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(sys.maxsize))
    """Limits the rules that run at once."""
    known: Known = field(default_factory=Known)
    """The partitions, owners and nodes that overrides match on."""
    scans: Scans | None = None
    """With it, the source is asked about single jobs and nodes, and about the last minutes."""
    _scoring: dict[str, asyncio.Task[Found | None]] = field(default_factory=dict)
    _due: dict[int, float] = field(default_factory=dict)
    _recorded_at: dict[str, float] = field(default_factory=dict)
    _inputs: dict[Condition, Inputs] = field(default_factory=dict)

    async def evaluate(self, now: float) -> None:
        due = [(rule, g) for index, g in enumerate(self.groups) if self._is_due(index, now) for rule in g.rules]
        plain = self.source if self.record else WithOwnAlerts(self.source, self.groups, self.alerts, self.lead)
        narrower = self.scans.narrower if self.scans else None
        source = Guarded(plain, narrower)
        health_at = cache(lambda at: Health(source, at, self.exporters, narrower))
        lookups = {each for rule, _ in due if isinstance(rule, AlertRule) for each in rule.lookups}
        await self.known.refresh(lookups, self.source, now)
        if self.record:
            self._record_stale_alerts(now)
            # One at a time, as in Prometheus: a rule sees what those before it have just recorded.
            for rule, group in due:
                if isinstance(rule, RecordingRule):
                    await self._record(self.record, rule, group, now)
                else:
                    found = await self._find(rule, group, source, health_at, now)
                    await self._advance(rule, group, found, health_at, now)
        else:
            rules = [(rule, group) for rule, group in due if isinstance(rule, AlertRule)]
            results = await asyncio.gather(*(self._find(r, g, source, health_at, now) for r, g in rules))
            # `up` is queried after the rules, so that a failed scrape that lands in between is seen as one.
            pairs = zip(rules, results, strict=True)
            health_at(now).expect([labels for part in (*results, *self.alerts.values()) for labels in part or ()])
            await asyncio.gather(*(self._advance(r, g, found, health_at, now) for (r, g), found in pairs))
        self._resolve_removed_rules(now)

    def next_due(self) -> float:
        return min(self._due.values(), default=math.inf)

    def failures(self) -> list[tuple[str, str]]:
        """Return the name and error of each rule whose last evaluation failed."""
        return sorted((status.name, status.error) for status in self.statuses.values() if status.error)

    def check_rules(self, old: Alerts, cluster: str, interval: float, now: float) -> Alerts:
        """Advance the alert that rules are failing. No rule could raise it: with the source gone, no query runs."""
        readings: dict[Labels, Breach | Absence] = dict.fromkeys(old, Absence.CLEAR)
        if failures := self.failures():
            name, error = failures[0]
            # Some models work from the store alone, and go on while the alerter sees nothing of the cluster.
            unaffected = {rule.key for rule in alert_rules(self.groups) if not rule.condition.needs_source}
            querying = [status for key, status in self.statuses.items() if key not in unaffected]
            statuses = querying or self.statuses.values()
            severity = "critical" if all(status.error and not status.is_partial for status in statuses) else "warning"
            labels = to_labels({"alertname": SELF_CHECK_NAME, "cluster": cluster, "severity": severity})
            annotations = {
                "summary": f"{len(failures)} of {len(self.statuses)} rules cannot be evaluated",
                "description": f"Their alerts cannot resolve, and new ones may be missed. {name}: {error}",
            }
            readings[labels] = Breach(labels, len(failures), annotations)
        return step_all(old, readings, now, hold=SELF_CHECK_INTERVALS * interval, keep=0)

    def cancel_models(self) -> None:
        for task in self._scoring.values():
            task.cancel()

    async def _find(
        self, rule: AlertRule, group: Group, source: Source, health_at: _HealthAt, now: float
    ) -> Found | None:
        """Return None if the rule fails or its model stalls. A late result goes to the first evaluation after it."""
        task = self._scoring.get(rule.key)
        if task is None:
            async with self.slots:
                watched, health = _WatchedSource(source, time.monotonic()), health_at(now - group.query_offset)
                if not rule.condition.may_stall or self.model_timeout == math.inf:
                    return await self._query(rule, group, watched, health, now)
                task = self._scoring[rule.key] = asyncio.create_task(self._query(rule, group, watched, health, now))
                while not task.done() and (left := watched.idle_since + self.model_timeout - time.monotonic()) > 0:
                    await asyncio.wait([task], timeout=min(left, self.model_timeout))
        elif not task.done():
            self.statuses[rule.key] = RuleStatus(rule.name, now, 0, "its last evaluation has still not ended")
        return self._scoring.pop(rule.key).result() if task.done() else None

    async def _query(
        self, rule: AlertRule, group: Group, source: _WatchedSource, health: Health, now: float
    ) -> Found | None:
        with self._attempt(rule, now):
            context, alerts = Context(now, self.external), self.alerts.get(rule.key, {})
            owners, scan = partial(find_owners, health), None
            if self.scans and self.scans.covers(rule, group):
                scan = partial(self.scans.find, rule, group, alerts, health)
            found = await find_breaches(rule, group, source, context, self.known, alerts, owners, scan)
        if self.scans and (self.statuses[rule.key].error or source.warning):
            self.scans.forget(rule)
        if self.statuses[rule.key].error:
            return None
        if warning := source.warning or next(filter(None, map(self.known.errors.get, rule.lookups)), ""):
            self.statuses[rule.key] = replace(self.statuses[rule.key], error=warning, is_partial=True)
        return found

    async def _advance(
        self, rule: AlertRule, group: Group, found: Found | None, health_at: _HealthAt, now: float
    ) -> None:
        """Advance a rule's alerts. One that was not found is held unless its data is known to be there."""
        if not (found or self.alerts.get(rule.key)):
            return
        at, inputs = now - group.query_offset, self._inputs_of(rule.condition)
        healths = [health_at(time) for time in (at, *inputs.earlier_reads(at))]
        checks = {each: [UpSeries(self._inputs_of(each), then) for then in healths] for each in rule.conditions}
        old = _relabelled(_after_pause(self.alerts.get(rule.key, {}), group.interval, now), found or {})
        absent = {labels: alert for labels, alert in old.items() if labels not in (found or {})}
        # As when a rule is removed, an alert that an override turns off ends even if it is held.
        off = {labels: absent.pop(labels) for labels in list(absent) if self._is_turned_off(rule, old[labels])}
        readings: dict[Labels, Breach | Absence] = {labels: Absence.UNKNOWN for labels in old if labels not in off}
        for labels, breach in (found or {}).items():
            readings[labels] = await self._with_up_series(rule, breach, old.get(labels), checks)
        if found is not None and not self.statuses[rule.key].error:
            readings.update(await self._absences(rule, absent, checks, healths[0], now))
        alerts = step_all(old, readings, now, hold=rule.hold, keep=rule.keep_firing_for, settle=inputs.window)
        self._set_alerts(rule.key, rule.condition.deduplicate(alerts | _ended(off, now), now), at)

    def _variants_of(self, rule: AlertRule, breach: Breach) -> list[AlertRule]:
        return rule.variants_for(breach.series or breach.labels, self.known)

    def _is_turned_off(self, rule: AlertRule, alert: Alert) -> bool:
        return not any(variant.is_enabled for variant in self._variants_of(rule, alert.breach))

    async def _with_up_series(self, rule: AlertRule, breach: Breach, old: Alert | None, checks: _Checks) -> Breach:
        """Note what a breach's data came through. If that cannot be told, the alert keeps what it had."""
        earlier = old.breach.up_series if old and old.state != "resolved" else None
        up_series = checks[rule.variants_for(breach.series, self.known)[-1].condition][0]
        with suppress(QueryError):
            return replace(breach, up_series=await up_series.behind(breach.series, earlier))
        return replace(breach, up_series=earlier or ())

    async def _absences(
        self, rule: AlertRule, absent: Alerts, checks: _Checks, health: Health, now: float
    ) -> dict[Labels, Absence]:
        """Say what it means that a complete answer lacks these alerts. Those that stay held are left out."""
        absences = {}
        try:
            for labels, alert in absent.items():
                if await self._is_over(alert, checks[self._variants_of(rule, alert.breach)[-1].condition], health, now):
                    absences[labels] = rule.absence(alert, now)
        except QueryError as error:
            self.statuses[rule.key] = replace(self.statuses[rule.key], error=str(error), is_partial=True)
        return absences

    async def _is_over(self, alert: Alert, checks: list[UpSeries], health: Health, now: float) -> bool:
        """Tell whether an alert's absence from a complete answer means that its condition is false."""
        if alert.state == "resolved" or (self.holds_firing and alert.state == "firing"):
            return False
        if not self.record and now - alert.seen_at > LOOKBACK and await health.is_warming_up():
            return False
        if await has_job_ended(alert.breach.labels, alert.breach.up_series, health):
            return True
        return all([await each.all_up(alert.breach.labels, alert.breach.up_series) for each in checks])

    def _inputs_of(self, condition: Condition) -> Inputs:
        if condition not in self._inputs:
            recordings = tuple((each.name, each.expr) for group in self.groups for each in group.recordings)
            self._inputs[condition] = inputs_of(condition.expressions, recordings, aggregates=condition.aggregates)
        return self._inputs[condition]

    def _set_alerts(self, key: str, alerts: Alerts, at: float) -> None:
        """Store a rule's alerts, and record them as Prometheus does. A series left out goes stale."""
        self.alerts[key] = alerts
        if self.record:
            self._recorded_at[key] = at
            for metric, vector in alert_series(alerts).items():
                self.record(metric, key, at, vector)

    def _record_stale_alerts(self, now: float) -> None:
        """Record `ALERTS` again before it goes stale: after a start or a pause, or in a group with a long interval."""
        for group in self.groups:
            at = now - group.query_offset
            for key in (rule.key for rule in group.alerts if self.alerts.get(rule.key)):
                if not 0 <= at - self._recorded_at.get(key, math.inf) < LOOKBACK:
                    self._set_alerts(key, self.alerts[key], at)

    def _is_due(self, index: int, now: float) -> bool:
        interval, due = self.groups[index].interval, self._due.get(index, now)
        # Evaluations start a little early or late. One far too early means that the clock was set back.
        if interval * 0.1 < due - now <= interval:
            return False
        self._due[index] = now + interval
        return True

    async def _record(self, record: Recorder, rule: RecordingRule, group: Group, now: float) -> None:
        at = now - group.query_offset
        with self._attempt(rule, now):
            found = await self.source.instant(rule.expr, at)
            vector = {to_labels({**dict(labels), **rule.labels, NAME: rule.name}): v for labels, v in found.items()}
            check_size(len(vector), len(found), group)
            record(rule.name, rule.key, at, vector)

    @contextmanager
    def _attempt(self, rule: AlertRule | RecordingRule, now: float) -> Iterator[None]:
        started, error = time.monotonic(), ""
        try:
            yield
        except QueryError as failure:
            error = str(failure) or "the query failed"
        except Exception as failure:  # A model can fail in any way, and must cost only its own rule.
            log.debug("Rule %s failed", rule.name, exc_info=True)
            error = f"{type(failure).__name__}: {failure}"
        self.statuses[rule.key] = RuleStatus(rule.name, now, time.monotonic() - started, error)

    def _resolve_removed_rules(self, now: float) -> None:
        """Resolve the alerts of rules that are no longer loaded."""
        loaded = {rule.key for rule in alert_rules(self.groups)}
        for key in self.alerts.keys() - loaded:
            self._set_alerts(key, _ended(self.alerts[key], now), now)
            if not self.alerts[key]:
                del self.alerts[key]


def _ended(alerts: Alerts, now: float) -> Alerts:
    return step_all(alerts, dict.fromkeys(alerts, Absence.CLEAR), now, hold=0, keep=0)


def _relabelled(alerts: Alerts, found: Found) -> Alerts:
    """Move each pending alert whose labels have changed, so that its `for` goes on."""
    moves = {breach.continues: labels for labels, breach in found.items() if breach.continues in alerts}
    kept = {labels: alert for labels, alert in alerts.items() if labels not in moves}
    return kept | {labels: alerts[before] for before, labels in moves.items()}


def _after_pause(alerts: Alerts, interval: float, now: float) -> Alerts:
    """Keep the time for which the machine was suspended from counting towards `for`."""
    waiting = {labels: alert for labels, alert in alerts.items() if alert.state == "pending" and alert.held_at is None}
    return alerts | {
        labels: replace(alert, held_at=evaluated_at + interval)
        for labels, alert in waiting.items()
        if now - (evaluated_at := alert.clear_at or alert.seen_at) > max(MIN_PAUSE, 4 * interval)
    }
