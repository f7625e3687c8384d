import asyncio
import sys

import pytest

from forewarn_alerting.rules.inputs import collector_of
from forewarn_alerting.series.source import QueryError
from forewarn_exporter.collectors.registry import BUILT_IN
from tests.support.alerting import Bench, rule_file
from tests.test_docs import declared_in

HOT = {"alert": "Hot", "expr": "hpc_node_load1 > 5"}
DRAINED = {"alert": "Drained", "expr": "hpc_slurm_node_flag"}


def cluster(load=None, node_up=1, slurm_up=1, drained=False):
    values = {
        'forewarn_exporter_info{cluster="c"}': 1,
        'hpc_node_up{cluster="c",node="n1"}': node_up,
        'hpc_node_up{cluster="c",node="other"}': 0,
        'hpc_slurm_up{cluster="c"}': slurm_up,
        'hpc_node_load1{cluster="c",node="n1"}': load,
        'hpc_slurm_node_flag{cluster="c",node="n1",flag="drain"}': 1 if drained else None,
    }
    return "".join(f"{series} {value}\n" for series, value in values.items() if value is not None)


@pytest.fixture
def bench(write):
    return lambda *rules, **group: Bench(write("r.yml", rule_file(*rules, **group)))


@pytest.mark.parametrize(
    ("rule", "afterwards", "expected"),
    [
        pytest.param(HOT, cluster(load=1), "F...", id="recovers"),
        pytest.param(HOT, cluster(), "F...", id="the series ends while its node answers"),
        pytest.param(HOT, cluster(load=1, slurm_up=0), "F...", id="Slurm says nothing of a node's load"),
        pytest.param(HOT, cluster(node_up=0), "FFFF", id="the node is down"),
        pytest.param(HOT, cluster(node_up=None), "F...", id="the node has left the config"),
        pytest.param(HOT, None, "FFFF", id="the exporter is down"),
        pytest.param(HOT | {"expr": "max by (node) (hpc_node_load1) > 5"}, cluster(node_up=0), "FFFF", id="by node"),
        pytest.param(HOT | {"expr": "max(hpc_node_load1) > 5"}, None, "FFFF", id="no labels, exporter down"),
        pytest.param(HOT | {"expr": "max(hpc_node_load1) > 5"}, cluster(load=1), "F...", id="no labels, recovers"),
        pytest.param(HOT | {"expr": "max_over_time(hpc_node_load1[2m]) > 5"}, None, "FFFF", id="a range lingers"),
        pytest.param(DRAINED, cluster(slurm_up=0), "FFFF", id="Slurm is down"),
        pytest.param(DRAINED, cluster(node_up=0), "F...", id="a resumed node need not answer SSH"),
    ],
)
async def test_silence_is_not_recovery(bench, rule, afterwards, expected):
    assert await bench(rule).states([cluster(load=9, drained=True), *[afterwards] * 3]) == expected


def failing(collector, node=""):
    return f'forewarn_collector_up{{cluster="c",collector="{collector}",node="{node}"}} 0\n'


@pytest.mark.parametrize(
    ("expr", "afterwards", "expected"),
    [
        pytest.param("hpc_node_load1", failing("load", "n1"), "FFFF", id="its own collector"),
        pytest.param("max by (node) (hpc_node_load1)", failing("load", "n1"), "FFFF", id="by node"),
        pytest.param("hpc_node_load1", failing("gpus", "n1"), "F...", id="another collector"),
        pytest.param("hpc_node_load1", failing("load", "other"), "F...", id="another node"),
        pytest.param("hpc_slurm_licenses", failing("slurm_licenses"), "FFFF", id="one of Slurm's"),
    ],
)
async def test_a_failing_collector_holds_the_alerts_on_its_metrics(bench, expr, afterwards, expected):
    before = cluster(load=9) + 'hpc_slurm_licenses{cluster="c"} 1\n'
    assert await bench({"alert": "A", "expr": expr}).states([before, *[cluster() + afterwards] * 3]) == expected


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.name)
def test_each_metric_is_known_by_its_collector(kind):
    told_by_slurm_up = ("slurm_nodes", "slurm_queue", "vpenso")
    for metric in declared_in(sys.modules[kind.__module__]):
        assert collector_of(metric.name) in (kind.name, *[None] * (kind.name in told_by_slurm_up)), metric.name


