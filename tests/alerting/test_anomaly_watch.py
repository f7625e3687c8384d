"""The live anomaly model on synthetic nodes, through the embedded source and a real Prometheus."""

import logging
import random
import re
import time
from contextlib import ExitStack

import numpy as np
import pytest

from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.models.node_anomaly.live import REPLAYED_SAMPLES, expressions, scores_at
from forewarn_alerting.models.node_anomaly.model import load
from forewarn_alerting.models.node_anomaly.tracker import Tracker
from forewarn_alerting.models.node_anomaly.train.command import NodeHistories, learn, train
from forewarn_alerting.models.retraining import Schedule
from forewarn_alerting.series.embedded.source import EmbeddedSource, Need
from forewarn_alerting.series.gauges import render
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.store import node_samples
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.store import FILE_NAME, open_store, read_store
from forewarn_alerting.training.request import TrainRequest
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from tests.support.exposition import Scrape
from tests.support.markers import slow
from tests.support.models import live_model
from tests.support.monitoring import prometheus
from tests.support.processes import fetch, free_port, wait_for

GIB, INTERVAL, PROGRESS = 1 << 30, 30, "forewarn_node_anomaly_learned_ratio"
WHILE_SLURM_IS_AWAY = {
    "last reserved": ("hpc_slurm_node_maintenance_info", ""),
    "last drained": ("hpc_slurm_node_last_known_info", ',state="idle",flags="drain",reason="new fan"'),
}


class Node:
    """It has 64 GiB and 16 CPUs. A job takes most of both, and makes it hot and its network busy."""

    def __init__(self, name):
        self.name, self._random = name, random.Random(name)
        self.job, self.is_job_hidden, self.flag, self.fellows = None, False, None, None
        self.leak = self.stray_cpus = self.finished = 0
        self._counts = {"user": 0, "idle": 0, "job": 0, "sent": 0}
        self._heat = 40

    def series(self, interval=INTERVAL):
        busy, counts = bool(self.job), self._counts
        user = 15 * busy + self.stray_cpus + self._random.uniform(0, 0.1)
        for name, rate in {"user": user, "idle": 16 - user, "job": 15 * busy, "sent": 1e3 + 1e9 * busy}.items():
            counts[name] += rate * interval
        self._heat += (40 + 40 * busy - self._heat) / 4
        used = 2 + 50 * busy + self.leak + self._random.uniform(0, 0.1)
        yield "hpc_node_memory_bytes", "", 64 * GIB
        yield "hpc_node_memory_available_bytes", "", (64 - used) * GIB
        yield from (("hpc_node_cpu_seconds_total", f',mode="{mode}"', counts[mode]) for mode in ("user", "idle"))
        yield "hpc_node_network_bytes_total", ',device="eth0"', counts["sent"]
        yield "hpc_node_temperature_celsius", "", self._heat
        yield "hpc_slurm_node_cpus_allocated", "", 16 * busy
        yield "hpc_slurm_node_jobs_finished_total", "", self.finished
        if self.fellows:
            yield "hpc_node_fellows_info", f',fellows="{self.fellows}"', 1
        if busy and not self.is_job_hidden:
            yield "hpc_job_memory_bytes", f',job_id="{self.job}"', 50 * GIB
            yield "hpc_job_cpu_seconds_total", f',job_id="{self.job}"', counts["job"]
        if self.flag in WHILE_SLURM_IS_AWAY:
            yield *WHILE_SLURM_IS_AWAY[self.flag], 1
        elif self.flag:
            yield "hpc_slurm_node_flag", f',flag="{self.flag}"', 1

    def lines(self, interval=INTERVAL):
        return [f'{m}{{cluster="a",node="{self.name}"{more}}} {value}' for m, more, value in self.series(interval)]


class Cluster:
    def __init__(self, config, opened):
        self.config, self.store, self.now = config, opened, 1_700_000_000.0
        self.n1, self.n2 = self.nodes = [Node("n1"), Node("n2")]
        self.source, self.rename = EmbeddedSource(), lambda line: line
        self.restart()
        self.source.configure({"exporter": self._fetch}, map(Need, expressions(config)))

    def restart(self):
        self.watch = live_model("node-anomaly", self.config, self.store)

    async def _fetch(self):
        return "".join(f"{self.rename(line)}\n" for node in self.nodes for line in node.lines()).encode()

    async def run(self, evaluations):
        """Give the reasons of each node that has scored over 1."""
        alerts = {}
        for _ in range(evaluations):
            self.now += INTERVAL
            await self.source.scrape(self.now)
            self.verdicts = {dict(v.labels)["node"]: v for v in await self.watch.scores(self.source, self.now)}
            alerts |= {name: verdict.reasons for name, verdict in self.verdicts.items() if verdict.value > 1}
        return alerts

    async def train(self):
        await self.run(40)
        data_dir = self.config.alerter.data_dir
        self.install((await train(TrainRequest("node-anomaly", self.config, data_dir / FILE_NAME))).raw)
        await self.watch.learn()

    def install(self, raw):
        path = site_model_path(self.config.alerter.data_dir, "node-anomaly")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(raw)

    def progress(self):
        return Scrape(render(self.watch.metrics())).value(PROGRESS)


