"""The application model on real jobs from the lab: new inputs, unseen applications and wrong names."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.measuring import report
from benchmarks.traces.applications import KNOWN, TRACES
from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.application.features import MEAN, SHARES, features_of, from_file
from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.models.application.train.fitting import compare_and_train, macro_f1

TRAINED_ROUNDS = 12
RULE_THRESHOLD = 0.7
MANY_JOBS = 10_000


def parts():
    """Give the jobs to train on, the later jobs of the same applications, and the jobs of other applications."""
    jobs = from_file(TRACES)
    is_early, is_known = jobs.ids.astype(int) <= TRAINED_ROUNDS * len(KNOWN), np.isin(jobs.labels, list(KNOWN))
    return jobs.part(is_early), jobs.part(is_known & ~is_early), jobs.part(~is_known)


def nearest_by_means(training, statistics):
    """The baseline: the label of the training job with the nearest z-scored logarithms of the means."""
    old, new = (np.nan_to_num(np.log1p(each[..., MEAN])) for each in (training.views[0], statistics))
    distances = (((new[:, None] - old) / np.maximum(old.std(axis=0), 1e-9)) ** 2).sum(axis=2)
    return training.labels[distances.argmin(axis=1)]


def confidence(model, statistics):
    rows = features_of(statistics, [metric.scale for metric in model.card.metrics])
    return model.run({FEATURES: rows})["probabilities"].max(axis=1)


def without(word, jobs):
    is_hidden = np.array([word in name for name in jobs.metrics])[:, None]
    return replace(jobs, views=np.where(is_hidden, np.nan, jobs.views))


def report_briefly(what, raw, later, unseen):
    model = ApplicationModel(raw)
    ours, theirs = (model.answers(model.own_part(jobs.views[0], jobs.metrics)).labels for jobs in (later, unseen))
    report(f"{what}: macro-F1 on new inputs", 100 * macro_f1(later.labels, ours), "%")
    report(f"{what}: unseen applications called unknown", 100 * theirs.count("unknown") / len(theirs), "%")


def run():
    training, later, unseen = parts()
    outcome = compare_and_train(training)
    # The machine's other load differs between the parts, and shows in a job's CPU share.
    blind_to_cpu = compare_and_train(without("cpu", training))
    print(*outcome.report, sep="\n", end="\n\n")
    model, results = ApplicationModel(outcome.raw), []
    for share, known, strange in zip(SHARES, later.views, unseen.views, strict=True):
        ours, theirs = model.answers(known), model.answers(strange)
        is_right_name = later.labels[:, None] == model.card.classes
        # The bar at which confidence alone would turn down as many known jobs.
        bar = np.sort(confidence(model, known))[ours.labels.count("unknown")]
        figures = {
            "macro-F1 on new inputs": macro_f1(later.labels, ours.labels),
            "the baseline's, which never says unknown": macro_f1(later.labels, nearest_by_means(training, known)),
            "unseen applications called unknown": theirs.labels.count("unknown") / len(strange),
            "the same by confidence alone": np.mean(confidence(model, strange) < bar),
            "rightly named jobs flagged": np.mean(ours.unlikeness[is_right_name] > RULE_THRESHOLD),
            "jobs named as another class flagged": np.mean(ours.unlikeness[~is_right_name] > RULE_THRESHOLD),
            "unseen applications named as a class flagged": np.mean(theirs.unlikeness > RULE_THRESHOLD),
        }
        for what, figure in figures.items():
            report(f"{share:.0%} of the run: {what}", 100 * figure, "%")
        results.append(figures)
    report_briefly("Trained without CPU series", blind_to_cpu.raw, later, unseen)
    report_briefly("I/O lost after training", outcome.raw, without("per_second", later), without("per_second", unseen))
    for label in np.unique(unseen.labels):
        print(f"{label} is called", *model.answers(unseen.views[0, unseen.labels == label]).labels)
    started = time.process_time()
    model.answers(np.resize(later.views[0], (MANY_JOBS, *later.views.shape[2:])))
    report(f"CPU to judge {MANY_JOBS:,} jobs", time.process_time() - started, "s")
    return all(
        [
            report("Whole runs: macro-F1 short of 1", 100 - 100 * results[0]["macro-F1 on new inputs"], "%", 5),
            report(
                "Whole runs: unseen applications given a class",
                100 - 100 * results[0]["unseen applications called unknown"],
                "%",
                30,
            ),
        ]
    )
