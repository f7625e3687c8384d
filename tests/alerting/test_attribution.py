"""Whose fault a failure was. All histories here are synthetic."""

import pytest

from forewarn_alerting.incidents.attribution import attribute
from tests.support.incidents import USERS, black_hole, calm_hours, failed, shared, store_with
from tests.support.node_history import DAY, HOUR, T, alert, job, line, outage
from tests.support.zones import paris_time


@pytest.fixture
def judge(tmp_path):
    def judge(jobs, things=()):
        with store_with(tmp_path, [*jobs, *things]) as store:
            attribution = attribute(store, "", jobs, None)
        return attribution.to, " ".join(attribution.sentences)

    return judge


def quota(name, peak, kind="user"):
    labels = {"kind": kind, "name": name, "filesystem": "/home", "resource": "bytes"}
    episode = alert("QuotaAlmostFull", "", -DAY, None)
    return episode._replace(labels={**episode.labels, **labels}, peak=peak)


def tasks(nodes, start=0, **fields):
    return [
        failed(node, start + task, start + task + 5, array_job_id=500, array_tasks=str(task), **fields)
        for task, node in enumerate(nodes)
    ]


@pytest.mark.parametrize("has_store", [True, False])
@pytest.mark.parametrize(
    ("state", "fields", "expected"),
    [
        *((state, {}, None) for state in ("COMPLETED", "RUNNING", "PENDING", "CANCELLED", "PREEMPTED", "REQUEUED")),
        ("FAILED", {"exit_code": 2}, "job"),
        ("FAILED", {"signal": 11}, "job"),
        ("FAILED", {"exit_code": 139}, "job"),
        ("FAILED", {"exit_code": 137, "reason": "OutOfMemory"}, "job"),
        ("TIMEOUT", {}, "job"),
        ("OUT_OF_MEMORY", {"signal": 125}, "job"),
        ("FAILED", {"signal": 9}, "unknown"),
        ("FAILED", {"exit_code": 143}, "unknown"),
        ("FAILED", {"signal": 53}, "unknown"),
        ("FAILED", {}, "unknown"),
        ("NODE_FAIL", {}, "cluster"),
        ("BOOT_FAIL", {}, "cluster"),
        ("FAILED", {"exit_code": 1, "blamed_at": T + 200}, "cluster"),
    ],
)
def test_a_job_with_nothing_near_it(judge, has_store, state, fields, expected):
    jobs = [job("n1", 0, None if state in ("RUNNING", "PENDING") else 100, state, **fields)]
    assert (judge(jobs)[0] if has_store else attribute(None, "", jobs, None).to) == expected


def test_a_black_holes_victim_is_told_to_submit_again(judge):
    living, dying = black_hole()
    with paris_time():
        told = judge(dying[:1], [*living, *dying[1:]])
    assert told == (
        "cluster",
        "n2 failed 30 jobs between 01:00 and 01:02 on 2023-11-15; yours ran well elsewhere. Submit it again unchanged.",
    )


def test_an_array_is_the_clusters_fault_if_all_its_failures_are(judge):
    living, dying = black_hole()
    to, text = judge([*living, *dying])
    assert (to, "--array=4-33," in text) == ("cluster", True)


def test_a_mixed_array_has_a_verdict_for_each_task(tmp_path):
    living, dying = black_hole()
    own = living.pop()._replace(state="OUT_OF_MEMORY")
    with store_with(tmp_path, jobs := [*living, *dying, own]) as store:
        attribution = attribute(store, "", jobs, None)
    assert attribution.to == "unknown"
    assert attribution.by_job == {each.key: "cluster" for each in dying} | {own.key: "job"}
    assert "Submit those tasks again unchanged." in attribution.sentences
    assert attribution.sentences[-1].startswith("For 1 task: It reached its own limit on memory")


def test_only_a_script_that_ran_elsewhere_is_said_to_have(judge):
    mine = failed("n2", 60, 63, "bo")
    living, dying = black_hole()
    to, text = judge([mine], [*living, *dying])
    assert (to, "elsewhere" in text, "ana" in text) == ("cluster", False, False)


def test_an_attempt_that_was_lost_is_mentioned_although_the_next_completed(judge):
    lost = job("n1", -HOUR, 0, "REQUEUED", job_id=77)
    to, text = judge([lost, job("n2", 60, HOUR, job_id=77)], [outage("n1", 0, DAY)])
    assert to is None
    assert text.startswith("n1 went down (Not responding) at ")
    assert text.endswith(", and that ended an earlier attempt.")


def test_a_job_that_slurm_has_requeued_need_not_be_submitted(judge):
    to, text = judge([job("n1", -HOUR, 0, "REQUEUED")], [outage("n1", 0, DAY)])
    assert (to, "Submit" in text) == ("cluster", False)


def test_a_fault_that_lasts_is_to_be_avoided(judge, monkeypatch):
    monkeypatch.setattr("time.time", lambda: T + 600)
    to, text = judge([failed("g1", -HOUR, 5, gpus=1)], [line("g1", 0), alert("GpuNeedsReset", "g1", 60, None)])
    assert (to, text.endswith("add --exclude=g1.")) == ("cluster", True)


