"""`train` and `evaluate`, as a user runs them."""

import csv
import json
import os
import random

import pytest
from sklearn.metrics import roc_auc_score

from forewarn_alerting.store.store import write_store
from tests.support.histories import record, store_of, synthetic_jobs
from tests.support.processes import SHARED_DATA, forewarn, lacking

JOBS = list(synthetic_jobs(1500))
CUT = JOBS[1000].submit


def evaluate(store, *options, **more):
    done = forewarn("evaluate", "job-failure", "--db", store, "--predictions", store.parent / "p.csv", *options, **more)
    assert done.returncode == 0, done.stderr
    with (store.parent / "p.csv").open() as file:
        return {int(row["job_id"]): float(row["score"]) for row in csv.DictReader(file)}, done


@pytest.mark.parametrize("at", ["submit", "start"])
def test_changing_the_future_changes_no_earlier_prediction(tmp_path, at):
    rng, moment = random.Random(0), JOBS[1250].submit
    changed = [
        job._replace(state=rng.choice(["FAILED", "COMPLETED"]), end=max(job.start, moment) + rng.randrange(1, 9999))
        if job.end > moment
        else job
        for job in JOBS
    ]
    before, after = (
        evaluate(store_of(tmp_path / name, jobs), "--at", at, "--test-from", CUT)[0]
        for name, jobs in (("real", JOBS), ("changed", changed))
    )
    assert before.keys() == {job.job_id for job in JOBS if job.submit >= CUT}
    earlier = {job.job_id for job in JOBS if job.submit >= CUT and getattr(job, at) < moment}
    assert len(earlier) > 200
    assert {job_id for job_id in earlier if before[job_id] != after[job_id]} == set()
    assert before != after


def test_a_trained_file_is_the_same_each_time_and_can_be_evaluated(tmp_path):
    store = store_of(tmp_path, [job for job in JOBS if job.end < CUT])
    for name in ("a.onnx", "b.onnx"):
        assert forewarn("train", "job-failure", "--db", store, "--out", tmp_path / name).returncode == 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    options = ("--model", tmp_path / "a.onnx", "--test-from", CUT, "--output", "jsonl", "--plot", tmp_path / "e.png")
    scores, done = evaluate(store_of(tmp_path, JOBS), *options)
    rows = {row["model"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert {"user's recent failure rate", "boosted trees", "autoencoder", "recency rates"} < rows.keys()
    judged = [job for job in JOBS if job.job_id in scores and job.state != "CANCELLED"]
    auc = roc_auc_score([job.state != "COMPLETED" for job in judged], [scores[job.job_id] for job in judged])
    assert rows["ensemble"]["auc"] == pytest.approx(auc, abs=1e-4)
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")
    assert "too optimistic" not in done.stderr
    assert (
        "too optimistic" in evaluate(store, "--model", tmp_path / "a.onnx", "--test-from", JOBS[900].submit)[1].stderr
    )


def test_too_short_a_history_is_scored_by_the_shipped_model_and_trains_nothing(tmp_path):
    store = store_of(tmp_path, [job._replace(state="COMPLETED") for job in JOBS[:50]])
    scores, done = evaluate(store)
    assert scores == evaluate(store, "--model", "builtin")[0]
    assert "Using the shipped model" in done.stderr
    done = forewarn("train", "job-failure", "--db", store, "--out", tmp_path / "m.onnx")
    assert (done.returncode, (tmp_path / "m.onnx").exists()) == (2, False)
    assert "0 failed and 50 successful jobs" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--test-from", "2099-01-01"), "no job was submitted from then on"),
        (("--test-from", "soon"), "write it like 2025-01-31"),
        (("--model", __file__), "not an ONNX model"),
        (("--predictions", "/nonexistent/p.csv"), "a folder that does not exist"),
        (("--db", __file__), "cannot be read as a store"),
    ],
)
def test_bad_input(tmp_path, options, cause):
    done = forewarn("evaluate", "job-failure", "--db", store_of(tmp_path, JOBS[:50]), *options)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert cause in done.stderr


def test_a_real_history_reaches_the_best_baseline(tmp_path):
    """The larger one takes minutes, and is held to its bounds by `benchmarks/job_accuracy.py`."""
    path, utc = SHARED_DATA / "jobs/mira.sacct.gz", os.environ | {"TZ": "UTC"}
    if not path.exists():
        lacking(f"no {path}")
    assert forewarn("import", path, "--db", tmp_path / "jobs.db", env=utc).returncode == 0
    for at, least in (("submit", 0.930), ("start", 0.942)):
        done = evaluate(tmp_path / "jobs.db", "--at", at, "--output", "jsonl", timeout=240)[1]
        assert json.loads(done.stdout.splitlines()[-1])["auc"] >= least


def test_jobs_of_several_clusters_are_told_apart(tmp_path):
    store, options = store_of(tmp_path, JOBS[:100]), ("--model", "builtin", "--test-from", JOBS[70].submit)
    alone, _ = evaluate(store, *options)
    assert (tmp_path / "p.csv").read_text().startswith("job_id,score\n")
    with write_store(store) as opened:
        record(opened, [job._replace(state="FAILED") for job in JOBS[:80]], "b,2")
    _, done = evaluate(store, *options)
    with (tmp_path / "p.csv").open() as file:
        rows = list(csv.DictReader(file))
    first = {int(row["job_id"]): float(row["score"]) for row in rows if row["cluster"] != "b,2"}
    assert first == pytest.approx(alone, abs=1e-6)  # The model computes in 32 bits.
    second = [job.job_id for job in JOBS[:80] if job.submit >= JOBS[70].submit]
    assert [int(row["job_id"]) for row in rows if row["cluster"] == "b,2"] == second
    assert f"{len(alone)} of (no name), {len(second)} of b,2" in done.stdout


def test_the_store_is_never_written_over(tmp_path):
    store = store_of(tmp_path, JOBS[:50])
    for command, option in (("evaluate", "--predictions"), ("train", "--out")):
        done = forewarn(command, "job-failure", "--db", store, option, store)
        assert (done.returncode, "is also what is being read" in done.stderr) == (2, True)
