"""The bundled rule with the shipped model, on synthetic series, and `train` and `score`."""

import csv
import gzip
import itertools
from dataclasses import replace

import numpy as np
import pytest
from yarl import URL

from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.mining.train import train
from forewarn_alerting.offline.plain_rules import to_prometheus
from forewarn_alerting.rules.condition import Finding
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.templates import Context
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_alerting.training.request import TrainRequest
from forewarn_common.config.settings import AlerterConfig, Config, load_config
from forewarn_common.mining_evidence import Evidence
from forewarn_common.net.http import HttpClient
from tests.support.models import live_groups, live_models
from tests.support.monitoring import prometheus, promtool
from tests.support.processes import REPOSITORY, forewarn

TRACES = REPOSITORY / "benchmarks/traces"
START, STEP, STEPS = 1_700_000_000, 30, 12
FULL = [0.6, 1.0, 2.0] * 4
STEADY, THROTTLED, IDLE = [0.98, 1.0, 0.99] * 4, [0.11, 0.1, 0.09] * 4, [0.001] * STEPS
BURST = [0.01] * 6 + [8, 8, 0.01, 0.01, 0.01, 0.01]


def job(evidence, cpus=STEADY, job_id=7, node="n1", gpu=None):
    """Give values by series. The memory of a job with a burst grows."""
    labels = f'cluster="a",node="{node}",job_id="{job_id}"'
    series = {
        f'hpc_job_mining_evidence{{{labels},user="bob",evidence="{e}"}}': [1] * len(cpus) for e in evidence.split()
    }
    series[f"hpc_job_cpu_seconds_total{{{labels}}}"] = list(itertools.accumulate(STEP * each for each in cpus))
    series[f"hpc_job_memory_bytes{{{labels}}}"] = [1e8 * (1 + step * (cpus is BURST)) for step in range(len(cpus))]
    if gpu:
        series[f'hpc_gpu_job_info{{{labels},gpu="0"}}'] = [1] * STEPS
        series[f'hpc_gpu_utilization_ratio{{cluster="a",node="{node}",gpu="0"}}'] = gpu
    return series


def watching(tmp_path):
    config = Config(alerter=AlerterConfig.model_construct(data_dir=tmp_path))
    models = live_models(config)
    (group,) = (g for g in live_groups(models) if any(rule.name == "CryptoMiningSuspected" for rule in g.alerts))
    rules = tuple(rule for rule in group.alerts if rule.condition.model_name == "mining")
    return models.context.live["mining"], replace(group, alerts=rules)


async def evaluated(tmp_path, series, steps):
    """Scrape the series into the embedded source, and give the rule's alerts after each of `steps`."""
    (_, group), source, texts = watching(tmp_path), EmbeddedSource(), list(zip(*series.values(), strict=True))

    async def fetch():
        return "".join(f"{name} {v}\n" for name, v in zip(series, texts[step], strict=True) if v is not None).encode()

    source.configure({"exporter": fetch}, queries_of([group]))
    (rule,) = (rule for rule in group.alerts if rule.name == "CryptoMiningSuspected")
    engine, found = Engine([group], source), []
    for step in range(len(texts)):
        await source.scrape(now := START + step * STEP)
        if step in steps:
            await engine.evaluate(now)
            assert not dict(engine.failures())
            found.append(engine.alerts.get(rule.key, {}))
    return found


@pytest.fixture
def alerts(tmp_path):
    """Give the descriptions of what fires after the last sample, by its labels."""

    async def alerts(series):
        (found,) = await evaluated(tmp_path, series, [STEPS - 1])
        return {
            " ".join(v for k, v in labels if k != "alertname"): alert.breach.annotations["description"]
            for labels, alert in found.items()
        }

    return alerts


@pytest.mark.parametrize("evidence", Evidence)
async def test_no_flag_alerts_alone(alerts, evidence):
    assert await alerts(job(evidence, BURST)) == await alerts(job(evidence, IDLE)) == {}


