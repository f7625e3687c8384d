"""The figures of docs/evaluation.md for node anomalies: on six real servers, and on 5,000 synthetic nodes."""

import time
import warnings

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from benchmarks.measuring import report, scratch_folder
from forewarn_alerting.models.node_anomaly import live
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.models.node_anomaly.kind import NODE_ANOMALY
from forewarn_alerting.models.node_anomaly.model import AnomalyModel, Tracker, score_histories
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.train import MERGED_SAMPLES, NodeHistories, alerts_at, from_store, learn
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.config.settings import MONTH, NodeAnomalyConfig
from tests.support.processes import SHARED_DATA

BUDGET = NodeAnomalyConfig().false_alerts_per_node_month
STEP, DAY, TARGET = 300, 288, 0.35


def read(name):
    file = NodeFile(SHARED_DATA / f"nodes/{name}.csv.gz")
    return file.metrics, file.histories(file.metrics, (), STEP)


def scored(metrics, train, test, budget=BUDGET):
    return dict(score_histories(AnomalyModel(learn(NodeHistories(train, metrics, STEP), budget).raw), test))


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


def precision(title, scores, labels):
    each = [average_precision_score(labels[node], scores[node]) for node in labels]
    print(f"{title:<44} {np.mean(each):.3f}  ({' '.join(f'{own:.2f}' for own in each)})", flush=True)
    return np.mean(each)


def report_alerts(budget, scores, labels):
    false = found = incidents = normal = 0
    for node, is_anomalous in labels.items():
        # A score takes a few samples to fall again.
        is_near = np.convolve(is_anomalous, np.ones(MERGED_SAMPLES + 1))[: len(is_anomalous)] > 0
        false += alerts_at(np.ones(1), np.where(is_near, 0, scores[node]))[0]
        normal += (~is_near).sum()
        for start, end in np.flatnonzero(np.diff(is_anomalous, prepend=False, append=False)).reshape(-1, 2):
            incidents, found = incidents + 1, found + (scores[node][start:end].max() > 1)
    months = normal * STEP / MONTH
    print(f"Budget {budget:g}: {false} false alerts in {months:.1f} node-months; {found} of {incidents} incidents")


def real_servers():
    (metrics, train), (_, test) = read("train"), read("test")
    labels = {node: history.values[:, 0] > 0 for node, history in read("labels")[1].items()}
    ours = scored(metrics, train, test)
    met = precision("node-anomaly", ours, labels) >= TARGET
    week = {node: history.part(-7 * DAY) for node, history in train.items()}
    precision("  from the last 7 days", scored(metrics, week, test), labels)
    days = {node: history.part(-3 * DAY) for node, history in train.items()}
    precision("  from 3 days, too few for the daily course", scored(metrics, days, test), labels)
    unseen = {}
    for node in test:
        unseen |= scored(metrics, {other: train[other] for other in train if other != node}, {node: test[node]})
    precision("  from the other five servers only", unseen, labels)
    for method in (mahalanobis, autoencoder):
        scores = baseline(method, train, test)
        precision(method.__name__, scores, labels)
        smooth = {node: np.convolve(own, np.ones(3))[: len(own)] for node, own in scores.items()}
        precision("  as a mean of the last 3 samples", smooth, labels)
    for budget in (BUDGET, 1, 10):
        report_alerts(budget, ours if budget == BUDGET else scored(metrics, train, test, budget), labels)
    return met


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
    watching, replaying = cpu_seconds(lambda: Tracker(model, samples[-live.REPLAYED_SAMPLES :]))
    _, judging = cpu_seconds(lambda: live.scores_at(watching, samples[-1].time))
    later = NodeHistories.of_samples(samples[5 * DAY :]).histories
    scores = score_histories(model, later)
    alerts = sum(alerts_at(np.ones(1), own[2 * DAY :])[0] for _, own in scores)
    report("A week of samples", stored / 1e6, "MB")
    report("Training", training, "s of CPU")
    report("Loading a model", replaying, "s of CPU")
    report("Scoring one sample, with reasons", replaying / live.REPLAYED_SAMPLES + judging, "s of CPU")
    met = report("The model", len(trained.raw) / 1e6, "MB", at_most=2)
    rate = alerts / (nodes * 2 * DAY * STEP / MONTH)
    return met & report("False alerts in the next two days, over the budget", rate / BUDGET, "times", at_most=2)


def run():
    return real_servers() & large_cluster()
