"""Giving the alerter a past: scraping and evaluating through the earlier days, on a clock of its own."""

from collections.abc import Awaitable, Callable, Iterator

from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.models.mining.kind import MINING
from forewarn_alerting.models.registry import resolve_unscored
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import Model
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.embedded.storage import LOOKBACK, THINNING
from forewarn_alerting.server import wiring
from forewarn_alerting.server.links import with_links
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_insights.demo.runs import DAY, MINUTE

SCRAPED = 10 * DAY
EVALUATED = 40 * MINUTE
"""Longer than the `for` of the forecasts."""
EVALUATION_STEP = 2 * MINUTE


class Rehearsal:
    def __init__(self, config: Config, instance: str, until: Callable[[], float]) -> None:
        """`until` gives the present, which moves on meanwhile. `instance` is the live exporter's label."""
        self._config, self._instance, self._until = config, instance, until
        self.now = until() - SCRAPED

    async def run(self, store: Store, scrape: Callable[[], Awaitable[bytes]]) -> dict[str, Alerts]:
        """`scrape` gives the metrics as of `self.now`. The samples and the alerts are saved."""
        config, source = self._config, EmbeddedSource()
        models = LiveModels(ModelContext(config, store))

        def resolve(name: str) -> Model:
            # The other models have either no file yet, or no use for a past.
            return models.resolve(config, name) if name == MINING.name else resolve_unscored(name)

        groups = with_links(wiring.load_groups(config, resolve_model=resolve), config)
        source.configure({self._instance: scrape}, [*wiring.queries_of(groups), *wiring.job_queries_of(config)])
        engine = Engine(groups, source, source.storage.append, external=wiring.external_of(config))
        due = self._until() - EVALUATED
        for step in self._steps():
            await source.scrape(self.now)
            if step > LOOKBACK:  # As after thinning, a sample stands in until the next.
                for _, frame in source.storage.frames():
                    if frame.time == self.now:
                        frame.stands_until = self.now + step - LOOKBACK
            if self.now >= due:
                await engine.evaluate(self.now)
                due = self.now + EVALUATION_STEP
        store.save(engine.alerts, source.storage)
        return engine.alerts

    def _steps(self) -> Iterator[float]:
        """Move the clock, giving the length of each step. They are as far apart as thinning would have left them."""
        while (age := self._until() - self.now) >= 0:
            yield (step := max(age * THINNING, self._config.alerter.interval))
            self.now += step
