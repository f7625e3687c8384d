"""Sending the firing and recently resolved alerts to one Alertmanager, through its API v2."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

from forewarn_alerting.clock import server_lead
from forewarn_alerting.delivery.notification import Notification, rfc3339
from forewarn_alerting.series.labels import Labels
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.logs import log_error_change
from forewarn_common.net.http import HttpClient, HttpError
from forewarn_common.service import wait_at_most

log = logging.getLogger(__name__)

RESEND_DELAY = 60.0
BATCH_SIZE = 256
TIMEOUT = 10.0
MAX_RETRY_DELAY = 10.0
MAX_CLOCK_LEAD = 86400.0
"""If our clock is ahead of Alertmanager's, a firing alert's end is later by this much at most."""


class Alertmanager:
    """Sends on its own schedule, so that neither a slow evaluation nor another peer holds alerts up."""

    def __init__(self, endpoint: Endpoint, http: HttpClient, clock: Callable[[], float] = time.time) -> None:
        self.endpoint = endpoint
        self.error = ""
        self._http = http
        self._clock = clock
        self._lead = 0.0
        """How far Alertmanager's clock was ahead of ours at its last reply."""
        self._replied_at = 0.0
        self._current: list[Notification] = []
        self._sent: dict[Labels, tuple[Notification, float]] = {}
        self._lifetime = 4 * RESEND_DELAY
        self._repeat_resolved = True
        self._published = asyncio.Event()

    def publish(self, notifications: list[Notification], interval: float, *, repeat_resolved: bool = True) -> None:
        self._repeat_resolved = repeat_resolved
        self._current, self._lifetime = notifications, 4 * max(interval, RESEND_DELAY)
        self._published.set()

    async def run(self) -> None:
        while True:
            self._published.clear()
            await self.send_due()
            await wait_at_most(MAX_RETRY_DELAY, self._published)

    async def send_due(self) -> None:
        """Send what is new or due to be repeated."""
        self._sent = {n.labels: self._sent[n.labels] for n in self._current if n.labels in self._sent}
        if due := list(filter(self._is_due, self._current)):
            error = await self._send(due)
            failed, recovered = "Cannot send alerts to Alertmanager", f"Alertmanager {self.endpoint} is back"
            log_error_change(log, self.error, error, failed=failed, recovered=recovered)
            self.error = error

    async def _send(self, due: list[Notification]) -> str:
        """Return the error, if any."""
        error = ""
        batches = [due[first : first + BATCH_SIZE] for first in range(0, len(due), BATCH_SIZE)]
        # The reply to the empty batch gives Alertmanager's time. By a wrong clock, an alert could arrive as ended.
        for batch in ([], *batches):
            now = self._replied_at  # Our clock may have jumped since, which the lead would not show.
            body = [_payload(notification, now, now + self._lead, self._lifetime) for notification in batch]
            try:
                target = self.endpoint / "api/v2/alerts"
                await self._http.request("POST", target, TIMEOUT, json=body, middlewares=[self._read_date_header])
                self._sent |= {notification.labels: (notification, now) for notification in batch}
            except HttpError as failure:
                # A refused batch must not hold up the others. But with no answer at all, they would only time out too.
                if failure.status is None:
                    return str(failure)
                if batch:
                    error = str(failure)
        return error

    def _is_due(self, notification: Notification) -> bool:
        sent, sent_at = self._sent.get(notification.labels, (None, 0))
        if sent is None or (sent.starts_at, sent.ends_at) != (notification.starts_at, notification.ends_at):
            return True
        return (sent.ends_at is None or self._repeat_resolved) and not 0 <= self._clock() - sent_at < RESEND_DELAY

    async def _read_date_header(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        response = await send(request)
        self._replied_at = self._clock()
        with suppress(ValueError, OverflowError):
            theirs = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
            self._lead = server_lead(f"Alertmanager {self.endpoint}", theirs - self._replied_at, self._lead)
        return response


def _payload(notification: Notification, now: float, their_now: float, lifetime: float) -> dict[str, object]:
    """Choose times that are right by both clocks. Alertmanager uses its own, which a proxy may misreport."""
    starts_at = min(notification.starts_at, now, their_now)
    if notification.ends_at is None:
        # A firing alert's end lies ahead, so that it resolves by itself if forewarn dies.
        ends_at = min(max(now, their_now), their_now + MAX_CLOCK_LEAD) + lifetime
    else:
        ends_at = min(notification.ends_at, now, their_now)
    return {
        "labels": dict(notification.labels),
        "annotations": notification.annotations,
        "startsAt": rfc3339(starts_at),
        "endsAt": rfc3339(max(ends_at, starts_at)),
    } | ({"generatorURL": notification.link} if notification.link else {})