@pytest.mark.parametrize(
    ("series", "severity"),
    [
        (job(""), None),
        (job("deleted_executable renamed"), None),
        (job("wallet"), None),
        (job("wallet deleted_executable renamed"), None),
        (job("memory_executable renamed"), None),
        (job("of_a_later_version"), None),
        (job("pool_connection deleted_executable renamed", BURST), None),
        (job("pool_connection"), "warning"),
        (job("pool_connection", THROTTLED), "warning"),
        (job("pool_connection", FULL), "warning"),
        (job("pool_traffic no_file_io", FULL), "warning"),
        (job("pool_traffic", THROTTLED, gpu=STEADY), "warning"),
        (job("pool_traffic no_file_io", THROTTLED, gpu=IDLE), None),
        (job("pool_traffic pool_connection"), "warning"),
        (job("pool_traffic miner_name"), "critical"),
        (job("pool_connection", IDLE, gpu=STEADY), "warning"),
        (job("pool_connection wallet memory_executable deleted_executable renamed"), "warning"),
        (job("miner_name memory_executable renamed"), "warning"),
        (job("pool_address"), "warning"),
        (job("kernel_thread_name"), "warning"),
        (job("pool_address pool_option"), "critical"),
        (job("site_pattern"), "critical"),
        (job("pool_address wallet", BURST), "critical"),
        (job("miner_name pool_address", BURST), "critical"),
        (job("miner_name pool_connection", BURST), "critical"),
        (job("kernel_thread_name pool_connection"), "critical"),
    ],
)
async def test_only_a_miners_own_evidence_pages(alerts, series, severity):
    assert list(await alerts(series)) == ([f"a 7 {severity} bob"] if severity else [])


async def test_a_warning_gives_way_to_a_page_which_never_turns_back(tmp_path):
    steps = 60
    series = job("pool_connection miner_name", STEADY * 5)
    series |= {name: [None] * 13 + [1] + [None] * (steps - 14) for name in series if "miner_name" in name}
    found = await evaluated(tmp_path, series, range(12, steps))
    firing = [[dict(labels)["severity"] for labels, a in each.items() if a.state == "firing"] for each in found]
    assert firing == [["warning"]] + [["critical"]] * (steps - 13)
    (ended,) = (alert for alert in found[1].values() if alert.state == "resolved")
    assert ended.breach.annotations["summary"].startswith("Not over, but now critical: Job 7 of bob")


def test_overrides_and_exported_rules_keep_both_severities(write):
    def severities(override):
        config = write("forewarn.yml", {"alerter": {"overrides": {"CryptoMiningSuspected": override}}})
        (group,) = (g for g in load_groups(load_config(config)) if g.name == "models")
        found = [
            dict(rule.breach(Finding((), score, {"score": score, "reasons": ""}), Context(0)).labels)["severity"]
            for rule in group.alerts
            for score in (0.67, 0.75, 0.83)
            if rule.name == "CryptoMiningSuspected" and score > rule.condition.limit
        ]
        return found, group

    assert severities({"threshold": 0.8})[0] == ["critical"]
    assert severities({"labels": {"severity": "info"}})[0] == ["info", "info"]
    assert severities({"enabled": False})[0] == []
    found, group = severities({"labels": {"team": "security"}})
    assert found == ["warning", "critical"]

    write("exported.yml", to_prometheus([group], 30))
    cases = {"7": (0.75, "warning"), "8": (0.83, "critical")}
    series = 'forewarn_model_score{{rule="CryptoMiningSuspected",job_id="{}"}}'
    expected = [{"labels": f'{{job_id="{job}",severity="{s}"}}', "value": 1} for job, (_, s) in cases.items()]
    test = {
        "input_series": [{"series": series.format(job), "values": f"{v}x2"} for job, (v, _) in cases.items()],
        "promql_expr_test": [
            {"expr": "sum by (job_id, severity) (ALERTS)", "eval_time": "1m", "exp_samples": expected}
        ],
    }
    suite = write("test.yml", {"rule_files": ["exported.yml"], "tests": [{"interval": "1m", **test}]})
    assert "SUCCESS" in promtool("test", "rules", suite)


async def test_a_job_on_many_nodes_is_one_page_that_says_what_was_seen(alerts):
    series = job("miner_name wallet") | job("miner_name wallet", node="n2") | job("renamed", node="n3")
    assert await alerts(series) == {
        "a 7 critical bob": "Evidence: a known miner's name; an argument shaped like a wallet's address; a "
        "sustained load (on n1, n2). This is not proof, so look at the process before you act."
    }


@pytest.mark.parametrize(
    ("evidence", "second"), [("pool_traffic", {"node": "n2"}), ("shared_pool_traffic", {"job_id": 8})]
)
async def test_the_alert_names_the_servers_and_is_not_split_by_them(alerts, evidence, second):
    def connected(series, servers):
        return {name.replace("evidence=", f'servers="{servers}",evidence='): each for name, each in series.items()}

    found = await alerts(connected(job(evidence), "8.1.2.3:443 8.1.2.4:80") | connected(job(evidence, **second), ""))
    (text,) = found.values()
    assert ". The servers are 8.1.2.3:443, 8.1.2.4:80. This is not proof" in text


