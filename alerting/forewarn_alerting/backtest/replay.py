"""Running rules over the past, with the conditions and the state machine of a live alerter."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from forewarn_alerting.backtest.own_times import OwnTimes
from forewarn_alerting.backtest.record import Record
from forewarn_alerting.labels import NAME, Labels, to_labels
from forewarn_alerting.rules.engine import Engine, Recorder, find_breaches
from forewarn_alerting.rules.forecast import Forecast
from forewarn_alerting.rules.job_model import job_scores
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.state import Absence, Alerts, Breach, step_all
from forewarn_alerting.rules.templates import Context, External
from forewarn_alerting.series_file import Track
from forewarn_alerting.sources.source import QueryError, Source

log = logging.getLogger(__name__)


class Replay:
    def __init__(self, groups: Sequence[Group], external: External, *, with_curves: bool) -> None:
        # Annotations change no alert's life, and cost more than all the rest.
        self._groups = [
            replace(g, alerts=tuple(replace(rule, annotations={}) for rule in g.alerts if rule.condition.expressions))
            for g in groups
        ]
        if job_scores(groups):
            log.warning("Rules on job models read no series, and are left out. `forewarn evaluate` judges their model.")
        self._external = external
        self.records = {rule.key: Record(rule, with_curves=with_curves) for g in self._groups for rule in g.alerts}
        self.errors: dict[str, str] = {}
        """By a rule's name, the first reason why it could not be evaluated."""

    async def in_steps(
        self, source: Source, record: Recorder | None, times: Sequence[float], progress: Callable[[float], None]
    ) -> None:
        """Evaluate everything at these times, as the alerter would have."""
        engine = Engine(self._groups, source, record, external=self._external)
        for done, now in enumerate(times):
            progress(done / len(times))
            await engine.evaluate(now)
            self.errors = dict(engine.failures()) | self.errors
            for group in self._groups:
                for rule in group.alerts:
                    status, alerts = engine.statuses[rule.key], engine.alerts.get(rule.key, {})
                    if status.evaluated_at == now:
                        await self._note(rule, alerts, source, now, group)

    async def at_own_times(self, tracks: Mapping[Labels, Track], progress: Callable[[float], None]) -> None:
        """Judge each series at its own samples' times."""
        tracks = dict(tracks)
        rules: list[tuple[AlertRule | RecordingRule, Group]] = [(r, g) for g in self._groups for r in g.recordings]
        rules += [(rule, group) for group in self._groups for rule in group.alerts]
        for done, (rule, group) in enumerate(rules):
            progress(done / len(rules))
            if isinstance(rule, RecordingRule):
                tracks |= await self._recorded(rule, OwnTimes(tracks, [rule.expr]))
            else:
                await self._judge(rule, replace(group, query_offset=0), OwnTimes(tracks, rule.condition.expressions))

    async def _judge(self, rule: AlertRule, group: Group, source: OwnTimes) -> None:
        if isinstance(rule.condition, Forecast):
            rule.condition.forget_after = rule.condition.history  # However long a gap, the series has not ended.
        active: Alerts = {}
        # Where each series has times of its own, a look at every alert at every moment would cost their square.
        by_part: dict[Labels, dict[Labels, Labels]] = defaultdict(dict)
        for now in source.moments():
            try:
                found = await find_breaches(rule, group, source, Context(now, self._external))
            except QueryError as error:
                self.errors.setdefault(rule.name, str(error))
                continue
            candidates = (pair for part in source.sampled for pair in by_part[part].items())
            judged = (labels for labels, series in candidates if source.is_judged(series, now))
            readings: dict[Labels, Breach | Absence] = {labels: rule.absence(active[labels], now) for labels in judged}
            readings |= found
            stepped = step_all(active, readings, now, hold=rule.hold, keep=rule.keep_firing_for)
            await self._note(rule, stepped, source, now, group)
            for labels in readings:
                if old := active.pop(labels, None):
                    del by_part[source.part_of(old.breach.series)][labels]
                if (alert := stepped.get(labels)) and alert.state != "resolved":
                    active[labels] = alert
                    by_part[source.part_of(alert.breach.series)][labels] = alert.breach.series

    async def _recorded(self, rule: RecordingRule, source: OwnTimes) -> dict[Labels, Track]:
        samples: dict[Labels, dict[float, float]] = defaultdict(dict)
        for now in source.moments():
            try:
                for labels, value in (await source.instant(rule.expr, now)).items():
                    samples[to_labels({**dict(labels), **rule.labels, NAME: rule.name})][now] = value
            except QueryError as error:
                self.errors.setdefault(rule.name, str(error))
        return {labels: Track(np.array(list(s)), np.array(list(s.values()))) for labels, s in samples.items()}

    async def _note(self, rule: AlertRule, alerts: Alerts, source: Source, now: float, group: Group) -> None:
        try:
            await self.records[rule.key].note(alerts, source, now, now - group.query_offset)
        except QueryError as error:
            self.errors.setdefault(rule.name, str(error))
