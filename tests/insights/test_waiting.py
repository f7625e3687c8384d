"""Why a job waits, from Slurm's output to the words, the commands and the mail. tests/e2e has the real Slurm."""

import gzip
import json
import re
import time
from pathlib import Path

import pytest

from forewarn.main import main
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError, Problem
from forewarn_common.slurm import reasons
from forewarn_exporter.feed.wait_log import MAX_RENEWED
from tests.support.collectors import node_record
from tests.support.mail import due_mail
from tests.support.processes import REPOSITORY, lacking
from tests.support.versions import image
from tests.support.waiting import HOUR, NOW, WaitingSite, partition, ran, reservation, waiting

LIMITS = (REPOSITORY / "tests/exporter/fixtures/slurm/assoc_mgr.txt").read_text()
"""From the lab. The account physics is in science, and alice has one job running on 3 CPUs."""
ALICE = {"UserName": "alice", "Account": "physics"}
OWNERS = {"smtp": "127.0.0.1:9", "from": "hpc@example.org", "address": "{user}@example.org"}
# squeue's manual lists these too, but only a job that has ended has them.
ENDED = {"InactiveLimit", "JobLaunchFailure", "NonZeroExitCode", "SystemFailure", "TimeLimit"}


def cpus(count):
    return {"tres-alloc": f"cpu={count},mem=1G,node=1"}


def reasons_in_manual(root):
    manual = Path(root, "usr/share/man/man1/squeue.1.gz")
    if not manual.exists():
        lacking("needs squeue's manual")
    section = gzip.decompress(manual.read_bytes()).decode().split('"JOB REASON CODES"')[1].split(".SH")[0]
    return set(re.findall(r"^\\fB([\w*]+)\\fR$", section, re.MULTILINE))


@pytest.fixture(autouse=True)
def starts_at_now(monkeypatch):
    """`NOW` is from when the tests were collected, which may be long ago."""
    real, late = time.time, time.time() - NOW
    monkeypatch.setattr(time, "time", lambda: real() - late)


@pytest.fixture
def site(tmp_path):
    with open_store(tmp_path) as store:
        yield WaitingSite(store)


@pytest.fixture
def mail(site, write):
    config = load_config(write("c.yml", {"alerter": {"owners": OWNERS | {"exempt": {"partitions": ["debug"]}}}}))
    return lambda after=300: due_mail(site.store.path, config, NOW + after, ["never-starts"], since=None)


async def test_every_reason_in_the_old_and_the_current_manual_has_words(site):
    codes = sorted((reasons_in_manual("/") | reasons_in_manual(image() / "root")) - ENDED)
    assert len(codes) > 30
    codes = [code.replace("Grp*", "GrpCpu").replace("Max*", "MaxCpuPerJob") for code in codes]
    await site.poll(*(waiting(number, code) for number, code in enumerate(codes, 1)))
    assert [code for number, code in enumerate(codes, 1) if "Slurm's reason is" in site.words(number)] == []


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("AssocGrpCPURunMinutesLimit", (False, "cpu", "group", "running minutes")),
        ("AssocGrpBillingMinutes", (False, "billing", "group", "minutes")),
        ("AssocMaxJobsLimit", (False, "jobs", "user", "")),
        ("QOSMaxGRESPerUser", (True, "gres/", "user", "")),
        ("QOSMaxMemoryMinutesPerJob", (True, "mem", "job", "minutes")),
        ("QOSMinCpuNotSatisfied", (True, "cpu", "minimum", "")),
        ("MaxCpuRunMinsPerAccount", (True, "cpu", "account", "running minutes")),
        ("MaxMemPerLimit", None),
        ("QOSNotAllowed", None),
    ],
)
def test_a_limit_s_code_is_taken_apart(code, kind):
    assert reasons.limit_kind(code) == kind


async def test_an_unknown_reason_is_quoted_and_no_score_is_printed(site, capsys):
    await site.poll(waiting(1, "Awaiting {approval}, see\x1b[2J"))
    main(["explain", "1", "--db", str(site.store.path)])
    text = capsys.readouterr().out
    assert 'Slurm\'s reason is "Awaiting {approval}, see\\x1b[2J".' in text
    assert "CPU" not in text
    main(["explain", "1", "--db", str(site.store.path), "--output", "jsonl"])
    row = json.loads(capsys.readouterr().out)
    assert (row["scores"], row["waiting"][0]["place"], row["waiting"][0]["can_never_start"]) == ({}, 1, False)


