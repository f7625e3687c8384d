"""The alerter as a service: scrape, evaluate, deliver and save, once every interval."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web

from forewarn_alerting.mail.notice import MailContent
from forewarn_alerting.models.job_risk.live import SizeRequest
from forewarn_alerting.server import wiring
from forewarn_alerting.server.own_metrics import exposition
from forewarn_alerting.server.parts import Parts
from forewarn_alerting.server.routes import alerter_routes
from forewarn_alerting.server.view import Evaluation, Pages
from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError, InputError
from forewarn_common.service import wait_at_most

log = logging.getLogger(__name__)

READ_FEEDS_AT = 0.8
"""How far into the rest between two evaluations the feeds are read. What is left is for the search for incidents."""


class Alerter:
    section = "alerter"

    def __init__(
        self,
        config: Config,
        own_exporter: wiring.ExporterAccess | None = None,
        pages: Pages | None = None,
        mail: MailContent | None = None,
        size_request: SizeRequest | None = None,
    ) -> None:
        """`own_exporter` reads an exporter in this process, for a config that names no other."""
        self._parts = Parts(config)
        self._own_exporter = own_exporter
        self._pages, self._mail, self._size_request = pages, mail, size_request
        self._next_setup: wiring.Setup | None = None
        self._reloaded = asyncio.Event()

    def prepare(self, config: Config) -> Callable[[], None]:
        """Check a config, and return a function that has it applied before the next evaluation."""
        parts = self._parts
        exporters = wiring.exporters_of(config, parts.http, self._own_exporter)
        resolve = partial(parts.models.resolve, config)
        history, like_jobs = parts.search.verdicts, parts.like_jobs.precedents
        setup = wiring.load_setup(config, resolve, history, like_jobs, exporters, self._mail)

        def accept() -> None:
            self._next_setup = setup
            self._reloaded.set()

        return accept

    def routes(self) -> list[web.RouteDef]:
        return alerter_routes(self._parts, self._pages, self._size_request)

    async def run(self) -> None:
        parts = self._parts
        try:
            with parts.keeper.opened():
                await self._start_and_loop()
        except BadValueError as error:
            raise InputError(parts.config.problem(("alerter", "data_dir"), error.cause, error.fix)) from None
        finally:
            parts.evaluator.engine.cancel_models()
            await parts.http.close()

    async def _start_and_loop(self) -> None:
        parts = self._parts
        parts.evaluator.restore_alerts(parts.store)
        parts.dispatcher.notifier.restore(parts.store.ledgers)
        self._apply_next_setup()
        async with asyncio.TaskGroup() as group:
            # Alertmanager ends an alert that it has not heard of for four minutes, and the samples can take longer.
            parts.dispatcher.resume(parts.notifications())
            group.create_task(parts.dispatcher.run())
            await parts.evaluator.restore_samples(parts.store)
            for work in (*parts.background_work(), self._loop()):
                group.create_task(work)

    async def _loop(self) -> None:
        while True:
            started = time.monotonic()
            self._apply_next_setup()
            await self._evaluate()
            rest = self._seconds_to_rest(time.monotonic() - started)
            # Jobs that came just after an evaluation would wait a whole interval for the rules that read them.
            asyncio.get_running_loop().call_later(rest * READ_FEEDS_AT, self._parts.recorder.read_now)
            await wait_at_most(rest, self._reloaded)

    def _apply_next_setup(self) -> None:
        parts, setup = self._parts, self._next_setup
        self._next_setup = None
        self._reloaded.clear()
        if setup:
            parts.configure(setup)
            parts.evaluator.configure(setup, partial(exposition, parts), self._pages.queries() if self._pages else ())
            receivers = ", ".join(parts.dispatcher.destinations())
            log.info("Alerts go to %s", receivers or "this terminal (no Alertmanager is set)")

    async def _evaluate(self) -> None:
        parts, evaluator = self._parts, self._parts.evaluator
        parts.damaged_stores = parts.keeper.damaged_files()
        now = await evaluator.evaluate(parts.partner.caught_up)
        alerts = evaluator.alerts_by_rule()
        # Publishing saves what is to be sent, and sends nothing before the next await. So a crash can neither
        # leave a saved alert unsent, nor forget one that was sent, which would then start a second time.
        parts.dispatcher.publish(parts.notifications())
        parts.store.save(alerts, evaluator.embedded.storage, parts.config.cluster)
        parts.mailer.evaluated(evaluator.alerts())
        parts.sampler.evaluated(evaluator.engine.source, parts.config, now)
        parts.last_evaluation = Evaluation.of(evaluator.engine, alerts, now)

    def _seconds_to_rest(self, seconds_taken: float) -> float:
        interval = self._parts.config.alerter.interval
        # Evaluations that overrun, as in a flood of alerts, would leave delivery no turn.
        if seconds_taken >= interval:
            return interval
        return min(interval - seconds_taken, self._parts.evaluator.engine.next_due() - time.time())
