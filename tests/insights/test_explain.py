"""Scores, words and advice for synthetic jobs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.commands.explain import explain
from forewarn_alerting.store.store import write_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from forewarn_common.slurm.jobs import FAILURES
from forewarn_common.slurm.values import parse_bytes, parse_duration
from forewarn_insights.efficiency.advice import PartitionLimits
from forewarn_insights.efficiency.explanation import explain_attempts
from forewarn_insights.efficiency.scores import Score, score_job
from tests.support.explained_jobs import GIB, START, stored, used_job
from tests.support.histories import array_on_a_black_hole

SIZES = st.none() | st.integers(1 << 20, 1 << 40)
JOBS = st.builds(
    used_job,
    state=st.sampled_from(["COMPLETED", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"]),
    seconds=st.integers(0, 10**6),
    busy=st.floats(0, 1.5),
    memory_bytes=SIZES,
    max_rss_bytes=SIZES,
    step_rss_bytes=SIZES,
    total_rss_bytes=SIZES,
    rss_bytes_per_cpu=SIZES,
    most_steps=st.none() | st.integers(0, 3),
    time_limit=st.none() | st.integers(60, 10**6),
    cpus=st.none() | st.integers(1, 512),
    node_count=st.none() | st.integers(1, 8),
)
CEILINGS = st.builds(PartitionLimits, st.integers(0, 1 << 40), st.integers(0, 10**6))


def explained(*jobs, ceiling=None):
    if len(jobs) > 1:
        jobs = [job._replace(job_id=n + 1, array_job_id=1, array_tasks=str(n)) for n, job in enumerate(jobs)]
    return explain_attempts([JobRecord("", job) for job in jobs], ceiling or PartitionLimits())


def options(explanation):
    return dict(item.line.removeprefix("#SBATCH --").split("=") for item in explanation.advice)


@given(JOBS, st.booleans(), st.lists(JOBS, max_size=4), CEILINGS)
def test_a_job_that_ran_out_of_memory_is_told_to_ask_for_more(job, in_a_step, others, ceiling):
    is_own = in_a_step and job.state != "NODE_FAIL"
    job = job._replace(reason="OutOfMemory") if is_own else job._replace(state="OUT_OF_MEMORY")
    advised = options(explained(job, *others, ceiling=ceiling))
    assert advised.keys() <= {"mem", "time"}
    assert not job.memory_bytes or parse_bytes(advised["mem"]) * (job.node_count or 1) > job.memory_bytes
    assert score_job(JobRecord("", job)).memory.value == 0


@given(JOBS, st.lists(JOBS, max_size=4), CEILINGS)
def test_a_job_that_timed_out_is_told_to_ask_for_more(job, others, ceiling):
    advised = options(explained(job._replace(state="TIMEOUT"), *others, ceiling=ceiling))
    assert advised.keys() <= {"mem", "time"}
    assert not job.time_limit or parse_duration(advised["time"]) > job.time_limit


@given(JOBS, st.sampled_from(["FAILED", "CANCELLED", "NODE_FAIL"]), st.integers(0, 59))
def test_a_crash_in_seconds_gives_no_score_and_no_advice(job, state, seconds):
    explanation = explained(job._replace(state=state, end=job.start + seconds))
    assert (explanation.advice, explanation.notes, {score.value for score in explanation.scores}) == ([], [], {None})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"ntasks": "1", "cpus-per-task": "1", "mem": "1280M", "time": "02:00:00"}),
        ({"busy": 0.95, "time_limit": 5400, "memory_bytes": GIB * 3 // 2}, {}),
        ({"busy": 1, "time_limit": 3660, "memory_bytes": GIB}, {"time": "01:30:00"}),
        ({"state": "FAILED", "exit_code": 137}, {}),
    ],
)
def test_advice(fields, expected):
    assert options(explained(used_job(**fields))) == expected


def test_an_array_is_advised_for_its_largest_task():
    large = used_job(busy=1, seconds=7200, max_rss_bytes=4 * GIB, step_rss_bytes=4 * GIB)
    assert options(explained(used_job(), large, used_job())) == {"mem": "5G", "time": "03:00:00"}


def test_an_array_says_why_a_score_is_not_measured():
    sentences = {score.name: score.sentence for score in explained(used_job(), used_job()).scores}
    assert sentences["io"] == "No task has a score. Task 0: No I/O series were recorded."


def test_advice_stops_at_what_the_partition_grants():
    assert options(explained(used_job(state="OUT_OF_MEMORY"), ceiling=PartitionLimits(12 * GIB))) == {"mem": "12G"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"state": "FAILED", "exit_code": 127}, "not found"),
        ({"state": "FAILED", "exit_code": 137}, "SIGKILL"),
        ({"state": "FAILED", "exit_code": 139}, "segmentation fault"),
        ({"state": "FAILED", "exit_code": 0, "signal": 53}, "output file cannot be written"),
        ({"state": "TIMEOUT"}, "time limit of 10 hours"),
        ({"state": "NODE_FAIL", "nodes": "n[1-4]"}, "A node failed under it"),
        ({"state": "NODE_FAIL", "nodes": "n[1-4]", "failed_node": "n3"}, "The node n3 failed under it"),
        ({"state": "BOOT_FAIL", "nodes": "n1"}, "The node n1 failed to boot"),
        ({"state": "CANCELLED"}, "by its owner, an administrator or Slurm itself."),
        ({"state": "CANCELLED", "canceller": "owner"}, "by its owner."),
        ({"state": "CANCELLED", "canceller": "other"}, "by somebody other than its owner"),
        ({"state": "CANCELLED", "canceller": "root"}, "by an administrator or Slurm itself."),
        ({"state": "CANCELLED", "start": None}, "cancelled before it started"),
        ({"state": "PENDING", "start": None, "end": None, "reason": "Priority"}, "higher priority"),
        ({"state": "RUNNING", "end": None}, "still running"),
        ({"state": "UNKNOWN"}, "ended as UNKNOWN after 1 hour"),
    ],
)
def test_endings(fields, words):
    assert words in explained(used_job(**fields)).ending[0]


@pytest.fixture
def run(tmp_path, capsys):
    def run(job, cluster=None, output="jsonl"):
        explain(job, tmp_path / "s.db", load_config(None), cluster, output)
        text = capsys.readouterr().out
        return json.loads(text) if output == "jsonl" else text

    return run


def test_a_black_holes_victim_is_told_that_it_was_the_cluster_and_nothing_else(tmp_path, run):
    stored(tmp_path / "s.db", array_on_a_black_hole(START, START + 7200))
    assert [run(job)["attributed_to"] for job in ("1000", "1000_50", "1000_0")] == ["cluster", "cluster", None]
    for job in ("1000", "1000_50"):
        text = " ".join(run(job, output="table").split())
        assert "This was a fault of the cluster, and not of the job. n2 failed 144 jobs " in text
        assert "failed after 2 seconds on n2, with exit code 127." in text
        assert ("spelling" in text, "CPU use" in text) == (False, job == "1000")
    assert "n2 failed 144 jobs " in run("1000_50")["evidence"][0]


def test_each_verdict_is_in_the_row_and_in_words(tmp_path, run):
    requeued = [
        used_job(4, "NODE_FAIL", nodes="n4"),
        used_job(4, submit=START + 3600, start=START + 3600, end=START + 7200),
    ]
    stored(
        tmp_path / "s.db",
        [used_job(1, "OUT_OF_MEMORY"), used_job(2, "FAILED", signal=9), used_job(3, "CANCELLED"), *requeued],
    )
    assert [run(job)["attributed_to"] for job in "1234"] == ["job", "unknown", None, None]
    for job, words in (("1", "The cause lay in the job."), ("2", "is unknown."), ("4", "ended an earlier attempt.")):
        assert words in run(job)["ending"]


@pytest.mark.parametrize(("job", "verdict"), [("1000", "cluster"), ("1000_50", "cluster"), ("1000_0", None)])
def test_with_no_store_an_arrays_other_tasks_are_the_evidence(monkeypatch, capsys, job, verdict):
    tasks = [JobRecord("", task) for task in array_on_a_black_hole(START, START + 7200)]
    monkeypatch.setattr("forewarn.live_queue.ask_sacct", lambda *_: tasks)
    monkeypatch.setattr("forewarn.commands.explain.last_in_sacct", lambda *_: tasks)
    explain(job, None, load_config(None), None, "jsonl")
    assert json.loads(capsys.readouterr().out)["attributed_to"] == verdict


@given(JOBS.filter(lambda job: job.state in FAILURES))
def test_a_run_that_the_cluster_ended_gives_no_score_and_no_advice(job):
    explanation = explained(job._replace(blamed_at=job.end + 60))
    assert (explanation.advice, explanation.notes, {score.value for score in explanation.scores}) == ([], [], {None})
    assert explanation.attribution.to == "cluster"
    assert explanation.ending[1].startswith("This was a fault of the cluster")


def test_an_arrays_own_failures_are_told_apart_from_the_clusters():
    hung, starved = used_job(state="TIMEOUT", blamed_at=START + 4000), used_job(state="OUT_OF_MEMORY")
    explanation = explained(hung, hung, starved)
    assert explanation.ending[1].startswith(
        "Of its 3 failed tasks, the cause was the cluster for 2 and in the job for 1."
    )
    assert options(explanation) == {"mem": "16G"}


def test_series_give_the_io_and_gpu_scores(tmp_path, run):
    signature = {"gpu_utilization": {"mean": 0.01}, "network_bytes_per_second": {"mean": 50 << 20}}
    with write_store(stored(tmp_path / "s.db", [used_job(gpus=1), used_job(2)])) as store, store.database.connection:
        store.database.connection.execute(
            "INSERT INTO job_signatures VALUES ('', 1, ?, ?)", (START, json.dumps(signature))
        )
        for time, wait in ((1, 0.0), (2, 0.2)):
            store.database.connection.execute(
                "INSERT INTO job_usage VALUES ('', 1, ?, ?, 1, 0.1, ?, 0, 1, NULL, NULL, NULL, NULL, NULL)",
                (START, time, wait),
            )
    assert [score["value"] for score in run("1")["scores"].values()] == [25, 18, 17, 35, 1]
    assert "hardly used a GPU" in run("1")["notes"][-1]
    assert [score["level"] for score in run("2")["scores"].values()][3:] == ["not measured"] * 2


def with_usage(job, **usage):
    found = explain_attempts([JobRecord("", job, usage)], PartitionLimits())
    return found, {score.name: (score.value, score.sentence) for score in found.scores}


HEAVY = {"read_bytes": 2 * GIB, "written_bytes": 30 * GIB}
AMOUNTS = "It read at least 2 GiB and wrote 30 GiB, pipes included."
NOWHERE = "Where its writes went is not known."


@pytest.mark.parametrize(
    ("totals", "usage", "expected"),
    [
        (HEAVY, {}, (None, f"{AMOUNTS} {NOWHERE}")),
        (HEAVY, {"io_wait": 0.4, "io_stall": 0.1}, (75, f"{AMOUNTS} It waited for I/O 10% of the time. {NOWHERE}")),
        (HEAVY, {"io_wait": 0.2}, (50, f"{AMOUNTS} Its nodes waited for I/O 20% of the time. {NOWHERE}")),
        (
            {"read_bytes": 9 << 20, "written_bytes": 1 << 20},
            {"io_wait": 0.4},
            (100, "It read at least 9 MiB and wrote 1 MiB, pipes included. It did too little I/O to be held up by it."),
        ),
    ],
)
def test_without_root_the_io_score_is_from_the_job_s_own_stalls_and_sacct(totals, usage, expected):
    assert with_usage(used_job(**totals), **usage)[1]["io"] == expected


@pytest.mark.parametrize(("peak", "value"), [(0.2, 20), (0.95, None)])
def test_a_gpu_s_peak_can_show_only_that_its_use_was_poor_and_skews_no_mean(peak, value):
    job = used_job(gpus=2, gpu_busy_seconds=2 * 3600 * peak, read_bytes=9000, written_bytes=0)
    found, scores = with_usage(job)
    assert (scores["gpu"][0], scores["io"][0]) == (value, 100)
    assert f"its 2 GPUs at most {peak:.0%} busy" in scores["gpu"][1]
    assert not any("ask for none" in note for note in found.notes)
    assert score_job(JobRecord("", job))[3:] == (Score(), Score())


@pytest.mark.parametrize(("resource", "option"), [("memory", "--mem=1280M"), ("cpu", "--cpus-per-task=1")])
def test_a_job_is_not_advised_to_ask_for_less_of_what_it_waited_for(resource, option):
    for share, is_advised in ((0.01, True), (0.3, False)):
        found, scores = with_usage(used_job(), **{f"{resource}_stall": share})
        assert (f"#SBATCH {option}" in [advice.line for advice in found.advice]) == is_advised
        assert ("30% of the time" in scores[resource][1]) != is_advised


def test_arrays_tasks_requeues_and_clusters_are_told_apart(tmp_path, run):
    waiting = used_job(5, "PENDING", array_job_id=5, array_tasks="2-8:2%1", start=None, end=None)
    tasks = [used_job(6, "TIMEOUT", array_job_id=5, array_tasks="0"), waiting]
    db = stored(tmp_path / "s.db", [*tasks, used_job(9, "NODE_FAIL"), used_job(9, day=1, name="\x1b[2J")], "a")
    assert run("5")["ending"].startswith("It is an array of 5 tasks: 4 still waiting and 1 ran out of time.")
    assert [run(job)["state"] for job in ("5", "5_0", "6", "5_4")] == ["MIXED", "TIMEOUT", "TIMEOUT", "PENDING"]
    assert "1 earlier attempt: 1 lost a node" in run("9")["ending"]
    assert "(\\x1b[2J)" in run("9", output="table")
    stored(db, [used_job(9, "FAILED")], "b")
    assert run("9", "b")["state"] == "FAILED"
    for job, cause in (("9", "several clusters"), ("5_3", "has no job 5_3"), ("5-batch", "not a job's id")):
        with pytest.raises(InputError, match=cause):
            run(job)


def test_with_no_store_and_no_sacct_both_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"(?s)cannot be read as a store.*sacct: cannot be run"):
        explain("1", None, load_config(None), None, "table")
