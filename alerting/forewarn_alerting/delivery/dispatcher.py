"""Handing each evaluation's alerts to every Alertmanager and notify URL, or to the terminal if there is none."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from forewarn_alerting.delivery.alertmanager import Alertmanager
from forewarn_alerting.delivery.channels import Channel
from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.delivery.notifier import Notifier
from forewarn_alerting.series.labels import Labels, format_labels, without
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient
from forewarn_common.service import keep_running
from forewarn_common.text import printable


class Partner(Protocol):
    """What delivery needs to know of the other alerter of a pair."""

    news: asyncio.Event
    """Set when the other's list of firing alerts changes."""

    @property
    def is_up(self) -> bool: ...

    def evaluated(self, notifications: Iterable[Notification]) -> None: ...

    def may_send(self, notification: Notification) -> bool: ...


class Dispatcher:
    def __init__(self, http: HttpClient, partner: Partner) -> None:
        self.peers: dict[Endpoint, Alertmanager] = {}
        self.notifier = Notifier()
        self._http, self._partner = http, partner
        self._notifications: list[Notification] = []
        self._terminal = Terminal()
        self._interval = 0.0
        self._reconfigured = asyncio.Event()

    def configure(self, config: Config, channels: list[Channel]) -> None:
        endpoints = config.alerter.alertmanagers
        self.peers = {peer: self.peers.get(peer) or Alertmanager(peer, self._http) for peer in endpoints}
        self.notifier.configure(config, channels)
        self._interval = config.alerter.interval
        self._reconfigured.set()

    def destinations(self) -> list[str]:
        return [*map(str, self.peers), *(receiver.channel.name for receiver in self.notifier.receivers.values())]

    def resume(self, restored: list[Notification]) -> None:
        """Until the first evaluation after a restart, repeat what was firing, or Alertmanager would end it."""
        self._notifications = [each for each in restored if each.ends_at is None]
        self._update_alertmanagers()

    def publish(self, notifications: list[Notification]) -> None:
        self._notifications = notifications
        self._partner.evaluated(notifications)
        self._update_alertmanagers()
        self.notifier.publish(notifications)
        if not self.destinations():
            self._terminal.publish(notifications)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.notifier.run())
            group.create_task(keep_running(lambda: self.peers.values(), Alertmanager.run, self._reconfigured))
            group.create_task(self._follow_partner())

    async def _follow_partner(self) -> None:
        while True:
            await self._partner.news.wait()
            self._partner.news.clear()
            self._update_alertmanagers()

    def _update_alertmanagers(self) -> None:
        agreed = list(filter(self._partner.may_send, self._notifications))
        for peer in self.peers.values():
            # A repeat could end an alert that the other alerter has just begun anew.
            peer.publish(agreed, self._interval, repeat_resolved=not self._partner.is_up)


class Terminal:
    """Prints each alert once when it fires and once when it resolves, for when alerts have nowhere else to go."""

    def __init__(self) -> None:
        self._shown: set[Labels] = set()

    def publish(self, notifications: list[Notification]) -> None:
        firing = {n.labels for n in notifications if n.ends_at is None}
        for notification in notifications:
            if (notification.labels in firing) != (notification.labels in self._shown):
                with suppress(OSError):  # A closed pipe is no reason to stop watching.
                    print(*map(printable, _lines(notification)), sep="\n    ", flush=True)
        self._shown = firing


def _lines(notification: Notification) -> list[str]:
    ends_at, labels = notification.ends_at, notification.labels
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ends_at or notification.starts_at))
    name = dict(labels)["alertname"] + format_labels(without(labels, ("alertname", "job", "instance")))
    if ends_at is not None:
        return [f"{when} RESOLVED {name}"]
    return [f"{when} FIRING {name}", *filter(None, notification.annotations.values())]
