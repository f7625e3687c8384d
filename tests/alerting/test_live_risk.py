"""Live scoring and retraining, on stores of synthetic jobs."""

import asyncio
import json
import threading
import time

import numpy as np
import pytest

from forewarn_alerting.models.job_risk import features, history, live
from forewarn_alerting.models.job_risk.bad_nodes import node_risk
from forewarn_alerting.models.job_risk.model import ModelFolder, load_model, run_times
from forewarn_alerting.models.job_risk.scoring import estimate_for, score_round
from forewarn_alerting.models.job_risk.table import to_table
from forewarn_alerting.models.job_risk.train.command import retrain
from forewarn_alerting.models.job_risk.train.evaluation import evaluate_store
from forewarn_alerting.models.retraining import Schedule
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import Model, ModelCondition
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.config.settings import AlerterConfig, Config, JobRiskConfig, load_config
from forewarn_common.slurm.jobs import FAILURES, Job
from tests.support.exposition import Scrape
from tests.support.histories import DAY, as_of, record, store_of, synthetic_jobs
from tests.support.markers import slow
from tests.support.models import live_groups, live_model, live_models
from tests.support.processes import fetch, fetch_json, forewarn, wait_for

SETTINGS = JobRiskConfig()
RULE = {
    "alert": "Doomed",
    "model": {"name": "job-failure", "above": 0.8},
    "annotations": {"summary": "{{ $jobs }}: {{ $reasons }}; {{ $outlook }}"},
}


@pytest.fixture
def busy_users(monkeypatch):
    """So many jobs that every bound on looking back comes into play."""
    for module in (features, history):
        monkeypatch.setattr(module, "CLUSTER_JOBS", 400)
    return list(synthetic_jobs(8000, users=3, jobs_a_day=230))


def test_live_scores_equal_evaluate_s(busy_users, tmp_path):
    first, models = busy_users[-150].submit, ModelFolder(tmp_path).current()
    with open_store(tmp_path) as store:
        record(store, as_of(busy_users, first))
        for now in range(first, max(job.end for job in busy_users) + 1800, 1800):
            record(store, as_of(busy_users[-400:], now))
            store.risks.save(score_round(store, models, SETTINGS, now).given)
        live = {
            job_id: risks
            for job_id, *risks in store.database.connection.execute("SELECT job_id, at_submit, at_start FROM job_risks")
        }
    for index, at in enumerate(("submit", "start")):
        evaluation = evaluate_store(tmp_path / FILE_NAME, SETTINGS, at, first, "builtin", 0.8)
        assert len(evaluation.job_ids) >= 150
        given = [live[job_id][index] for job_id in evaluation.job_ids.tolist()]
        np.testing.assert_allclose(given, evaluation.scores["ensemble"], atol=1e-6)


def test_a_slice_of_the_store_gives_the_features_of_the_whole(busy_users, tmp_path):
    now = busy_users[-30].submit
    jobs = list(as_of(busy_users, now))
    with open_store(tmp_path) as store, store.database.connection:
        record(store, jobs)
        store.jobs.blame(("", job, job.end + 90) for job in jobs if job.state == "FAILED" and job.job_id % 3)
        usage = [
            ("", j.job_id, j.submit, j.start + age, j.job_id % 7 / age) for j in jobs if j.start for age in (9, 99)
        ]
        store.database.connection.executemany(
            f"INSERT INTO job_usage VALUES (?, ?, ?, ?, ?{', 0.1' * 9})", [u for u in usage if u[3] < now]
        )
        for job, days in zip(jobs[-20:], (0.5, 3, 20, 40) * 5, strict=True):
            outage = job.nodes, now - days * DAY + job.job_id, now - days * DAY + job.job_id + 1
            store.database.connection.execute(
                "INSERT INTO outages VALUES ('', ?, ?, ?, 'down', '', NULL, NULL)", outage
            )
        day_totals, states = [], store.jobs.last_run_states
        store.jobs.last_run_states = lambda *query: day_totals.append(query) or states(*query)
        recent = store.jobs.not_ended_by("", now - 3600)
        part = history.load_history_slice(
            store, "", now - 3600, recent, dict.fromkeys(("u0", "u1", "u2"), history.Reach(now, now)), FAILURES
        )
        pasts = part, history.load_history(store, FAILURES)
    assert day_totals
    assert len(pasts[0].table) < len(pasts[1].table) * 0.7
    matrices = []
    for past in pasts:
        rows = np.flatnonzero(past.table.end == np.inf)
        moments = past.table.at(rows[past.table.job_id[rows].argsort()], np.full(len(rows), float(now)))
        batch = features.FeatureBatch(past, moments, 0.7)
        matrices.append(np.column_stack([batch.matrix(features.feature_names()), *node_risk(batch)]))
    assert len(matrices[0]) > 5
    np.testing.assert_array_equal(*matrices)


