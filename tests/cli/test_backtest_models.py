"""`forewarn backtest` of the rules on built-in models, on synthetic series in files and in a real Prometheus."""

import json
import random
import time

import pytest

from forewarn_alerting.models.application.features import from_file
from forewarn_alerting.models.application.train.fitting import compare_and_train
from forewarn_alerting.models.files import site_model_path
from forewarn_common.slurm.jobs import Job
from tests.support.alerting import rule_file
from tests.support.histories import store_of
from tests.support.monitoring import prometheus
from tests.support.processes import forewarn

GIB = 1 << 30


def rule_on(model, above):
    return {"alert": "Odd", "model": {"name": model, "above": above}}


def as_csv(start, series):
    """`series` has values by minute."""
    rows = (f"{name};{start + 60 * at};{value}" for name, values in series.items() for at, value in values.items())
    return "\n".join(["metric;timestamp;value", *rows])


def as_backfill(start, series):
    return "".join(f"{name} {v} {start + 60 * at}\n" for name, values in series.items() for at, v in values.items())


@pytest.fixture
def start():
    """Four hours ago."""
    return int(time.time()) // 60 * 60 - 240 * 60


@pytest.fixture
def backtest(write, start):
    """Give each episode's subject, and the minutes of its start and end."""

    def backtest(rule, *past, **alerter):
        config = write("c.yml", {"alerter": {"data_dir": "data", "interval": "1m", **alerter}})
        done = forewarn("backtest", write("r.yml", rule_file(rule)), "--config", config, *past, "--output", "jsonl")
        assert (done.returncode, done.stderr) == (0, "")
        return [
            (
                row["labels"].get("job_id") or row["labels"]["node"],
                *((row[k] - start) / 60 for k in ("starts_at", "ends_at")),
            )
            for row in map(json.loads, done.stdout.splitlines())
        ]

    return backtest


def near(subject, *minutes):
    """Allow for a series that lingers for five minutes, and for a model's smoothing."""
    return (subject, *(pytest.approx(minute + 4, abs=4) for minute in minutes))


def job(job_id, cpus, memory, minutes):
    labels = f'{{node="n1",job_id="{job_id}"}}'
    return {
        f"hpc_job_cpu_seconds_total{labels}": {at: 60 * cpus * (at - minutes[0]) for at in minutes},
        f"hpc_job_memory_bytes{labels}": dict.fromkeys(minutes, memory),
    }


def test_mining_is_replayed_from_a_file_and_from_prometheus(backtest, write, tmp_path, start):
    series = job(7, 1, 1e8, range(200, 220)) | job(8, 1, 1e8, range(180, 240))
    for evidence in ("pool_connection", "pool_address", "wallet"):
        series[f'hpc_job_mining_evidence{{node="n1",job_id="7",evidence="{evidence}"}}'] = dict.fromkeys(
            range(205, 220), 1
        )
    rule, expected = rule_on("mining", 0.8), [near("7", 205, 220)]
    assert backtest(rule, "--series", write("s.csv", as_csv(start, series)), "--plot", tmp_path / "p.svg") == expected
    assert 'job_id="7"' in (tmp_path / "p.svg").read_text()
    with prometheus(tmp_path, backfill=as_backfill(start, series)) as url:
        assert backtest(rule, "--since", "1h", prometheus=url) == expected
        assert backtest(rule, "--since", "5m", prometheus=url) == [], "a quiet time is an answer"


def nodes(leak):
    """n1 loses `leak` GiB for twenty minutes."""
    series, chance = {}, random.Random(0)
    for node in ("n1", "n2"):
        lost = {at: 2 + chance.uniform(0, 0.1) + leak * (node == "n1" and 180 <= at < 200) for at in range(240)}
        series[f'hpc_node_memory_bytes{{node="{node}"}}'] = dict.fromkeys(lost, 64 * GIB)
        series[f'hpc_node_memory_available_bytes{{node="{node}"}}'] = {at: (64 - gib) * GIB for at, gib in lost.items()}
    return series


def test_node_anomalies_are_replayed_with_the_sites_model(backtest, write, tmp_path, start):
    model = write(site_model_path(tmp_path / "data", "node-anomaly"), "")
    series = nodes(leak=8)
    (calm := tmp_path / "calm").mkdir()
    with prometheus(calm, backfill=as_backfill(start, nodes(leak=0))) as url:
        config = write("c.yml", {"alerter": {"prometheus": url, "interval": "1m"}})
        done = forewarn("train", "node-anomaly", "--config", config, "--since", "4h", "--out", model)
        assert done.returncode == 0, done.stderr
    rule = rule_on("node-anomaly", 1)
    ((node, begins, ends),) = from_a_file = backtest(rule, "--series", write("s.csv", as_csv(start, series)))
    assert (node, 185 <= begins < 190, 200 <= ends < 230) == ("n1", True, True)
    with prometheus(tmp_path, backfill=as_backfill(start, series)) as url:
        assert backtest(rule, "--since", "90m", prometheus=url) == [pytest.approx(from_a_file[0], abs=2)]


def test_applications_are_replayed_with_the_stores_names(backtest, write, tmp_path, start):
    chance, profiles = random.Random(0), {"solver": (8, 4e9), "packer": (1, 5e7)}
    rows = [
        f"{100 * number + second},{number},{name},{cpus * size * chance.uniform(0.99, 1.01)},{memory * size}"
        for number, (name, (cpus, memory)) in enumerate([*profiles.items()] * 8)
        for size in [chance.uniform(0.7, 1.4)]
        for second in range(12)
    ]
    examples = from_file(write("train.csv", "\n".join(["timestamp,job_id,label,cpus_busy,memory_bytes", *rows])))
    write(site_model_path(tmp_path / "data", "application"), compare_and_train(examples).raw)
    span = {"start": start + 60 * 10, "end": start + 60 * 40, "cpus": 8, "nodes": "n1", "node_count": 1}
    store_of(tmp_path / "data", [Job(number, start, "COMPLETED", name="solver", **span) for number in (1, 2)])
    series = job(1, *profiles["solver"], range(10, 40)) | job(2, *profiles["packer"], range(10, 40))
    path = write("s.csv", as_csv(start, series | {"other": dict.fromkeys(range(60), 1)}))
    assert backtest(rule_on("application", 0.7), "--series", path) == [near("2", 12, 40)]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("mining", "nothing to score: it needs `hpc_job_mining_evidence`"),
        ("node-anomaly", "`forewarn train node-anomaly`"),
        ("application", "`forewarn train application`"),
        ("job-failure", "`forewarn evaluate job-failure`"),
    ],
)
def test_a_rule_that_cannot_be_replayed_fails_the_backtest_and_costs_no_other(write, model, reason):
    rules = write("r.yml", rule_file(rule_on(model, 0.8), {"alert": "High", "expr": "used > 5"}))
    done = forewarn("backtest", rules, "--series", write("s.csv", "timestamp,node,used\n0,n1,9"), "--output", "jsonl")
    assert (done.returncode, json.loads(done.stdout)["alert"]) == (1, "High")
    assert done.stderr.startswith("Odd cannot be replayed: ")
    assert reason in done.stderr


def test_the_bundled_pack_names_what_it_leaves_out_and_can_still_pass(write):
    done = forewarn("backtest", "builtin", "--series", write("s.csv", "timestamp,node,hpc_node_up\n0,n1,1"))
    assert done.returncode == 0
    assert "NodeBehavingStrangely cannot be replayed: " in done.stderr