@pytest.mark.parametrize(
    ("thing", "mention"),
    [
        (shared("SharedFilesystemFull", 0, HOUR), "files1:/scratch was full"),
        (alert("NodeMountMissing", "n1", 0, None, "n1 lacks /apps, which 9 have"), "n1 lacked /apps"),
        (line("n1", 90), "n1 had a GPU fault (Xid 79)"),
        (outage("n1", 400, None), "n1 went down"),
        (outage("n1", 200, None, "NHC: check_fs_mount", "drain"), "Slurm drained n1 (NHC: check_fs_mount)"),
        (alert("NodeCheckFailing", "n1", 0, None), "A health check was failing on n1"),
    ],
)
def test_a_fault_that_is_merely_near_is_mentioned(judge, thing, mention):
    to, text = judge([failed("n1", 0, 100)], [thing])
    assert (to, mention in text) == ("unknown", True)


@pytest.mark.parametrize(
    "thing", [line("n2", 100), outage("n1", DAY, None), shared("SharedFilesystemFull", -DAY, -HOUR), quota("bo", 1)]
)
def test_a_fault_at_another_place_or_time_is_not_mentioned(judge, thing):
    assert judge([failed("n1", 0, 100)], [thing]) == ("job", "No fault of the cluster is known at that place and time.")


def test_a_job_that_ran_out_of_time_long_after_a_long_hang_is_not_blamed(judge):
    to, text = judge([job("n1", -HOUR, 10 * HOUR, "TIMEOUT")], [shared("SharedFilesystemHung", 0, 3 * HOUR)])
    assert (to, "files1:/scratch hung" in text) == ("unknown", True)


@pytest.mark.parametrize(
    ("episode", "expected", "said"),
    [
        (quota("ana", 1), "job", "Your quota of space on /home filled up"),
        (quota("/home/ana", 1.02, "folder"), "job", "Your quota of space on /home filled up"),
        (quota("physics", 1, "group"), "job", "Your group's quota of space"),
        (quota("ana", 0.93), "unknown", "was nearly full"),
    ],
)
def test_a_full_quota_explains_a_job_that_could_not_start(judge, episode, expected, said):
    to, text = judge([failed("n1", 0, 0, exit_code=0, signal=53, account="physics")], [episode])
    assert (to, said in text) == (expected, True)


@pytest.mark.parametrize(
    ("state", "kernel", "fields", "expected", "said"),
    [
        ("FAILED", ("memory limit reached", "oom", "application"), {}, "job", "its own limit on memory"),
        ("OUT_OF_MEMORY", ("out of memory", "oom", "fault"), {}, "unknown", "n1 as a whole ran out of memory"),
        ("FAILED", ("out of memory", "oom", "fault"), {"max_rss_bytes": 9 << 30}, "job", "more than it had asked for"),
        ("FAILED", ("Xid", "xid", "application", 31), {}, "job", "Xid 31"),
        ("FAILED", ("Xid", "xid", "application", 94), {}, "unknown", "an error in the GPU's memory"),
    ],
)
def test_what_the_kernel_says_of_a_job(judge, state, kernel, fields, expected, said):
    mine = job("n1", 0, 1000, state, signal=9, memory_bytes=1 << 30, gpus=1, **fields)
    to, text = judge([mine], [line("n1", 990, *kernel, job_id=mine.job_id)])
    assert (to, said in text) == (expected, True)


def test_a_script_that_fails_everywhere_is_at_fault_even_on_a_troubled_node(judge):
    mine = tasks(["n1", "n2", "n3", "n4"] * 3, signal=9)
    to, text = judge(mine[:1], [*mine[1:], *calm_hours(-1, 1), alert("NodeMountMissing", "n1", -DAY, None)])
    assert (to, text) == ("job", "The same script failed 12 times on 4 nodes, while other users' jobs ran well.")


def test_a_script_that_fails_everywhere_may_be_the_only_user_of_a_full_file_system(judge):
    mine = tasks(["n1", "n2", "n3", "n4"] * 3)
    assert judge(mine, [*calm_hours(-1, 1), shared("SharedFilesystemFull", -60, HOUR)])[0] == "unknown"


def test_a_broken_script_on_one_node_is_not_the_clusters_fault(judge):
    assert judge(tasks(["n2"] * 150), calm_hours(-1, 1))[0] == "job"


@pytest.mark.parametrize("has_store", [True, False])
def test_a_few_failures_on_one_node_alone_are_nobodys_fault_yet(judge, has_store):
    living, dying = black_hole(tasks=4)
    attribution = attribute(None, "", [*living, *dying], None)
    to, text = judge(dying[:1], [*living, *dying[1:]]) if has_store else (attribution.to, attribution.sentences[0])
    assert (to, text.endswith("--exclude=n2.")) == ("unknown", True)


def test_a_victim_of_a_full_file_system_learns_no_other_name(judge):
    mine, *others = [failed(f"n{number}", 0, 300, user) for number, user in enumerate(USERS)]
    to, text = judge([mine], [*others, shared("SharedFilesystemFull", 0, HOUR, "files1:/export/flo")])
    assert (to, text.startswith("files1:/export/* was full between ")) == ("cluster", True)
    assert text.endswith("and that ended 6 jobs of 6 users, including this job. Submit it again unchanged.")