async def test_while_the_data_may_mislead_only_firing_alerts_are_held(bench):
    running = bench(HOT, HOT | {"alert": "Patient", "for": "1h"})
    await running.tick(cluster(load=9))
    running.engine.holds_firing = True
    assert [alert.state for alert in await running.tick(cluster(load=1))] == ["firing"]
    running.engine.holds_firing = False
    assert await running.states([cluster(load=1)] * 2) == "F."


async def test_a_rule_about_an_up_resolves_while_that_is_still_0(bench):
    rule = {"alert": "Away", "expr": 'hpc_node_up{node="n1"} == 0 unless on (node) hpc_slurm_node_flag'}
    assert (
        await bench(rule).states([cluster(node_up=0), None, cluster(node_up=0), cluster(node_up=0, drained=True)])
        == "FFF."
    )


async def test_a_source_that_fails_holds_alerts_and_raises_its_own(bench, monkeypatch):
    running, own = bench(HOT), {}
    (before,) = await running.tick(cluster(load=9))

    async def refuse(*_):
        raise QueryError("connection refused")

    monkeypatch.setattr(running.source, "instant", refuse)
    for _ in range(11):
        (held,) = await running.tick(cluster(load=1))
        own = running.engine.check_rules(own, "c", 60, running.now)
    assert (held.state, held.fired_at) == ("firing", before.fired_at)
    ((labels, alert),) = own.items()
    assert dict(labels) == {"alertname": "ForewarnRulesFailing", "cluster": "c", "severity": "critical"}
    assert alert.state == "firing"
    assert "Hot: connection refused" in alert.breach.annotations["description"]


async def test_labels_come_from_the_series_the_group_and_the_rule(bench):
    rule = HOT | {"labels": {"team": "rule", "host": "{{ $labels.node }}", "job": "", "pager": "no"}}
    rule["annotations"] = {"summary": "{{ $labels.__name__ }} is {{ $value }}{{ $labels.team }}"}
    (alert,) = await bench(rule, labels={"team": "group", "site": "010"}).tick(cluster(load=9))
    assert dict(alert.breach.labels) == {
        "alertname": "Hot",
        "cluster": "c",
        "node": "n1",
        "instance": "exporter",
        "team": "rule",
        "host": "n1",
        "pager": "no",
        "site": "010",
    }
    assert alert.breach.annotations == {"summary": "hpc_node_load1 is 9"}


@pytest.mark.parametrize(
    ("rule", "group", "error"),
    [
        ({"expr": "hpc_node_up", "labels": {"node": "x"}}, {}, "same labels"),
        ({"expr": "hpc_node_up"}, {"limit": 1}, "2 series exceed the group's limit of 1"),
        ({"expr": "hpc_slurm_up * on () hpc_node_up"}, {}, "many-to-many"),
    ],
)
async def test_a_failing_rule_costs_only_itself(bench, rule, group, error):
    running = bench({"alert": "Broken", **rule}, HOT, **group)
    (alert,) = await running.tick(cluster(load=9))
    assert ("alertname", "Hot") in alert.breach.labels
    ((name, message),) = running.engine.failures()
    assert name == "Broken"
    assert error in message


async def test_a_recorded_series_feeds_alerts_and_goes_stale(bench):
    recording = {"record": "node:load:double", "expr": "hpc_node_load1 * 2"}
    running = bench(recording, {"alert": "Hot", "expr": "node:load:double > 10"})
    assert await running.states([cluster(load=5), cluster(load=6), cluster()]) == ".F."


async def test_a_group_keeps_its_own_interval_and_offset(bench):
    scrapes = [cluster(load=1), *[cluster(load=9)] * 4]
    assert await bench(HOT, interval="3m").states(scrapes) == "...FF"
    assert await bench(HOT, query_offset="1m").states(scrapes) == "..FFF"


