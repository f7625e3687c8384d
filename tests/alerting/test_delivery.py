import json
import time
from dataclasses import replace
from datetime import datetime

from yarl import URL

from forewarn_alerting.delivery.alertmanager import Alertmanager
from forewarn_alerting.delivery.notification import Notification, to_notifications
from forewarn_alerting.delivery.terminal import Terminal
from forewarn_alerting.rules.state import Alert, Breach
from tests.support.monitoring import alertmanager, http_server, webhook
from tests.support.processes import fetch_json, free_port

LABELS = (("alertname", "Hot"), ("node", "n1"))
FIRING = Notification(LABELS, {"summary": "hot"}, starts_at=1000.0, ends_at=None)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_alerts_are_sent_on_change_and_again_each_minute(http):
    posts, now = [], 1000
    with http_server(lambda path, body: posts.append((now, path, json.loads(body))) or (200, b"")) as url:
        peer = Alertmanager(URL(url) / "prefix", http, clock=lambda: now)
        for now in range(1000, 1200, 30):
            peer.publish([FIRING if now < 1090 else replace(FIRING, ends_at=1090.0)], interval=30)
            await peer.send_due()
    assert {path for _, path, _ in posts} == {"/prefix/api/v2/alerts"}
    assert [(at, seconds(alert["startsAt"]), seconds(alert["endsAt"])) for at, _, (alert,) in posts] == [
        (1000, 1000, 1240),
        (1060, 1000, 1300),
        (1090, 1000, 1090),
        (1150, 1000, 1090),
    ]


async def test_an_alertmanager_that_was_away_gets_everything_in_batches(http, tmp_path):
    port = free_port()
    peer = Alertmanager(URL(f"http://127.0.0.1:{port}"), http)
    many = [Notification((("alertname", "Many"), ("n", str(n))), {}, time.time(), None) for n in range(600)]
    peer.publish(many, interval=30)
    await peer.send_due()
    assert "connection refused" in peer.error
    with webhook() as hook, alertmanager(tmp_path, hook, port) as url:
        await peer.send_due()
        assert not peer.error
        assert len(fetch_json(f"{url}/api/v2/alerts")) == 600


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
