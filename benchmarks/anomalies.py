"""The figures of docs/evaluation.md for node anomalies: on six real servers, and on synthetic nodes."""

import time
import warnings
from itertools import product

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from benchmarks.measuring import report, scratch_folder
from benchmarks.synthetic_compute import FAULTS, SITES, compute_nodes
from benchmarks.synthetic_nodes import DAY, KINDS, METRICS, STEP, synthetic_nodes
from forewarn_alerting.models.node_anomaly import live
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.models.node_anomaly.kind import NODE_ANOMALY
from forewarn_alerting.models.node_anomaly.model import AnomalyModel
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.tracker import Tracker, score_histories
from forewarn_alerting.models.node_anomaly.train.command import NodeHistories, from_store, learn
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.config.settings import MONTH, NodeAnomalyConfig
from tests.support.processes import SHARED_DATA

BUDGET = NodeAnomalyConfig().false_alerts_per_node_month
MIN_PRECISION, MIN_FOUND, MAX_FALSE = 0.509, 12, 1
GRACE_SAMPLES = 6
"""An alert that starts this soon after an incident is not false."""


def read(name):
    file = NodeFile(SHARED_DATA / f"nodes/{name}.csv.gz")
    return file.metrics, file.histories(file.metrics, (), STEP)


def scored(metrics, train, test, budget=BUDGET, step=STEP):
    return dict(score_histories(AnomalyModel(learn(NodeHistories(train, metrics, step), budget).raw), test))


def mahalanobis(train, test):
    precision = np.linalg.inv(np.cov(train.T) + 0.001 * np.eye(train.shape[1]))
    return (test @ precision * test).sum(axis=1)


def autoencoder(train, test):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        network = MLPRegressor(hidden_layer_sizes=(32, 8, 32), max_iter=40, random_state=0).fit(train, train)
    return ((network.predict(test) - test) ** 2).mean(axis=1)


def baseline(method, train, test):
    scores = {}
    for node, (_, values) in train.items():
        centre, scale = values.mean(axis=0), values.std(axis=0).clip(0.01)
        scores[node] = method((values - centre) / scale, (test[node].values - centre) / scale)
    return scores


def runs(flags):
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def precision(scores, labels):
    return np.mean([average_precision_score(labels[node], scores[node]) for node in scores])


def judge(title, scores, labels, step=STEP):
    """Print and give the mean average precision, the incidents found and the false alerts. Each run over 1 is one."""
    found = incidents = false = normal = 0
    for node, own in scores.items():
        spans, is_anomalous = runs(labels[node]), labels[node]
        found, incidents = found + sum(own[start:end].max() >= 1 for start, end in spans), incidents + len(spans)
        false += sum(not is_anomalous[max(start - GRACE_SAMPLES, 0) : end].any() for start, end in runs(own >= 1))
        normal += (~is_anomalous).sum()
    ranking, months = precision(scores, labels), normal * step / MONTH
    print(f"{title:<44} {ranking:.3f}  found {found:2} of {incidents}  {false:2} false in {months:.1f} node-months")
    return ranking, found, false


def real_servers():
    (metrics, train), (_, test) = read("train"), read("test")
    labels = {node: history.values[:, 0] > 0 for node, history in read("labels")[1].items()}
    ranking, found, false = judge("node-anomaly", scored(metrics, train, test), labels)
    for days in (7, 3, 1):
        recent = {node: history.part(-days * DAY) for node, history in train.items()}
        judge(f"  from the last {days}d", scored(metrics, recent, test), labels)
    for budget in (0.01, 1, 10):
        judge(f"  with a budget of {budget:g}", scored(metrics, train, test, budget), labels)
    unseen, alone = {}, {}
    for node in test:
        others = scored(metrics, {other: train[other] for other in train if other != node}, test)
        unseen[node] = others.pop(node)
        judge(f"  without {node[1]}", others, labels)
        alone |= scored(metrics, {node: train[node]}, {node: test[node]})
    judge("  each from the other five only", unseen, labels)
    judge("  each from its own past only", alone, labels)
    for method in (mahalanobis, autoencoder):
        smooth = {node: np.convolve(own, np.ones(3))[: len(own)] for node, own in baseline(method, train, test).items()}
        print(f"{method.__name__ + ', as a mean of 3 samples':<44} {precision(smooth, labels):.3f}")
    return ranking >= MIN_PRECISION and found >= MIN_FOUND and false <= MAX_FALSE


