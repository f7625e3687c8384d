"""E-mail, Slack and webhooks through the real apprise, to servers on loopback."""

import signal
import sys

import pytest
from apprise.plugins.slack import NotifySlack

from forewarn_alerting.delivery.channels import load_channels
from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.delivery.notifier import Notifier
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from tests.support.exposition import Scrape
from tests.support.inboxes import http_inbox, mail_inbox
from tests.support.processes import fetch, forewarn, wait_for

MARKUP = "x\r\nBcc: eve@example.org <!channel> <b>a</b> <http://example.org|b> [c](http://example.org) @here"
JOB = Notification(to_labels({"alertname": "Job", "name": MARKUP}), {"summary": MARKUP, "description": MARKUP}, 0, None)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def notifier_for(write):
    def notifier_for(clock=lambda: 0, **settings):
        config = load_config(write("c.yml", {"alerter": {"notify": {"group_wait": "0s"} | settings}}))
        notifier = Notifier(clock)
        notifier.configure(config, load_channels(config))
        return notifier

    return notifier_for


async def deliver(notifier, *alerts):
    notifier.publish(list(alerts))
    for receiver in notifier.receivers.values():
        await notifier.send_due(receiver)
    return [receiver.error for receiver in notifier.receivers.values()]


async def test_a_users_text_stays_text(notifier_for, monkeypatch):
    with mail_inbox() as (mail_url, mails), http_inbox() as hook, http_inbox() as slack:
        monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{slack.address}/services")
        urls = [mail_url, f"json://{hook.address}/hook", "slack://T000/B000/XXXX"]
        assert await deliver(notifier_for(urls=urls, group_by="name"), JOB) == ["", "", ""]
    (mail,), (posted,), (chat,) = mails, hook.messages(), slack.messages()
    assert (mail.get_content_type(), mail["To"], mail["Bcc"]) == ("text/plain", "hpc@example.org", None)
    assert (slack.requests[0].path, chat["mrkdwn"]) == ("/services/T000/B000/XXXX", False)
    assert "github" not in str(chat)
    (attachment,) = chat["attachments"]
    for text in (
        mail["Subject"],
        mail.get_content(),
        posted["title"],
        posted["message"],
        attachment["title"],
        attachment["text"],
    ):
        assert "x Bcc: eve@example.org" in text
        assert [mark for mark in ("<", "](", "@here") if mark in text] == []


async def test_a_failing_url_is_tried_again_alone_and_keeps_its_secret(notifier_for, caplog):
    now = 0
    with http_inbox() as bad, http_inbox() as good:
        bad.status, bad.headers = 307, {"Location": f"http://{good.address}/s3cret"}
        urls = [f"json://ana:s3cret@{bad.address}/s3cret?+X-Key=s3cret", f"json://{good.address}"]
        notifier = notifier_for(lambda: now, urls=urls)
        failure, success = await deliver(notifier, JOB)
        bad.status, now = 200, 10
        assert await deliver(notifier, JOB) == ["", ""]
    assert ("307" in failure, success) == (True, "")
    assert (len(bad.requests), len(bad.messages()), len(good.requests)) == (2, 1, 1)
    assert "Notifier JSON #1 cannot be sent to" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("status", [200, 500])
async def test_a_restart_does_not_make_a_failing_url_look_well(write, tmp_path, status):
    with http_inbox() as hook, open_store(tmp_path / "data") as store:
        hook.status, table, errors = status, store.ledgers, []
        notify = {"urls": [f"json://{hook.address}"], "group_wait": "0s"}
        config = load_config(write("c.yml", {"alerter": {"notify": notify}}))
        for _ in range(2):
            table.load()
            notifier = Notifier(lambda: 0)
            notifier.restore(table)
            notifier.configure(config, load_channels(config))
            errors += await deliver(notifier, JOB)
    assert (len(hook.requests), list(map(bool, errors))) == (1, [status != 200] * 2)


