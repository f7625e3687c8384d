"""The alerter as a service: scrape, evaluate, save and deliver, once every interval."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from aiohttp import web

from forewarn_alerting.delivery.channels import Channel
from forewarn_alerting.delivery.dispatcher import Dispatcher
from forewarn_alerting.delivery.notification import to_notifications
from forewarn_alerting.jobs.feed.recorder import Recorder
from forewarn_alerting.jobs.sampling.sampler import Sampler
from forewarn_alerting.models.job_risk.metrics import render_risk_metrics
from forewarn_alerting.models.job_risk.retrainer import keep_retraining
from forewarn_alerting.models.job_risk.scorer import Scorer
from forewarn_alerting.models.kinds import WatchedKind
from forewarn_alerting.models.schedule import Schedule
from forewarn_alerting.models.watch import Watch
from forewarn_alerting.rules import self_check
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.rules.state import Alert, Alerts, after_clock_step
from forewarn_alerting.rules.turns import Turns
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.server import api, watches, wiring
from forewarn_alerting.server.clock import Clock
from forewarn_alerting.server.hint_route import hint_route
from forewarn_alerting.server.links import with_links
from forewarn_alerting.server.own_metrics import render_own_metrics
from forewarn_alerting.server.pair.metrics import render_pair_metrics
from forewarn_alerting.server.pair.model_files import ModelFetcher
from forewarn_alerting.server.pair.partner import Partner
from forewarn_alerting.server.pair.routes import pair_routes
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.server.runbook import runbook_routes
from forewarn_alerting.server.view import Evaluation, Pages, View
from forewarn_alerting.store.keeper import Keeper
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_common.exposition import CONTENT_TYPE
from forewarn_common.net.callers import Audience, open_to
from forewarn_common.net.http import MAX_CONNECTIONS_PER_HOST, HttpClient
from forewarn_common.net.serving import health_routes
from forewarn_common.problems import BadValueError, InputError, Problems
from forewarn_common.service import wait_at_most
from forewarn_common.text import counted

log = logging.getLogger(__name__)

MODEL_PATIENCE = 10.0


class Alerter:
    section = "alerter"

    def __init__(
        self, config: Config, own_exporter: wiring.ExporterAccess | None = None, pages: Pages | None = None
    ) -> None:
        """`own_exporter` reads an exporter in this process, for a config that names no other."""
        self._config = config
        self._own_exporter = own_exporter
        self._pages = pages
        self._evaluation: Evaluation | None = None
        self._http = HttpClient()
        self._embedded = EmbeddedSource()
        self._engine = Engine([], self._embedded)
        self._partner = Partner(config, self._http)
        self._fetcher = ModelFetcher(config.alerter.data_dir, self._http)
        self._dispatcher = Dispatcher(self._http, self._partner)
        self._own_alerts: Alerts = {}
        self._recorder = Recorder()
        self._sampler = Sampler()
        self._scorer = Scorer(config)
        self._retraining = Schedule(config.alerter.data_dir, "job-failure", "job_risk.train.retrain")
        self._watches: dict[WatchedKind, Watch] = {}
        self._links: dict[str, str] = {}
        self._predictions = b""
        self._clock = Clock()
        self._keeper = Keeper(config.alerter.data_dir)
        self._store = self._keeper.store
        self._store.may_prune = self._clock.may_prune
        self._damaged_stores = 0
        self._next: tuple[Config, list[Group], list[Channel]] | None = None
        self._reloaded = asyncio.Event()
        self._ready = False

    def prepare(self, config: Config) -> Callable[[], None]:
        problems = Problems()
        with problems.gathering():
            channels = wiring.check_access(config)
        with problems.gathering():
            groups = with_links(wiring.load_groups(config), config)
        problems.raise_if_any()

        def apply() -> None:
            # Taken up between evaluations, never in the middle of one.
            self._next = config, groups, channels
            self._reloaded.set()

        return apply

    def routes(self) -> list[web.RouteDef]:
        return [
            open_to(Audience.MONITORING, web.get("/metrics", self._metrics)),
            open_to(Audience.MONITORING, web.get("/api/v1/alerts", self._list_alerts)),
            open_to(Audience.MONITORING, web.get("/api/v1/rules", self._list_rules)),
            hint_route(lambda: self._config, self._scorer.estimate),
            *pair_routes(lambda: self._config, self._partner),
            *runbook_routes(lambda: self._config.cluster),
            *(self._pages.routes(self._view) if self._pages else ()),
            *health_routes(lambda: self._ready),
        ]

    async def run(self) -> None:
        try:
            with self._keeper.opened():
                await self._work()
        except BadValueError as error:
            raise InputError(self._config.problem(("alerter", "data_dir"), error.cause, error.fix)) from None
        finally:
            self._engine.turns.cancel()
            await self._http.close()

    async def _work(self) -> None:
        store = self._store
        self._restore_alerts(store)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._dispatcher.run())
            await self._restore_the_rest(store)
            for work in (
                # The keeper goes first, so that nothing is written to a store that was found damaged at the start.
                self._keeper.run(lambda: self._config.alerter.interval),
                self._keep_evaluating(),
                self._partner.run(),
                self._fetcher.run(lambda: self._config),
                self._recorder.run(store),
                self._sampler.run(store),
                self._scorer.run(store),
                keep_retraining(self._retraining, store, lambda: self._config, lambda: self._scorer.is_wanted),
                *(watch.run() for watch in self._watches.values()),
            ):
                group.create_task(work)

    def _restore_alerts(self, store: Store) -> None:
        """Alertmanager ends an alert that it has not heard of for four minutes, so these wait for nothing else."""
        self._engine.alerts = store.restore_alerts()
        self._dispatcher.notifier.restore(store.ledgers)
        if self._next:
            config, groups, channels = self._next
            self._dispatcher.configure(config, channels)
            links = wiring.graph_links(config, groups)
            self._dispatcher.resume(to_notifications(self._engine.alerts, links, config.cluster))
        self._own_alerts = self._engine.alerts.pop(self_check.KEY, {})

    async def _restore_the_rest(self, store: Store) -> None:
        for _ in store.restoring_samples(self._embedded.storage):
            await asyncio.sleep(0)
        times = [frame.stands_until for _, frame in self._embedded.storage.frames()]
        times += [alert.resolved_at or alert.seen_at for alert in self._alerts()]
        self._clock.resume(max(times, default=0), store.history.recorded_until())
        summaries = self._sampler.summaries
        self._watches = {kind: make(self._config, store, summaries) for kind, make in watches.WATCHES.items()}
        self._take_up_next()

    async def _keep_evaluating(self) -> None:
        while True:
            started = time.monotonic()
            self._take_up_next()
            await self._evaluate()
            self._ready = True
            interval = self._config.alerter.interval
            next_scrape = started + interval - time.monotonic()
            # Evaluations that overrun, as in a flood of alerts, would leave delivery no turn.
            rest = min(next_scrape, self._engine.next_due() - time.time()) if next_scrape > 0 else interval
            await wait_at_most(rest, self._reloaded)

    def _take_up_next(self) -> None:
        self._reloaded.clear()
        if self._next:
            self._take_up(*self._next)
            self._next = None

    def _take_up(self, config: Config, groups: list[Group], channels: list[Channel]) -> None:
        if config.alerter.prometheus == self._config.alerter.prometheus:
            wiring.keep_forecasts(self._engine.groups, groups)
        self._config, settings, alerts = config, config.alerter, self._engine.alerts
        watches.attach(self._watches, config, groups)
        exporters = wiring.exporters_of(config, self._http, self._own_exporter)
        self._recorder.configure({name: access.feed for name, access in exporters.items()}, config)
        self._engine.turns.cancel()
        if settings.prometheus:
            self._engine = Engine(groups, PrometheusSource(settings.prometheus, self._http), None, alerts)
            self._embedded.configure({}, ())
            source = f"Prometheus at {settings.prometheus}"
            if skipped := sum(len(group.recordings) for group in groups):
                log.info("Skipping %s: Prometheus must evaluate those", counted(skipped, "recording rule"))
        else:
            self._engine = Engine(groups, self._embedded, self._embedded.storage.append, alerts)
            targets = {name: access.exposition for name, access in exporters.items()}
            needs = [*wiring.queries_of(groups), *wiring.job_queries_of(config)]
            needs += wiring.runnable(self._pages.queries() if self._pages else ())
            self._embedded.configure(targets, needs, self._exposition)
            source = f"the exporter at {', '.join(targets)}"
        self._scorer.configure(config, groups)
        self._engine.external, self._engine.exporters = wiring.external_of(config), len(exporters)
        self._engine.turns = Turns(MODEL_PATIENCE, MAX_CONNECTIONS_PER_HOST)
        self._links = wiring.graph_links(config, groups)
        self._partner.configure(config)
        self._dispatcher.configure(config, channels)
        rules = counted(sum(len(group.alerts) for group in groups), "alert rule")
        receivers = ", ".join(self._dispatcher.destinations()) or "this terminal (no Alertmanager is set)"
        log.info("Evaluating %s every %gs against %s", rules, settings.interval, source)
        log.info("Alerts go to %s", receivers)

    async def _evaluate(self) -> None:
        now, engine = self._now(), self._engine
        engine.holds_firing = self._clock.is_unsettled
        self._damaged_stores = self._keeper.damaged_files()
        failed_before = dict(engine.failures())
        if isinstance(engine.source, PrometheusSource):
            engine.lead = await engine.source.compare_clocks(now)
        await self._embedded.scrape(now, self._clock.lead)
        await engine.evaluate(now)
        engine.alerts |= {key: self._partner.caught_up(part, now) for key, part in engine.alerts.items()}
        self._predictions = render_predictions(engine.groups)
        _log_failures(failed_before, dict(engine.failures()))
        cluster, interval = self._config.cluster, self._config.alerter.interval
        self._own_alerts = self_check.check_rules(engine, self._own_alerts, cluster, interval, now)
        alerts = engine.alerts | {self_check.KEY: self._own_alerts}
        # Publishing saves what is to be told, and sends nothing before the next await. So a crash can neither
        # leave a saved alert untold, nor forget one that was sent, which would then start a second time.
        self._dispatcher.publish(to_notifications(alerts, self._links, cluster))
        self._store.save(alerts, self._embedded.storage)
        self._sampler.evaluated(engine.source, self._config, now)
        self._evaluation = Evaluation.of(engine, alerts, now)

    def _now(self) -> float:
        """Give the time of an evaluation. If the clock has been stepped, first move what was timed by the old one."""
        now, step = self._clock.read()
        if step:
            for part in (*self._engine.alerts.values(), self._own_alerts):
                part.update({labels: after_clock_step(alert, step.seconds, now) for labels, alert in part.items()})
            self._embedded.storage.move(step.moved)
            wiring.forget_forecasts(self._engine.groups)
        return now

    def _store_errors(self) -> list[str]:
        saves = self._store.error, self._store.ledgers.error, self._sampler.store_error, self._scorer.store_error
        return [error for error in (*saves, self._keeper.error) if error]

    def _view(self) -> View:
        feed_errors = {name: status.error for name, status in self._recorder.statuses.items() if status.error}
        source, risks = self._engine.source, self._scorer.risks()
        return View(self._config, self._store.path, source, self._evaluation, risks, feed_errors)

    def _alerts(self) -> Iterator[Alert]:
        for part in (*self._engine.alerts.values(), self._own_alerts):
            yield from part.values()

    async def _exposition(self) -> bytes:
        feeds, store = self._recorder.statuses, ("; ".join(self._store_errors()), self._damaged_stores)
        own = render_own_metrics(self._engine, self._alerts(), self._dispatcher, feeds, *store, self._clock.last_step)
        schedules = [self._retraining, *(watch.schedule for watch in self._watches.values() if watch.schedule)]
        watched = b"".join(watch.exposition() for watch in self._watches.values())
        pair = render_pair_metrics(self._partner, self._fetcher)
        return own + pair + render_risk_metrics(self._scorer, schedules) + watched + self._predictions

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=await self._exposition(), headers={"Content-Type": CONTENT_TYPE})

    async def _list_alerts(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "success", "data": {"alerts": api.describe_alerts(self._alerts())}})

    async def _list_rules(self, request: web.Request) -> web.Response:
        groups = api.describe_groups(self._engine, request.query.get("type", "").lower())
        return web.json_response({"status": "success", "data": {"groups": groups}})


def _log_failures(before: dict[str, str], now: dict[str, str]) -> None:
    names_by_error: dict[str, list[str]] = {}
    for name in now.keys() - before.keys():
        names_by_error.setdefault(now[name], []).append(name)
    for error, names in names_by_error.items():
        log.warning("Cannot evaluate %s: %s", names[0] if len(names) == 1 else counted(len(names), "rule"), error)
    if before and not now:
        log.warning("All rules are evaluated again")
