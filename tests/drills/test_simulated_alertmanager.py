"""The simulated Alertmanager sends the notices that a real one sends, at the times that its config gives."""

import time

import pytest

from drills.alertmanager import Alertmanager, load_routing
from tests.support.alertmanager import posted, real_alertmanager
from tests.support.processes import wait_for

CONFIG = """
route:
  receiver: all
  group_by: [alertname]
  group_wait: %s
  group_interval: %s
  repeat_interval: 4h
  routes:
    - {matchers: ['alertname="Quiet"'], receiver: firing-only}
inhibit_rules:
  - {source_matchers: ['node="cause"'], target_matchers: ['node="effect"']}
receivers:
  - {name: all, webhook_configs: [{url: "http://hook.invalid"}]}
  - {name: firing-only, webhook_configs: [{url: "http://hook.invalid", send_resolved: false}]}
"""
LONG = 3 * 3600
# An alert's name, its node, and the seconds until it ends. Then the notices that follow.
STEPS = [
    ("Down", "a", LONG, [("all", ["a"], [])]),
    ("Down", "a", 0.5, []),
    ("Down", "b", LONG, [("all", ["a", "b"], [])]),
    ("Down", "a", 0, [("all", ["b"], ["a"])]),
    ("Down", "b", 0, [("all", [], ["b"])]),
    ("Down", "b", 0, []),
    ("Quiet", "a", LONG, [("firing-only", ["a"], [])]),
    ("Quiet", "a", 0, []),
    ("Power", "cause", LONG, [("all", ["cause"], [])]),
    ("Late", "effect", LONG, []),
    ("Lapsing", "a", 3, [("all", ["a"], []), ("all", [], ["a"])]),
]


def summary(receiver, firing, resolved):
    return receiver, sorted(each["node"] for each in firing), sorted(each["node"] for each in resolved)


def test_it_sends_what_the_real_one_sends(write, tmp_path):
    """The alerts began two hours ago, which neither Alertmanager adds its hour of `group_wait` to."""
    path, expected = write("config.yml", CONFIG % ("1h", "50ms")), []
    simulated, began = Alertmanager(load_routing(path)), time.time() - 7200
    with real_alertmanager(tmp_path, path) as real:
        for index, (name, node, lasts, notices) in enumerate(STEPS):
            labels, now = {"alertname": name, "node": node}, began + 7200 + 5 * index
            simulated.post([posted(labels, began, now + lasts)], now)
            real.post([posted(labels, began, time.time() + lasts)])
            expected.extend(notices)
            wait_for(lambda: len(real.messages) >= len(expected), f"the notice of step {index}")
    simulated.advance(now + 5)
    assert expected == [
        summary(
            m["receiver"], *([a["labels"] for a in m["alerts"] if a["status"] == s] for s in ("firing", "resolved"))
        )
        for m in real.messages
    ]
    assert expected == [summary(n.receiver, *([a.labels for a in part] for part in n[2:])) for n in simulated.notices]


@pytest.mark.parametrize(
    ("alerts", "minutes"),
    [
        pytest.param([(0, 2)], [], id="one that ends within group_wait is never sent"),
        pytest.param([(0, 4)], [3, 18], id="its end waits for group_interval"),
        pytest.param([(0, 600), (2, 600), (4, 600)], [3, 18, 258], id="so does a later one, and then a reminder"),
    ],
)
def test_its_timers(write, alerts, minutes):
    simulated = Alertmanager(load_routing(write("config.yml", CONFIG % ("3m", "15m"))))
    for start, end in alerts:
        simulated.post([posted({"alertname": "Down", "node": f"n{start}"}, 60 * start, 60 * end)], 60 * start)
    simulated.advance(5 * 3600)
    assert [notice.at / 60 for notice in simulated.notices] == minutes