@pytest.fixture
def cluster(write, tmp_path):
    config = load_config(write("c.yml", {"alerter": {"data_dir": "data", "node_anomaly": {"learn_for": "30m"}}}))
    with open_store(tmp_path / "data") as opened:
        yield Cluster(config, opened)


async def test_it_says_that_it_is_learning_and_then_trains_itself(cluster, caplog):
    slow("trains in a child process")
    caplog.set_level(logging.INFO)
    await cluster.run(30)
    await cluster.watch.learn()
    assert (cluster.progress(), cluster.verdicts) == (0.5, {})
    assert "collecting history to train on, and has 50% of 30 minutes" in caplog.text
    schedule = Schedule("node-anomaly", cluster.watch)
    assert not schedule.is_due()
    await cluster.run(30)
    await cluster.watch.learn()
    assert schedule.is_due()
    await schedule.train()
    await cluster.watch.learn()
    assert await cluster.run(1) == {}
    assert (cluster.progress(), schedule.error) == (1, "")
    assert cluster.verdicts["n1"].labels == (("cluster", "a"), ("node", "n1"))


@pytest.mark.parametrize("case", ["seen", "hidden", "another name", "between polls"])
async def test_jobs_on_a_node_that_was_always_idle_raise_nothing(cluster, case):
    if case == "another name":
        cluster.nodes.pop()
        cluster.rename = lambda line: line if line.startswith("hpc_node") else line.replace("n1", "localhost")
    await cluster.train()
    node = cluster.n1
    node.is_job_hidden = case == "hidden"
    for job, evaluations in ((1, 25), (2, 1), (None, 2), (3, 3), (None, 40)):
        if case == "between polls":
            node.stray_cpus = 15 * bool(job)
            for _ in range(evaluations):
                node.finished += bool(job)
                assert await cluster.run(1) == {}
        else:
            node.job = job
            assert await cluster.run(evaluations) == {}
    assert "n1" in cluster.verdicts


async def test_a_leak_under_a_job_is_named_and_outlasts_the_jobs_end_and_a_restart(cluster):
    await cluster.train()
    cluster.n1.job = 1
    await cluster.run(8)
    cluster.n1.leak = 6
    ((name, reasons),) = (await cluster.run(7)).items()
    assert name == "n1"
    assert re.fullmatch(r"memory outside jobs reached 12\.\d%, and is usually 3\.\d%", reasons)
    cluster.n1.job = None
    for evaluation in range(8):
        if evaluation == 2:
            cluster.restart()
        assert list(await cluster.run(1)) == ["n1"]
    cluster.n1.leak = 0
    await cluster.run(15)
    assert await cluster.run(20) == {}


@pytest.mark.parametrize("copy", ["current", "behind", "damaged", "missing"])
async def test_a_restart_gives_the_same_scores_whatever_became_of_the_copy_of_their_state(cluster, copy):
    await cluster.train()
    path = cluster.watch.file.path.with_suffix(".state")
    behind, cluster.n1.leak = path.read_bytes(), 6
    await cluster.run(8)
    before = [score.value for score in await cluster.watch.scores(cluster.source, cluster.now)]
    path.write_bytes({"behind": behind, "damaged": behind[:-200]}.get(copy) or path.read_bytes())
    if copy == "missing":
        path.unlink()
    cluster.restart()
    after = [score.value for score in await cluster.watch.scores(cluster.source, cluster.now)]
    assert after == pytest.approx(before, rel=0.02, abs=0.01)
    assert max(after) > 1


async def test_each_signal_that_is_off_is_named_on_a_new_node_too(cluster):
    await cluster.train()
    cluster.nodes.append(new := Node("n3"))
    assert await cluster.run(8) == {}
    new.leak, new.stray_cpus = 10, 8
    reasons = (await cluster.run(8))["n3"].split("; ")
    assert sorted(reason.partition(" reached")[0] for reason in reasons) == [
        "CPU use outside jobs",
        "memory outside jobs",
    ]


async def test_a_burst_of_six_samples_raises_nothing(cluster):
    await cluster.train()
    for leak in (*[30] * 6, 0) * 2:
        cluster.n1.leak = leak
        assert await cluster.run(1) == {}


