"""The mailer against a real SMTP server: never twice, never a flood, and users' text stays text."""

import asyncio
import shlex
import time
from contextlib import ExitStack

import pytest

from forewarn_alerting.mail import sharing
from forewarn_alerting.mail.due import load_mail
from forewarn_alerting.mail.mailer import Mailer
from forewarn_alerting.mail.notice import MailContent, Notice, Topic
from forewarn_alerting.series.gauges import render
from forewarn_alerting.server.own_metrics import mail_metrics
from forewarn_alerting.store.store import open_store
from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import load_config
from forewarn_common.durations import DAY
from forewarn_common.net import http
from tests.support.certificates import signed_certificate
from tests.support.exposition import Scrape
from tests.support.mail import smtp_server
from tests.support.processes import free_port


def notice(key, user="ana", name="solve", **more):
    return Notice([key], {"name": name}, user, **more)


class Sender:
    """A mailer with one topic, whose notices the test sets."""

    def __init__(self, stack, folder, write, owners):
        self._write, self.notices, self.contexts = write, [], []
        self.store = stack.enter_context(open_store(folder))
        self.topic = Topic("test", self._find)
        self._templates = write(
            "bundled/test.txt", "About {{ name }}\n\n{{ name }}\n    cat {{ name | quote }}\n"
        ).parent
        self.start(owners)

    def _find(self, context):
        self.contexts.append(context)
        return self.notices

    def start(self, owners, **alerter):
        self.mailer = Mailer(self.store)
        config = load_config(self._write("c.yml", {"alerter": {"owners": owners, **alerter}}))
        self.setup = load_mail(config, MailContent([self.topic], self._templates))
        self.mailer.configure(self.setup)
        self.mailer.evaluated([])

    async def send(self, *notices):
        self.notices = notices
        await self.mailer.send_due(self.setup, self.topic)

    def states(self):
        return [told.state for told in self.store.mail.since(0)]

    def metrics(self):
        return Scrape(render(mail_metrics(self.mailer, self.store)).decode())

    def age_ledger(self, seconds):
        with self.store.database.transaction() as connection:
            connection.execute("UPDATE mails SET time = time - ?", (seconds,))


@pytest.fixture
def inbox():
    with smtp_server() as inbox:
        yield inbox


@pytest.fixture
def sender_with(tmp_path, write):
    with ExitStack() as stack:
        yield lambda owners, name="data": Sender(stack, tmp_path / name, write, owners)


async def test_a_notice_is_sent_once_also_after_a_restart(inbox, sender_with):
    owners = inbox.owners(reply_to="Hilfe für HPC <help@example.org>")
    sender = sender_with(owners)
    await sender.send(notice("1"))
    await sender.send(notice("1"))
    sender.start(owners)
    await sender.send(notice("1"), notice("2", "bo"))
    assert inbox.recipients() == ["ana@example.org", "bo@example.org"]
    mail = inbox.mails[0]
    assert (mail["From"], mail["To"], mail["Subject"]) == ("hpc@example.org", "ana@example.org", "About solve")
    assert (mail["Reply-To"], mail["Auto-Submitted"]) == ("Hilfe für HPC <help@example.org>", "auto-generated")
    assert sender.metrics().value("forewarn_recent_mails", kind="test", state="sent") == 2


async def test_alerters_that_know_nothing_of_each_other_give_a_mail_the_same_id(inbox, sender_with):
    for name in ("one", "two"):
        await sender_with(inbox.owners(), name).send(notice("1"), notice("2"))
    ids = [mail["Message-ID"] for mail in inbox.mails]
    assert (ids[:2], len(set(ids))) == (ids[2:], 2)