def unlike_nodes():
    metrics = [f"m{number}" for number in range(METRICS)]
    for kind, days, has_faults in product(KINDS, (14, 1), (False, True)):
        past, later, labels = synthetic_nodes(kind, 12, days, has_faults)
        title = f"Synthetic, {kind.__name__}, {days}d {'with' if has_faults else 'without'} faults"
        judge(title, scored(metrics, past, later), labels)


def nodes_with_jobs():
    for site, has_faults in product(SITES, (False, True)):
        # The tests use the first seeds.
        past, later, labels = compute_nodes(site, 12, has_faults, first_seed=100)
        metrics, scores = [f"m{number}" for number in range(past["", "n0"].values.shape[1])], {}
        for node in past:
            scores |= scored(metrics, {node: past[node]}, {node: later[node]}, step=site.step)
        judge(f"{site.title}, {'with' if has_faults else 'without'} faults", scores, labels, site.step)
        found = np.sum([[scores[node][start:end].max() > 1 for start, end in runs(labels[node])] for node in scores], 0)
        print("  " + ", ".join(f"{fault} {count}" for fault, count in zip(FAULTS, found, strict=True)))


def synthetic_samples(nodes, count):
    """Give noise with heavy tails. Four nodes in five have jobs at any time."""
    random = np.random.default_rng(0)
    names = [("", f"n{number:04}") for number in range(nodes)]
    noise = np.array([signal.noise for signal in SIGNALS.values()])
    usual, phases = noise * random.uniform(5, 20, (nodes, len(noise))), random.integers(DAY, size=nodes)
    is_idle_signal = np.array([name.startswith("idle") for name in SIGNALS])
    for index in range(count):
        values = usual + noise * random.standard_t(3, usual.shape)
        values[((index + phases) % DAY < 0.8 * DAY)[:, None] == is_idle_signal] = np.nan
        yield Sample(1_700_000_000.0 + index * STEP, names, values.astype(np.float16))


def cpu_seconds(work):
    started = time.process_time()
    return work(), time.process_time() - started


def large_cluster(nodes=5000):
    samples = list(synthetic_samples(nodes, 9 * DAY))
    with scratch_folder() as folder:
        with open_store(folder) as store:
            store.node_samples.add(samples[: 7 * DAY])
            (stored,) = store.database.connection.execute("SELECT sum(length(samples)) FROM node_samples").fetchone()
        trained, training = cpu_seconds(lambda: learn(from_store(folder / FILE_NAME, 0), BUDGET))
    print(f"{nodes:,} synthetic nodes", *trained.report, sep="\n")
    model = NODE_ANOMALY.load_model(trained.raw)
    tracker = Tracker(model)
    tracker.set_fellows({node: number // 100 for number, node in enumerate(samples[0].nodes)})
    _, replaying = cpu_seconds(lambda: list(map(tracker.add, samples[7 * DAY - live.REPLAYED_SAMPLES : 7 * DAY])))
    _, judging = cpu_seconds(lambda: live.scores_at(tracker, samples[7 * DAY - 1].time))
    alerts, before = 0, tracker.state["is_alerting"].copy()
    for sample in samples[7 * DAY :]:
        tracker.add(sample)
        alerts, before = alerts + (tracker.state["is_alerting"] & ~before).sum(), tracker.state["is_alerting"].copy()
    report("A week of samples", stored / 1e6, "MB")
    report("Training", training, "s of CPU")
    report("Loading a model", replaying, "s of CPU")
    report("Scoring one sample, with reasons", replaying / live.REPLAYED_SAMPLES + judging, "s of CPU")
    met = report("The model", len(trained.raw) / 1e6, "MB", at_most=2)
    rate = alerts / (nodes * 2 * DAY * STEP / MONTH)
    return met & report("False alerts in the next two days, over the budget", rate / BUDGET, "times", at_most=2)


def run():
    unlike_nodes()
    nodes_with_jobs()
    return real_servers() & large_cluster()
