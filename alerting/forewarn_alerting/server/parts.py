"""The parts of a running alerter. The loop drives them, and the routes and own metrics read them."""

from collections.abc import Coroutine
from typing import Any

from forewarn_alerting.delivery.dispatcher import Dispatcher
from forewarn_alerting.delivery.notification import Notification, to_notifications
from forewarn_alerting.jobs.feed import Recorder
from forewarn_alerting.jobs.precedents import PrecedentFinder
from forewarn_alerting.jobs.sampling.sampler import Sampler
from forewarn_alerting.mail.mailer import Mailer
from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.server.evaluator import Evaluator
from forewarn_alerting.server.incident_search import IncidentSearch
from forewarn_alerting.server.levels import record_levels
from forewarn_alerting.server.node_loads import NodeLoadRecorder
from forewarn_alerting.server.pair import LedgerSwap, ModelFetcher, Partner
from forewarn_alerting.server.repair_notes import with_repair_notes
from forewarn_alerting.server.view import Evaluation
from forewarn_alerting.server.wiring import Setup
from forewarn_alerting.store.keeper import Keeper
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient


class Parts:
    def __init__(self, config: Config) -> None:
        self.http = HttpClient()
        self.evaluator = Evaluator(config, self.http)
        self.keeper = Keeper(config.alerter.data_dir)
        self.store = self.keeper.store
        self.store.may_prune = self.evaluator.clock.may_prune
        self.recorder = Recorder()
        self.search = IncidentSearch(self.store, self.recorder)
        self.like_jobs = PrecedentFinder(self.store)
        self.sampler = Sampler()
        context = ModelContext(config, self.store, wait_for_blame=self.search.wait_for_blame)
        self.models = LiveModels(context)
        self.partner = Partner(config, self.http)
        self.fetcher = ModelFetcher(config.alerter.data_dir, self.http)
        self.dispatcher = Dispatcher(self.http, self.partner)
        self.mailer = Mailer(self.store)
        self.ledger_swap = LedgerSwap(self.mailer.shared, self.partner, self.http)
        self.config = config
        self.last_evaluation: Evaluation | None = None
        self.damaged_stores = 0
        self._links: dict[str, str] = {}

    def configure(self, setup: Setup) -> None:
        """Hand a new setup to each part but the evaluator. None depends on another, so the order does not matter."""
        self.config, self._links = setup.config, setup.links
        self.recorder.configure({name: access.feed for name, access in setup.exporters.items()}, setup.config)
        self.search.planned_reasons = setup.config.alerter.planned_reasons
        self.models.configure(setup.config, setup.groups)
        self.partner.configure(setup.config)
        self.dispatcher.configure(setup.config, setup.channels)
        self.ledger_swap.configure(setup.config)
        if setup.mail:
            self.mailer.configure(setup.mail)

    def notifications(self) -> list[Notification]:
        plain = to_notifications(self.evaluator.alerts_by_rule(), self._links, self.config.cluster)
        return with_repair_notes(plain, self.store, self.config.alerter.planned_reasons)

    def background_work(self) -> list[Coroutine[Any, Any, None]]:
        """Return what runs beside the evaluations, once the store has been read."""
        return [
            # The keeper goes first, so that nothing is written to a store that was found damaged at the start.
            self.keeper.run(lambda: self.config.alerter.interval),
            self.partner.run(),
            self.fetcher.run(lambda: self.config),
            self.recorder.run(self.store),
            self.search.run(),
            self.sampler.run(self.store),
            self.models.run(),
            self.mailer.run(),
            self.ledger_swap.run(),
            NodeLoadRecorder(self.store).run(lambda: self.evaluator.engine.source, lambda: self.config),
            record_levels(self.store, lambda: self.evaluator.engine.source, lambda: self.config),
        ]

    def store_errors(self) -> list[str]:
        saves = self.store.error, self.store.ledgers.error, self.sampler.store_error, *self.models.store_errors()
        return [error for error in (*saves, self.keeper.error) if error]