def tasks(user, state, first_id, now):
    """An array of which twelve tasks have ended, and a thousand wait."""
    common = {"user": user, "name": "sweep", "array_job_id": first_id, "time_limit": 600.0, "requested_cpus": 1}
    submit = now - 1500
    ended = [
        Job(first_id + n, submit, state, array_tasks=str(n), start=submit + 60 * n, end=submit + 60 * n + 30, **common)
        for n in range(1, 13)
    ]
    return [*ended, Job(first_id, submit, "PENDING", array_tasks="13-1012", **common)]


def test_a_doomed_array_is_one_alert_that_survives_a_restart_and_ends_with_it(site, tmp_path):
    now, folder = int(time.time()), tmp_path / "data"
    doomed = tasks("bob", "OUT_OF_MEMORY", 100, now)
    forgotten = [
        job._replace(submit=now - 9 * DAY, start=job.start and job.start - 8 * DAY)
        for job in tasks("cy", "FAILED", 300, now)
    ]
    forgotten = [job._replace(end=job.start and job.start + 30) for job in forgotten]
    store_of(folder, [*doomed, *tasks("alice", "COMPLETED", 200, now), *forgotten], "lab")
    site.rules, site.alerter["data_dir"] = [RULE], str(folder)
    alerter = site.start("alerter")
    (alert,) = wait_for(lambda: fetch_json(f"{site.alerter_url}/api/v1/alerts")["data"]["alerts"], "the alert")
    assert alert["labels"] == {"alertname": "Doomed", "cluster": "lab", "user": "bob"}
    assert alert["annotations"]["summary"].startswith("1,000 jobs, such as 100: ")
    assert "12 of the last 12 jobs submitted with it failed, mostly out of memory" in alert["annotations"]["summary"]

    def metrics():
        return Scrape(fetch(f"{site.alerter_url}/metrics"))

    wait_for(lambda: metrics().value("forewarn_job_risk_judged_jobs", at="start") == 24, "the track record")
    scrape = metrics()
    assert scrape.value("forewarn_job_risk_precision_ratio", at="start") == 1
    assert 0.5 < scrape.value("forewarn_job_risk_recall_ratio", at="start") < 1
    assert scrape.value("forewarn_job_risk_recall_ratio", at="submit") == 0
    assert scrape.value("forewarn_model_score", user="alice") < 0.2

    (script := tmp_path / "sweep").write_text("#!/bin/sh\n#SBATCH --time=10\nrun\n")
    done = forewarn("hint", "--url", site.alerter_url, "--user", "bob", "--output", "jsonl", script)
    hint = json.loads(done.stdout)
    assert (hint["outcome"], hint["similar_failed"]) == ("OUT_OF_MEMORY", 12), done

    alerter.popen.kill()
    alerter.popen.wait()
    alerter = site.start("alerter")
    assert site.alerts()["Doomed"]["activeAt"] == alert["activeAt"]
    alerter.stop()
    store_of(folder, [doomed[-1]._replace(state="CANCELLED", end=now)], "lab")
    site.start("alerter")
    wait_for(lambda: not site.alerts(), "the alert to end")


