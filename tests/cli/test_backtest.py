"""`forewarn backtest`, on synthetic series."""

import json
import re
import time

import pytest

from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store.store import open_store
from tests.support.alerting import rule_file
from tests.support.monitoring import prometheus
from tests.support.processes import forewarn, free_port

HIGH = {"alert": "High", "expr": "used > 5"}
FULL = {"alert": "Full", "expr": "used", "forecast": {"reaches": 100, "within": "1h"}}


def long_form(*series):
    """Each series is a metric, a node, and values by time."""
    rows = [f"{metric},{node},{at},{value}" for metric, node, samples in series for at, value in samples.items()]
    return "\n".join(["metric,node,timestamp,value", *rows])


@pytest.fixture
def backtest(write):
    def backtest(rules, text, *more):
        return forewarn("backtest", write("r.yml", rule_file(*rules)), "--series", write("s.csv", text), *more)

    return backtest


def episodes(done):
    assert done.returncode == 0, done.stderr
    rows = map(json.loads, done.stdout.splitlines())
    return [(row["alert"], row["labels"].get("node"), row["starts_at"], row["ends_at"]) for row in rows]


def test_a_row_has_the_alert_its_labels_and_its_times(backtest):
    rule = HIGH | {"labels": {"severity": "info"}}
    done = backtest([rule], long_form(("used", "a", {10: 9, 20: 1})), "--output", "jsonl")
    labels = {"node": "a", "severity": "info"}
    assert json.loads(done.stdout) == {"alert": "High", "labels": labels, "starts_at": 10, "ends_at": 20}


@pytest.mark.parametrize("expr", ["used > 5", "max by (node) (used) > 5", "used > 5 unless on () other"])
def test_each_series_is_judged_at_its_own_times_however_far_apart(backtest, expr):
    text = long_form(
        ("used", "a", {0: 9, 100_000: 9, 900_000: 1}),
        ("used", "b", dict.fromkeys(range(7, 9007, 1000), 1) | {500_000: 9, 500_100: 9}),
    )
    rules = [{"alert": "High", "expr": expr, "for": "1m", "keep_firing_for": "0s"}]
    assert episodes(backtest(rules, text, "--output", "jsonl")) == [
        ("High", "a", 100_000, 900_000),
        ("High", "b", 500_100, None),
    ]


def test_series_are_combined_across_their_times(backtest):
    text = long_form(("used", "a", {0: 3, 9000: 3, 20_000: 0}), ("used", "b", {5000: 4, 30_000: 4}))
    rules = [{"record": "total", "expr": "sum(used)"}, {"alert": "High", "expr": "total > 5"}]
    assert episodes(backtest(rules, text, "--output", "jsonl")) == [("High", None, 5000, 20_000)]


def test_selectors_with_no_name_subqueries_and_new_labels_are_replayed(backtest):
    text = long_form(("used", "a", {0: 1, 600: 9, 1200: 1, 1800: 1}), ("used", "b", dict.fromkeys((0, 600, 1200), 2)))
    expressions = {
        "AnyName": '{__name__=~"us.d"} > 5',
        "Lately": "max_over_time(used[5m:]) > 5",
        "Renamed": 'label_replace(used > 5, "node", "x-$1", "node", "(.*)")',
        "Share": "used / scalar(sum(used)) > 0.8",
        "Top": "topk(1, used) and used > 5",
    }
    rules = [{"alert": name, "expr": expr} for name, expr in expressions.items()]
    assert sorted(episodes(backtest(rules, text, "--output", "jsonl"))) == [
        ("AnyName", "a", 600, 1200),
        ("Lately", "a", 600, 1800),
        ("Renamed", "x-a", 600, 1200),
        ("Share", "a", 600, 1200),
        ("Share", "a", 1800, None),
        ("Top", "a", 600, 1200),
    ]


def test_a_quantile_is_taken_over_all_buckets(backtest):
    rows = [f"wait_bucket,{le},{at},{n}" for le, n in ((1, 0), (9, 10), ("+Inf", 10)) for at in (0, 60)]
    rule = {"alert": "Slow", "expr": "histogram_quantile(0.5, wait_bucket) == 5"}
    done = backtest([rule], "\n".join(["metric,le,timestamp,value", *rows]), "--output", "jsonl")
    assert episodes(done) == [("Slow", None, 0, None)]


RAMPS = long_form(
    ("used", "fills", {60 * minute: minute / 3 for minute in range(500)}),
    ("used", "stops", {60 * minute: min(minute / 3, 95) for minute in range(500)}),
    ("used", "jumps $x^$", {60 * minute: 10 + 90 * (minute > 400) for minute in range(500)}),
    ("used", "ends", {60 * minute: minute / 5.5 for minute in range(500)}),
)


def test_the_table_says_how_early_and_how_often_wrongly(backtest):
    done = backtest([FULL, HIGH | {"expr": "used > 99"}, {"alert": "Other", "expr": "other"}], RAMPS)
    header, full, high, note = done.stdout.splitlines()
    said = dict(zip(header.split(), re.split(r"  +", full), strict=True))
    assert said.pop("MEDIAN_LEAD") in ("59 minutes", "1 hour")
    del said["TIME_FIRING"]
    numbers = {"FIRED": "4", "SERIES": "4", "CROSSINGS": "2", "WARNED": "1", "FALSE": "1", "UNDECIDED": "1"}
    assert said == {"RULE": "Full", **numbers}
    assert re.split(r"  +", high) == ["High", "2", "2", "5 hours"]
    assert note == "Not evaluated, because their metrics are missing: 1 rule"


