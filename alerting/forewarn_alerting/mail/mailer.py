"""Sending the mail that is due, after each evaluation. Each kind has a task, so a slow digest delays no warning."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ParamSpec, TypeVar

from forewarn_alerting.mail.due import MailSetup, context_for, held_because, untold_mail
from forewarn_alerting.mail.message import Mail
from forewarn_alerting.mail.notice import Topic
from forewarn_alerting.mail.sharing import SharedLedger
from forewarn_alerting.mail.smtp import Connection, Outcome, ServerError, try_server
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY
from forewarn_common.logs import log_error_change
from forewarn_common.service import keep_running

log = logging.getLogger(__name__)

RETRY_INTERVALS = 10
"""A topic that is asked seldom is asked again after this many evaluations, if its mail could not be sent."""
PRUNE_EVERY = 3600.0
MIN_RETENTION = 36 * DAY
"""A ledger that forgot sooner would repeat itself: the digest goes by what it has said in the last weeks."""
CPU_SHARE = 0.1
"""Of one core, for each topic. On a large cluster, a costly one is asked less often."""

P = ParamSpec("P")
T = TypeVar("T")


class Mailer:
    def __init__(self, store: Store) -> None:
        self.shared = SharedLedger(store.mail)
        self.errors: dict[str, str] = {}
        """By each kind that is on, why its mail is not going out."""
        self._store = store
        self._setup: MailSetup | None = None
        self._alerts: Sequence[Alert] = ()
        self._evaluated: dict[Topic, asyncio.Event] = {}
        self._next_round: dict[Topic, float] = {}
        self._rests: dict[Topic, float] = {}
        self._talking = asyncio.Lock()
        self._reconfigured = asyncio.Event()
        self._configured_at: float | None = None
        """Set until the store has noted which kinds are on."""
        self._pruned_at = -math.inf
        self._logged: set[tuple[str, str]] = set()

    def configure(self, setup: MailSetup) -> None:
        self._setup, self._configured_at, self._next_round = setup, time.time(), {}
        turned_on = setup.turned_on()
        self._evaluated = {topic: self._evaluated.get(topic) or asyncio.Event() for topic in turned_on}
        self.errors = {topic.kind: self.errors.get(topic.kind, "") for topic in turned_on}
        self.shared.kinds = list(self.errors)
        self._reconfigured.set()
        for section, settings in {topic.section: settings for topic, settings in turned_on.items()}.items():
            trial = f", on trial: all of it goes to {', '.join(settings.trial_to)}" if settings.trial_to else ""
            what = "Mail to owners" if section == "owners" else "The weekly summary"
            log.info("%s goes through %s%s", what, settings.smtp, trial)

    def evaluated(self, alerts: Sequence[Alert]) -> None:
        with suppress(StoreError):  # The next evaluation tries again.
            self._keep_ledger()
        self._alerts = alerts
        for event in self._evaluated.values():
            event.set()

    async def run(self) -> None:
        await keep_running(lambda: self._evaluated, self._follow, self._reconfigured)

    def _keep_ledger(self) -> None:
        if self._setup is None:
            return
        if self._configured_at is not None:
            is_trial = {topic.kind: settings.is_trial for topic, settings in self._setup.turned_on().items()}
            self._store.mail.note_on(is_trial, self._configured_at)
            self._configured_at = None
        if time.monotonic() - self._pruned_at > PRUNE_EVERY and self._store.may_prune():
            self._pruned_at, self._logged = time.monotonic(), set()
            self._store.mail.prune(time.time() - max(self._setup.config.alerter.retention, MIN_RETENTION))

    async def _follow(self, topic: Topic) -> None:
        while evaluated := self._evaluated.get(topic):
            await evaluated.wait()
            evaluated.clear()
            setup, started = self._setup, time.monotonic()
            is_due = topic in self._evaluated and started >= self._next_round.get(topic, -math.inf)
            if is_due and not self.shared.may_send(topic.kind):
                self.errors[topic.kind] = ""
            elif is_due and setup:
                retry = min(topic.every, RETRY_INTERVALS * setup.config.alerter.interval)
                is_done = await self.send_due(setup, topic)
                if setup is self._setup:
                    self._next_round[topic] = started + max(
                        topic.every if is_done else retry, self._rests.get(topic, 0)
                    )

    async def send_due(self, setup: MailSetup, topic: Topic) -> bool:
        """Tell whether nothing is left to try again. It never raises: mail must not cost the administrators' alerts."""
        error, is_done, settings = "", False, setup.turned_on()[topic]
        try:
            mails = list(filter(self._may_go, await asyncio.to_thread(self._write, setup, topic)))
            if not mails and self.errors.get(topic.kind):
                # The mail that failed is no longer due, which says nothing of the server.
                await self._talk(try_server, settings)
            is_done = not mails or await self._send_all(setup, mails)
        except ServerError as failure:
            error = f"{settings.smtp}: {failure}"
        except Exception as failure:
            log.debug("Mail failed", exc_info=True)
            error = " ".join(str(failure).split()) or type(failure).__name__
        if topic.kind in self.errors:
            failed, recovered = f"Cannot send mail ({topic.kind})", f"Mail ({topic.kind}) can be sent again"
            log_error_change(log, self.errors[topic.kind], error, failed=failed, recovered=recovered)
            self.errors[topic.kind] = error
        return is_done

    def _write(self, setup: MailSetup, topic: Topic) -> list[Mail]:
        started = time.thread_time()
        with self._store.snapshot() as snapshot:
            context = context_for(topic, setup.config, snapshot, self._alerts, time.time())
            mails = list(untold_mail(setup, topic, context))
        self._rests[topic] = (time.thread_time() - started) / CPU_SHARE
        return mails

    def _may_go(self, mail: Mail) -> bool:
        assert self._setup is not None
        ledger, now = self._store.mail, time.time()
        if (hold := held_because(self._setup, mail, ledger, now)) is None:
            return True
        if hold.is_daily_cap:
            ledger.hold(mail.rows("held", now, hold.reason))  # For the weekly digest.
        if self._is_news(mail, "held"):
            log.info("Holding back mail (%s): %s", mail.kind, hold.reason)
        return False

    async def _send_all(self, setup: MailSetup, mails: Sequence[Mail]) -> bool:
        connection, is_done = await self._talk(Connection, mails[0].settings), True
        try:
            for mail in mails:
                if setup is not self._setup:  # The reload may have gone back to trial mode.
                    return False
                # Nothing is awaited between this check and the entry in the ledger, so no other kind comes between.
                if self._may_go(mail):
                    outcome = await self._send(connection, mail)
                    if outcome.is_servers_fault:
                        raise ServerError(outcome.reply)
                    is_done &= outcome.state != "deferred"
            await self._talk(connection.close)
        finally:
            connection.abandon()
        return is_done

    async def _send(self, connection: Connection, mail: Mail) -> Outcome:
        """The ledger is written first. After a crash the mail then counts as sent, which is better than twice."""
        message, ledger = mail.as_bytes(time.time()), self._store.mail
        ledger.save(mail.rows("unknown", time.time()))
        outcome = Outcome("deferred", "the alerter stopped, or left it to the other of its pair")
        try:
            await self.shared.wait_until_shared(mail.kind)
            if self.shared.may_send(mail.kind):
                outcome = Outcome("unknown", "the alerter stopped while it was being sent")
                outcome = await self._talk(connection.send, mail.to, message)
        finally:
            with suppress(StoreError):  # It then stays unknown.
                ledger.save(mail.rows(outcome.state, time.time(), outcome.reply))
        if outcome.state == "sent":
            log.info("Sent mail (%s) to %s", mail.kind, ", ".join(mail.to))
        elif not outcome.is_servers_fault and self._is_news(mail, outcome.state):
            log.warning("Mail (%s) to %s was %s: %s", mail.kind, ", ".join(mail.to), outcome.state, outcome.reply)
        return outcome

    async def _talk(self, call: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
        """A server that hangs must not fill asyncio's pool of threads, which also resolves Alertmanager's name."""
        async with self._talking:
            return await asyncio.to_thread(call, *args, **options)

    def _is_news(self, mail: Mail, fate: str) -> bool:
        """A mail that waits is written again at each evaluation, and is logged only once an hour."""
        is_news = (mail.message_id, fate) not in self._logged
        self._logged.add((mail.message_id, fate))
        return is_news