@pytest.mark.parametrize(
    ("leaks", "fellows", "named"),
    [
        pytest.param([6, 0, 0], "aaa", ["n1"], id="one of three"),
        pytest.param([6, 6, *[0] * 8], "a" * 10, ["n1", "n2"], id="two of ten"),
        pytest.param([6, 6, 6, *[0] * 7], "a" * 10, [], id="a second kind of node"),
        pytest.param([6, 0, 0, 0], "aabb", [], id="too few fellows"),
        pytest.param([6, 6, 6, 0, 0, 0], "aaabbb", [], id="another group"),
        pytest.param([0, 6, 6], "aaa", [], id="better than its fellows"),
    ],
)
async def test_a_change_that_training_took_for_usual_is_named_beside_fellows(cluster, leaks, fellows, named):
    cluster.nodes = [Node(f"n{number + 1}") for number in range(len(leaks))]
    for node, leak, group in zip(cluster.nodes, leaks, fellows, strict=True):
        node.leak, node.fellows = leak, group
    await cluster.train()
    alerts = await cluster.run(2)
    assert list(alerts) == named
    for reasons in alerts.values():
        assert re.fullmatch(r"memory outside jobs reached 12\.\d%, while its fellows have 3\.\d%", reasons)
    cluster.watch.file.path.with_suffix(".state").unlink()
    cluster.restart()
    assert list(await cluster.run(1)) == named


async def test_a_node_that_a_job_heats_is_not_compared_with_idle_fellows(cluster):
    cluster.nodes.append(Node("n3"))
    for node in cluster.nodes:
        node.fellows = "a"
    cluster.n1.job = 1
    await cluster.train()
    assert await cluster.run(10) == {}


@pytest.mark.parametrize(
    ("fault", "first_hours", "without_fellows"),
    [
        pytest.param(lambda days: 0.012 * days, (48, 96), {False}, id="a slow leak"),
        pytest.param(lambda days: 0.08 * (days > 0), (0, 1), {True, False}, id="a lasting change"),
    ],
)
def test_a_fault_does_not_become_usual_through_days_of_retraining(fault, first_hours, without_fellows):
    """n0 and n4 have the fault from the third day on, and only n0 has fellows. A day is 288 samples."""
    nodes, days = [("", f"n{number}") for number in range(5)], np.arange(8 * 288) / 288 - 2
    values = np.full((len(days), len(nodes), len(SIGNALS)), np.nan, np.float16)
    values[..., 0] = np.random.default_rng(0).normal(0.03, 0.002, values.shape[:2])
    values[:, ::4, 0] += fault(days.clip(0))[:, None]
    samples = [Sample(300.0 * index, nodes, own) for index, own in enumerate(values)]
    alerting = []
    for start in range(2 * 288, len(samples), 2 * 288):
        tracker = Tracker(load(learn(NodeHistories.of_samples(samples[:start]), 0.1).raw))
        tracker.set_fellows(dict.fromkeys(nodes[:4], 0))
        for index in range(start - REPLAYED_SAMPLES, start + 2 * 288):
            tracker.add(samples[index])
            if index >= start:
                alerting.append([score.value > 1 for score in scores_at(tracker, samples[index].time)])
    with_fellows, *healthy, alone = np.array(alerting).T
    first = with_fellows.argmax()
    assert first_hours[0] < first / 12 < first_hours[1]
    assert with_fellows[first:].all()
    assert not np.any(healthy)
    assert (set(alone), alone[-1]) == (without_fellows, False)


def test_a_signal_that_was_always_0_alerts_once_it_is_well_over_its_noise():
    nodes = [("", f"{size} {signal}") for size in ("slight", "large") for signal in SIGNALS]
    noise = np.array([signal.noise for signal in SIGNALS.values()])
    past = [Sample(300.0 * index, nodes, np.zeros((len(nodes), len(noise)))) for index in range(288)]
    tracker, alerting = Tracker(load(learn(NodeHistories.of_samples(past), 0.1).raw)), set()
    for index in range(288, 320):
        tracker.add(Sample(300.0 * index, nodes, np.vstack([np.diag(2 * noise), np.diag(6 * noise)])))
        alerting |= {dict(score.labels)["node"] for score in scores_at(tracker, 300.0 * index) if score.value > 1}
    assert alerting == {f"large {signal}" for signal in SIGNALS}


@pytest.mark.parametrize("flag", ["maintenance", "drain", "powered_down", *WHILE_SLURM_IS_AWAY])
async def test_a_node_out_of_service_is_not_sampled_and_raises_nothing(cluster, flag):
    await cluster.train()
    cluster.n1.leak = cluster.n2.leak = 20
    assert list(await cluster.run(7)) == ["n1", "n2"]
    cluster.n1.flag, since = flag, cluster.now + 1
    assert list(await cluster.run(5)) == ["n2"]
    assert {node for sample in cluster.store.node_samples.since(since) for node in sample.nodes} == {("a", "n2")}