async def test_a_connection_of_either_of_two_jobs_accuses_one_if_the_other_is_idle(alerts):
    series = job("shared_pool_connection") | job("shared_pool_connection", IDLE, 8)
    assert list(await alerts(series)) == ["a 7 warning bob"]


@pytest.mark.parametrize("evidence", ["shared_pool_connection", "shared_pool_traffic no_file_io"])
async def test_a_connection_of_either_of_two_busy_jobs_accuses_neither(alerts, evidence):
    found = await alerts(job(evidence) | job(evidence, STEADY, 8))
    assert list(found) == ["a warning bob"]
    assert "any of these: job 7 on n1, job 8 on n1." in found["a warning bob"]


@pytest.mark.parametrize("on_gpu", [False, True])
async def test_a_process_outside_any_job(alerts, on_gpu):
    labels = 'node="n1.x:22",pid="99"'
    series = {f'hpc_stray_process_mining_evidence{{{labels},uid="1002",evidence="pool_connection"}}': [1] * STEPS}
    if on_gpu:
        series[f'hpc_gpu_stray_process_info{{{labels},gpu="0"}}'] = [1] * STEPS
    load = 'hpc_gpu_utilization_ratio{node="n1.x:22",gpu="0"}' if on_gpu else f"hpc_stray_process_cpus{{{labels}}}"
    assert list(await alerts(series | {load: STEADY})) == ["n1.x:22 99 warning 1002"]


async def test_prometheus_gives_the_same(tmp_path):
    series = job("pool_connection") | job("pool_connection", BURST, 8) | job("miner_name", IDLE, 9, gpu=STEADY)
    lines = (f"{name} {v} {START + i * STEP}\n" for name in sorted(series) for i, v in enumerate(series[name]))
    http, (watch, _) = HttpClient(), watching(tmp_path)
    with prometheus(tmp_path, backfill="".join(lines)) as url:
        verdicts = await watch.scores(PrometheusSource(URL(url), http), START + STEP * (STEPS - 1))
    await http.close()
    assert {dict(labels)["job_id"]: score for labels, score, *_ in verdicts} == {"7": 0.75, "8": 0.5, "9": 0.75}


def scored(model, series):
    done = forewarn("score", model, "--series", series)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(done.stdout.splitlines()))


def test_the_shipped_model_knows_the_recorded_stand_ins():
    labels = [row["label"] for row in scored(shipped_path("mining"), TRACES / "stand_ins.csv.gz")]
    assert labels.count("mining") >= 0.9 * len(labels) > 20


def test_the_shipped_model_leaves_the_recorded_applications_alone():
    labels = [row["label"] for row in scored(shipped_path("mining"), TRACES / "applications.csv.gz")]
    assert labels.count("other") >= 0.95 * len(labels) > 100


def test_the_shipped_model_answers_unknown_for_what_it_has_never_seen(write):
    seen = {"cpus_busy": 0.5, "memory_bytes": 7.4e6, "read_bytes_per_second": 0, "written_bytes_per_second": 0}
    jobs = {
        "like a stand-in": seen,
        "with a GPU": seen | {"gpu_utilization": 1.0},
        "on many CPUs": seen | {"cpus_busy": 32},
        "large": seen | {"memory_bytes": 8e9},
        "with no I/O series": {"cpus_busy": 0.5, "memory_bytes": 7.4e6},
    }
    on_gpus = {f"GPU at {load}": {"gpu_utilization": load} for load in (0.1, 0.5, 1.0, 100)}
    for each, expected in ((jobs, ["mining"] + ["unknown"] * 4), (on_gpus, ["unknown"] * 4)):
        rows = [
            f"{START + STEP * step},{job_id},{metric},{value}\n"
            for job_id, values in enumerate(each.values(), 1)
            for metric, value in values.items()
            for step in range(STEPS)
        ]
        found = scored(shipped_path("mining"), write("a.csv", "timestamp,job_id,metric,value\n" + "".join(rows)))
        assert [row["label"] for row in found] == expected
        assert [float(row["score"]) > 0 for row in found] == [label != "unknown" for label in expected]


