"""What the other alerter of a pair is firing.

Alertmanager believes whichever spoke last, so two alerters that differ, as with another model or history, would end
and restart each other's alerts. They therefore swap lists after each of the second's evaluations, and an alert is
resolved only by the last to fire it.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import FailFast, TypeAdapter, ValidationError

from forewarn_alerting.delivery.notification import Notification, sent_labels
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, HttpError

log = logging.getLogger(__name__)

FIRING_PATH = "api/v1/pair/firing"
# A list of every fault in a bad body would be 200 times its size.
FIRING = TypeAdapter[frozenset[Labels]](Annotated[frozenset[Annotated[Labels, FailFast()]], FailFast()])
TIMEOUT = 10.0
SILENT_INTERVALS = 4
SHORTEST_SILENCE = 5.0


class Partner:
    def __init__(self, config: Config, http: HttpClient, clock: Callable[[], float] = time.monotonic) -> None:
        self.own: frozenset[Labels] | None = None
        """What this alerter fires. None before its first evaluation."""
        self.news = asyncio.Event()
        """Set when the other's list changes."""
        self.is_expected = False
        """Whether this alerter is one of a pair."""
        self._config, self._http, self._clock = config, http, clock
        # The first alerter's config does not name the second, so this tells it after a restart that there is one.
        self._mark: Path = config.alerter.data_dir / "paired"
        self._theirs: frozenset[Labels] | None = None
        self._heard_at = -math.inf
        self._evaluated = asyncio.Event()

    def configure(self, config: Config) -> None:
        self._config = config
        self.is_expected |= config.alerter.models_from is not None

    @property
    def is_up(self) -> bool:
        return self._theirs is not None and self._is_recent()

    def hear(self, theirs: frozenset[Labels]) -> None:
        if self._theirs is None:
            with suppress(OSError):
                self._mark.touch()
        if theirs != self._theirs:
            self.news.set()
        self._theirs, self._heard_at, self.is_expected = theirs, self._clock(), True

    def caught_up(self, alerts: Alerts, now: float) -> Alerts:
        """Fire those pending alerts that the other fires. If it died before their `for` was over, they would lapse."""
        if not (self._theirs and self.is_up):
            return alerts
        return alerts | {
            labels: replace(alert, fired_at=now)
            for labels, alert in alerts.items()
            if alert.state == "pending" and sent_labels(labels, self._config.cluster) in self._theirs
        }

    def evaluated(self, notifications: Iterable[Notification]) -> None:
        if self.own is None and self._theirs is None:
            with suppress(OSError):
                self._mark.unlink()
                self.is_expected = True
            if self.is_expected:
                self._heard_at = self._clock()
        self.own = frozenset(each.labels for each in notifications if each.ends_at is None)
        self._evaluated.set()

    def may_send(self, notification: Notification) -> bool:
        """After a start, nothing is resolved until the other has spoken or been silent for too long."""
        if notification.ends_at is None or not self._is_recent():
            return True
        return self._theirs is not None and notification.labels not in self._theirs

    async def run(self) -> None:
        error = ""
        while True:
            await self._evaluated.wait()
            self._evaluated.clear()
            if first := self._config.alerter.models_from:
                before, error = error, await self._swap(first)
                if bool(error) != bool(before):
                    log.warning("The other alerter %s", f"cannot be asked: {error}" if error else "is back")

    async def _swap(self, first: Endpoint) -> str:
        """Give what went wrong, if anything."""
        try:
            body = await self._http.request("POST", first / FIRING_PATH, TIMEOUT, json=list(self.own or ()))
            self.hear(FIRING.validate_json(body))
        except HttpError as error:
            return str(error)
        except ValidationError:
            return f"{first} does not answer like forewarn's alerter"
        return ""

    def _is_recent(self) -> bool:
        patience = max(SILENT_INTERVALS * self._config.alerter.interval, SHORTEST_SILENCE)
        return self._clock() - self._heard_at < patience