@pytest.mark.parametrize(
    ("submitted", "words"), [(NOW - 900, "at most 1 day"), (NOW - 5, "held")], ids=["the same job", "a namesake"]
)
async def test_the_terminal_prefers_the_queue_to_the_store_even_with_no_sacct(
    site, write, monkeypatch, capsys, submitted, words
):
    def no_sacct(*_):
        raise InputError(Problem("sacct", None, "accounting storage is disabled", ""))

    await site.poll(waiting(1, "JobHeldUser"))
    queue = [waiting(n, "PartitionTimeLimit", TimeLimit="2-00:00:00", SubmitTime=str(submitted)) for n in (1, 2)]
    monkeypatch.setattr("forewarn.live_queue._output", lambda command, _: site.output(command, queue))
    monkeypatch.setattr("forewarn.live_queue.ask_sacct", no_sacct)
    config = write("c.yml", {"alerter": {"data_dir": str(site.store.path.parent)}})
    for job, expected in (("1", words), ("2", "at most 1 day")):
        main(["explain", job, "--config", str(config), "--output", "jsonl"])
        assert expected in json.loads(capsys.readouterr().out)["ending"]


async def test_the_place_counts_only_jobs_that_compete(site):
    ahead = {"PriorityLong": "9", "UserName": "bo"}
    await site.poll(
        waiting(1, "Priority", StartTime=str(NOW + 3 * HOUR + 90)),
        waiting(2, "Resources", **ahead),
        waiting(3, "Priority", ArrayJobID="3", ArrayTaskID="0-99%5", **ahead),
        waiting(4, "Dependency", **ahead),
        waiting(5, "QOSMaxJobsPerUserLimit", **ahead),
        waiting(6, "Resources", Partition="gpu", **ahead),
        waiting(7, "Priority"),
        waiting(8, "QOSMaxJobsPerUserLimit", **ahead),
    )
    assert "number 7 in the queue of batch, behind 6 jobs" in site.words(1)
    assert "(in 3 hours)" in site.words(1)
    assert "no estimate" in site.words(2)
    assert "queue" not in site.words(4)
    assert "Apart from that, it is number 8" in site.words(8)


@pytest.mark.parametrize(
    ("reason", "reserved", "words", "limit"),
    [
        (reasons.MAINTENANCE, reservation(3 * HOUR, 9 * HOUR), "for maintenance (work) from", "02:30:00"),
        ("Priority", reservation(3 * HOUR, 9 * HOUR), "its time limit of 8 hours", "02:30:00"),
        ("Priority", reservation(3 * HOUR, 9 * HOUR, nodes="n1"), "waiting its turn", None),
        ("Priority", reservation(9 * HOUR, 10 * HOUR), "waiting its turn", None),
        ("Priority", reservation(HOUR, 9 * HOUR, flags="MAINT,TIME_FLOAT"), "waiting its turn", None),
        (reasons.MAINTENANCE, reservation(400, HOUR), "for maintenance (work) from", None),
        (reasons.MAINTENANCE, reservation(-HOUR, 2 * HOUR + 90), "(in 2 hours)", None),
        ("Reservation", reservation(3 * HOUR, 9 * HOUR), "for maintenance (work) from", "02:30:00"),
        (reasons.MAINTENANCE, "", "reserved for maintenance", None),
        ("ReqNodeNotAvail, May be reserved for other job", reservation(-9, HOUR, flags=""), "reservation work", None),
    ],
)
async def test_a_reservation_in_the_way(site, reason, reserved, words, limit):
    site.reservations = reserved
    await site.poll(waiting(1, reason, TimeLimit="8:00:00"))
    assert words in site.words(1)
    assert site.lines(1) == ([f"scontrol update JobId=1 TimeLimit={limit}"] if limit else [])
    assert not site.never_starting()