def test_the_alerter_trains_in_a_child_and_swaps_in_a_winner(site, tmp_path):
    folder = tmp_path / "data"
    # From a midnight, since features go by the day: at some hours, the shipped model wins.
    store_of(folder, synthetic_jobs(3000, start=(int(time.time()) // DAY - 30) * DAY))
    (folder / "models").mkdir()
    (folder / "models/runtime.onnx").write_text("damaged")
    site.rules, site.alerter["data_dir"] = [RULE], str(folder)
    alerter = site.start("alerter")
    wait_for(lambda: "switched to a new runtime model" in alerter.output, "the training")
    assert "Using the shipped runtime model" in alerter.output
    assert "switched to a new job-failure model" in alerter.output

    def trained():
        return Scrape(fetch(f"{site.alerter_url}/metrics")).by(
            "forewarn_model_trained_until_timestamp_seconds", "model"
        )

    wait_for(lambda: all(trained().values()), "the new models")
    with open(f"/proc/{alerter.popen.pid}/maps") as maps:  # noqa: PTH123
        assert "sklearn" not in maps.read()


def test_a_model_that_does_not_win_is_not_swapped_in(tmp_path):
    slow("trains the job models twice")
    store_of(tmp_path, synthetic_jobs(1500))
    (tmp_path / "models").mkdir()
    assert "switched to a new job-failure model" in retrain(AlerterConfig.model_construct(data_dir=tmp_path))[0]
    path = tmp_path / "models/job-failure.onnx"
    before = path.stat().st_mtime_ns
    assert (
        "keeping the current job-failure model: on the newest"
        in retrain(AlerterConfig.model_construct(data_dir=tmp_path))[0]
    )
    assert path.stat().st_mtime_ns == before
    assert load_model(path, "job-failure").card.jobs < 1300


def test_a_history_can_be_cut_to_its_newest_jobs(tmp_path):
    with open_store(tmp_path) as store:
        record(store, [DYING._replace(job_id=number, submit=DYING.submit - 100 + number) for number in range(10)])
        for count, expected in ((4, range(6, 10)), (10, range(10))):
            past = history.load_history(store, FAILURES, store.jobs.submit_before_newest(count))
            assert past.table.job_id.tolist() == list(expected)


def test_failures_dated_ahead_are_not_current(tmp_path):
    now = int(time.time())
    with open_store(tmp_path) as store:
        record(store, tasks("bob", "FAILED", 100, now + 9 * 3600)[:-1])
        result = score_round(store, ModelFolder(tmp_path).current(), SETTINGS, now)
    assert (result.given, result.outlooks["job-failure"]) == ([], [])


@pytest.mark.parametrize(("stored", "asked", "similar"), [("", "lab", 12), ("lab", "", 12), ("lab", "other", 0)])
def test_a_hint_finds_the_cluster_whichever_side_names_it(tmp_path, stored, asked, similar):
    now = int(time.time())
    *ended, waiting = tasks("bob", "FAILED", 100, now)
    with open_store(tmp_path) as store:
        record(store, ended, stored)
        assert estimate_for(store, ModelFolder(tmp_path).current(), SETTINGS, asked, waiting, now).similar == similar


def test_where_names_are_not_kept_a_hint_takes_nobodys_jobs_for_the_askers(tmp_path):
    now = int(time.time())
    *failed, waiting = tasks("", "FAILED", 100, now)
    long = failed[0]._replace(job_id=1, state="COMPLETED", start=now - 1400, end=now - 1)
    with open_store(tmp_path) as store:
        record(store, [*failed, long])
        estimate = estimate_for(store, ModelFolder(tmp_path).current(), SETTINGS, "", waiting, now)
    assert [reason for reason in estimate.reasons if "user" in reason or "name" in reason] == []


@pytest.mark.parametrize(("failures", "is_held"), [(2, True), (3, False)])
def test_a_slip_or_two_is_no_alert(tmp_path, failures, is_held):
    now = int(time.time())
    *ended, waiting = tasks("bob", "OUT_OF_MEMORY", 100, now)
    with open_store(tmp_path) as store:
        record(store, [*ended[:failures], waiting])
        (outlook,) = score_round(store, ModelFolder(tmp_path).current(), SETTINGS, now).outlooks["job-failure"]
    assert outlook.estimate.risk > 0.5
    assert outlook.scores == [0.5 if is_held else pytest.approx(outlook.estimate.risk)]


NOW = 1_750_000_000
DYING = Job(0, NOW, "PENDING", "bob", name="relax", time_limit=10800, requested_cpus=8)


def died(count, run, gap, **fields):
    """Give jobs that started `gap` seconds apart, of which the last has just died."""
    starts = [NOW - 10 - run - gap * number for number in range(count)]
    return [
        DYING._replace(job_id=number, submit=at, start=at, end=at + run, state="OUT_OF_MEMORY", **fields)
        for number, at in enumerate(starts, 1)
    ]


def outlooks_of(folder, jobs, now=NOW):
    with open_store(folder) as store:
        record(store, jobs)
        return score_round(store, ModelFolder(folder).current(), SETTINGS, now).outlooks


@pytest.mark.parametrize(
    ("earlier", "age"),
    [
        pytest.param(died(16, 2155, 1080), None, id="waiting"),
        pytest.param(died(16, 2155, 1080), 1740, id="running"),
        pytest.param(died(16, 2155, 1), 5, id="after a batch that ran side by side"),
        pytest.param(died(16, 9000, 9000, elapsed=2155), None, id="after jobs that were suspended"),
    ],
)
def test_a_job_is_given_the_run_time_that_all_its_like_had(tmp_path, earlier, age):
    job = DYING._replace(job_id=99)
    job = job if age is None else job._replace(submit=NOW - age, start=NOW - age, state="RUNNING")
    (outlook,) = outlooks_of(tmp_path, [*earlier, job])["job-failure"]
    assert (outlook.job_id, outlook.estimate.run_time) == (99, (2052, 2155, 2263))


@pytest.mark.parametrize(
    ("earlier", "age"),
    [
        pytest.param(died(3, 2155, 2160), 2150, id="only a few"),
        pytest.param(died(16, 2155, 1080), 2500, id="it has outlasted them"),
        pytest.param(
            [*died(16, 2155, 1), DYING._replace(job_id=50, submit=NOW - 4000, start=NOW - 4000, state="RUNNING")],
            5,
            id="another has outlasted them",
        ),
    ],
)
def test_the_range_stays_wide_where_like_jobs_prove_little(tmp_path, earlier, age):
    job = DYING._replace(job_id=99, submit=NOW - age, start=NOW - age, state="RUNNING")
    with open_store(tmp_path) as store:
        record(store, [*earlier, job])
        past = history.load_history(store, FAILURES)
    view = features.FeatureBatch(
        past, past.table.at(np.flatnonzero(past.table.job_id == 99), np.full(1, float(NOW))), 0.7
    )
    ((low, _, high),) = run_times(ModelFolder(tmp_path).current().runtime, view).seconds
    assert age <= low <= max(age, 2155)
    assert high > 3000


def test_a_suspended_job_is_not_about_to_run_out_of_time(tmp_path):
    job = DYING._replace(job_id=1, submit=NOW - 10000, start=NOW - 10000, state="SUSPENDED")
    outlooks = outlooks_of(tmp_path, [job, job._replace(job_id=2, state="RUNNING")])
    assert [outlook.job_ids for outlook in outlooks["runtime"]] == [[2]]


def test_a_resumed_job_is_as_old_as_the_time_that_it_ran(tmp_path):
    fresh = DYING._replace(job_id=1, submit=NOW - 30000, start=NOW - 60, time_limit=3600, state="RUNNING")
    resumed = fresh._replace(job_id=2, start=NOW - 20060, suspended=20000)
    (outlook,) = outlooks_of(tmp_path, [fresh, resumed])["runtime"]
    assert outlook.job_ids == [1, 2]
    assert outlook.scores[0] == outlook.scores[1]
    assert to_table([("c", resumed)]).start == [fresh.start]


@pytest.mark.parametrize(("waiting", "told"), [(6, "6 jobs, such as 500"), (1, "job 500"), (0, "more jobs like ")])
async def test_jobs_that_have_ended_are_not_counted_as_likely_to_fail(tmp_path, waiting, told):
    batch = [job._replace(submit=NOW - 300, array_job_id=500) for job in died(140, 5, 2)]
    rest = [DYING._replace(job_id=500, submit=NOW - 300, array_job_id=500, array_tasks=f"1-{waiting}")] * bool(waiting)
    (outlook,) = outlooks_of(tmp_path, [*batch, *rest])["job-failure"]
    condition = ModelCondition(Model(lambda source, now: asyncio.sleep(0, [outlook.score()])), 0.8)
    (finding,) = await condition.find(None, NOW)
    assert finding.variables["jobs"].startswith(told)


@pytest.fixture
def scoring(write, tmp_path):
    """A scorer, and an engine with a rule that reads it and one that always fires."""
    write("rules.yml", {"groups": [{"name": "g", "rules": [RULE, {"alert": "Plain", "expr": "vector(1)"}]}]})
    config = load_config(write("forewarn.yml", {"alerter": {"data_dir": str(tmp_path), "rules": "rules.yml"}}))
    with open_store(tmp_path) as store:
        models = live_models(config, store)
        yield live.job_scorer(models.context), Engine(live_groups(models), EmbeddedSource())


async def test_a_round_that_stalls_costs_only_the_rules_that_read_it(scoring, monkeypatch):
    (own, engine), release = scoring, threading.Event()
    monkeypatch.setattr(live, "FIRST_WAIT", 0)
    monkeypatch.setattr(own, "_round", lambda *_: ([], release.wait(60)))
    stalled = asyncio.create_task(own.run_round(NOW))
    try:
        await engine.evaluate(NOW)
        assert engine.failures() == [("Doomed", "cannot score jobs: the first scores are still being worked out")]
        assert [dict(labels)["alertname"] for part in engine.alerts.values() for labels in part] == ["Plain"]
        monkeypatch.setattr(live, "STALLED_AFTER", 0)
        assert "a round of scoring has taken over" in own.risks().unknown_because
    finally:
        release.set()
        await stalled


async def test_risks_that_cannot_be_stored_are_reported_and_given_again(scoring, tmp_path, caplog):
    own, _ = scoring
    store = own.context.store
    record(store, [DYING])
    store.database.connection.execute("PRAGMA query_only = ON")
    await own.run_round(NOW)
    assert "readonly" in own.store_error
    assert ("Cannot store the jobs' risks" in caplog.text, own.risks().unknown_because) == (True, "")
    store.database.connection.execute("PRAGMA query_only = OFF")
    await own.run_round(NOW)
    assert (own.store_error, store.database.connection.execute("SELECT count(*) FROM job_risks").fetchone()) == (
        "",
        (1,),
    )


@pytest.mark.parametrize(("change", "is_resumed"), [("none", True), ("settings", False), ("damage", False)])
async def test_a_costly_round_outlasts_a_restart(scoring, monkeypatch, change, is_resumed):
    (own, _), copy, now = scoring, scoring[0].file.path.with_suffix(".state"), int(time.time())
    record(own.context.store, [DYING._replace(submit=now - 60, start=now - 50, end=None, state="RUNNING")])
    monkeypatch.setattr(live, "CHEAP_ROUND", 0)
    monkeypatch.setattr(live, "CPU_SHARE", 1e-9)
    running = asyncio.create_task(own.run())
    await asyncio.to_thread(wait_for, copy.exists, "a copy of the round")
    running.cancel()
    assert own.risks().outlooks["job-failure"]
    assert copy.stat().st_mode & 0o077 == 0
    copy.write_bytes(copy.read_bytes()[: -9 if change == "damage" else None])
    thresholds = own.context.thresholds | ({"job-failure": 0.5} if change == "settings" else {})
    again = live.job_scorer(live_models(own.context.config, own.context.store, thresholds=thresholds).context)
    monkeypatch.setattr(again, "_round", lambda _: ([], 0))
    running = asyncio.create_task(again.run())
    await again.scores_of("job-failure")
    running.cancel()
    assert again.risks().outlooks == (own.risks().outlooks if is_resumed else {})


async def test_the_other_models_are_trained_whatever_happens_to_the_deep_ones(tmp_path):
    trained = []

    class Crashing(Schedule):
        async def _run_child(self, settings):
            trained.append(settings.job_risk.deep)
            return "it ended with status -9" if trained[-1] else ""

    config = Config(alerter=AlerterConfig.model_construct(data_dir=tmp_path, job_risk=JobRiskConfig(deep=True)))
    schedule = Crashing("job-failure", live_model("job-failure", config))
    await schedule.train()
    assert (trained, schedule.error) == ([True, False], "it ended with status -9")


def test_with_no_names_one_users_failures_are_not_held_against_another(tmp_path):
    now = int(time.time())
    doomed = [job._replace(account="physics") for job in tasks("", "OUT_OF_MEMORY", 100, now)]
    others = [
        Job(200, now - 60, "PENDING", account="physics", name="other", time_limit=600.0, requested_cpus=1),
        Job(201, now - 60, "PENDING", account="biology", name="sweep", time_limit=600.0, requested_cpus=1),
    ]
    with open_store(tmp_path) as store:
        record(store, [*doomed, *others])
        (outlook,) = score_round(store, ModelFolder(tmp_path).current(), SETTINGS, now).outlooks["job-failure"]
    risks = dict(zip(outlook.job_ids, outlook.scores, strict=True))
    assert max(risks[200], risks[201]) <= 0.5 < 0.8 < risks[100]
    assert outlook.estimate.reasons
    assert not any("user" in reason for reason in outlook.estimate.reasons)