async def test_the_urls_file_is_followed_unless_it_is_broken(notifier_for, write, caplog):
    with http_inbox() as hook:
        write("urls", f"# On call\r\n\r\njson://{hook.address}/old\r\n".encode("utf-8-sig"))
        notifier = notifier_for(urls_file="urls")
        write("urls", "s3cret")
        await deliver(notifier, JOB)
        write("urls", f"json://{hook.address}/new")
        await deliver(notifier, JOB)
    assert [request.path for request in hook.requests] == ["/old", "/new"]
    warning, recovery = [record.message for record in caplog.records if record.name.startswith("forewarn")]
    assert recovery == "The notify URLs were reloaded"
    assert "the current ones stay" in warning
    assert "s3cret" not in warning


@pytest.mark.parametrize(
    ("settings", "line", "cause"),
    [
        ("urls:\n    - json://127.0.0.1\n    - slak://s3cret", 5, "apprise cannot use this URL"),
        ("urls: slack://s3cret", 3, "apprise cannot use this URL"),
        ("urls_file: nowhere", 3, "nowhere: cannot be read"),
        ("urls_file: empty", 3, "holds no URL"),
        ("urls_file: wrong", 3, "wrong:2: apprise cannot use"),
        ("cooldown: 1m", 2, "nowhere to send to"),
        ("urls: json://127.0.0.1\n    group_by: cluster, node", 4, "cannot be a name"),
    ],
)
def test_a_mistake_names_its_line_and_no_secret(write, settings, line, cause):
    write("empty", "# none\n")
    write("wrong", "\ns3cret\n")
    with pytest.raises(InputError) as raised:
        load_channels(load_config(write("c.yml", f"alerter:\n  notify:\n    {settings}")))
    (problem,) = raised.value.problems
    assert (problem.line, cause in problem.cause) == (line, True), problem
    assert "s3cret" not in str(problem)


def test_apprise_does_not_log_a_wrong_url(site):
    site.alerter["notify"] = {"urls": ["slak://s3cret", "slack://s3cret"]}
    done = forewarn("alerter", "--config", site.save(), timeout=60)
    assert (done.returncode, done.stderr.count("apprise cannot use"), "s3cret" in done.stderr) == (2, 2, False)


def test_without_apprise_the_error_says_what_to_install(notifier_for, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InputError, match=r"c.yml:2: .*not installed\n.*\[notify\]"):
        notifier_for(urls="json://127.0.0.1")


def test_kill_9_neither_repeats_nor_loses_a_message(site):
    def rules(*nodes):
        return [{"alert": "Down", "expr": "vector(1)", "labels": {"node": node}} for node in nodes]

    def up():
        return Scrape(fetch(f"{site.alerter_url}/metrics")).by("forewarn_notifier_up", "notifier")

    with mail_inbox() as (mail_url, mails), http_inbox() as broken, http_inbox() as hung:
        broken.status = 500
        hung.open.clear()
        urls = [f"json://{hung.address}?rto=300", f"json://{broken.address}", mail_url]
        site.alerter["notify"], site.rules = {"urls": urls, "group_wait": "0s", "cooldown": "1h"}, rules("a")
        process = site.start("run")
        wait_for(lambda: mails and up() == {"JSON #1": 1, "JSON #2": 0, "E-Mail #3": 1}, "the first mail")

        for nodes in ("ab", "a"):  # b comes and goes within the cooldown.
            site.rules = rules(*nodes)
            site.save()
            process.send(signal.SIGHUP)
            site.wait_for_evaluations(4)
        process.stop(signal.SIGKILL)
        assert "FIRING" not in process.output

        broken.status = 200
        process = site.start("run")
        wait_for(broken.messages, "the retry")
        assert len(mails) == 1
        site.alerter["notify"]["cooldown"] = "0s"
        site.save()
        process.send(signal.SIGHUP)
        wait_for(lambda: len(mails) > 1, "what was held")
        assert process.stop(signal.SIGTERM) == 0
    assert [mail["Subject"] for mail in mails] == [
        "[forewarn] Down: 1 firing",
        "[forewarn] Down: 1 fired and resolved, 1 still firing",
    ]
    assert [message["title"] for message in broken.messages()] == ["[forewarn] Down: 1 firing, 1 fired and resolved"]
    assert "Traceback" not in process.output
