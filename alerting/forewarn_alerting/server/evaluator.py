"""Evaluating the rules by the wall clock, against the config's source, and keeping their alerts across reloads."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from forewarn_alerting.clock import Clock
from forewarn_alerting.rules.engine import SELF_CHECK_KEY, Engine
from forewarn_alerting.rules.rule import Group, alert_rules
from forewarn_alerting.rules.scans import Scans
from forewarn_alerting.rules.state import Alert, Alerts, after_clock_step
from forewarn_alerting.series.embedded.source import EmbeddedSource, Fetch
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.server import levels, wiring
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.store.store import Store
from forewarn_alerting.turns import Turns
from forewarn_common.config.settings import Config
from forewarn_common.net.http import MAX_CONNECTIONS_PER_HOST, HttpClient
from forewarn_common.text import counted

log = logging.getLogger(__name__)

MODEL_TIMEOUT = 10.0


class Evaluator:
    def __init__(self, config: Config, http: HttpClient) -> None:
        self.clock = Clock()
        self.embedded = EmbeddedSource()
        self.engine = Engine([], self.embedded)
        self.predictions = b""
        """The metrics of the last evaluation's forecasts and scores."""
        self._config, self._http = config, http
        self._own_alerts: Alerts = {}

    def alerts_by_rule(self) -> dict[str, Alerts]:
        return self.engine.alerts | {SELF_CHECK_KEY: self._own_alerts}

    def alerts(self) -> list[Alert]:
        return [alert for part in self.alerts_by_rule().values() for alert in part.values()]

    def restore_alerts(self, store: Store) -> None:
        self.engine.alerts = store.restore_alerts()
        self._own_alerts = self.engine.alerts.pop(SELF_CHECK_KEY, {})

    async def restore_samples(self, store: Store) -> None:
        """Load the embedded source, and compare the clock with the last times in the store."""
        turns = Turns()
        for _ in store.restoring_samples(self.embedded.storage):
            await turns.give_way()
        times = [frame.stands_until for _, frame in self.embedded.storage.frames()]
        times += [alert.resolved_at or alert.seen_at for alert in self.alerts()]
        self.clock.resume(max(times, default=0), store.history.recorded_until())

    def configure(self, setup: wiring.Setup, own_metrics: Fetch, other_queries: Iterable[str]) -> None:
        """Switch to new rules. The embedded source also scrapes `own_metrics`, and keeps what `other_queries` read."""
        config, groups, old = setup.config, setup.groups, self.engine
        old.cancel_models()
        if config.alerter.prometheus == self._config.alerter.prometheus:
            wiring.keep_forecasts(old.groups, groups)
        self._config = config
        self.engine = Engine(
            groups,
            self.embedded,
            alerts=under_current_keys(old.alerts, groups),
            known=old.known,
            external=wiring.external_of(config),
            exporters=len(setup.exporters),
            model_timeout=MODEL_TIMEOUT,
            # No more rules than connections, so that a rule's later queries, and its templates', wait in no queue.
            slots=asyncio.Semaphore(MAX_CONNECTIONS_PER_HOST),
        )
        if prometheus := config.alerter.prometheus:
            self.engine.source = PrometheusSource(prometheus, self._http)
            self.engine.scans = old.scans or Scans()
            self.engine.scans.configure(groups)
            self.embedded.configure({}, ())
            source = f"Prometheus at {prometheus}"
            if skipped := sum(len(group.recordings) for group in groups):
                log.info("Skipping %s: Prometheus must evaluate those", counted(skipped, "recording rule"))
        else:
            self.engine.record = self.embedded.storage.append
            targets = {name: access.exposition for name, access in setup.exporters.items()}
            needs = [*wiring.queries_of(groups), *wiring.job_queries_of(config), *wiring.runnable(other_queries)]
            needs += wiring.runnable(query for _, query in levels.QUERIES)
            self.embedded.configure(targets, needs, own_metrics)
            self.embedded.subquery_step = config.alerter.interval
            source = f"the exporter at {', '.join(targets)}"
        parse_expression.cache_clear()  # The bundled rules' trees take 150 MB, which restoring the samples can use.
        rules = counted(len(alert_rules(groups)), "alert rule")
        log.info("Evaluating %s every %gs against %s", rules, config.alerter.interval, source)

    async def evaluate(self, catch_up: Callable[[Alerts, float], Alerts]) -> float:
        """Scrape, evaluate, and return the time. `catch_up` brings a rule's alerts in line with the other alerter's."""
        now, engine = self._now(), self.engine
        engine.holds_firing = self.clock.is_unsettled
        failed_before = dict(engine.failures())
        if isinstance(engine.source, PrometheusSource):
            engine.lead = await engine.source.compare_clocks(now)
        await self.embedded.scrape(now, self.clock.lead)
        await engine.evaluate(now)
        parse_expression.cache_clear()  # An evaluation parses queries of its own.
        engine.alerts |= {key: catch_up(part, now) for key, part in engine.alerts.items()}
        self.predictions = await asyncio.to_thread(render_predictions, engine.groups)
        _log_failures(failed_before, dict(engine.failures()))
        cluster, interval = self._config.cluster, self._config.alerter.interval
        self._own_alerts = engine.check_rules(self._own_alerts, cluster, interval, now)
        return now

    def _now(self) -> float:
        """Return the time of an evaluation. If the clock has jumped, first move what was timed by the old one."""
        now, step = self.clock.read()
        if step:
            for part in self.alerts_by_rule().values():
                part.update({labels: after_clock_step(alert, step.seconds, now) for labels, alert in part.items()})
            self.embedded.storage.move(step.moved)
            for rule in alert_rules(self.engine.groups):
                if self.engine.scans:
                    self.engine.scans.forget(rule)
                for condition in rule.conditions:
                    condition.forget()
        return now


def under_current_keys(alerts: dict[str, Alerts], groups: Iterable[Group]) -> dict[str, Alerts]:
    """Move the alerts of a store of format 1 to their rule's key, if an override's labels gave it another."""
    rules, alerts = alert_rules(groups), dict(alerts)
    strays = alerts.keys() - {rule.key for rule in rules}
    for rule in rules:
        if rule.released_key in strays and rule.key not in alerts:
            alerts[rule.key] = {
                labels: replace(alert, breach=replace(alert.breach, override_labels=rule.override_labels))
                for labels, alert in alerts.pop(rule.released_key).items()
            }
    return alerts


def _log_failures(before: dict[str, str], now: dict[str, str]) -> None:
    names_by_error = defaultdict(list)
    for name in now.keys() - before.keys():
        names_by_error[now[name]].append(name)
    for error, names in names_by_error.items():
        log.warning("Cannot evaluate %s: %s", names[0] if len(names) == 1 else counted(len(names), "rule"), error)
    if before and not now:
        log.warning("All rules are evaluated again")
