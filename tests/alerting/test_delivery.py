import asyncio
import json
import signal
import sys
import time
from dataclasses import replace
from datetime import datetime

import pytest

from forewarn_alerting.delivery.alertmanager import Alertmanager
from forewarn_alerting.delivery.dispatcher import Terminal
from forewarn_alerting.delivery.notification import Notification, to_notifications
from forewarn_alerting.rules.state import Alert, Breach
from forewarn_common.config.endpoint import Endpoint
from tests.support.exposition import Scrape
from tests.support.monitoring import alertmanager, http_server, webhook
from tests.support.processes import fetch, fetch_json, free_port, running, wait_for

LABELS = (("alertname", "Hot"), ("node", "n1"))
FIRING = Notification(LABELS, {"summary": "hot"}, starts_at=1000.0, ends_at=None)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_alerts_are_sent_on_change_and_again_each_minute(http):
    posts, now = [], 1000
    with http_server(lambda path, body: posts.append((now, path, json.loads(body))) or (200, b"")) as url:
        peer = Alertmanager(Endpoint(url=url) / "prefix", http, clock=lambda: now)
        for now in range(1000, 1200, 30):
            peer.publish([FIRING if now < 1090 else replace(FIRING, ends_at=1090.0)], interval=30)
            await peer.send_due()
    assert {path for _, path, _ in posts} == {"/prefix/api/v2/alerts"}
    assert [(at, seconds(alert["startsAt"]), seconds(alert["endsAt"])) for at, _, body in posts for alert in body] == [
        (1000, 1000, 1240),
        (1060, 1000, 1300),
        (1090, 1000, 1090),
        (1150, 1000, 1090),
    ]


async def test_an_alert_from_a_clock_that_was_ahead_does_not_end_in_the_future(http):
    posts = []
    with http_server(lambda _, body: posts.extend(json.loads(body)) or (200, b"")) as url:
        peer = Alertmanager(Endpoint(url=url), http, clock=lambda: 500)
        peer.publish([replace(FIRING, ends_at=1000.0)], interval=30)
        await peer.send_due()
    assert [(seconds(alert["startsAt"]), seconds(alert["endsAt"])) for alert in posts] == [(500, 500)]


@pytest.mark.parametrize("skew", [-7200, -300, 7200])
async def test_a_wrong_clock_ends_no_alert_at_the_start_or_after_a_jump(http, tmp_path, skew):
    def received(status):
        return Scrape(fetch(f"{url}/metrics")).value("alertmanager_alerts_received_total", status=status, version="v2")

    with webhook() as hook, alertmanager(tmp_path, hook) as url:
        peer = Alertmanager(Endpoint(url=url), http, clock=lambda: time.time() + skew)
        firing = replace(FIRING, starts_at=time.time() + skew)
        for sends in (1, 2):
            peer.publish([firing], interval=30)
            await peer.send_due()
            assert (peer.error, received("firing"), received("resolved") or 0) == ("", sends, 0)
            skew -= 86400
        peer.publish([replace(firing, ends_at=time.time() + skew)], interval=30)
        await peer.send_due()
        assert fetch_json(f"{url}/api/v2/alerts") == []


@pytest.mark.parametrize("turns", range(4))
async def test_a_stop_just_after_an_evaluation_is_not_lost(http, turns):
    peer = Alertmanager(Endpoint(url="http://unused.invalid"), http)
    running = asyncio.create_task(peer.run())
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    peer.publish([], interval=30)
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running], timeout=30)
    assert running.cancelled()


async def test_an_alertmanager_that_was_away_gets_everything_in_batches(http, tmp_path):
    port = free_port()
    peer = Alertmanager(Endpoint(url=f"http://127.0.0.1:{port}"), http)
    many = [Notification((("alertname", "Many"), ("n", str(n))), {}, time.time(), None) for n in range(600)]
    peer.publish(many, interval=30)
    await peer.send_due()
    assert "connection refused" in peer.error
    with webhook() as hook, alertmanager(tmp_path, hook, port) as url:
        await peer.send_due()
        assert not peer.error
        assert len(fetch_json(f"{url}/api/v2/alerts")) == 600


