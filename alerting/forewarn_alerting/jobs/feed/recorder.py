"""Recording each exporter's feed in the store, and back-filling the gaps that an outage leaves."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from forewarn_alerting.delivery.notification import rfc3339
from forewarn_alerting.jobs.feed.client import NO_ACCOUNTING, AskFeed, FeedError, read_page
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.history import HistoryTables, Position
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change
from forewarn_common.service import keep_running

log = logging.getLogger(__name__)

# A gap is widened by this much, for jobs whose records were still on their way to the database.
GAP_MARGIN = 120.0
PRUNE_EVERY = 3600.0


@dataclass
class FeedStatus:
    error: str = ""
    open_seconds: float = 0.0
    lost_seconds: float = 0.0


class Recorder:
    def __init__(self) -> None:
        self.statuses: dict[str, FeedStatus] = {}
        self._feeds: Mapping[str, AskFeed] = {}
        self._config = Config()
        self._reconfigured = asyncio.Event()
        self._pruned_at = -math.inf

    def configure(self, feeds: Mapping[str, AskFeed], config: Config) -> None:
        self._feeds, self._config, self._pruned_at = feeds, config, -math.inf
        self.statuses = {name: self.statuses.get(name) or FeedStatus() for name in feeds}
        self._reconfigured.set()

    async def run(self, store: Store) -> None:
        await keep_running(lambda: self._feeds, lambda name: self._follow(name, store), self._reconfigured)

    async def catch_up(self, name: str, store: Store) -> bool:
        """Store a page of what is new, or else one piece of a gap. Tell whether there is more to do at once."""
        status, ask, history = self.statuses[name], self._feeds[name], store.history
        error, more = "", False
        try:
            more = await self._read_live(name, ask, history) or await self._fill_gap(name, ask, history)
            if time.monotonic() - self._pruned_at > PRUNE_EVERY and store.may_prune():
                # An import can bring a million old jobs, and alerts must not wait while they all go.
                if history.prune(time.time() - self._config.alerter.retention):
                    more = True
                else:
                    self._pruned_at = time.monotonic()
        except (FeedError, StoreError, OverflowError) as failure:
            error = str(failure)
        failed, recovered = f"Jobs from {name} are not being recorded in full", f"Jobs from {name} are recorded again"
        log_error_change(log, status.error, error, failed=failed, recovered=recovered)
        status.error = error
        return more

    async def _follow(self, name: str, store: Store) -> None:
        while name in self._feeds:
            more = await self.catch_up(name, store)
            await asyncio.sleep(0 if more else self._config.alerter.interval)

    async def _read_live(self, name: str, ask: AskFeed, history: HistoryTables) -> bool:
        stored = history.position(name)
        old = stored or history.abandoned_position(self._feeds)
        page = await read_page(ask, since=old.cursor if old else 0)
        if history.position(name) != stored:  # The store was rebuilt meanwhile, and wants the whole feed again.
            return True
        gap = None
        if old and page.horizon > old.cursor:
            earliest = max(old.complete_until - GAP_MARGIN, time.time() - self._config.alerter.retention)
            gap = (earliest, page.horizon) if earliest < page.horizon else None
        # The exporter's `complete_until` holds only once its last page has been read.
        reached = page.horizon if gap or not old else old.complete_until
        position = Position(page.next, reached if page.more else page.complete_until)
        history.add_live(name, page.cluster or self._config.cluster, page.events, position, gap)
        return page.more

    async def _fill_gap(self, name: str, ask: AskFeed, history: HistoryTables) -> bool:
        status, gap = self.statuses[name], history.open_gap(name)
        try:
            if gap:
                page = await read_page(ask, since=gap.start, until=gap.end)
                cluster = page.cluster or self._config.cluster
                history.add_backfill(gap, cluster, page.events, page.next if page.more else None)
                return page.next > gap.start
        except FeedError as error:
            if gap is None or error.status != NO_ACCOUNTING:
                raise
            history.give_up(gap, str(error))
            span = f"{rfc3339(gap.start)} and {rfc3339(gap.end)}"
            log.warning("Jobs that ended between %s may be missing from the history: %s", span, error)
        finally:
            status.open_seconds, status.lost_seconds = history.gap_seconds(name)
        return gap is not None
