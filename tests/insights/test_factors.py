"""`factors` finds what was planted in synthetic jobs, claims nothing of noise, and copes with thin stores."""

import random
import re
import time

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from benchmarks.traces.failures_store import recorded_jobs
from forewarn.main import main
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import statistics_of, to_signature
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.store import open_store, read_store
from forewarn_common.slurm.jobs import FAILURES, Job
from forewarn_insights.factors.associations import Factor, best_of_each_series, ranked
from forewarn_insights.factors.page import analyse, findings, render
from forewarn_insights.factors.rates import by_hour
from forewarn_insights.factors.statistics import binned, mutual_information, pearson, wilson
from forewarn_insights.factors.table import read_table
from tests.support.browser import PHONE, chromium, ill_fitting, visiting
from tests.support.histories import BAD_NODE, DAY, START, store_of, synthetic_jobs
from tests.support.processes import forewarn


def analysis_of(folder, jobs, since=0, failures=FAILURES):
    with read_store(store_of(folder, jobs)) as opened:
        return analyse(opened, since, failures)


def job(number, state="COMPLETED", at=None, **fields):
    submit = START + (100 * number if at is None else at)
    return Job(number, submit, state, **{"user": "u", "start": submit + 10, "end": submit + 50} | fields)


def counts(groups):
    return [(rate.label, rate.failures, rate.jobs) for rate in groups.shown]


def claims(analysis):
    return " ".join(finding.claim for finding in findings(analysis))


@pytest.mark.parametrize(("failures", "jobs"), [(0, 1), (1, 1), (0, 40), (3, 7), (900, 100_000)])
def test_intervals_are_scipys(failures, jobs):
    assert wilson(failures, jobs)[1:] == pytest.approx(stats.binomtest(failures, jobs).proportion_ci(method="wilson"))


def test_information_finds_what_correlation_cannot_and_both_agree_with_other_libraries():
    rng = np.random.default_rng(1)
    values = rng.normal(size=3000)
    failed = abs(values) > 1.3
    information, expected = mutual_information(binned(values), failed), stats.pearsonr(values, failed * 1.0)
    assert information.bits == pytest.approx(mutual_info_score(binned(values), failed) / np.log(2))
    assert pearson(values, failed * 1.0) == pytest.approx((expected.statistic, *expected.confidence_interval()))
    assert abs(expected.statistic) < 0.1 < 0.8 < information.share

    many_small_groups = mutual_information(rng.integers(1500, size=3000), failed)
    assert many_small_groups.bits > 0.2
    assert (many_small_groups.share < 0.05, many_small_groups.beats_chance) == (True, False)


def test_a_value_that_most_jobs_have_is_binned_apart_from_both_sides():
    assert len(set(binned(np.array([1.0] * 2 + [5] * 96 + [9] * 2)))) == 3


def test_planted_faults_are_found_and_shuffled_outcomes_give_none(tmp_path):
    jobs = list(synthetic_jobs(3000))
    found = claims(analysis_of(tmp_path / "planted", jobs))
    assert f"node {BAD_NODE} fail more" in found
    assert "come in bursts" in found
    assert "Run time is a consequence" in found

    states = random.Random(0).sample([job.state for job in jobs], len(jobs))
    noise = claims(analysis_of(tmp_path / "noise", [j._replace(state=s) for j, s in zip(jobs, states, strict=True)]))
    assert "Nothing known at a job's start" in noise
    assert not re.search("more than most|bursts", noise)


def test_the_clusters_failures_count_against_the_node_and_not_the_user(tmp_path):
    jobs = [job(n, "COMPLETED" if n % 11 else "FAILED", user=f"u{n % 5}", nodes=f"n{n % 3}") for n in range(1, 500)]
    victims = [job(n, "FAILED", user="u1", nodes="n9") for n in range(500, 600)]
    unexplained = claims(analysis_of(tmp_path, jobs + victims))
    assert ("The jobs of u1 fail more" in unexplained, "bursts" in unexplained) == (True, True)
    with open_store(tmp_path) as store:
        store.jobs.blame(("", each, each.end + 60) for each in victims)
    analysis = analysis_of(tmp_path, [])
    assert counts(analysis.groups["user"]) == counts(analysis_of(tmp_path / "without", jobs).groups["user"])
    assert "The cluster caused 100 of the failures." in claims(analysis)
    assert "node n9 fail more" in claims(analysis)
    assert not re.search("u1|bursts", claims(analysis))


