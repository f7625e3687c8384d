"""Handing each evaluation's alerts to every Alertmanager, or to the terminal if there is none."""

import asyncio
from collections.abc import Iterable

from yarl import URL

from forewarn_alerting.delivery.alertmanager import Alertmanager
from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.delivery.terminal import Terminal
from forewarn_alerting.http import HttpClient
from forewarn_common.tasks import keep_running


class Dispatcher:
    def __init__(self, http: HttpClient) -> None:
        self.peers: dict[URL, Alertmanager] = {}
        self._http = http
        self._terminal = Terminal()
        self._interval = 0.0
        self._reconfigured = asyncio.Event()

    def configure(self, urls: Iterable[URL], interval: float) -> None:
        self.peers = {url: self.peers.get(url) or Alertmanager(url, self._http) for url in urls}
        self._interval = interval
        self._reconfigured.set()

    def publish(self, notifications: list[Notification]) -> None:
        for peer in self.peers.values():
            peer.publish(notifications, self._interval)
        if not self.peers:
            self._terminal.publish(notifications)

    async def run(self) -> None:
        await keep_running(lambda: self.peers.values(), Alertmanager.run, self._reconfigured)
