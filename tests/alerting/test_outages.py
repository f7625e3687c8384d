"""One row for each outage, from the feed, from Slurm's list, or from both in any order."""

import math
import random
import re
from itertools import permutations

import pytest

from forewarn_alerting.store.history import Position
from forewarn_alerting.store.outage_merging import OUTAGES_IN_NODE_STATES
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import FILE_NAME, open_store, read_store
from forewarn_common.slurm.events import Event, NodeState
from tests.release.readings import FIXTURES, unpack


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as opened:
        opened.database.connection.execute("PRAGMA synchronous = OFF")
        yield opened


def seen(store, *changes, node="n1"):
    events = []
    for time, state, reason in changes:
        base, *flags = state.split("+")
        events.append(Event("node_state", time, node=NodeState(node, base, tuple(flags), reason)))
    store.history.add_live("e", "lab", events, Position(0, 0), None)


def listed(store, *rows, node="n1"):
    return store.outages.add(Outage("lab", node, *row) for row in rows)


def spans(store, node="n1"):
    return [(each.start, each.end, each.reason) for each in store.outages.between(node=node)]


def test_the_feed_gives_a_row_for_each_reason_and_none_for_power_saving(store):
    changes = [
        (10, "allocated+drain", "fan"),
        (20, "idle+drain", "fan"),
        (30, "down+drain+not_responding", "fan"),
        (40, "down+drain", "new board"),
        (50, "idle", ""),
        (60, "idle+powered_down", ""),
        (70, "idle+not_responding", ""),
        (80, "idle+maintenance+reserved", ""),
    ]
    for _ in range(2):
        seen(store, *changes, (90, "idle+maintenance+reserved", ""))
        assert [each[2:] for each in store.outages.between()] == [
            (10, 30, "allocated+drain", "fan"),
            (30, 40, "down+drain+not_responding", "fan"),
            (40, 50, "down+drain", "new board"),
            (80, None, "idle+maintenance+reserved", ""),
        ]


STORIES = {
    "polled late": ([(120, "down", "x"), (230, "idle", "")], [(100, 200, "down", "x")], [(100, 200, "x")]),
    "jobs ran on after the drain": (
        [(50, "mixed+drain", "x"), (110, "idle+drain", "x"), (230, "idle", "")],
        [(100, 200, "drain", "x")],
        [(50, 200, "x")],
    ),
    "a new reason": (
        [(120, "down", "x"), (220, "down", "y"), (320, "idle", "")],
        [(100, 200, "down", "x"), (200, 300, "down", "y")],
        [(100, 200, "x"), (200, 300, "y")],
    ),
    "twice while the exporter was away": (
        [(120, "down", "x"), (900, "idle", "")],
        [(100, 200, "down", "x"), (500, 600, "down", "x")],
        [(100, 200, "x"), (500, 600, "x")],
    ),
    "a name hidden in only one": (
        [(120, "down", "ana"), (230, "idle", "")],
        [(100, 200, "down", "*")],
        [(100, 200, "*")],
    ),
    "still down": ([(500, "down+drain", "x")], [(100, None, "drain", "x")], [(100, None, "x")]),
    "an old file": (
        [(120, "down", "x"), (230, "idle", ""), (500, "down", "x")],
        [(100, None, "down", "x")],
        [(100, 230, "x"), (500, None, "x")],
    ),
    "an old file, and a new reason": (
        [(120, "down", "x"), (230, "down", "y")],
        [(100, None, "down", "x")],
        [(100, 230, "x"), (230, None, "y")],
    ),
    "only one knows": (
        [(10, "idle+maintenance", ""), (50, "idle", "")],
        [(100, 101, "down", "x")],
        [(10, 50, ""), (100, 101, "x")],
    ),
}


@pytest.mark.parametrize(("changes", "rows", "expected"), STORIES.values(), ids=STORIES)
def test_both_sources_give_one_row_in_any_order(store, changes, rows, expected):
    for cut in range(len(changes) + 1):
        node = f"n{cut}"
        seen(store, *changes[:cut], node=node)
        listed(store, *rows, node=node)
        seen(store, *changes[cut:], node=node)
        assert spans(store, node) == expected, cut
        seen(store, *changes, node=node)
        assert (listed(store, *rows, node=node), spans(store, node)) == ((0, 0), expected), cut


def test_slurms_end_replaces_the_feeds_and_an_older_file_takes_nothing_back(store):
    steps = [
        lambda node: listed(store, (100, None, "down", "x"), node=node),
        lambda node: seen(store, (900, "idle", ""), node=node),
        lambda node: listed(store, (100, 200, "down", "x"), node=node),
        lambda node: listed(store, (100, 200, "unknown", ""), node=node),
    ]
    for number, order in enumerate(permutations(steps)):
        for step in order:
            step(f"n{number}")
    assert [each[2:] for each in store.outages.between()] == [(100, 200, "down", "x")] * 24


def test_an_open_row_of_an_older_file_ends_with_the_next(store):
    assert listed(store, (100, None, "down", "x")) == (1, 0)
    assert listed(store, (500, None, "down", "y")) == (1, 0)
    assert listed(store, (500, 600, "down", "y")) == (0, 1)
    assert spans(store) == [(100, 500, "x"), (500, 600, "y")]