async def test_what_still_holds_is_sent_when_the_server_is_back(sender_with, caplog):
    port = free_port()
    sender = sender_with({"smtp": f"127.0.0.1:{port}", "from": "hpc@example.org", "address": "{user}@example.org"})
    for _ in range(2):
        await sender.send(notice("1"), notice("2", "bo"))
    await sender.send()
    assert sender.metrics().value("forewarn_mail_up", kind="test") == 0
    assert caplog.text.count(f"Cannot send mail (test): 127.0.0.1:{port}: connection refused") == 1
    with smtp_server(port) as inbox:
        await sender.send(notice("2", "bo"))
    assert inbox.recipients() == ["bo@example.org"]
    assert sender.metrics().value("forewarn_mail_up", kind="test") == 1


@pytest.mark.parametrize(
    ("step", "reply", "state", "got_later", "is_up"),
    [
        ("ana@example.org", "550 No such user", "refused", ["bo"], True),
        ("ana@example.org", "450 Greylisted", "deferred", ["bo", "ana"], True),
        ("ana@example.org", "530 Log in first", "deferred", ["ana", "bo"], False),
        ("MAIL", "550 Unknown sender", "deferred", ["ana", "bo"], False),
        ("DATA", "451 Disk full", "deferred", ["ana", "bo"], True),
        ("DATA", "554 Spam", "refused", [], True),
        ("DATA", "drop", "unknown", ["ana", "bo"], False),
    ],
)
async def test_only_what_has_surely_not_arrived_and_yet_may_is_tried_again(
    inbox, sender_with, step, reply, state, got_later, is_up
):
    sender, notices = sender_with(inbox.owners()), (notice("1"), notice("2", "bo"))
    inbox.replies[step] = reply
    await sender.send(*notices)
    assert (sender.states()[0], sender.metrics().value("forewarn_mail_up", kind="test")) == (state, is_up)
    inbox.replies.clear()
    await sender.send(*notices)
    assert inbox.recipients() == [f"{user}@example.org" for user in got_later]


async def test_nothing_is_sent_that_the_ledger_cannot_record(inbox, sender_with):
    sender = sender_with(inbox.owners())
    sender.store.database.connection.execute("PRAGMA query_only = ON")
    await sender.send(notice("1"))
    assert (inbox.mails, sender.metrics().value("forewarn_mail_up", kind="test")) == ([], 0)


async def test_a_user_gets_only_so_many_a_day_and_the_rest_waits(inbox, sender_with):
    sender, notices = sender_with(inbox.owners(max_per_day=2)), [*map(notice, "123"), notice("4", "bo")]
    await sender.send(*notices)
    await sender.send(*notices)
    assert inbox.recipients() == ["ana@example.org"] * 2 + ["bo@example.org"]
    assert [told.key for told in sender.store.mail.held(False, 0, time.time() + 1)] == ["3"]
    sender.age_ledger(DAY + 1)
    await sender.send(*notices)
    assert inbox.recipients()[3:] == ["ana@example.org"]
    assert sender.states() == ["sent"] * 4


async def test_a_habit_is_told_twice_in_a_week(inbox, sender_with):
    sender = sender_with(inbox.owners())
    for day in range(9):
        await sender.send(notice(str(day), name=f"day {day}", habit="solve"))
        sender.age_ledger(DAY + 1)
    assert [mail["Subject"] for mail in inbox.mails] == [f"About day {day}" for day in (0, 1, 7, 8)]
    assert "held" not in sender.states()  # The digest would tell of it after all.


async def test_addresses_come_from_the_map_and_exempt_or_nameless_owners_get_nothing(inbox, sender_with):
    addresses = {"bo": ["b@lab.example", "pi@lab.example"], "project:ice": "pi@lab.example"}
    sender = sender_with(inbox.owners(addresses=addresses, exempt={"users": "cy"}))
    users = (
        "bo",
        "project:ice",
        "cy",
        "project:other",
        "1042",
        "9f86d081884c",
        "a b",
        "x@elsewhere.example",
        "a>\r\nRCPT",
    )
    await sender.send(*(notice(user, user) for user in users))
    assert inbox.offered == ["b@lab.example", "pi@lab.example", "pi@lab.example"]


