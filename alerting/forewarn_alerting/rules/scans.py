"""Sparing Prometheus the evaluations that cannot tell anybody anything.

A rule with `for: 15m` need not read the whole cluster every 30 s to fire on time. It scans the cluster every few
minutes, and in between asks only about the jobs or nodes that it has alerts for. Of a series that is new, it asks at
the times that it passed over, so that `for` counts from the same evaluation as it would have.
"""

import re
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from forewarn_alerting.rules.condition import Condition, Finding, Threshold
from forewarn_alerting.rules.files import is_bundled
from forewarn_alerting.rules.guards import guard_of
from forewarn_alerting.rules.health import Health
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.narrowing import Narrower
from forewarn_alerting.series.source import Source

MAX_EVALUATIONS, MAX_PERIOD = 10, 600.0
"""From one scan to the next. Nor is that more than half of the rule's `for`."""

_READS_ALERTS = re.compile(r'ALERTS\w*\{[^}]*alertname="(\w+)"[^}]*\}')


@dataclass
class _Scan:
    due: float
    times: list[float]
    """Of the last scan, and of each evaluation since."""
    found: set[Labels]
    """At the last of those."""


class Scans:
    def __init__(self) -> None:
        self.narrower = Narrower()
        self._periods: dict[str, float] = {}
        self._scans: dict[tuple[str, str], _Scan] = {}
        """By rule key and expression."""

    def configure(self, groups: Collection[Group]) -> None:
        watched = _read_while_pending(rule for group in groups for rule in group.alerts)
        self._periods = {
            rule.key: min(min(each.hold for each in rule.variants) / 2, MAX_EVALUATIONS * group.interval, MAX_PERIOD)
            for group in groups
            if is_bundled(Path(group.file))
            for rule in group.alerts
            if rule.name not in watched and _can_look_back(rule)
        }
        loaded = {(r.key, expr) for g in groups for r in g.alerts for each in r.conditions for expr in each.expressions}
        self._scans = {key: scan for key, scan in self._scans.items() if key in loaded}

    def covers(self, rule: AlertRule, group: Group) -> bool:
        return self._periods.get(rule.key, 0) >= 2 * group.interval

    def forget(self, rule: AlertRule) -> None:
        """Have the rule's next evaluation be a scan."""
        self._scans = {key: scan for key, scan in self._scans.items() if key[0] != rule.key}

    async def find(
        self,
        rule: AlertRule,
        group: Group,
        alerts: Alerts,
        health: Health,
        condition: Condition,
        source: Source,
        at: float,
    ) -> list[Finding]:
        expr, period = condition.expressions[0], self._periods[rule.key]
        scan = self._scans.get((rule.key, expr))
        if scan is None or not 0 < at - scan.times[-1] <= period + group.interval:
            findings = await condition.find(source, at)
            # The rules take turns, so that Prometheus does not get all their scans at once.
            due = at + period * zlib.crc32(rule.key.encode()) / 2**32
            self._scans[rule.key, expr] = _Scan(due, [at], {finding.labels for finding in findings})
            return findings
        is_due = at >= scan.due - group.interval / 2
        if is_due:
            vector = await source.instant(expr, at)
        elif active := [labels for labels, alert in alerts.items() if alert.state != "resolved"]:
            vector = await self.narrower.instant(source, expr, at, active)
        else:
            await health.check_source()
            vector = {}
        starts = await self._starts(source, expr, vector.keys() - scan.found, scan.times[1:])
        due, times = (at + period, [at]) if is_due else (scan.due, [*scan.times, at])
        self._scans[rule.key, expr] = _Scan(due, times, set(vector))
        return [Finding(labels, value, since=starts.get(labels)) for labels, value in vector.items()]

    async def _starts(self, source: Source, expr: str, new: set[Labels], times: list[float]) -> dict[Labels, float]:
        """Return since which of these times each series has been found without a break, if it was at the last."""
        starts: dict[Labels, float] = {}
        for time in reversed(times):
            if new:
                new = new.intersection(await self.narrower.instant(source, expr, time, new))
                starts |= dict.fromkeys(new, time)
        return starts


def _read_while_pending(rules: Iterable[AlertRule]) -> set[str]:
    """Name the alerts that some rule must see as soon as they are pending."""
    reads = (read for rule in rules for expr in rule.condition.expressions for read in _READS_ALERTS.finditer(expr))
    return {read[1] for read in reads if 'alertstate="firing"' not in read[0]}


def _can_look_back(rule: AlertRule) -> bool:
    """Tell whether asking of an earlier time gives what was so then, and each series stays one alert."""
    if type(rule.condition) is not Threshold or guard_of(expr := rule.condition.expressions[0]):
        return False
    labels = [(name, template.text) for each in rule.variants for name, template in each.labels.items()]
    relabels = any("{{" in text or rule.condition.may_have_label(name) for name, text in labels)
    # Only the present alerts are known. Maintenance reads `ALERTS_FOR_STATE` too, but to learn of hours ago.
    reads_others = any(read[1] != rule.name and read[0].startswith("ALERTS{") for read in _READS_ALERTS.finditer(expr))
    return not (relabels or reads_others)
