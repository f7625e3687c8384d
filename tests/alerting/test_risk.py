"""The features and both job models, on synthetic histories."""

import random

import numpy as np
import onnx
import pytest
from sklearn.metrics import roc_auc_score

from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.job_risk.bad_nodes import node_risk
from forewarn_alerting.models.job_risk.features import DEEP_INPUTS, FeatureBatch, feature_batches, feature_names
from forewarn_alerting.models.job_risk.model import JobModel, JobModels, estimates, load_model, risks, run_times
from forewarn_alerting.models.job_risk.table import Moments
from forewarn_alerting.models.job_risk.train.dataset import make_dataset
from forewarn_alerting.models.job_risk.train.fitting import fit
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.jobs import FAILURES, Job
from tests.support.histories import BAD_NODE, START, synthetic_jobs
from tests.support.job_features import finished, last_at_start, past_of
from tests.support.markers import slow
from tests.support.processes import need_torch

JOBS = list(synthetic_jobs(4000))
CUT = JOBS[2800].submit


def with_blame(jobs, is_victim=lambda job: job.nodes == BAD_NODE):
    """Some failures become known as the cluster's, from a minute to some hours after their ends."""
    return [
        job._replace(blamed_at=job.end + 60 * 3 ** (job.job_id % 7))
        if job.state == "FAILED" and is_victim(job)
        else job
        for job in jobs
    ]


@pytest.fixture(scope="module")
def past():
    return past_of(JOBS)


@pytest.fixture(scope="module")
def later(past):
    return np.flatnonzero((past.table.submit >= CUT) & (past.table.failed >= 0))


@pytest.fixture(scope="module")
def models(past):
    slow("trains the job models")
    examples = make_dataset(past, CUT, 0.7)
    return JobModels(*(JobModel(fit(kind, examples, CUT), kind) for kind in ("job-failure", "runtime")))


@pytest.fixture(scope="module")
def shipped():
    return JobModels(*(load_model(shipped_path(kind), kind) for kind in ("job-failure", "runtime")))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_happens_later_changes_what_was_known(seed):
    rng, jobs = random.Random(seed), with_blame(JOBS)
    past, now = past_of(jobs), rng.choice([job for job in jobs[1000:3000] if job.blamed_at]).end + 1
    table = past.table

    def changed(job):
        if job.blamed_at and job.blamed_at >= now:  # As with a black hole that had yet to be found.
            job = job._replace(blamed_at=None)
        if job.start > now:
            job = job._replace(start=now + rng.randrange(1, 9999), nodes="n1", cpus=999, node_count=9)
        ending = {"end": max(now, job.start) + rng.randrange(9999), "state": rng.choice(sorted(FAILURES))}
        return job._replace(**ending, cpu_seconds=1.0, max_rss_bytes=1) if job.end >= now else job

    other = past_of([changed(job) for job in jobs if job.submit <= now])
    open_now = np.flatnonzero((table.submit <= now) & (table.end >= now))
    recent = np.flatnonzero((table.start <= now) & (table.start > now - 86400))
    moments = Moments.joined(
        table.at_submit(open_now), table.at_start(recent), table.at(open_now, np.full(len(open_now), float(now)))
    )
    before, after = FeatureBatch(past, moments, 0.7), FeatureBatch(other, moments, 0.7)
    assert len(open_now) > 3
    for name in feature_names():
        np.testing.assert_array_equal(before.columns[name], after.columns[name], name)
    for name in DEEP_INPUTS:
        np.testing.assert_array_equal(before.deep_input(name), after.deep_input(name))
    np.testing.assert_array_equal(node_risk(before), node_risk(after))


@pytest.mark.parametrize("seed", range(3))
def test_a_victim_counts_until_it_is_known_to_be_one_and_then_as_if_it_had_never_run(seed):
    """Three users, so that the victims would take the places of others among their last jobs."""
    rng = random.Random(seed)
    jobs = with_blame(synthetic_jobs(1500, users=3, seed=seed), lambda job: rng.random() < 0.8)
    past, times = past_of(jobs), [job.end + 1 for job in rng.sample([job for job in jobs[900:] if job.blamed_at], 3)]
    waiting = [np.flatnonzero((past.table.submit <= now) & (past.table.end > now)) for now in times]
    moments = [past.table.at(rows, np.full(len(rows), float(now))) for rows, now in zip(waiting, times, strict=True)]
    # Those of the queue count submissions and starts, and say nothing of how any job ended.
    names = [name for name in feature_names() if not name.endswith("_lately")]
    expected = []
    for each, now in zip(moments, times, strict=True):
        kept = np.flatnonzero(past.table.clusters_fault_at >= now)
        plain = past_of([jobs[row]._replace(blamed_at=None) for row in kept])
        expected.append(FeatureBatch(plain, each._replace(rows=kept.searchsorted(each.rows)), 0.7).matrix(names))
    found = FeatureBatch(past, Moments.joined(*moments), 0.7).matrix(names)
    np.testing.assert_array_equal(found, np.concatenate(expected))


