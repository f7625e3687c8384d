"""A drill fails in each way that it should."""

import subprocess
import sys

import pytest

from drills.alertmanager import Alertmanager, load_routing
from drills.drill import load_drill
from drills.verdict import Record, faults
from tests.support.alertmanager import posted
from tests.support.processes import REPOSITORY

DRILL = "title: A drill\ncluster: {partitions: {batch: n1}}\nlasts: %s\ntold: [%s]\n"
PAGE = "{to: pager, alert: Fire, by: 10m%s}"
BEATING = (0, 60)


def record_of(spans, heartbeat):
    """Give an hour in which one critical alert fires over these spans of minutes."""
    alertmanager, record = Alertmanager(load_routing()), Record()
    alerts = [({"alertname": "Fire", "severity": "critical", "node": "n1"}, span) for span in spans]
    for minute in range(61):
        for labels, (start, end) in [*alerts, ({"alertname": "Watchdog"}, heartbeat)]:
            if start == minute:
                alert = posted(labels, 60 * start, 60 * end + 1) | {"annotations": {"summary": "n1 is on fire"}}
                alertmanager.post([alert], 60 * minute)
        alertmanager.advance(60 * minute)
        record.note(60 * minute, alertmanager)
    return record


@pytest.mark.parametrize(
    ("told", "spans", "heartbeat", "expected"),
    [
        ("", [], BEATING, []),
        (PAGE % ", says: on fire, labels: {node: n1}", [(5, 60)], BEATING, []),
        (PAGE % ", resolves: {after: 20m, by: 25m}", [(5, 22)], BEATING, []),
        ("", [], (0, 30), ["the heartbeat stopped"]),
        ("", [(5, 60)], BEATING, ["nobody should hear"]),
        (PAGE % "", [], BEATING, ["heard of 0"]),
        (PAGE % ", count: 2", [(5, 60)], BEATING, ["heard of 1"]),
        (PAGE % ", labels: {node: n2}", [(5, 60)], BEATING, ["heard of 0", "nobody should hear"]),
        (PAGE.replace("pager", "tickets") % "", [(5, 60)], BEATING, ["heard of 0", "nobody should hear"]),
        (PAGE % "", [(11, 60)], BEATING, ["it is due"]),
        (PAGE % ", after: 8m", [(2, 60)], BEATING, ["it is due"]),
        (PAGE % ", says: 1 is on fire", [(5, 60)], BEATING, ["does not say"]),
        (PAGE % "", [(5, 20), (40, 60)], BEATING, ["should stay firing", "nobody should hear"]),
        (PAGE % ", resolves: {after: 20m, by: 25m}", [(5, 15)], BEATING, ["should resolve"]),
        (PAGE % ", resolves: {by: 25m}", [(5, 60)], BEATING, ["should resolve"]),
    ],
)
def test_faults(write, told, spans, heartbeat, expected):
    found = faults(load_drill(write("drill.yml", DRILL % ("1h", told))), record_of(spans, heartbeat))
    assert len(found) == len(expected), found
    assert all(words in fault for words, fault in zip(expected, found, strict=True)), found


def scoreboard(*arguments):
    return subprocess.run([sys.executable, "-m", "drills", *arguments], cwd=REPOSITORY, capture_output=True, text=True)


def test_the_scoreboard_shows_a_failure(write):
    done = scoreboard(write("good.yml", DRILL % ("2m", "")), write("bad.yml", DRILL % ("2m", PAGE % "")))
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.endswith("! pager heard of 0 Fire, not of 1\n1 of 2 drills pass\n")


def test_a_misspelt_drill_is_refused_with_its_line(write):
    done = scoreboard(write("drill.yml", DRILL % ("2m", "") + "timeline:\n  - {what: nodes loose power}\n"))
    assert done.returncode == 2
    assert "drill.yml:6: " in done.stderr
    assert "nodes lose power" in done.stderr