async def test_the_alerts_of_a_removed_rule_resolve(bench):
    old, new = bench(HOT), bench(DRAINED)
    await old.tick(cluster(load=9))
    new.engine.alerts = old.engine.alerts
    await new.tick(cluster(load=9))
    assert [alert.state for part in new.engine.alerts.values() for alert in part.values()] == ["resolved"]


async def test_a_rule_reads_the_alerts_of_another(bench):
    running = bench(HOT, {"alert": "Many", "expr": 'count(ALERTS{alertname="Hot",alertstate="firing"})'})
    assert [len(await running.tick(cluster(load=load))) for load in (1, 9, 1)] == [0, 2, 0]


def asking(*queries):
    annotations = {f"q{n}": f"{{{{ {query} | query | first | value }}}}" for n, query in enumerate(queries)}
    return {"alert": "A", "expr": "hpc_node_up", "annotations": annotations}


OWN_UP = 'printf "hpc_node_up{node=%q}" $labels.node'


async def test_a_template_query_is_asked_once_and_its_failure_costs_only_its_field(bench, monkeypatch):
    running, asked = bench(asking(OWN_UP, '"1 + 1"', '"1 +"', '"hpc_slurm_up * on () hpc_node_up"')), []
    instant = running.source.instant
    monkeypatch.setattr(running.source, "instant", lambda expr, at: asked.append(expr) or instant(expr, at))
    first, second = [list(alert.breach.annotations.values()) for alert in await running.tick(cluster())]
    assert (first[:2], second[:2], asked.count("1 + 1")) == (["1", "2"], ["0", "2"], 1)
    assert "is not valid PromQL" in first[2]
    assert "many-to-many" in first[3]
    assert running.engine.failures() == []
    assert (await running.tick(cluster(node_up=5)))[0].breach.annotations["q0"] == "5"


async def test_template_queries_are_bounded_in_number(bench, monkeypatch):
    monkeypatch.setattr("forewarn_alerting.rules.breaches.MAX_TEMPLATE_QUERIES", 1)
    first, second = await bench(asking(OWN_UP)).tick(cluster())
    assert first.breach.annotations == {"q0": "1"}
    assert "more than 1 different queries" in second.breach.annotations["q0"]


async def test_a_template_query_that_hangs_does_not_hold_up_the_alert(bench, monkeypatch):
    running = bench(asking(OWN_UP))
    instant = running.source.instant
    monkeypatch.setattr("forewarn_alerting.rules.breaches.MAX_TEMPLATE_SECONDS", 0.01)
    monkeypatch.setattr(
        running.source, "instant", lambda e, at: asyncio.Future() if "node_up{" in e else instant(e, at)
    )
    assert ["take more than" in alert.breach.annotations["q0"] for alert in await running.tick(cluster())] == [True] * 2


async def test_a_suspended_machine_s_night_does_not_count_towards_for(bench):
    running = bench({"alert": "Hot", "expr": "heat > 0", "for": "3m"})
    assert await running.states(["heat 1"]) == "p"
    running.now += 8 * 3600
    assert await running.states(["heat 1"] * 3) == "ppF"


async def test_a_pending_alert_ends_after_a_pause_and_does_not_delay_the_next(bench):
    running = bench({"alert": "Hot", "expr": "heat > 0", "for": "3m"})
    assert await running.states(["heat 1"]) == "p"
    running.now += 3600
    assert await running.states(["heat 0"] * 3 + ["heat 1"] * 4) == "p..pppF"


async def test_a_label_that_was_not_utf_8_can_be_quoted_into_a_query(bench):
    quoted = asking(OWN_UP) | {"labels": {"quoted": '{{ printf "%q" $labels.node }}'}}
    (alert,) = await bench(quoted).tick('hpc_node_up{node="caf\ufffd"} 7\n')
    assert (alert.breach.annotations["q0"], dict(alert.breach.labels)["quoted"]) == ("7", r'"caf\ufffd"')
