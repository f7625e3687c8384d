"""The user and account on alerts about a job. The series are synthetic."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import yaml

from forewarn.main import main
from forewarn_alerting.delivery.notification import to_notifications
from forewarn_alerting.offline.plain_rules import MAX_QUERY_BYTES, to_prometheus
from forewarn_alerting.rules.inputs import JOB_INFO
from forewarn_alerting.rules.model import Model, Score
from forewarn_alerting.rules.rule import alert_rules
from forewarn_alerting.series.labels import NAME, format_labels, to_labels
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.config.settings import Config
from tests.release.readings import FIXTURES, unpack
from tests.support.alerting import Bench, rule_file
from tests.support.exposition import Scrape
from tests.support.monitoring import promtool
from tests.support.processes import REPOSITORY
from tests.support.versions import params

NAMED = {"summary": '{{ template "forewarn.job" $labels }}'}
BUSY = {"alert": "A", "expr": "max by (job_id) (procs) > 80", "for": "2m", "annotations": NAMED}
INFO = 'hpc_job_info{job_id="7",user="ana",account="lab",partition="batch"}'
PROCS = 'procs{job_id="7"}'
BARE, OWNED = {"job_id": "7"}, {"job_id": "7", "user": "ana", "account": "lab"}
TEXT = "Job 7 of ana (account lab)"


def own_labels(alert):
    return {name: value for name, value in alert.breach.labels if name not in ("alertname", "severity")}


def only_alert(bench):
    (alert,) = (alert for part in bench.engine.alerts.values() for alert in part.values())
    return alert


@pytest.mark.parametrize(
    ("listed", "labels", "text"),
    [  # One character a minute, for whether Slurm lists the job.
        pytest.param("1111", OWNED, TEXT, id="known all along"),
        pytest.param("....", BARE, "Job 7", id="never known"),
        pytest.param(".111", OWNED, TEXT, id="known while pending"),
        pytest.param("...11", BARE, TEXT, id="known only once it fires"),
        pytest.param("1" + "." * 30 + "1", OWNED, TEXT, id="lost for a while"),
        pytest.param("1" + "." * 30, OWNED, TEXT, id="lost for good"),
    ],
)
async def test_an_alert_fires_once_and_on_time_whenever_its_owner_is_known(write, listed, labels, text):
    bench = Bench(write("r.yml", rule_file(BUSY)))
    began = bench.now + 60
    for minute in listed:
        await bench.tick(f"{PROCS} 90\n" + (f"{INFO} 1" if minute == "1" else ""))
        assert only_alert(bench).active_at == began
    alert = only_alert(bench)
    assert (alert.state, alert.fired_at) == ("firing", began + 120)
    assert (own_labels(alert), alert.breach.annotations["summary"]) == (labels, text)


async def test_a_lookup_that_fails_costs_only_the_labels(write):
    bench = Bench(write("r.yml", rule_file(BUSY)))
    answer = bench.source.instant

    async def refusing(expr, at):
        if JOB_INFO in expr:
            raise QueryError("too many samples")
        return await answer(expr, at)

    bench.source.instant = refusing
    assert await bench.states([f"{PROCS} 90\n{INFO} 1"] * 3) == "ppF"
    assert (own_labels(only_alert(bench)), bench.engine.failures()) == (BARE, [])


async def test_an_id_that_two_clusters_have_names_nobody(write):
    bench = Bench(write("r.yml", rule_file(BUSY)))
    listed = (f'{JOB_INFO}{{cluster="{name}",job_id="7",user="of-{name}"}} 1' for name in "ab")
    await bench.tick("\n".join([f"{PROCS} 90", *listed]))
    assert own_labels(only_alert(bench)) == BARE


async def test_a_rule_that_does_not_ask_for_the_owner_stays_as_in_prometheus(write):
    bench = Bench(write("r.yml", rule_file(BUSY | {"annotations": {}})))
    await bench.tick(f"{PROCS} 90\n{INFO} 1")
    assert own_labels(only_alert(bench)) == BARE


def test_every_bundled_rule_about_a_job_names_its_owner_and_fits_a_query_when_exported():
    groups = load_groups(Config())
    about_jobs = {rule.name for rule in alert_rules(groups) if rule.condition.may_have_label("job_id")}
    assert {rule.name for rule in alert_rules(groups) if rule.names_owner} == {
        name for name in about_jobs if name.startswith(("Job", "Crypto"))
    }
    exported = [rule for group in yaml.safe_load(to_prometheus(groups, 30))["groups"] for rule in group["rules"]]
    assert [rule["alert"] for rule in exported if len(rule["expr"].encode()) > MAX_QUERY_BYTES] == []


async def test_a_suspicion_that_turns_critical_replaces_the_one_that_lacked_the_owner(write):
    score = 0.75

    async def scores(source, now):
        return [Score(to_labels(BARE), score)]

    severity = "{{ if gt $score 0.8 }}critical{{ else }}warning{{ end }}"
    rule = {"alert": "A", "model": {"name": "mining", "above": 0.7}, "labels": {"severity": severity}}
    rule |= {"annotations": NAMED, "keep_firing_for": "15m"}
    bench = Bench(write("r.yml", rule_file(rule)), resolve_model=lambda name: Model(scores, name))
    await bench.tick("")
    score = 0.9
    (alert,) = await bench.tick(f"{INFO} 1")
    assert dict(alert.breach.labels) == OWNED | {"alertname": "A", "severity": "critical"}


async def test_what_fired_before_the_upgrade_goes_on_and_its_text_gains_the_owner(tmp_path):
    bench, folder = Bench(REPOSITORY / "rules/jobs.yml"), unpack(FIXTURES / "format-1", tmp_path / "old")
    labels = {"alertname": "JobForkStorm", "job_id": "7", "node": "n1", "severity": "info"}
    state = {"active_at": bench.now - 600, "seen_at": bench.now, "fired_at": bench.now - 480, "blind_for": 0.0}
    state |= dict.fromkeys(("clear_at", "resolved_at", "held_at")) | {"value": 9000, "annotations": {}, "witnesses": []}
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection, connection:
        connection.execute("DELETE FROM alerts")
        row = '["JobForkStorm", {"severity": "info"}] 1', json.dumps(labels), json.dumps(state)
        connection.execute("INSERT INTO alerts VALUES (?, ?, ?)", row)
    with open_store(folder) as store:
        bench.engine.alerts = store.restore_alerts()
    (before,) = to_notifications(bench.engine.alerts, {}, "")

    async def sent(processes):
        await bench.tick(f'hpc_job_processes{{job_id="7",node="n1"}} {processes}\n{INFO} 1')
        return to_notifications(bench.engine.alerts, {}, "")

    for _ in range(4):
        (after,) = await sent(9000)
        assert replace(after, annotations={}) == before
        assert after.annotations["summary"] == f"{TEXT} has 9000 processes on n1"
    _, _, _, last = [await sent(processes) for processes in (5, 9000, 9000, 9000)]
    assert [dict(each.labels) for each in last if each.ends_at is None] == [labels | OWNED]


def test_a_backtest_names_the_owner_from_one_sample(write, capsys):
    rows = [f"{1_700_000_000 + 60 * minute},7,,,90," for minute in range(60)] + ["1700000600,7,ana,lab,,1"]
    series = write("s.csv", "\n".join([f"timestamp,job_id,user,account,procs,{JOB_INFO}", *rows]))
    assert main(["backtest", str(write("r.yml", rule_file(BUSY))), "--series", str(series), "--output", "jsonl"]) == 0
    (episode,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (episode["labels"], episode["ends_at"]) == (OWNED, None)


@pytest.mark.parametrize("version", params("prometheus"))
def test_in_prometheus_too_an_alert_that_fires_keeps_its_labels(write, version):
    write("exported.yml", to_prometheus(Bench(write("r.yml", rule_file(BUSY))).engine.groups, 60))
    moved = INFO.replace("lab", "geo")
    tests = []
    for listed, labels, text in [
        ({INFO: "1 stale"}, OWNED, TEXT),
        ({INFO: "_x5 1x30"}, BARE, "Job 7"),
        ({INFO: "1x5 stale", moved: "_x5 1x30"}, OWNED, TEXT),
    ]:
        series = [{"series": name, "values": values} for name, values in (listed | {PROCS: "90x30"}).items()]
        expected = [{"exp_labels": labels, "exp_annotations": {"summary": text}}]
        cases = [{"eval_time": f"{minute}m", "alertname": "A", "exp_alerts": expected} for minute in range(2, 30)]
        tests.append({"interval": "1m", "input_series": series, "alert_rule_test": cases})
    suite = write("t.yml", {"rule_files": ["exported.yml"], "tests": tests})
    assert "SUCCESS" in promtool("test", "rules", suite, version=version)


@pytest.mark.parametrize("version", params("prometheus"))
async def test_in_prometheus_too_a_forecast_that_names_the_owner_has_its_time_left(write, version):
    texts = NAMED | {"eta": "{{ $eta }}"}
    forecast = {"reaches": 100, "within": "1h"}
    rule = {"alert": "A", "expr": "max by (job_id) (procs)", "forecast": forecast, "annotations": texts}
    bench = Bench(write("r.yml", rule_file(rule)))
    for minute in range(71):
        await bench.tick(f"{PROCS} {minute}\n{INFO} 1")
    served = Scrape(render_predictions(bench.engine.groups)).samples
    values = {INFO: 1} | {format_labels(to_labels({NAME: each.name, **each.labels})): each.value for each in served}
    series = [{"series": name, "values": f"{value}x1"} for name, value in values.items()]
    expected = {"exp_labels": OWNED, "exp_annotations": {"summary": TEXT, "eta": "1800"}}
    test = {
        "input_series": series,
        "alert_rule_test": [{"eval_time": "1m", "alertname": "A", "exp_alerts": [expected]}],
    }
    write("exported.yml", to_prometheus(bench.engine.groups, 60))
    suite = write("t.yml", {"rule_files": ["exported.yml"], "tests": [test]})
    assert "SUCCESS" in promtool("test", "rules", suite, version=version)