@pytest.mark.parametrize(
    ("reason", "hours", "limit"),
    [(reasons.MAINTENANCE, 1, "02:30:00"), (reasons.MAINTENANCE, 3, None), ("Priority", 1, "01:45:00")],
)
async def test_no_time_limit_is_offered_that_such_jobs_have_outrun(site, reason, hours, limit):
    site.reservations = reservation(3 * HOUR, 9 * HOUR) if reason == reasons.MAINTENANCE else ""
    await site.poll(*(waiting(n, "None", SubmitTime=str(NOW - 9 * HOUR)) for n in (2, 3, 4)))
    await site.poll(waiting(1, reason, TimeLimit="8:00:00"), *(ran(n, "COMPLETED", hours * HOUR) for n in (2, 3, 4)))
    assert site.lines(1) == ([f"scontrol update JobId=1 TimeLimit={limit}"] if limit else [])


@pytest.mark.parametrize(
    ("reason", "cells", "words", "is_final"),
    [
        ("AssocGrpCpuLimit", cpus(4), "science allows all its jobs together 6 CPUs at a time. Running jobs take 3", 0),
        ("AssocGrpCpuLimit", cpus(7), "This job alone asks for 7 CPUs", 1),
        ("AssocGrpCpuLimit", cpus(7) | {"Partition": "batch,gpu"}, "This job alone asks for 7 CPUs", 0),
        ("AssocMaxJobsLimit", {}, "physics allows you 1 running job at a time", 0),
        ("QOSMaxCpuPerUserLimit", cpus(2), "allows you 4 CPUs at a time. Your running jobs take 3 of that", 0),
        ("QOSMaxCpuPerUserLimit", cpus(1), "as with --exclusive or --mem=0, all that it would get there counts", 0),
        ("QOSMaxMemoryPerJob", {"tres-alloc": "cpu=1,mem=3G"}, "3 GiB of memory, and the QoS normal allows", 1),
        ("QOSMaxWallDurationPerJobLimit", {"TimeLimit": "5:01:00"}, "5 hours and 1 minute, and the QoS normal", 1),
        ("QOSMaxWallDurationPerJobLimit", {"TimeLimit": "5:00:00"}, "limit on time", 0),
        ("QOSMaxGRESPerUser", {}, "limit on GPUs or other generic resources that its QoS normal", 0),
        (
            "PartitionTimeLimit",
            {"TimeLimit": "2-00:00:00"},
            "2 days, and the partition batch allows a job at most 1",
            1,
        ),
        ("PartitionTimeLimit", {"TimeLimit": "2-00:00:00", "Partition": "batch,gpu"}, "more time", 0),
        ("PartitionNodeLimit", {"tres-alloc": "cpu=3,node=3"}, "3 nodes, and the partition batch has only 2 nodes", 1),
        ("PartitionNodeLimit", {"tres-alloc": "cpu=2,node=2"}, "too many are down", 0),
        ("PartitionConfig", {"MinCpus": "9"}, "no node of the partition batch has more than 8 CPUs", 1),
        ("PartitionConfig", {"tres-per-node": "gres/gpu:a100:2"}, "needs 2 GPUs on one node", 1),
        ("BadConstraints", {"Feature": "fast&big"}, "the features fast&big", 1),
        ("Job's account not permitted to use this partition (batch allows bo)", {}, "no jobs of the account", 1),
        ("InvalidAccount", {}, "does not know its account", 0),
        ("PartitionDown", {}, "is down", 0),
        ("ReqNodeNotAvail, UnavailableNodes:n[2-9]", {"ReqNodes": "n[1-2]"}, "for now: n2. It insists on", 0),
        (reasons.NODES_TAKEN, {"tres-alloc": "cpu=2,node=2"}, "down or drained for now: n2.", 0),
        (reasons.NODES_TAKEN, {}, "busy, down", 0),
        ("JobHeldAdmin", {}, "only an administrator can release it", 0),
        (reasons.LAUNCH_FAILED, {}, "could not launch it", 1),
    ],
)
async def test_only_what_waiting_cannot_mend_is_final(site, reason, cells, words, is_final):
    site.limits, site.nodes = LIMITS, node_record("n1") + node_record("n2", "DOWN")
    await site.poll(waiting(1, reason, **ALICE | cells))
    assert words in site.words(1)
    assert site.never_starting() == [1] * is_final
    assert ("can never start" in site.words(1)) == bool(is_final)