def test_a_span_shows_what_was_known_at_its_end_and_open_ones_are_never_pruned(store):
    listed(store, (100, 200, "down", "x"), (300, 400, "down", "y"), (500, None, "down", "z"))
    assert [(each.start, each.end) for each in store.outages.between(150, 350)] == [(100, 200), (300, None)]
    assert (store.clusters(), store.jobs.clusters()) == (["lab"], [])
    store.history.prune(1e9)
    assert spans(store) == [(500, None, "z")]


def test_the_migration_makes_of_node_states_what_the_feed_would_have(store):
    rng = random.Random(1)
    states = ["idle", "mixed", "mixed+drain", "idle+drain", "down", "down+maintenance", "idle+maintenance", "idle+fail"]
    for node in ("n1", "n2"):
        seen(store, *[(time, rng.choice(states), rng.choice("aab")) for time in range(300)], node=node)
    migrated = sorted(row[:6] for row in store.database.rows(OUTAGES_IN_NODE_STATES))
    assert migrated == sorted(store.outages.between())
    assert len(migrated) > 100


def test_a_store_of_format_1_has_its_outages_before_and_after_it_is_migrated(tmp_path):
    folder = unpack(FIXTURES / "format-1", tmp_path / "old")
    for opening in (read_store(folder / FILE_NAME), open_store(folder)):
        with opening as store:
            assert store.outages.between() == [Outage("lab", "n13", 1699769418, None, "down+drain", "Lüfter")]
            assert store.outages.between(0, 2e9, "n13") == store.outages.between()
            assert (store.clusters(), store.episodes.between()) == (["lab"], [])


@pytest.mark.parametrize(
    ("state", "reason", "usual", "with_own_pattern"),
    [
        ("down+maintenance", "Not responding", True, True),
        ("idle+drain", "Scheduled maintenance", True, False),
        ("idle+drain", "BIOS\nupdate", False, True),
        ("idle+drain", "needs maintenance", False, False),
        ("idle+powered_down", "", True, True),
        ("idle+drain+power_down", "", True, True),
        ("idle+drain+powered_down", "bad DIMM", False, False),
        ("down+powered_down", "ResumeTimeout reached", False, False),
        ("down+drain+reboot_issued", "Reboot ASAP : reboot issued", True, True),
        ("down+reboot_issued", "GPU lost : reboot issued", False, False),
        ("down", "Reboot ASAP : reboot timed out", False, False),
        ("down", "Node unexpectedly rebooted", False, False),
        ("down", "", False, False),
    ],
)
def test_what_is_planned(state, reason, usual, with_own_pattern):
    outage = Outage("", "n1", 0, None, state, reason)
    assert (outage.is_planned(None), outage.is_planned("BIOS.*")) == (usual, with_own_pattern)


@pytest.mark.parametrize(
    ("read", "searches"),
    [
        (
            lambda store: store.jobs.on_node("lab", "n1", 1, 2),
            [
                "nodes=? AND end>? AND end<?",
                "jobs_by_length",
                "nodes=? AND end=?",
                "many_nodes (cluster=? AND end>? AND end<?",
                "jobs_by_length",
                "many_nodes (cluster=? AND end=?",
            ],
        ),
        (
            lambda store: store.jobs.of_user("lab", "ana", 1, 2),
            ["user=? AND end>? AND end<?", "jobs_by_length", "user=? AND end=?"],
        ),
        (lambda store: store.jobs.ended_as("lab", ["FAILED"], 1, 2), ["end>? AND end<?"]),
        (lambda store: store.outlines.failed("lab", 1, 2), ["COVERING INDEX jobs_failed"]),
        (lambda store: store.outlines.wide_ended_as("lab", ["FAILED"], 1, 2), ["COVERING INDEX jobs_on_many_nodes"]),
        (lambda store: store.jobs.ended_by_nodes("lab", 1, 2), ["jobs_hit"]),
        (lambda store: store.jobs.last_run("lab", 1, victims=True), ["jobs_hit"]),
        (lambda store: store.nodes.killed_jobs("lab", 2), ["jobs_hit"]),
        (lambda store: store.episodes.between(1, 2), ["(ends_at=?", "(ends_at>?"]),
        (lambda store: store.episodes.between(1, 2, "n1"), ["node=? AND ends_at=?", "node=? AND ends_at>?"]),
        (lambda store: store.outages.between(1, 2), ["(end=?", "(end>?"]),
        (lambda store: store.outages.between(1, math.inf, "n1"), ["node=? AND end=?", "node=? AND end>?"]),
    ],
)
def test_a_span_is_read_through_an_index(store, monkeypatch, read, searches):
    plans, rows = [], store.database.rows

    def explain(query, values=()):
        plans.extend(row[-1] for row in rows(f"EXPLAIN QUERY PLAN {query}", values) if re.match("SCAN|SEARCH", row[-1]))
        return iter(())

    monkeypatch.setattr(store.database, "rows", explain)
    list(read(store))
    assert all(search in plan for search, plan in zip(searches, plans, strict=True)), plans
