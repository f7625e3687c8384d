"""Recording each exporter's feed in the store, and back-filling from Slurm's accounting."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from forewarn_alerting.delivery.notification import rfc3339
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.history import HistoryTables, Position
from forewarn_alerting.store.outages import Outage, merging_order
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.waits import WAIT
from forewarn_alerting.turns import Turns, in_batches
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change
from forewarn_common.net.http import HttpClient, HttpError
from forewarn_common.service import keep_running, wait_at_most
from forewarn_common.slurm.events import Event, KernelEvent, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.outages import NodeOutage
from forewarn_common.slurm.waits import WaitPage
from forewarn_common.text import shorten

log = logging.getLogger(__name__)

# A back-fill waits for sacct.
TIMEOUT = 60.0
NO_ACCOUNTING = 501
# The event loop waits while a page is stored, for about 0.1 ms an event.
PAGE_SIZE = 150
# A gap is widened by this much, for jobs whose records were still on their way to the database.
GAP_MARGIN = 120.0
PRUNE_EVERY = 3600.0
PRUNING_STEPS = 50
# Slurm's list of outages also has those that began and ended between two polls, and the exact times of all.
OUTAGES_EVERY = 3600.0
OUTAGES_RETRY = 300.0
# slurmctld holds its records back while slurmdbd is away.
OUTAGES_OVERLAP = 86400.0
OUTAGES_AT_ONCE = 500

AskFeed = Callable[[Mapping[str, str]], Awaitable[tuple[int, Any]]]
"""Takes a request's parameters, and returns the HTTP status and the JSON."""

_EVENT = TypeAdapter(Event)
_OUTAGES = TypeAdapter(list[NodeOutage])


class FeedError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Page(NamedTuple):
    cluster: str
    events: list[Event]
    next: float
    more: bool
    horizon: float
    complete_until: float
    outages: list[NodeOutage] | None
    """None unless they were asked for, from an exporter that can give them."""
    waits: WaitPage


async def ask_over_http(http: HttpClient, feed: Endpoint, query: Mapping[str, str]) -> tuple[int, Any]:
    try:
        return 200, json.loads(await http.request("GET", feed.at(feed.url.with_query(query)), TIMEOUT))
    except HttpError as error:
        # A proxy can answer with these statuses too, but only the exporter's reply is JSON with an `error`.
        if error.status in (NO_ACCOUNTING, 503):
            with suppress(LookupError, RecursionError, TypeError, ValueError):
                return error.status, {"error": json.loads(error.body)["error"]}
        raise FeedError(str(error)) from None


async def read_page(ask: AskFeed, **parameters: float) -> Page:
    try:
        status, body = await ask({name: repr(value) for name, value in parameters.items()})
        if status != 200:
            raise FeedError(str(body["error"]), status)
        events: list[Event] = []
        async for batch in in_batches(body["events"], PAGE_SIZE):  # sacct's answer comes whole, however long it is.
            events += filter(None, map(_event, batch))
        return Page(
            cluster=str(body["cluster"]),
            events=events,
            next=float(body["next"]),
            more=bool(body["more"]),
            horizon=float(body.get("horizon", 0)),
            complete_until=float(body.get("complete_until", 0)),
            outages=_outages(body["outages"]) if "outages" in body else None,
            waits=_waits(body["waiting"]) if "waiting" in body else WaitPage([]),
        )
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise FeedError("the reply is not forewarn's event feed") from None


def _outages(raw: list[dict[str, Any]]) -> list[NodeOutage]:
    return _OUTAGES.validate_python([[each[name] for name in NodeOutage._fields] for each in raw])


def _waits(raw: dict[str, Any]) -> WaitPage:
    """One that cannot be read, as from a newer exporter, is left out."""
    waits = []
    for each in raw["waits"]:
        with suppress(ValueError):
            waits.append(WAIT.validate_python(each))
    return WaitPage(waits, float(raw["next"]), bool(raw["more"]), float(raw["horizon"]))


def _event(raw: dict[str, Any]) -> Event | None:
    """Read an event. Fields from a newer exporter are ignored, and an unreadable event is skipped."""
    known = {key: raw[key] for key in Event._fields if key in raw}
    for key, fields in (("job", Job._fields), ("node", NodeState._fields), ("kernel", KernelEvent._fields)):
        if isinstance(known.get(key), dict):
            known[key] = {name: value for name, value in known[key].items() if name in fields}
    try:
        return _EVENT.validate_python(known)
    except ValueError:
        log.warning("Skipping an event that cannot be read: %s", shorten(str(raw), 200))
        return None


@dataclass
class FeedStatus:
    error: str = ""
    open_seconds: float = 0.0
    lost_seconds: float = 0.0
    cluster: str | None = None
    """None until the feed has answered."""
    complete_until: float = 0.0
    """How far its jobs have been read. It is 0 until that has moved on from where the last alerter left it."""
    outages_due: float = -math.inf
    """By the monotonic clock."""
    outages_from: float | None = None
    """Where to go on from, while Slurm's list is being read."""
    outages_error: str = ""
    waits_cursor: float = 0.0
    """It is not stored, since the exporter has the latest word on every waiting job."""
    waits_horizon: float = 0.0


def _record_waits(store: Store, cluster: str, status: FeedStatus, page: WaitPage) -> None:
    if page.waits:
        store.waits.add(cluster, page.waits)
    if not page.more and page.horizon != status.waits_horizon:
        store.waits.forget_before(cluster, page.horizon)  # Those jobs left the queue while no exporter was watching.
        status.waits_horizon = page.horizon
    status.waits_cursor = page.next