async def test_nodes_that_slurm_hides_or_an_account_that_is_paused_are_no_proof(site):
    site.nodes, site.limits = node_record("n1"), LIMITS.replace("GrpTRES=cpu=6(", "GrpTRES=cpu=0(")
    await site.poll(waiting(1, "PartitionConfig", MinCpus="9"), waiting(2, "AssocGrpCpuLimit", **ALICE))
    assert "allows all its jobs together 0 CPUs" in site.words(2)
    assert not site.never_starting()


async def test_commands_name_only_the_waiting_tasks_and_an_open_partition(site):
    site.partitions += partition("gpu", "MaxTime=UNLIMITED")
    task = {"ArrayJobID": "9", "TimeLimit": "2-00:00:00"}
    await site.poll(
        ran(10, "RUNNING", ArrayTaskID="0", **task),
        waiting(11, "PartitionTimeLimit", ArrayTaskID="1", **task),
        waiting(9, "PartitionTimeLimit", ArrayTaskID="2-8%2", **task),
    )
    assert site.lines(9) == [
        "scontrol update JobId='9_[2-8,1]' TimeLimit=1-00:00:00",
        "scontrol update JobId='9_[2-8,1]' Partition=gpu",
        "scancel --state=PENDING '9_[2-8,1]'",
    ]
    assert "8 waiting tasks: It can never start" in site.words(9)
    assert site.lines("9_4")[0] == "scontrol update JobId=9_4 TimeLimit=1-00:00:00"


CHAIN = (
    ran(1, "FAILED"),
    waiting(2, "DependencyNeverSatisfied", Dependency="afterok:1(failed)"),
    waiting(3, "Dependency", Dependency="afterok:2(unfulfilled)", ArrayJobID="3", ArrayTaskID="0-99"),
    waiting(4, "Dependency", Dependency="afterany:3_*(unfulfilled)"),
    waiting(5, "Dependency", Dependency="afterok:2(unfulfilled)?afterok:77(unfulfilled)"),
)


async def test_a_chain_is_followed_but_not_into_another_user_s_jobs(site):
    await site.poll(*CHAIN, waiting(6, "Dependency", Dependency="afterok:2(unfulfilled)", UserName="bo"))
    assert "needs job 1 (failed) to complete without error" in site.words(2)
    assert site.lines(2) == ["scontrol update JobId=2 Dependency=", "scancel --state=PENDING 2 3 4"]
    assert "job 3 (tasks: 100 still waiting) to end. Job 2 can never start" in site.words(4)
    assert "never" not in site.words(5)
    assert site.words(6) == "It is waiting for job 2 to complete without error. Slurm calls this Dependency."


async def test_what_private_data_hides_is_not_passed_on(site):
    site.limits, site.reservations = LIMITS, reservation(-9, HOUR, "bo_1", flags="")
    jobs = [waiting(n, reason, **ALICE | cpus(4)) for n, reason in enumerate(("AssocGrpCpuLimit", "NodeDown"), 1)]
    assert re.search(r"(?s)'ahead': 0.*'used': 3.*bo_1", str(await site.poll(*jobs)))
    site.private_data = "jobs,reservations"
    sent = await site.poll(*jobs)
    assert len(sent) == 2
    assert not re.search("ahead|used|bo_1", str(sent))
    assert "6 CPUs" in site.words(1)


async def test_names_in_reservations_and_accounts_are_hashed(site, write):
    settings = {"user_labels": "hashed", "user_hash_key_file": str(write("key", "secret"))}
    site.restart_exporter(load_config(write("c.yml", {"exporter": settings})))
    site.limits, site.reservations = LIMITS.replace("science", "alice"), reservation(-9, HOUR, "alice_1", flags="")
    await site.poll(waiting(1, "AssocGrpCpuLimit", **ALICE | cpus(4)), waiting(2, "NodeDown"))
    assert "alice" not in json.dumps(site.pages)
    assert site.explain(1).job.user in site.words(1)
    assert f"{site.explain(1).job.user}_1" in site.words(2)


