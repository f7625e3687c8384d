"""The figures of docs/evaluation.md: both job models on the last 30% of each history, by submit time."""

import contextlib
import io
import os
import random
import time
from importlib.util import find_spec

import numpy as np

from benchmarks.measuring import scratch_folder
from forewarn_alerting.jobs.importing.command import import_files
from forewarn_alerting.models.job_risk.features import FAILED_TRIES, feature_batches
from forewarn_alerting.models.job_risk.history import RUN_TIME_OFFSET, JobHistoryIndex, load_history
from forewarn_alerting.models.job_risk.model import JobModel, risks, run_times
from forewarn_alerting.models.job_risk.table import OUTCOMES, to_table
from forewarn_alerting.models.job_risk.train.dataset import make_dataset
from forewarn_alerting.models.job_risk.train.evaluation import Evaluation
from forewarn_alerting.models.job_risk.train.fitting import fit
from forewarn_alerting.store.store import read_store
from forewarn_common.config.settings import Config
from tests.support.histories import jobs_without_bursts, synthetic_jobs
from tests.support.processes import SHARED_DATA

CONFIG = Config()
SETTINGS = CONFIG.alerter.job_risk
TARGETS = {"graham": {"submit": 0.834, "start": 0.953}, "mira": {"submit": 0.930, "start": 0.942}}
MAX_SHORTFALL = 0.005
"""Of the ensemble's AUC, beside its best member's."""


def load(name):
    with scratch_folder() as folder, contextlib.redirect_stdout(io.StringIO()):
        import_files([SHARED_DATA / f"jobs/{name}.sacct.gz"], folder / "jobs.db", CONFIG, None, None)
        with read_store(folder / "jobs.db") as store:
            return load_history(store, SETTINGS.failure_states), [job for _, job in store.jobs.by_submit()]


def thinned(jobs, seconds):
    """Take the bursts out of a history, by keeping one job of each user in each span."""
    spans, rng = {}, random.Random(7)
    for job in jobs:
        spans.setdefault((job.user, job.submit // seconds), []).append(job)
    return sorted(map(rng.choice, spans.values()), key=lambda job: job.submit)


def with_test_period(past):
    cut = past.table.submit[len(past.table) * 7 // 10]
    return past, cut, np.flatnonzero(past.table.submit >= cut)


def trained(kind, past, until, *, deep=False):
    return JobModel(fit(kind, make_dataset(past, until, SETTINGS.similarity, deep=deep), until), kind)


def aucs(title, model, past, rows, at):
    evaluation = Evaluation(model, past, SETTINGS, rows, at, 0.8)
    print(f"\n{title}, at {at}", *evaluation.tables(), sep="\n", flush=True)
    return {figures.model: figures.auc for figures in evaluation.metrics()}


def report_high_risks(model, past, rows, at):
    """Compare the risk that was given with the share that failed."""
    table = past.table
    rows = rows[table.failed[rows] >= 0]
    moments = table.at_submit(rows) if at == "submit" else table.at_start(rows)
    batches = feature_batches(past, moments, SETTINGS.similarity)
    each = [(risks(model, batch), batch.columns[FAILED_TRIES]) for batch in batches]
    risk, tries = map(np.concatenate, zip(*each, strict=True))
    for name, own in (("Over the threshold", risk > 0.8), ("After five failed tries or more", tries >= 5)):
        failed = table.failed[rows][own].mean()
        print(f"{name}: {own.sum():,} jobs, with a mean risk of {risk[own].mean():.2f}, of which {failed:.2f} failed")


def keeps_up(figures, model):
    best = max(model.card.weights, key=figures.get)
    print(f"The ensemble's AUC is {figures['ensemble'] - figures[best]:+.4f} beside that of its best member, {best}")
    return figures["ensemble"] >= figures[best] - MAX_SHORTFALL


def keeps_up_on(title, jobs):
    past, cut, rows = with_test_period(JobHistoryIndex(to_table(("", job) for job in jobs)))
    model = trained("job-failure", past, cut)
    return all([keeps_up(aucs(title, model, past, rows, at), model) for at in ("submit", "start")])  # noqa: C419


def report_run_times(title, model, past, rows):
    table = past.table
    rows = rows[table.failed[rows] >= 0]
    for share in (0, 0.5):
        times = table.start[rows] + share * table.requested[rows, 0]
        moments = table.at(rows, times).part(times <= table.end[rows])
        each = [
            (*run_times(model, view), view.columns["kin_expected_run"], view.columns["kin_timeout_share"])
            for view in feature_batches(past, moments, SETTINGS.similarity)
        ]
        seconds, at_limit, guess, timeout_share = map(np.concatenate, zip(*each, strict=True))
        real, limit = table.run_time[moments.rows], table.requested[moments.rows, 0]
        held = (seconds[:, 0] <= real) & (np.minimum(real, limit) <= seconds[:, 2])
        print(f"{title}, run time at {share:.0%} of the limit: {held.mean():.2f} inside the interval", end="")
        print(f", whose median width is {np.median((seconds[:, 2] - seconds[:, 0]) / limit):.2f} of the limit")
        for name, said in (("model", seconds[:, 1]), ("like jobs", np.exp(guess) - RUN_TIME_OFFSET), ("limit", limit)):
            errors = np.log((said + RUN_TIME_OFFSET) / (real + RUN_TIME_OFFSET))
            print(f"  {name}: off by {np.exp(np.abs(errors).mean()):.2f} times")
        timed_out = table.outcome[moments.rows] == OUTCOMES.index("TIMEOUT")
        for name, flagged in (("model", at_limit > 0.8), ("like jobs", timeout_share > 0.8)):
            precision, recall = timed_out[flagged].mean(), flagged[timed_out].mean()
            print(f"  {name}: time limit precision {precision:.2f}, recall {recall:.2f}")


def run():
    os.environ["TZ"] = "UTC"
    time.tzset()
    histories, met = {}, True
    for name in TARGETS:
        past, jobs = load(name)
        histories[name] = with_test_period(past)
        for span, seconds in (("day", 86400), ("hour", 3600)):
            met &= keeps_up_on(f"{name}, one job of each user in each {span}", thinned(jobs, seconds))
    met &= keeps_up_on("synthetic, with bursts", synthetic_jobs(20_000, users=60))
    met &= keeps_up_on("synthetic, with no bursts", jobs_without_bursts(20_000))
    for name, (past, cut, rows) in histories.items():
        own = trained("job-failure", past, cut)
        (other,) = TARGETS.keys() - {name}
        # What the shipped model is, without this cluster.
        foreign = trained("job-failure", histories[other][0], 2.0**33)
        for at, target in TARGETS[name].items():
            figures = aucs(name, own, past, rows, at)
            report_high_risks(own, past, rows, at)
            met &= keeps_up(figures, own) and figures["ensemble"] >= target
            unseen = aucs(f"{name}, trained on {other}", foreign, past, rows, at)
        met &= unseen["ensemble"] >= unseen["user's recent failure rate"] - 0.01
        report_run_times(name, trained("runtime", past, cut), past, rows)
        if find_spec("torch"):
            deep = trained("job-failure", past, cut, deep=True)
            for at in TARGETS[name]:
                aucs(f"{name}, deep", deep, past, rows, at)
    return met