async def test_scoring_goes_on_while_the_store_cannot_be_written(cluster, caplog):
    await cluster.train()
    cluster.store.database.connection.execute("PRAGMA query_only = ON")
    cluster.n1.leak = 20
    assert list(await cluster.run(7)) == ["n1"]
    assert caplog.text.count("cannot store samples") == 1


async def test_a_model_of_other_metrics_is_not_used(cluster, caplog):
    await cluster.run(20)
    past = NodeHistories.of_samples(list(cluster.store.node_samples.since(0)))
    cluster.install(learn(NodeHistories(past.histories, [f"m{n}" for n in range(len(SIGNALS))], INTERVAL), 1).raw)
    await cluster.watch.learn()
    with pytest.raises(QueryError, match="model's file cannot be used"):  # Which holds its alerts.
        await cluster.run(1)
    assert cluster.progress() < 1
    assert "was not trained on the signals" in caplog.text
    site_model_path(cluster.config.alerter.data_dir, "node-anomaly").unlink()
    await cluster.watch.learn()
    assert (await cluster.run(1), cluster.watch.file.is_usable) == ({}, True)


def test_the_store_is_bounded_and_passes_over_what_it_cannot_read(cluster, monkeypatch):
    monkeypatch.setattr(node_samples, "MAX_NODE_TIMES", 10)
    opened, nodes = cluster.store, [("a", "n1"), ("b", "n\n1")]
    table, values = opened.node_samples, np.arange(2.0 * len(SIGNALS)).reshape(2, -1)
    table.add(Sample(time, nodes, values) for time in range(8))
    table.prune(8, len(nodes))
    assert table.times() == [3, 4, 5, 6, 7]
    table.prune(node_samples.MAX_AGE + 5, len(nodes))
    opened.database.connection.execute("UPDATE node_samples SET samples = x'01ff' WHERE time = 5")
    (blob,) = opened.database.connection.execute("SELECT samples FROM node_samples WHERE time = 6").fetchone()
    opened.database.connection.execute("UPDATE node_samples SET samples = ? WHERE time = 6", (b"\x02" + blob[1:],))
    assert [(s.time, s.nodes, s.values.tolist()) for s in table.since(0)] == [
        (7, [node], [row]) for node, row in zip(nodes, values.tolist(), strict=True)
    ]


async def test_training_says_where_there_is_no_history(cluster, write, tmp_path):
    with pytest.raises(InputError, match="has no samples of nodes"):
        await train(TrainRequest("node-anomaly", cluster.config, tmp_path / "data" / FILE_NAME))
    away = {"data_dir": "data", "prometheus": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(InputError, match=r"c\.yml:3: "):
        await train(TrainRequest("node-anomaly", load_config(write("c.yml", {"alerter": away}))))


async def test_prometheus_past_serves_both_train_and_a_new_alerter(site, tmp_path):
    """n1 began to leak a moment ago. n2 did far worse in maintenance, and n3 has a job."""
    (n1, n2, n3), now, series = map(Node, ("n1", "n2", "n3")), int(time.time()), {}
    for ago in range(900, -300, -2):
        n1.leak, n3.job = 8 * (ago < 30), 1
        n2.leak, n2.flag = (40, "maintenance") if 400 < ago < 800 else (0, None)
        for line in (*n1.lines(2), *n2.lines(2), *n3.lines(2)):
            series.setdefault(line.rpartition(" ")[0], []).append(f"{line} {now - ago}\n")
    with ExitStack() as stack:
        url = stack.enter_context(prometheus(tmp_path, backfill="".join(map("".join, series.values()))))
        site.exporter["interval"] = "2s"
        site.alerter |= {"prometheus": url, "data_dir": "data", "node_anomaly": {"learn_for": "10m"}}
        site.rules = [
            {"alert": "Odd", "model": {"name": "node-anomaly", "above": 1}, "annotations": {"why": "{{ $reasons }}"}}
        ]
        order = TrainRequest("node-anomaly", load_config(site.save()), since=600)
        assert "of 3 nodes" in (await train(order)).report[0]
        site.start("alerter")
        wait_for(lambda: Scrape(fetch(f"{site.alerter_url}/metrics")).value(PROGRESS) == 1, "a model")
        alert = wait_for(lambda: site.alerts().get("Odd"), "the alert")
    assert (alert["labels"]["cluster"], alert["labels"]["node"]) == ("a", "n1")
    assert alert["annotations"]["why"].startswith("memory outside jobs reached 15.")
    with read_store(order.store) as opened:
        histories = NodeHistories.of_samples(list(opened.node_samples.since(0))).histories
    for name in ("n2", "n3"):
        assert np.nanmax(histories["a", name].values[:, :2], axis=0) == pytest.approx([0.032, 0.005], abs=0.003)
