"""Sending alerts straight to e-mail, chat and webhooks, for sites with no Alertmanager."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from forewarn_alerting.delivery.channels import Channel, load_channels
from forewarn_alerting.delivery.messages import Digest, after_failure, after_success, compose, next_due, observe
from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.store.saved_state import Ledger, LedgerTable
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change
from forewarn_common.problems import InputError
from forewarn_common.service import keep_running, wait_at_most
from forewarn_common.text import counted

log = logging.getLogger(__name__)

TICK = 1.0
STOP_GRACE = 5.0


@dataclass(eq=False)
class Receiver:
    channel: Channel
    ledger: Ledger
    error: str = ""
    published: asyncio.Event = field(default_factory=asyncio.Event)


class Notifier:
    """Each URL has its own ledger and task, so one that fails neither delays the others nor repeats to them."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.receivers: dict[str, Receiver] = {}
        self._table: LedgerTable | None = None
        self._clock = clock
        self._config = Config()
        self._file_error = ""
        self._reconfigured = asyncio.Event()

    def restore(self, table: LedgerTable) -> None:
        """Use the saved ledgers, and save to this table from now on. Call this before `configure`."""
        self._table = table

    def configure(self, config: Config, channels: list[Channel]) -> None:
        old, self.receivers, self._config = self.receivers, {}, config
        saved = self._table.saved if self._table and self._table.saved else {}
        for channel in channels:
            receiver = old.get(channel.key) or _resumed(channel, saved.get(channel.key, Ledger()))
            receiver.channel = channel
            self.receivers[channel.key] = receiver
        self._reconfigured.set()

    def publish(self, notifications: list[Notification]) -> None:
        if settings := self._config.alerter.notify:
            if settings.urls_file:
                self._read_urls_again()
            for receiver in self.receivers.values():
                receiver.ledger = observe(receiver.ledger, notifications, settings, self._clock())
                receiver.published.set()
        self._save()

    async def run(self) -> None:
        await keep_running(lambda: self.receivers.values(), self._serve, self._reconfigured)

    async def send_due(self, receiver: Receiver) -> None:
        while (settings := self._config.alerter.notify) and (due := next_due(receiver.ledger, settings, self._clock())):
            sending = _in_own_thread(receiver.channel, due)
            try:
                await asyncio.wait([sending])
            finally:
                # On a stop, a message that is nearly out is waited for. It would be sent again at the next start.
                await asyncio.wait([sending], timeout=STOP_GRACE)
                if sending.done():
                    self._record(receiver, due, sending.result())

    async def _serve(self, receiver: Receiver) -> None:
        await receiver.published.wait()  # What was queued before a restart may have resolved since.
        while True:
            receiver.published.clear()
            await self.send_due(receiver)
            await wait_at_most(TICK, receiver.published)

    def _record(self, receiver: Receiver, digest: Digest, error: str) -> None:
        name = receiver.channel.name
        failed, recovered = f"Notifier {name} cannot be sent to", f"Notifier {name} is back"
        log_error_change(log, receiver.error, error, failed=failed, recovered=recovered)
        receiver.error = error
        if error:
            receiver.ledger, dropped = after_failure(receiver.ledger, digest, self._clock())
            if dropped:
                alerts = counted(dropped, "alert")
                log.error("Notifier %s has failed for a day. Dropping %s, unless still firing", name, alerts)
        else:
            receiver.ledger = after_success(receiver.ledger, digest, self._clock())
        self._save()

    def _save(self) -> None:
        if self._table:
            self._table.save({key: receiver.ledger for key, receiver in self.receivers.items()})

    def _read_urls_again(self) -> None:
        before, self._file_error = self._file_error, ""
        try:
            self.configure(self._config, load_channels(self._config))
        except InputError as error:
            self._file_error = error.problems[0].cause
        failed = "The notify URLs cannot be reloaded, so the current ones stay"
        log_error_change(log, before, self._file_error, failed=failed, recovered="The notify URLs were reloaded")


def _resumed(channel: Channel, ledger: Ledger) -> Receiver:
    """A URL that failed before a restart counts as failing until its next attempt, which may be minutes away."""
    last = max(ledger.pauses.values(), key=lambda pause: pause.since, default=None)
    return Receiver(channel, ledger, "it failed before the restart" if last and last.failures else "")


def _in_own_thread(channel: Channel, digest: Digest) -> asyncio.Future[str]:
    """A send that hangs must neither fill asyncio's pool, which also resolves names, nor keep the process alive."""
    message, outcome = compose(digest), Future[str]()
    threading.Thread(target=lambda: outcome.set_result(channel.send(message)), daemon=True).start()
    return asyncio.wrap_future(outcome)
