"""Answering requests for the event feed."""

import math
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from forewarn_common.slurm.events import Event
from forewarn_exporter.feed.backfill import Backfill
from forewarn_exporter.poller import Poller
from forewarn_exporter.replies import CollectorError, NotApplicableError

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000
_LATEST_TIME = 2**32


class Feed:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._backfill = Backfill(poller.backfill_transport, poller.cluster)

    async def handle(self, request: web.Request) -> web.Response:
        status, body = await self.answer(request.query)
        return web.json_response(body, status=status)

    async def answer(self, query: Mapping[str, str]) -> tuple[int, dict[str, Any]]:
        """Give the HTTP status and the JSON for a request with these parameters."""
        try:
            since, until = _number(query, "since", 0, _LATEST_TIME), _number(query, "until", 0, _LATEST_TIME)
            limit = int(_number(query, "limit", 1, MAX_PAGE) or DEFAULT_PAGE)
        except ValueError as error:
            return 400, {"error": str(error)}
        if self._poller.config.exporter.shard:
            # Shard 0 has every event. With no horizon, a restart here is not taken for a gap in the history.
            return 200, self._page([], until or 0, more=False) | {"horizon": 0, "complete_until": 0}
        if until is None:
            ledger = self._poller.cluster.ledger
            complete_until = ledger.complete_until  # Taken first: all that it covers is then in the log.
            page = ledger.log.after(since or 0, limit)
            progress = {"horizon": page.horizon, "complete_until": complete_until}
            return 200, self._page(page.events, page.next, more=page.more) | progress
        if since is None or since > until:
            return 400, {"error": "`until` needs a `since` that is not later"}
        try:
            events, reached = await self._backfill.fetch(since, until)
        except CollectorError as error:
            return 501 if isinstance(error, NotApplicableError) else 503, {"error": str(error)}
        return 200, self._page(events, reached, more=reached < until or reached == since)

    def _page(self, events: list[Event], following: float, *, more: bool) -> dict[str, Any]:
        if mentions := self._poller.renderer.mentions:
            mentions.learn(event.job.user for event in events if event.job)
            events = [mentions.hide_in_event(event) for event in events]
        cluster = self._poller.config.cluster
        return {"cluster": cluster, "events": [event.to_json() for event in events], "next": following, "more": more}


def _number(query: Mapping[str, str], name: str, least: int, most: int) -> float | None:
    if name not in query:
        return None
    try:
        number = float(query[name])
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise ValueError(f"`{name}` must be a number from {least} to {most}")
    return number