async def test_a_trial_goes_to_the_administrators_and_going_live_begins_afresh(inbox, sender_with):
    sender = sender_with(inbox.owners(trial_to="admin@example.org"))
    await sender.send(notice("1"))
    sender.start(inbox.owners(trial_to="admin@example.org"))
    await sender.send(notice("1"))
    (mail,) = inbox.mails
    assert (inbox.offered, mail["To"]) == (["admin@example.org"], "admin@example.org")
    assert (mail["Subject"], "meant for ana@example.org" in mail.text) == ("[trial, for ana] About solve", True)
    went_live = time.time()
    sender.start(inbox.owners())
    await sender.send(notice("1"))
    assert inbox.recipients()[1:] == ["ana@example.org"]
    first, restarted, live = (context.since for context in sender.contexts)
    assert first == restarted < went_live <= live


async def test_mail_that_was_off_for_a_while_begins_afresh(inbox, sender_with):
    sender = sender_with(inbox.owners())
    sender.start(None)
    turned_on = time.time()
    sender.start(inbox.owners())
    await sender.send()
    assert sender.contexts[0].since >= turned_on


async def test_the_ledger_falls_under_the_retention(inbox, sender_with):
    sender = sender_with(inbox.owners())
    for key in "12":
        await sender.send(notice(key))
        sender.age_ledger(40 * DAY)
    sender.start(None, retention="60d")
    assert [told.key for told in sender.store.mail.since(0)] == ["2"]


@pytest.mark.parametrize(
    "name",
    [
        "a\r\nBcc: x@example.org\r\n\r\n.\r\nQUIT",
        "=?utf-8?q?a=0D=0ABcc:_x@example.org?=",
        "Größe 計算 \u2028\x85\x1b[31m\udcff",
        "{{ 7 * 7 }} {% raw %}",
        "$(rm -rf ~); `id` 'x'",
        ".",
        "x" * 1500,
    ],
)
async def test_a_jobs_name_stays_text(inbox, sender_with, name):
    await sender_with(inbox.owners()).send(notice("1", name=name), notice("2"))
    (mail, plain), shown = inbox.mails, "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    assert (mail.keys(), mail.recipients, inbox.raw[0].isascii()) == (plain.keys(), ["ana@example.org"], True)
    assert mail["Subject"].startswith(f"About {shown}".replace("=?", "= ?")[:150])
    first, command = mail.text.splitlines()
    assert (first, shlex.split(command)) == (shown, ["cat", shown])


async def test_html_goes_with_a_text_part_and_its_images(inbox, sender_with):
    html = '<html><body class="x"><img src="cid:chart"></body></html>'
    page = Notice(["week"], {"name": "the week"}, to=["head@example.org"], html=html, images={"chart": b"\x89PNG"})
    await sender_with(inbox.owners(trial_to="admin@example.org")).send(page)
    types = [part.get_content_type() for part in inbox.mails[0].walk()]
    assert types == ["multipart/alternative", "text/plain", "multipart/related", "text/html", "image/png"]
    assert '<body class="x"><p><strong>Trial mode' in inbox.mails[0].get_body(("html",)).get_content()


async def test_a_sites_template_replaces_the_bundled_one_unless_it_fails(inbox, sender_with, write, caplog):
    write("own/test.txt", "Hallo {{ user }}\n\n{{ name.__class__.__mro__ if name == 'escape' else name }}")
    await sender_with(inbox.owners(templates="own")).send(notice("1"), notice("2", name="escape"))
    assert [mail["Subject"] for mail in inbox.mails] == ["Hallo ana", "About escape"]
    assert "is unsafe" in caplog.text