async def test_the_feed_sends_new_causes_at_once_and_few_new_figures(site):
    def queue(reason, estimate):
        return [waiting(n, reason, StartTime=str(NOW + estimate), PriorityLong=str(estimate)) for n in range(1, 1201)]

    assert len(await site.poll(*queue("Priority", 10 * HOUR))) == 1200
    assert await site.poll(*queue("Priority", 10 * HOUR + 600)) == []
    assert len(await site.poll(*queue("Resources", 20 * HOUR))) == MAX_RENEWED
    assert len(await site.poll(*queue("JobHeldAdmin", 0))) == 1200
    assert not any(page.get("events") for page in site.pages)
    assert "administrator" in site.words(1200)


async def test_a_job_that_left_unseen_or_started_is_forgotten(site):
    stuck = [waiting(n, "BadConstraints") for n in (1, 2, 3)]
    await site.poll(*stuck)
    site.restart_exporter()
    await site.poll(*stuck[1:], now=NOW + 60)
    await site.poll(stuck[1], stuck[2] | {"State": "RUNNING", "StartTime": str(NOW), "NodeList": "n1"}, now=NOW + 90)
    assert site.never_starting() == [2]
    list(site.store.waits.pruning(NOW + 2 * HOUR))
    assert [job.job_id for _, job in site.store.jobs.by_submit() if site.store.waits.of("lab", job)] == [2]


async def test_a_user_s_stuck_jobs_share_one_mail_with_their_dependants(site, mail):
    too_long = {"TimeLimit": "2-00:00:00", "Name": "a\nBcc: x"}
    others = waiting(20, "Priority", UserName="bo"), waiting(21, "BadConstraints", UserName="cy", Partition="debug")
    await site.poll(*CHAIN, *(waiting(n, "PartitionTimeLimit", **too_long) for n in (7, 8)), *others)
    assert not mail(after=30)
    (sent,) = mail()
    assert (sent.to, sent.subject) == (("ana@example.org",), "3 of your jobs can never start")
    text = " ".join(sent.body.split())
    for words in ("scancel --state=PENDING 2 3 4", "JobId=7 TimeLimit=1-00:00:00", "either: 8.", "too: 3 and 4."):
        assert words in text
    assert "a\\nBcc: x" in text


async def test_a_reason_that_slurm_takes_back_now_and_then_is_still_told(site, mail):
    for seconds, reason, mails in ((0, "AccountNotAllowed", 0), (30, "None", 0), (60, "AccountNotAllowed", 1)):
        await site.poll(waiting(1, reason), now=NOW + seconds)
        assert len(mail(after=seconds + 1)) == mails


async def test_one_task_is_told_its_array_s_throttle(site):
    await site.poll(waiting(1, "JobArrayTaskLimit", ArrayJobID="1", ArrayTaskID="3-9%2"))
    assert "may run only 2 tasks at once" in site.words("1_5")
    assert site.lines("1_5") == ["scontrol update JobId=1 ArrayTaskThrottle=4"]


async def test_the_mail_waits_for_a_limit_s_figures_but_not_for_ever(site, mail):
    await site.poll(waiting(1, "QOSMaxCpuPerJobLimit"))
    assert (len(mail(after=90)), len(mail(after=200))) == (0, 1)


@pytest.mark.parametrize(("head", "mails"), [({"State": "CANCELLED"}, 0), ({"State": "FAILED", "NodeList": "n1"}, 1)])
async def test_the_rest_of_a_chain_is_told_of_again_only_if_its_head_ran(site, mail, head, mails):
    await site.poll(*CHAIN[:3])
    (first,) = mail()
    site.mark_sent(first)
    assert not mail()
    ended = CHAIN[1] | head | {"StartTime": str(NOW), "EndTime": str(NOW + 5)}
    await site.poll(ended, CHAIN[2] | {"Reason": "DependencyNeverSatisfied", "Dependency": "afterok:2(failed)"})
    assert site.never_starting() == [3]
    assert len(mail()) == mails


async def test_nobody_is_told_of_a_queue_that_has_not_been_seen_for_long(site, mail):
    await site.poll(waiting(1, "AccountNotAllowed", Name="fit-17"))
    assert [each.notice.habit for each in mail()] == ["AccountNotAllowed/fit-#"]
    assert not mail(after=3600)