def test_the_plot_has_each_series_that_alerted_with_its_limit_and_episodes(backtest, tmp_path):
    done = backtest([FULL, HIGH | {"expr": "(used > 99) unless other"}], RAMPS, "--plot", tmp_path / "p.svg")
    assert (done.returncode, done.stderr) == (0, "")
    drawn = (tmp_path / "p.svg").read_text()
    assert "6 of 6 series" in drawn
    assert 'High{node="jumps $x^$"}' in drawn
    assert drawn.count("stroke-dasharray") == 6
    assert (drawn.count("fill: #e69f00"), drawn.count("fill: #cc3311")) == (5 + 1, 1 + 1), "episodes, and the key"


@pytest.mark.parametrize(
    ("rule", "more", "status", "message"),
    [
        (HIGH | {"expr": "usde > 5"}, (), 2, "did you mean `used`?"),
        (HIGH | {"expr": "limitk(1, used)"}, (), 2, "r.yml:5: expr: `limitk` is outside"),
        (HIGH | {"expr": "used / on () used"}, (), 1, "High could not always be evaluated: many-to-many"),
        (FULL | {"forecast": None}, (), 2, "`forecast` is empty"),
        (HIGH, ("--plot", "p.html"), 2, "must end in one of .png"),
        (HIGH, ("--plot", "/no/such/p.png"), 2, "p.png: cannot be written"),
        (HIGH, ("--since", "7"), 2, "`7` has no unit"),
        (HIGH, ("--step", "1m"), 2, "--step: goes only with --since"),
    ],
)
def test_what_goes_wrong_is_said(backtest, rule, more, status, message):
    done = backtest([rule], long_form(("used", "a", {0: 1}), ("used", "b", {0: 1})), *more)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_largest_floats_do_not_break_the_plot(backtest, tmp_path):
    done = backtest([FULL], long_form(("used", "a", {0: 1.7e308, 60: -1.7e308, 120: 1})), "--plot", tmp_path / "p.svg")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_backslash_between_backticks_is_no_escape(backtest):
    text = long_form(("used", "n.1", {0: 9}), ("used", "nx1", {0: 9}))
    rule = HIGH | {"expr": r'used{node=~`n\.\d`, node!="`"} > 5  # a ` in a comment'}
    assert episodes(backtest([rule], text, "--output", "jsonl")) == [("High", "n.1", 0, None)]


@pytest.mark.parametrize(
    ("expr", "nodes"),
    [
        (r'used{node=~"\\w"}', ["e"]),
        ('used{node=~"(?i)É"}', ["é"]),
        ("count by (__name__) (used + on (__name__, node) used or used + 0) and on (__name__) vector(1)", [None]),
    ],
)
def test_letters_and_names_are_matched_as_in_prometheus(backtest, expr, nodes):
    text = long_form(("used", "e", {0: 9}), ("used", "é", {0: 9}))
    assert [row[1] for row in episodes(backtest([HIGH | {"expr": expr}], text, "--output", "jsonl"))] == nodes


def test_with_no_store_there_is_no_past(write):
    done = forewarn("backtest", "--config", write("c.yml", {"alerter": {"data_dir": "none"}}), "--since", "1d")
    assert done.returncode == 2
    assert "or use --series" in done.stderr


def test_the_past_of_a_real_prometheus(write, tmp_path):
    start = int(time.time()) - 600 * 60
    past = "".join(
        f'used{{node="a"}} {minute / 5 if minute < 520 else 0} {start + 60 * minute}\n' for minute in range(600)
    )
    write("r.yml", rule_file(FULL, HIGH | {"expr": "used > 90", "for": "10m"}, {"record": "a:b", "expr": "used"}))
    with prometheus(tmp_path, backfill=past) as url:
        config = write("c.yml", {"alerter": {"prometheus": url, "rules": ["r.yml"]}})
        done = forewarn("backtest", "--config", config, "--since", "3h", "--output", "jsonl")
    minutes = {name: [(at - start) / 60 for at in times] for name, _, *times in episodes(done)}
    assert "Skipping 1 recording rule" in done.stderr
    # The forecast fires 20 minutes into the replay, from what it has fetched of the time before.
    assert minutes == {"Full": pytest.approx([440, 520], abs=2), "High": pytest.approx([461, 520], abs=1)}


def test_a_prometheus_that_is_away_is_not_a_quiet_week(write):
    config = write("c.yml", {"alerter": {"prometheus": f"http://127.0.0.1:{free_port()}"}})
    done = forewarn("backtest", "--config", config, "--since", "7d")
    assert (done.returncode, done.stdout) == (2, "")
    assert "c.yml:2: " in done.stderr


def test_the_past_of_a_running_alerter(site, tmp_path):
    site.start("run")
    site.wait_for_evaluations(3)
    done = forewarn("backtest", "--config", tmp_path / "c.yml", "--since", "5m", "--output", "jsonl")
    assert [(name, end) for name, _, _, end in episodes(done)] == [("Loaded", None)]
    assert "keeps only what the running rules look back on" in done.stderr


def test_a_metric_that_the_store_has_forgotten_was_not_absent(write, tmp_path):
    now, storage = time.time(), Storage()
    for age in range(3600, 0, -60):
        for metric in ("long", "short")[: 1 + (age <= 300)]:
            storage.append(metric, "exporter", now - age, {(("__name__", metric),): 1.0})
    with open_store(tmp_path / "data") as store:
        store.save({}, storage)
    rules = write("r.yml", rule_file({"alert": "Gone", "expr": "absent(short)"}, {"alert": "There", "expr": "long"}))
    config = write("c.yml", {"alerter": {"data_dir": "data"}})
    done = forewarn("backtest", rules, "--config", config, "--since", "1h", "--output", "jsonl")
    assert [json.loads(line)["alert"] for line in done.stdout.splitlines()] == ["There"], done.stderr