async def test_starttls_and_a_login(sender_with, write, tmp_path):
    authority, certificate = signed_certificate(tmp_path)
    login = {"username": "forewarn", "password_file": str(write("password", "wrong-secret\n"))}
    with smtp_server(certificate=certificate, password="right-secret") as inbox:
        sender = sender_with(inbox.owners(**login))
        await sender.send(notice("1"))
        assert ("certificate verify failed" in sender.mailer.errors["test"], inbox.logins) == (True, [])
        sender.start(inbox.owners(**login, tls_config={"ca_file": str(authority)}))
        await sender.send(notice("1"))
        assert sender.mailer.errors["test"].startswith(f"{inbox.address}: 535")
        write("password", "right-secret\n")
        await sender.send(notice("1"))
    assert [mail.was_encrypted for mail in inbox.mails] == [True]


async def test_starttls_is_used_unasked_only_beyond_this_machine(sender_with, tmp_path, monkeypatch):
    authority, certificate = signed_certificate(tmp_path)
    with smtp_server(certificate=certificate) as inbox:
        sender = sender_with(inbox.owners())
        await sender.send(notice("1"))
        monkeypatch.setattr(Address, "is_loopback", False)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        http._load_context.cache_clear()
        await sender.send(notice("2"))
        http._load_context.cache_clear()
    assert [mail.was_encrypted for mail in inbox.mails] == [False, True]


async def test_a_login_is_never_sent_in_clear(sender_with, write):
    with smtp_server(password="secret") as inbox:
        sender = sender_with(inbox.owners(username="forewarn", password_file=str(write("password", "secret"))))
        await sender.send(notice("1"))
    assert (inbox.logins, inbox.mails) == ([], [])
    assert "does not offer STARTTLS" in sender.mailer.errors["test"]


class Pair:
    def __init__(self, inbox, sender_with):
        self.now, self._inbox = 0.0, inbox
        self.first, self.second = (sender_with(inbox.owners(), name) for name in ("first", "second"))
        self.restart(self.first)
        self.restart(self.second)

    def restart(self, sender):
        sender.mailer.shared = shared = sharing.SharedLedger(sender.store.mail, lambda: self.now)
        shared.kinds, shared.is_second, shared.silence = ["test"], sender is self.second, 120
        shared.is_expected = lambda: True

    def swap(self):
        first, second = self.first.mailer.shared, self.second.mailer.shared
        first.hear(second.news())
        second.hear(first.news())

    def senders(self):
        return [sender for sender in (self.first, self.second) if sender.mailer.shared.may_send("test")]

    async def send(self, sender, *notices):
        sending = asyncio.create_task(sender.send(*notices))
        while not sending.done():
            self.swap()
            await asyncio.sleep(0)


async def test_the_second_of_a_pair_takes_over_and_hands_back_with_no_repeat(inbox, sender_with, monkeypatch):
    monkeypatch.setattr(sharing, "MAX_ROWS", 2)
    pair, notices = Pair(inbox, sender_with), [notice(user, user) for user in "abcdefg"]
    assert pair.senders() == []
    pair.swap()
    assert pair.senders() == [pair.first]
    await pair.send(pair.first, *notices[:1])
    pair.now += 120
    await pair.second.send(*notices[:6])
    pair.restart(pair.first)
    for _ in range(3):  # It has yet to hear of all that the second has sent.
        assert pair.first not in pair.senders()
        pair.swap()
    for _ in range(2):
        pair.swap()
    assert pair.senders() == [pair.first]
    await pair.send(pair.first, *notices)
    assert inbox.recipients() == [f"{user}@example.org" for user in "abcdefg"]


async def test_a_mail_leaves_only_once_the_other_alerter_knows_of_it(inbox, sender_with):
    pair = Pair(inbox, sender_with)
    pair.swap()
    sending = asyncio.create_task(pair.first.send(notice("1")))
    while not pair.first.states():  # noqa: ASYNC110
        await asyncio.sleep(0)
    pair.swap()
    assert (inbox.offered, pair.second.states()) == ([], ["unknown"])
    pair.swap()
    await sending
    assert inbox.offered == ["ana@example.org"]


async def test_the_second_sends_what_only_it_has_turned_on(inbox, sender_with):
    pair = Pair(inbox, sender_with)
    pair.first.mailer.shared.kinds = []
    pair.swap()
    assert pair.second in pair.senders()