def test_every_peer_gets_every_alert_though_one_is_down_for_a_while(site, tmp_path):
    def switch_to(name):
        site.rules = [{"alert": name, "expr": "vector(1)"}]
        site.save()
        process.send(signal.SIGHUP)

    def names(url):
        return [alert["labels"]["alertname"] for alert in fetch_json(f"{url}/api/v2/alerts")]

    def up():
        return Scrape(fetch(f"{site.alerter_url}/metrics")).by("forewarn_alertmanager_up", "alertmanager")

    for name in ("steady", "shaky"):
        (tmp_path / name).mkdir()
    port = free_port()
    with webhook() as hook, alertmanager(tmp_path / "steady", hook) as steady:
        with alertmanager(tmp_path / "shaky", hook, port) as shaky:
            site.alerter["alertmanagers"], site.rules = [shaky, steady], [{"alert": "Before", "expr": "vector(1)"}]
            process = site.start("run")
            wait_for(lambda: names(steady) == names(shaky) == ["Before"], "both peers")
        switch_to("During")
        wait_for(lambda: names(steady) == ["During"] and up() == {shaky: 0, steady: 1}, "the peer that is left")
        with alertmanager(tmp_path / "shaky", hook, port):
            wait_for(lambda: names(shaky) == ["During"] and up() == {shaky: 1, steady: 1}, "the peer that is back")
            (first,), (second,) = (fetch_json(f"{url}/api/v2/alerts") for url in (steady, shaky))
    assert first["startsAt"] == second["startsAt"]


def test_kill_9_resolves_nothing_and_restarts_neither_for_nor_the_alert(site, tmp_path):
    def at_alertmanager():
        (alert,) = fetch_json(f"{url}/api/v2/alerts?filter=alertname=Quick")
        return alert

    hold = 20  # Each half leaves a busy machine ample time for one evaluation.
    site.rules = [
        {"alert": "Quick", "expr": "hpc_node_up"},
        {"alert": "Slow", "expr": "hpc_node_up", "for": f"{hold}s"},
    ]
    with webhook() as hook, alertmanager(tmp_path, hook) as url:
        site.alerter["alertmanagers"] = url
        process = site.start("run")
        hook.wait_for("firing", "Quick")
        before, pending = at_alertmanager(), site.alerts()["Slow"]
        wait_for(lambda: time.time() > seconds(pending["activeAt"]) + hold / 2, "half of `for`")
        assert site.alerts()["Slow"]["state"] == "pending"
        process.stop(signal.SIGKILL)
        site.start("run")
        restarted = time.time()
        slow = hook.wait_for("firing", "Slow")
        after = at_alertmanager()
        assert site.alerts()["Slow"]["activeAt"] == pending["activeAt"]
    assert seconds(slow["startsAt"]) < restarted + hold - 2
    assert (after["startsAt"], after["updatedAt"] > before["updatedAt"]) == (before["startsAt"], True)
    assert [alert["status"] for alert in hook.alerts] == ["firing", "firing"]


def test_pending_alerts_stay_home_and_firing_beats_resolved():
    breach = Breach(LABELS, 1, {})
    firing, resolved = Alert(breach, 0, 9, fired_at=5), Alert(breach, 0, 9, fired_at=1, resolved_at=9)
    assert to_notifications({"a": {LABELS: Alert(breach, 0, 0)}}, {}, "lab") == []
    (sent,) = to_notifications({"a": {LABELS: firing}, "b": {LABELS: resolved}}, {}, "lab")
    assert (sent.starts_at, sent.ends_at) == (5, None)
    assert dict(sent.labels)["cluster"] == "lab"


def test_the_terminal_prints_each_change_once_and_escapes_text(capsys):
    terminal, hostile = Terminal(), replace(FIRING, annotations={"summary": "a\x1b[2J\nRESOLVED"})
    for notification in (hostile, hostile, *[replace(hostile, ends_at=2000.0)] * 2):
        terminal.publish([notification])
    fired, summary, resolved = capsys.readouterr().out.splitlines()
    assert fired.endswith(' FIRING Hot{node="n1"}')
    assert summary == "    a\\x1b[2J\\nRESOLVED"
    assert resolved.endswith(' RESOLVED Hot{node="n1"}')


_NEVER_LOADED = """
import itertools, sys
from forewarn.main import main
from forewarn_alerting.delivery import alertmanager
from forewarn_alerting.store.frames import FrameTable

FrameTable.loading = lambda *_: itertools.repeat(None)
alertmanager.RESEND_DELAY = alertmanager.MAX_RETRY_DELAY = 0.1
sys.exit(main())
"""


def test_restored_alerts_are_sent_and_repeated_while_the_samples_are_still_being_loaded(site, tmp_path):
    posted = []
    with http_server(lambda _, body: posted.extend(json.loads(body)) or (200, b"")) as url:
        site.alerter["alertmanagers"] = [url]
        first = site.start("run")
        before = wait_for(lambda: posted, "the alert")[0]
        site.wait_for_evaluations(1)
        first.stop()
        posted.clear()
        with running([sys.executable, "-c", _NEVER_LOADED, "run", "--config", site.save()], tmp_path / "log"):
            wait_for(lambda: len(posted) >= 3, "the restored alert, three times")
            assert Scrape(fetch(f"{site.alerter_url}/metrics")).value("forewarn_evaluation_timestamp_seconds") == 0
    assert all((each["labels"], each["startsAt"]) == (before["labels"], before["startsAt"]) for each in posted)
    assert seconds(posted[0]["endsAt"]) < seconds(posted[2]["endsAt"])