def test_users_who_differ_in_how_often_they_fail_are_no_bursts(tmp_path):
    chance, jobs = random.Random(0).random, list(synthetic_jobs(3000))
    users = sorted({job.user for job in jobs})
    jobs = [
        job._replace(state="FAILED" if chance() < users.index(job.user) / len(users) else "COMPLETED") for job in jobs
    ]
    analysis = analysis_of(tmp_path, jobs)
    assert analysis.groups["last"].standing_out
    assert "bursts" not in claims(analysis)


def test_no_headline_names_what_the_ranking_puts_within_chance(tmp_path):
    """One small hour fails much, which is too little to move a test of all 24."""
    chance = random.Random(0).random
    hours = [number % 23 for number in range(2300)]
    jobs = [job(n, "FAILED" if chance() < 0.1 else "COMPLETED", at=3600 * hour) for n, hour in enumerate(hours)]
    jobs += [job(9000 + n, "FAILED" if n < 5 else "COMPLETED", at=3600 * 23) for n in range(12)]
    analysis = analysis_of(tmp_path, jobs)
    (hour,) = (each for each in analysis.before.found if each.name == "Hour of submission")
    with read_store(store_of(tmp_path, [])) as opened:
        assert by_hour(read_table(opened, 0, FAILURES), "submit_hour").standing_out
    assert not hour.information.beats_chance
    assert "hour" not in claims(analysis).lower()
    assert "▲ high" not in render(analysis).partition('id="submit_hour"')[2]


def test_groups_are_ranked_by_the_bound_and_a_job_counts_on_each_node(tmp_path):
    jobs = [job(0, "FAILED", nodes="once"), job(1, "CANCELLED", nodes="n1"), job(2, nodes="n[1-")]
    jobs += [job(n, "FAILED" if n < 40 else "COMPLETED", nodes="n[1-2]") for n in range(10, 60)]
    jobs += [job(n, nodes="n2") for n in range(60, 260)]
    nodes = analysis_of(tmp_path, jobs).groups["node"]
    assert counts(nodes) == [("n1", 30, 50), ("once", 1, 1), ("n2", 30, 250)]
    assert [(rate.label, rate.largest_burst) for rate in nodes.standing_out] == [("n1", pytest.approx(1))]


def test_clusters_stay_apart(tmp_path):
    store_of(tmp_path, [job(1, "FAILED", nodes="n1")], "east")
    with read_store(store_of(tmp_path, [job(1, nodes="n1")], "west")) as opened:
        analysis = analyse(opened, 0, FAILURES)
    assert counts(analysis.groups["node"]) == [("n1 (east)", 1, 1), ("n1 (west)", 0, 1)]
    assert analysis.paths.total() == 2


def test_first_use_looks_back_past_since_and_nobody_is_new_when_the_history_begins(tmp_path):
    jobs = [job(1, user="old"), job(2, at=20 * DAY, user="earlier"), job(3, at=50 * DAY, user="old")]
    jobs += [job(4, at=50 * DAY, user="earlier"), job(5, "FAILED", at=50 * DAY, user="new")]
    uses = analysis_of(tmp_path, jobs, since=START + 40 * DAY).groups["user_use"]
    assert counts(uses) == [("First", 1, 1), ("2nd to 10th", 0, 1), ("There from the start", 0, 1)]


def test_the_last_job_is_the_users_own_and_had_ended(tmp_path):
    jobs = [job(1), job(2, "FAILED", end=START + 1000), job(3), job(4, user="other"), job(20, "FAILED")]
    expected = [("After a failure", 1, 1), ("After a completed job", 1, 2)]
    assert counts(analysis_of(tmp_path, jobs).groups["last"]) == expected