def test_a_model_of_the_first_release_still_takes_a_gpus_load_for_the_cpus(write, tmp_path):
    model = tmp_path / "old.onnx"
    model.write_bytes(gzip.decompress((REPOSITORY / "tests/release/fixtures/format-1/mining.onnx.gz").read_bytes()))
    rows = "".join(f"{START + STEP * step},7,{load}\n" for step, load in enumerate(STEADY))
    on_gpu, on_cpu = (
        scored(model, write("a.csv", f"timestamp,job_id,{n}\n{rows}")) for n in ("gpu_utilization", "cpus_busy")
    )
    assert on_gpu == on_cpu
    assert on_gpu[0]["score"]


@pytest.mark.parametrize(("honest_cpus", "has_weight"), [(4, True), (1, False)])
async def test_a_sites_model_replaces_the_plain_rule_only_if_it_is_good_and_knows_such_jobs(
    write, tmp_path, alerts, honest_cpus, has_weight
):
    random = np.random.default_rng(0)
    rows = [
        f"{START + STEP * (job_id + step)},{job_id},{label},{random.normal(cpus, 0.01)}\n"
        for job_id, (label, cpus) in enumerate([("mining", 1), ("solver", honest_cpus)] * 4, 1)
        for step in range(STEPS)
    ]
    series = write("a.csv", "timestamp,job_id,label,cpus_busy\n" + "".join(rows))
    trained = await train(TrainRequest("mining", Config(), series=series))
    (tmp_path / "models").mkdir()
    (tmp_path / "models/mining.onnx").write_bytes(trained.raw)
    assert any("no weight" in line for line in trained.report) != has_weight
    loads = {7: STEADY, 8: [4] * STEPS, 9: [64] * STEPS}
    found = await alerts({k: v for n, cpus in loads.items() for k, v in job("pool_connection", cpus, n).items()})
    by_model = {labels.split()[1]: "known miners" in text for labels, text in found.items()}
    assert by_model == ({"7": True, "9": False} if has_weight else dict.fromkeys("789", False))


def synthetic_file(write, name, seed, labels=("miner", "data-mining", "cfd")):
    """Only the power tells the miners apart."""
    random = np.random.default_rng(seed)
    rows = [
        f"{START + 60 * (job_id + i)},{job_id},{label},{random.normal(95, 2)},{random.normal(mean, 9)}\n"
        for job_id, (label, mean) in enumerate([(each, 300 if each == "miner" else 200) for each in labels] * 6)
        for i in range(20)
    ]
    return write(name, "timestamp,job_id,label,cpu_percent,watts\n" + "".join(rows) + f"{START + 9000},99,,90,300\n")


async def test_a_site_trains_on_its_own_columns_and_the_alerter_keeps_a_model_that_fits(
    write, tmp_path, alerts, caplog
):
    (tmp_path / "models").mkdir()
    model = tmp_path / "models/mining.onnx"
    done = forewarn("train", "mining", "--series", synthetic_file(write, "a.csv", 0), "--out", model)
    assert "Trained on 6 miners and 12 other jobs, of 19" in done.stdout, done.stderr
    rows = scored(model, synthetic_file(write, "b.csv", 1))
    assert [row["label"] for row in rows] == ["mining", "other", "other"] * 6 + ["unknown"]
    assert list(await alerts(job("pool_connection"))) == ["a 7 warning bob"]
    assert "Using the shipped mining model" in caplog.text


def test_files_that_do_not_fit_are_refused(write, tmp_path):
    series = synthetic_file(write, "a.csv", 0, ["cfd"])
    done = forewarn("train", "mining", "--series", series, "--out", tmp_path / "m.onnx")
    assert (done.returncode, "has 0 miners and 6 other jobs" in done.stderr) == (2, True)
    done = forewarn("score", shipped_path("mining"), "--series", series)
    assert (done.returncode, done.stdout, "needs: cpus_busy" in done.stderr) == (2, "", True)


def test_score_tells_apart_the_jobs_of_two_clusters_that_share_an_id(write):
    rows = [
        f"{START + STEP * step},7,{cluster},{user},cpus_busy,{cpus}\n"
        for cluster, user, values in (("a", "ana", STEADY), ("b", "bob", IDLE))
        for step, cpus in enumerate(values)
    ]
    found = scored(
        shipped_path("mining"), write("a.csv", "timestamp,job_id,cluster,user,metric,value\n" + "".join(rows))
    )
    assert [(row["job_id"], row["cluster"], row["label"]) for row in found] == [
        ("7", "a", "unknown"),
        ("7", "b", "other"),
    ]