def test_training_leaves_out_the_victims_that_were_known_at_its_cut_off():
    jobs = [finished(n, "NODE_FAIL" if n == 1 else "FAILED") for n in range(1, 5)]
    until = jobs[-1].end + 100
    jobs[1:3] = jobs[1]._replace(blamed_at=until - 1), jobs[2]._replace(blamed_at=until + 1)
    assert set(make_dataset(past_of(jobs), until, 0.7).job) == {2, 3}


def test_jobs_that_lost_their_nodes_are_not_held_against_their_owner(shipped):
    lost, last = [finished(n, "NODE_FAIL", nodes=f"n{n}") for n in range(1, 13)], finished(13, "FAILED", nodes="x")
    (after,), (alone,) = (estimates(shipped, last_at_start(jobs), FAILURES) for jobs in ([*lost, last], [last]))
    assert after == alone._replace(reasons=())


def test_a_crash_is_one_blow_against_the_node_that_failed_and_fades():
    crashed = [finished(1, "NODE_FAIL", nodes="n[1-2]", failed_node="n2")._replace(job_id=n) for n in range(30)]

    def chance(node, hours, *between):
        at = crashed[0].end + 3600 * hours
        return node_risk(last_at_start([*crashed, *between, Job(99, at, "RUNNING", start=at, nodes=node)])).chance[0]

    assert [chance("n1", 1), chance("n2", 1), chance("n2", 2), chance("n2", 7)] == [0, 0.1, 0.05, 0]
    assert chance("n2", 2, finished(2, "COMPLETED", nodes="n2")) == 0.025


def test_a_job_with_nothing_but_an_id_and_times_is_scored(shipped):
    view = last_at_start([Job(1, START, "RUNNING", start=START)])
    (estimate,) = estimates(shipped, view, FAILURES)
    assert 0.05 < estimate.risk < 0.6
    assert np.isnan([view.columns[name][0] for name in ("request_cpus", "node_excess", "usage_io_wait")]).all()


def test_usage_counts_from_the_time_it_was_recorded():
    job = finished(1, "FAILED", minutes=30)
    usage = [("", 1, job.submit, job.start + age, share, None, *[0] * 8) for age, share in ((60, 0.5), (1200, 0.25))]
    past = past_of([job], usage=usage)
    moments = past.table.at(np.zeros(4, int), job.start + np.array([59.0, 60, 1199, 1200]))
    np.testing.assert_array_equal(
        FeatureBatch(past, moments, 0.7).columns["usage_cpu_efficiency"], [np.nan, 0.5, 0.5, 0.25]
    )


def test_sacct_s_totals_count_only_for_later_jobs():
    totals = {"gpus": 2, "read_bytes": 60_000, "written_bytes": 600, "gpu_busy_seconds": 300.0}
    first, second = (finished(n, "COMPLETED", minutes=10)._replace(**totals) for n in (1, 2))
    past = past_of([first, second._replace(read_bytes=1 << 40)])
    moments = past.table.at(np.arange(2), np.array([first.end - 1.0, second.end - 1]))
    found = FeatureBatch(past, moments, 0.7).matrix(["kin_reads", "kin_writes", "kin_gpu_efficiency"])
    np.testing.assert_allclose(found, [[np.nan] * 3, [np.log(101), np.log(2), 0.25]], rtol=1e-6)


def test_a_job_s_own_stalls_are_features_but_do_not_change_which_jobs_are_similar():
    jobs = [finished(n, "FAILED", minutes=30) for n in range(1, 5)]

    def columns(stall):
        usage = [("", job.job_id, job.submit, job.start + 60, *[0.5] * 5, stall(job), *[0] * 4) for job in jobs]
        past = past_of(jobs, usage=usage)
        return FeatureBatch(past, past.table.at(np.array([3]), np.array([jobs[3].start + 99.0])), 0.7).columns

    stalled, unknown = columns(lambda job: job.job_id % 4 == 0), columns(lambda _: None)
    assert stalled["usage_io_stall"] == 1
    assert (stalled["similar_nearest"], stalled["similar_jobs"]) == (unknown["similar_nearest"], 3)


def test_a_node_is_blamed_for_other_users_failures_and_its_outages():
    jobs = [finished(n, "FAILED", user, nodes="n[1-2]") for n, user in enumerate(("ann", "cy", "bob", "bob"), 1)]
    view = last_at_start([*jobs, finished(5, "COMPLETED", nodes="n2,n7")], outages=[("", "n7", START + 9000)])
    assert [int(counts[0]) for counts in view.on_worst_node] == [2, 2]
    assert view.columns["node_outages"][0] == 1


