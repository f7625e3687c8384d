"""Predictions as metrics, and the exported rules that a real Prometheus runs on them. The series are synthetic."""

import pytest
import yaml

from forewarn_alerting.offline.plain_rules import to_prometheus
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.series.labels import NAME, format_labels, to_labels
from forewarn_alerting.server.predictions import render_predictions
from tests.alerting.test_models import plain_export
from tests.support.alerting import Bench, rule_file
from tests.support.exposition import Scrape
from tests.support.monitoring import promtool
from tests.support.processes import fetch, forewarn, wait_for

FULL = {
    "alert": "Full",
    "expr": "max by (node) (used)",
    "forecast": {"reaches": 100, "within": "1h"},
    "for": "3m",
    "labels": {"severity": "warning"},
    "annotations": {
        "summary": '{{ $labels.node }} at {{ $value }}, {{ $eta | humanizeDuration }}, {{ $rate | printf "%.3f" }}/s',
        "chance": '{{ $probability | printf "%.1f" }}',
        "rounded": '{{ template "forewarn.duration" $eta }}',
    },
}
FAN = {
    "alert": "Fan",
    "model": {"path": "fan.onnx", "above": 0.9, "inputs": {"load": "max by (node) (load)", "heat": "max(used) / 100"}},
    "annotations": {"score": '{{ $score | printf "%.2f" }}'},
}


def test_the_pack_is_accepted_by_promtool(write):
    config = write("c.yml", {"alerter": {"overrides": {"GpuHot": {"threshold": 77}, "JobStalled": {"enabled": False}}}})
    count = sum(file.read_text().count("- alert:") for file in builtin_rule_files())
    assert f"SUCCESS: {count} rules" in promtool("check", "rules", write("a.yml", forewarn("export", "rules").stdout))
    changed = forewarn("export", "rules", "--config", config).stdout
    assert f"SUCCESS: {count - 1} rules" in promtool("check", "rules", write("b.yml", changed))
    assert "> 77" in changed


@pytest.mark.parametrize(
    ("expr", "keep"),
    [("max by (node) (used)", "0s"), ("max by (node, instance) (used)", "0s"), ("used", "0s"), ("used", "5m")],
)
async def test_prometheus_raises_the_same_alerts_from_the_alerter_s_metrics(write, expr, keep):
    write("fan.onnx", plain_export().SerializeToString())
    full = FULL | {"expr": expr, "annotations": FULL["annotations"] | {"where": "{{ $labels.instance }}"}}
    full["keep_firing_for"] = keep
    sooner = full | {"forecast": {"reaches": 100, "within": "20m"}, "labels": {"severity": "critical"}}
    bench = Bench(write("r.yml", rule_file(full, sooner, FAN)))
    served, cases = {}, []
    for minute in range(240):
        odd = r"a \"b\" \\"
        alerts = await bench.tick(
            f'used{{node="{odd}"}} {min(minute / 2, 97)}\nused{{node="n2"}} 20\nload{{node="n2"}} 0.4'
        )
        for sample in Scrape(render_predictions(bench.engine.groups)).samples:
            labels = to_labels({NAME: sample.name, "job": "alerter", "instance": "here", **sample.labels})
            served.setdefault(format_labels(labels), ["stale"] * 240)[minute] = repr(sample.value)
        for name in ("Full", "Fan"):
            firing = [a.breach for a in alerts if a.state == "firing" and ("alertname", name) in a.breach.labels]
            expected = [{"exp_labels": dict(b.labels), "exp_annotations": dict(b.annotations)} for b in firing]
            cases.append({"eval_time": f"{minute}m", "alertname": name, "exp_alerts": expected})
    assert {len(case["exp_alerts"]) for case in cases if case["alertname"] == "Full"} == {0, 1, 2}
    assert {len(case["exp_alerts"]) for case in cases if case["alertname"] == "Fan"} == {0, 1}
    write("plain.yml", to_prometheus(bench.engine.groups, 60))
    series = [{"series": name, "values": " ".join(values)} for name, values in served.items()]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": cases}
    assert "SUCCESS" in promtool("test", "rules", write("t.yml", {"rule_files": ["plain.yml"], "tests": [test]}))


def test_groups_keep_their_settings_and_get_names_of_their_own(write):
    recording = {"record": "a:b", "expr": "1", "labels": {"on": "no"}}
    files = [write(name, rule_file(recording, interval="90s", limit=5, query_offset="1m")) for name in ("a", "b")]
    first, second = yaml.safe_load(to_prometheus(Bench(*files).engine.groups, 60))["groups"]
    assert first == {"name": "test", "interval": "1m30s", "query_offset": "1m", "limit": 5, "rules": [recording]}
    assert second["name"] == "test #2"


def test_a_live_alerter_serves_predictions_and_its_rules_see_its_own_metrics(site):
    site.rules = [
        {"alert": "Soon", "expr": "hpc_node_up * time()", "forecast": {"reaches": 1, "within": "1h"}},
        {"alert": "Own", "expr": 'forewarn_store_up{job="forewarn-alerter"} == 1'},
    ]
    site.start("run")
    wait_for(lambda: site.alerts().keys() == {"Soon", "Own"}, "both alerts")
    body = fetch(f"{site.alerter_url}/metrics")
    (left,) = Scrape(body).select("forewarn_forecast_time_left_seconds", rule="Soon", exported_job="forewarn")
    assert (left.value, Scrape(body).value("forewarn_forecast_probability")) == (0, 1)
    assert promtool("check", "metrics", stdin=body.decode()) == ""


ROUNDED = {
    "percent": {0: "0%", 0.0004: "under 0.1%", 0.0462: "4.6%", 0.05: "5%", 0.8284: "83%", 0.9501: "95%"}
    | {0.996: "99.6%", 0.9996: "over 99.9%", 1: "100%"},
    "duration": {1: "1 second", 90: "1.5 minutes", 1210: "20 minutes", 24_000: "6.7 hours", 86_390: "1 day"}
    | {4.6: "5 seconds", 3600: "1 hour", 405_453: "4.7 days", 10_000_000: "116 days"},
}


@pytest.mark.parametrize("name", ROUNDED)
def test_forewarn_and_prometheus_round_alike(write, name):
    rule = {"alert": "A", "expr": "x", "annotations": {"text": f'{{{{ template "forewarn.{name}" $value }}}}'}}
    cases = ROUNDED[name].items()
    series = [{"series": f'x{{case="{value}"}}', "values": str(value)} for value, _ in cases]
    alerts = [{"exp_labels": {"case": str(value)}, "exp_annotations": {"text": text}} for value, text in cases]
    test = {"input_series": series, "alert_rule_test": [{"eval_time": "0m", "alertname": "A", "exp_alerts": alerts}]}
    suite = write("test.yml", {"rule_files": ["r.yml"], "tests": [test | {"interval": "1m"}]})
    groups = Bench(write("r.yml", rule_file(rule))).engine.groups
    assert forewarn("test", suite).returncode == 0
    write("r.yml", to_prometheus(groups, 60))
    assert "SUCCESS" in promtool("test", "rules", suite)
