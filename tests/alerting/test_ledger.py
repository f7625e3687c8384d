"""Which messages a receiver gets, and when."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_alerting.delivery.messages import after_failure, after_success, compose, next_due, observe
from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.store.saved_state import Ledger
from forewarn_common.config.settings import NotifyConfig

SETTINGS = NotifyConfig(urls="json://127.0.0.1", group_wait="1m", cooldown="5m")


def alert(node, name="Down", starts_at=0.0, **labels):
    annotations = {"summary": f"{node} is down", "description": "Check its power."}
    return Notification(
        to_labels({"alertname": name, "cluster": "lab", "node": node, **labels}), annotations, starts_at, None
    )


def digests(minutes):
    """Each item names the nodes that fire in one minute."""
    ledger = Ledger()
    for minute, nodes in enumerate(minutes):
        ledger = observe(ledger, map(alert, nodes), SETTINGS, minute * 60)
        while digest := next_due(ledger, SETTINGS, minute * 60):
            yield minute, digest
            ledger = after_success(ledger, digest, minute * 60)


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        pytest.param("a ab ab ab ab ab ab ab", {1: "2 firing"}, id="group_wait gathers"),
        pytest.param("a a ab abc abc abc abc", {1: "1 firing", 6: "2 firing, 1 still firing"}, id="cooldown holds"),
        pytest.param("a a - - - - - - - - - - -", {1: "1 firing", 6: "1 resolved"}, id="resolved is told once"),
        pytest.param("a a - a - a a a a", {1: "1 firing"}, id="a flap within the cooldown is no news"),
        pytest.param("a a ab a a a a", {1: "1 firing", 6: "1 fired and resolved, 1 still firing"}, id="never lost"),
        pytest.param("a a a a a a a a ab ab", {1: "1 firing", 9: "1 firing, 1 still firing"}, id="after the cooldown"),
    ],
)
def test_timeline(minutes, expected):
    sent = digests(nodes.strip("-") for nodes in minutes.split())
    assert {minute: compose(digest).title.partition(": ")[2] for minute, digest in sent} == expected


@given(st.lists(st.sets(st.sampled_from("abc")), min_size=1, max_size=40))
def test_nothing_is_lost_nor_floods_and_the_last_word_is_true(minutes):
    sent = list(digests(minutes + minutes[-1:] * 7))
    last_word = {dict(labels)["node"]: entry.firing for _, digest in sent for labels, entry in digest.news.items()}
    assert last_word == {node: node in minutes[-1] for node in set().union(*minutes)}
    assert all(later - earlier >= 5 for (earlier, _), (later, _) in pairwise(sent))


def test_five_hundred_nodes_are_one_short_message():
    ((_, digest),) = digests([[f"n{n:03}" for n in range(500)]] * 2)
    assert compose(digest) == (
        "[forewarn] lab Down: 500 firing",
        "Firing:\n"
        + "".join(f"- n00{n} is down (node=n00{n})\n" for n in range(5))
        + "- and 495 more\n\nOf the first:\ndescription: Check its power.",
        "warning",
    )


def test_severities():
    alerts = [alert(severity or "unset", severity=severity) for severity in ("Info", "none", "page", "")]
    ledger = observe(Ledger(), alerts, SETTINGS, 0)
    assert {dict(labels)["node"] for labels in ledger.entries} == {"page", "unset"}
    ledger = observe(ledger, alerts, SETTINGS.model_copy(update={"skip_severities": ()}), 0)
    assert {dict(labels)["node"] for labels in ledger.entries} == {"Info", "page", "unset"}
    ledger = observe(after_success(ledger, next_due(ledger, SETTINGS, 60), 60), alerts, SETTINGS, 120)
    assert next_due(ledger, SETTINGS, 1000) is None  # Skipped from now on is not resolved.


def test_retries_slow_down_and_end_after_a_day():
    ledger, attempts, dropped = observe(Ledger(), [alert("a")], SETTINGS, 0), [], 0
    for now in range(0, 2 * 86400, 10):
        if digest := next_due(ledger, SETTINGS, now):
            attempts.append(now)
            ledger, dropped = after_failure(ledger, digest, now)
    assert [b - a for a, b in pairwise(attempts[:10])] == [10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert (attempts[-2] < 86400 <= attempts[-1], dropped) == (True, 1)


def test_a_url_that_failed_for_over_a_day_is_still_told_of_what_fires():
    ledger = observe(Ledger(), [alert("a")], SETTINGS, 0)
    ledger, _ = after_failure(ledger, next_due(ledger, SETTINGS, 86400), 86400)
    ledger = observe(ledger, [alert("a")], SETTINGS, 86410)
    assert list(next_due(ledger, SETTINGS, 87400).news) == [alert("a").labels]


def test_a_message_that_fails_does_not_hold_up_another_group():
    ledger = observe(Ledger(), [alert("a"), alert("a", "Hot")], SETTINGS, 0)
    ledger, _ = after_failure(ledger, next_due(ledger, SETTINGS, 60), 60)
    assert dict(next_due(ledger, SETTINGS, 100).group)["alertname"] == "Hot"


def test_a_change_while_the_message_is_on_its_way_is_told_next():
    ledger = observe(Ledger(), [alert("a")], SETTINGS, 0)
    ledger = after_success(observe(ledger, [], SETTINGS, 61), next_due(ledger, SETTINGS, 60), 62)
    resolved = next_due(ledger, SETTINGS, 400)
    ledger = after_success(observe(ledger, [alert("a", starts_at=401)], SETTINGS, 401), resolved, 402)
    assert compose(resolved).title.endswith(": 1 resolved")
    assert compose(next_due(ledger, SETTINGS, 800)).title.endswith(": 1 firing")


def test_a_clock_that_is_set_back_holds_nothing():
    assert next_due(observe(Ledger(), [alert("a")], SETTINGS, 86400), SETTINGS, 100)