def test_neighbours_are_the_finished_jobs_that_are_alike():
    small = [finished(n, "FAILED" if n % 4 else "COMPLETED") for n in range(1, 21)]
    large = [finished(n, "COMPLETED", name="big", time_limit=9e4, requested_cpus=512) for n in range(21, 41)]
    jobs = [*small, *large, finished(41, "CANCELLED"), finished(42, "FAILED", minutes=999), finished(43, "FAILED")]
    assert [int(counts[0]) for counts in last_at_start(jobs).neighbour_counts] == [20, 15]
    jobs[-1] = jobs[-1]._replace(requested_cpus=16)
    assert [last_at_start(jobs, least).neighbour_counts[0][0] for least in (0.7, 0.99)] == [20, 0]


@pytest.mark.parametrize(
    ("state", "minutes", "words"),
    [("FAILED", 1, "failed"), ("TIMEOUT", 60, "at the time limit"), ("OUT_OF_MEMORY", 5, "out of memory")],
)
def test_the_shipped_model_tells_how_and_why(shipped, state, minutes, words):
    (estimate,) = estimates(
        shipped, last_at_start([finished(n, state, minutes=minutes) for n in range(1, 14)]), FAILURES
    )
    assert estimate.risk > 0.8
    assert estimate.outcome == state
    assert (estimate.similar, estimate.similar_failed) == (12, 12)
    assert any(words in reason for reason in estimate.reasons), estimate.reasons
    assert (estimate.at_limit > 0.8) == (state == "TIMEOUT")
    assert estimate.run_time[0] <= 60 * minutes * 1.05
    assert 60 * minutes * 0.95 <= estimate.run_time[2] <= 3600


def test_a_site_can_count_the_time_limit_as_a_success(shipped):
    failures = FAILURES - {"TIMEOUT"}
    view = last_at_start([finished(n, "TIMEOUT", minutes=60) for n in range(1, 14)], failures=failures)
    (estimate,) = estimates(shipped, view, failures)
    assert estimate.risk < 0.5
    assert (estimate.outcome, estimate.similar_failed) == ("TIMEOUT", 0)


def test_a_site_s_model_beats_the_recent_rate_and_finds_the_bad_node(past, later, models):
    (view,) = feature_batches(past, past.table.at_start(later), 0.7)
    failed, risk = past.table.failed[later], risks(models.failure, view)
    assert roc_auc_score(failed, risk) > roc_auc_score(failed, view.columns["user_medium_rate"]) + 0.03
    assert abs(risk.mean() - failed.mean()) < 0.05
    on_bad = [JOBS[row].nodes == BAD_NODE for row in later]
    blamed = np.array(["on its node" in str(each.reasons) for each in estimates(models, view, FAILURES)])
    assert blamed[on_bad].mean() > 0.5 > 10 * blamed[np.invert(on_bad)].mean()


def test_a_member_that_does_not_help_gets_no_weight(models):
    weights = models.failure.card.weights
    assert weights["autoencoder"][1] == 0
    np.testing.assert_allclose(np.sum(list(weights.values()), axis=0), 1, atol=0.01)


def test_the_run_time_interval_holds_and_narrows(past, later, models):
    table, widths = past.table, []
    long = later[table.end[later] - table.start[later] > 1200]
    for share in (0, 0.7, 0.95):
        elapsed = np.round(share * (table.end - table.start)[long])
        low, _, high = run_times(
            models.runtime, FeatureBatch(past, table.at(long, table.start[long] + elapsed), 0.7)
        ).seconds.T
        assert (elapsed <= low).all()
        assert (high <= table.requested[long, 0]).all()
        widths.append(np.mean(high - low))
    assert widths[0] > widths[1] > widths[2], widths
    low, _, high = run_times(models.runtime, FeatureBatch(past, table.at_start(later), 0.7)).seconds.T
    real = table.end[later] - table.start[later]
    assert 0.72 < np.mean((low <= real) & (real <= high)) < 0.9


def test_the_deep_members_learn_and_are_served_from_the_file(past, later):
    need_torch()
    model = JobModel(fit("job-failure", make_dataset(past, CUT, 0.7, deep=True), CUT), "job-failure")
    for rows in (later[:1], later):
        members = model.run(model.inputs(FeatureBatch(past, past.table.at_start(rows), 0.7)))["members"]
    scores = dict(zip(model.card.weights, members.T, strict=True))
    assert min(roc_auc_score(past.table.failed[later], scores[name]) for name in ("LSTM", "graph network")) > 0.7


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("forewarn.format", "2", "has format 2"),
        ("forewarn.features", '["stage", "moon_phase"]', "takes `moon_phase`"),
        ("forewarn.features", '["stage"]', "does not run"),
        ("forewarn.card", "{", "not a job-failure model"),
        ("forewarn.card", '{"kind": "runtime", "jobs": 1, "trained_until": 0}', "a runtime model"),
        ("forewarn.card", '{"kind": "job-failure", "jobs": 1, "trained_until": 0}', "outputs are not those"),
    ],
)
def test_a_mismatched_model_is_refused(key, value, cause):
    model = onnx.load(shipped_path("job-failure"))
    next(entry for entry in model.metadata_props if entry.key == key).value = value
    with pytest.raises(BadValueError, match=cause):
        JobModel(model.SerializeToString(), "job-failure")
