"""Asking an exporter for a page of its event feed."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from forewarn_common.config.endpoint import Endpoint
from forewarn_common.net.http import HttpClient, HttpError
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import shorten

log = logging.getLogger(__name__)

# A back-fill waits for sacct.
TIMEOUT = 60.0
NO_ACCOUNTING = 501

AskFeed = Callable[[Mapping[str, str]], Awaitable[tuple[int, Any]]]
"""Takes a request's parameters, and returns the HTTP status and the JSON."""

_EVENT = TypeAdapter(Event)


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
        return Page(
            cluster=str(body["cluster"]),
            events=list(filter(None, map(_event, body["events"]))),
            next=float(body["next"]),
            more=bool(body["more"]),
            horizon=float(body.get("horizon", 0)),
            complete_until=float(body.get("complete_until", 0)),
        )
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise FeedError("the reply is not forewarn's event feed") from None


def _event(raw: dict[str, Any]) -> Event | None:
    """Read an event. Fields from a newer exporter are ignored, and an unreadable event is skipped."""
    known = {key: raw[key] for key in Event._fields if key in raw}
    for key, fields in (("job", Job._fields), ("node", NodeState._fields)):
        if isinstance(known.get(key), dict):
            known[key] = {name: value for name, value in known[key].items() if name in fields}
    try:
        return _EVENT.validate_python(known)
    except ValueError:
        log.warning("Skipping an event that cannot be read: %s", shorten(str(raw), 200))
        return None