def test_hours_are_local_and_failure_states_are_the_configs(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        analysis = analysis_of(tmp_path, [job(1, "FAILED"), job(2, "TIMEOUT")], failures=["FAILED"])
    time.tzset()
    assert counts(analysis.groups["submit_hour"]) == [("03:00", 1, 1)]  # 22:13 in UTC.
    assert analysis.others == {"TIMEOUT": 1}
    assert [(rate.label, rate.jobs) for rate in analysis.wait_against_run["Under 1 min"] if rate.jobs] == [
        ("Under 1 min", 1)
    ]


def test_paths_follow_requeues_but_not_ids_that_come_round_again(tmp_path):
    jobs = [job(1, "NODE_FAIL", at=0), job(1, "NODE_FAIL", at=50), job(1, at=100), job(1, at=90 * DAY)]
    jobs += [job(2, "CANCELLED", start=None), job(3, "PENDING", start=None, end=None, array_tasks="1-7")]
    assert analysis_of(tmp_path, jobs).paths == {
        ((("PENDING", "RUNNING", "NODE_FAIL"), True), (("PENDING", "RUNNING", "COMPLETED"), False)): 1,
        ((("PENDING", "RUNNING", "COMPLETED"), False),): 1,
        ((("PENDING", "CANCELLED"), False),): 1,
        ((("PENDING",), False),): 7,
    }


def test_memory_stands_out_in_the_series_of_lab_jobs_that_ran_out_of_it(tmp_path):
    recorded = recorded_jobs()
    store = store_of(tmp_path, [job for job, _, _ in recorded])
    signatures = [(("", *job[:2]), to_signature(SERIES, statistics_of(samples.values))) for job, _, samples in recorded]
    with open_store(tmp_path) as opened:
        opened.usage.finish([], signatures)
        opened.usage.keep_samples((("", *job.key), samples.to_bytes()) for job, _, samples in recorded)
    with read_store(store) as opened:
        analysis = analyse(opened, 0, ["OUT_OF_MEMORY"])
    best = best_of_each_series(analysis.series)[0]
    assert (best.series[:6], best.information.beats_chance) == ("memory", True)
    assert f"“{best.name}” is most strongly linked to failure" in render(analysis)
    (memory,) = (each for each in analysis.courses.found if each.series == "memory_share")
    assert memory.failed.median[-1] > max(0.7, memory.failed.median[0], memory.completed.high[-1])
    assert "GPU utilisation" in analysis.courses.not_measured


@pytest.mark.parametrize(("misleading", "shown"), [(10, "mean"), (150, "kurtosis")])
def test_a_series_is_shown_by_its_mean_unless_another_summary_tells_clearly_more(misleading, shown):
    failed = np.arange(1000) % 2 == 0
    values = {"kurtosis": failed, "mean": failed ^ (np.arange(1000) < misleading)}
    ranking = ranked(Factor(name, "", 1.0 * each, failed, "io_wait", name) for name, each in values.items())
    assert (ranking.found[0].name, [each.name for each in best_of_each_series(ranking)]) == ("kurtosis", [shown])


def test_runs_of_any_length_are_compared_by_their_shares_and_only_up_to_their_ends(tmp_path):
    jobs = [job(n, "FAILED" if n % 2 else "COMPLETED", end=START + 100 * n + 10 + 20 * n) for n in range(1, 7)]
    store, samples = store_of(tmp_path, [*jobs, job(9, "CANCELLED")]), []
    for each in jobs:
        shares = np.append(np.linspace(0, 1, 21), 1.5)
        files = 10 + 1000 * shares * (each.state == "FAILED")
        values, times = np.array([files, 2**30 + 0 * shares]), each.start + shares * (each.end - each.start)
        own = Samples(("open_files", "virtual_memory_bytes"), np.arange(22), times.round(), values)
        samples.append((("", *each.key), own.to_bytes()))
    with open_store(tmp_path) as opened:
        opened.usage.keep_samples([*samples, (("", *job(9).key), samples[0][1])])
    with read_store(store) as opened:
        courses, later = (analyse(opened, since, FAILURES).courses for since in (0, jobs[3].end))
    ((series, _, _, completed, failed),) = courses.found
    assert (series, completed.jobs, failed.jobs, courses.unvarying) == ("open_files", 3, 3, ["virtual memory"])
    assert (set(completed.high), list(failed.median[::10])) == ({10}, [10, 510, 1010])
    assert (later.found[0].completed.jobs, later.found[0].failed.jobs) == (2, 1)


def test_dots_show_when_a_node_failed_jobs_and_grow_in_size_rather_than_number(tmp_path):
    jobs = [job(1, at=0, account="a", nodes="n[1-2]"), job(2, at=9950, account="b", nodes="n1")]
    jobs += [job(n, "FAILED", at=5000, account="b", nodes="n2") for n in range(3, 30)]
    with open_store(tmp_path) as store:
        store.outages.add([Outage("", "n2", START + 6000, START + 7000, "down", "fan")])
    charts = analysis_of(tmp_path, jobs).dotted
    rows = {row.label: {(d.kind, d.size): d.slots for d in row.dots} for chart in charts.values() for row in chart.rows}
    assert rows["a"] == {("submitted", 1): [0], ("started", 1): [0], ("completed", 1): [0]}
    assert rows["n1"] == {("started", 1): [0, 99], ("completed", 1): [0, 99]}
    assert (rows["n2"]["failed", 3], rows["n2"]["outage", 1], rows["b"]["failed", 3]) == ([50], [60], [50])
    bare = analysis_of(tmp_path / "bare", [job(1)])
    assert ([row.label for row in bare.dotted["user"].rows], "names no job's node" in render(bare)) == (["u"], True)


@pytest.mark.parametrize(
    ("jobs", "said"),
    [
        ([job(1), job(2)], "No job failed, of 2."),
        ([job(1, "FAILED")], "Every job failed, of 1."),
        ([job(1), job(2, "FAILED", end=START + 900)], "1 of 2 jobs failed"),
        ([Job(1, START, "COMPLETED"), Job(2, START, "FAILED")], "1 of 2 jobs failed"),
        ([Job(1, START, "PENDING")], "No job has completed or failed yet."),
    ],
)
def test_thin_stores_give_a_page(tmp_path, jobs, said):
    page = render(analysis_of(tmp_path, jobs))
    assert said in page
    assert not re.search(r"\b(nan|inf|None)\b|more than most", page.replace("None of this", ""))


def test_an_empty_store_is_bad_input(tmp_path, capsys):
    assert main(["factors", "--db", str(store_of(tmp_path, [])), "--out", str(tmp_path / "factors.html")]) == 2
    assert "has no job" in capsys.readouterr().err
    assert not (tmp_path / "factors.html").exists()


def test_the_page_is_small_needs_nothing_else_and_keeps_names_as_text(tmp_path):
    name, out = "<img src=x onerror=alert(1)>", tmp_path / "factors.html"
    jobs = [j._replace(user=name, state="FAILED") if j.user == "u1" else j for j in synthetic_jobs(2000)]
    done = forewarn("factors", "--db", store_of(tmp_path, jobs, "<b>synthetic"), "--out", out)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"Wrote {out}\n", "")
    assert out.stat().st_size < 150_000
    with chromium() as browser, visiting(browser, out.as_uri(), PHONE) as page:
        assert f"The jobs of {name} fail more than most." in page.inner_text("#findings")
        assert "Cluster: <b>synthetic" in page.inner_text("body")
        assert page.locator("img, script, link").count() == 0
        assert page.locator("#node tbody th").first.inner_text().startswith(BAD_NODE)
        for section in (
            "factors",
            "afterwards",
            "node_events",
            "user",
            "partition",
            "user_use",
            "submit_hour",
            "paths",
        ):
            assert page.locator(f"#{section} svg").first.is_visible()
        assert "Not measured" in page.inner_text("#series")
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert ill_fitting(page) == {}