class Recorder:
    def __init__(self) -> None:
        self.statuses: dict[str, FeedStatus] = {}
        self.has_read = asyncio.Event()
        """Set after each attempt to read a feed."""
        self._feeds: Mapping[str, AskFeed] = {}
        self._config = Config()
        self._reconfigured, self._is_wanted = asyncio.Event(), asyncio.Event()
        self._pruned_at = -math.inf

    def configure(self, feeds: Mapping[str, AskFeed], config: Config) -> None:
        self._feeds, self._config, self._pruned_at = feeds, config, -math.inf
        self.statuses = {name: self.statuses.get(name) or FeedStatus() for name in feeds}
        self._reconfigured.set()

    async def run(self, store: Store) -> None:
        await keep_running(lambda: self._feeds, lambda name: self._follow(name, store), self._reconfigured)

    def read_now(self) -> None:
        """End the pause of each feed that is waiting for its next turn."""
        self._is_wanted.set()
        self._is_wanted.clear()

    async def catch_up(self, name: str, store: Store) -> bool:
        """Store a page of what is new, or else one piece of the past. Tell whether there is more to do at once."""
        status, ask, history = self.statuses[name], self._feeds[name], store.history
        error, more = "", False
        try:
            more = await self._read_live(name, ask, store) or await self._fill_gap(name, ask, history)
            more = more or await self._read_outages(name, ask, store)
            if time.monotonic() - self._pruned_at > PRUNE_EVERY and store.may_prune():
                more |= await self._prune(store)
        except (FeedError, StoreError, OverflowError) as failure:
            error = str(failure)
        failed, recovered = f"Jobs from {name} are not being recorded in full", f"Jobs from {name} are recorded again"
        log_error_change(log, status.error, error, failed=failed, recovered=recovered)
        status.error = error
        self.has_read.set()
        return more

    async def _prune(self, store: Store) -> bool:
        """Tell whether more is left. An import can bring a million old jobs, and neither alerts nor feeds may wait."""
        turns = Turns()
        for _ in range(PRUNING_STEPS):
            await turns.give_way()
            if not (store.may_prune() and store.history.prune(time.time() - self._config.alerter.retention)):
                break
        else:
            return True
        for _ in store.waits.pruning(time.time()):
            await turns.give_way()
        self._pruned_at = time.monotonic()
        return False

    async def _follow(self, name: str, store: Store) -> None:
        turns = Turns()
        while name in self._feeds:
            more = await self.catch_up(name, store)
            await (turns.give_way() if more else wait_at_most(self._config.alerter.interval, self._is_wanted))

    async def _read_live(self, name: str, ask: AskFeed, store: Store) -> bool:
        status, history = self.statuses[name], store.history
        stored = history.position(name)
        old = stored or history.abandoned_position(self._feeds)
        cursor = old.cursor if old else 0
        page = await read_page(ask, since=cursor, waits_since=status.waits_cursor if cursor else 0, limit=PAGE_SIZE)
        if history.position(name) != stored:  # The store was rebuilt meanwhile, and wants the whole feed again.
            return True
        gap = None
        if old and page.horizon > old.cursor:
            earliest = max(old.complete_until - GAP_MARGIN, time.time() - self._config.alerter.retention)
            gap = (earliest, page.horizon) if earliest < page.horizon else None
        # The exporter's `complete_until` holds only once its last page has been read.
        reached = page.horizon if gap or not old else old.complete_until
        position = Position(page.next, reached if page.more else page.complete_until)
        status.cluster = page.cluster or self._config.cluster
        history.add_live(name, status.cluster, page.events, position, gap)
        if not page.more and not (old and old.complete_until == page.complete_until):
            status.complete_until = page.complete_until
        _record_waits(store, status.cluster, status, page.waits)
        return page.more or page.waits.more

    async def _fill_gap(self, name: str, ask: AskFeed, history: HistoryTables) -> bool:
        status, gap = self.statuses[name], history.open_gap(name)
        try:
            if gap:
                page = await read_page(ask, since=gap.start, until=gap.end)
                cluster = page.cluster or self._config.cluster
                # The span stays open until its last part is stored, so a crash between the parts loses none.
                async for batch in in_batches(page.events, PAGE_SIZE):
                    history.add_backfill(gap, cluster, batch, gap.start)
                history.add_backfill(gap, cluster, [], page.next if page.more else None)
                status.outages_due = -math.inf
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

    async def _read_outages(self, name: str, ask: AskFeed, store: Store) -> bool:
        """Store a page of Slurm's own list. The feed tells of outages too, so a failure here is no fault of its."""
        status, now = self.statuses[name], time.time()
        if time.monotonic() < status.outages_due:
            return False
        since = status.outages_from or min(store.history.outages_until(name), now) - OUTAGES_OVERLAP
        since, error = max(since, now - self._config.alerter.retention, 0), ""
        try:
            page = await read_page(ask, outages_since=since, limit=1)
        except FeedError as failure:
            page, error = None, "" if failure.status == NO_ACCOUNTING else str(failure)
        failed, recovered = f"Cannot read past outages from {name}", f"Past outages from {name} are read again"
        log_error_change(log, status.outages_error, error, failed=failed, recovered=recovered)
        status.outages_error = error
        if page is None or page.outages is None:
            status.outages_due = time.monotonic() + (OUTAGES_RETRY if error else OUTAGES_EVERY)
            return False
        if page.more and page.next <= since:  # slurmdbd may be behind.
            return False
        outages = sorted(
            (Outage(page.cluster or self._config.cluster, *each) for each in page.outages), key=merging_order
        )
        async for batch in in_batches(outages, OUTAGES_AT_ONCE):
            store.outages.add(batch)
        store.history.set_outages_until(name, page.next)
        status.outages_from = page.next if page.more else None
        status.outages_due = -math.inf if page.more else time.monotonic() + OUTAGES_EVERY
        return page.more
