"""Timeouts that are checkpoints, and those that are failures, from the store to what an owner reads."""

import json
import time
from itertools import count

import pytest

from forewarn.commands.hint import describe
from forewarn.main import main
from forewarn_alerting.hint.client import decode_hint, encode_hint
from forewarn_alerting.jobs.checkpoints import find_checkpoints
from forewarn_alerting.models.job_risk.estimate import Hint
from forewarn_alerting.models.job_risk.model import ModelFolder
from forewarn_alerting.models.job_risk.scoring import estimate_for, score_round
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.durations import DAY, HOUR
from forewarn_common.slurm.jobs import Job
from tests.support.histories import record

START = int(time.time()) - 60 * DAY
IDS = count(1)


def job(start, state="TIMEOUT", *, hours=4, submit=None, name="md", user="alice", task=""):
    """Times are in hours."""
    began = START + round(start * HOUR)
    return Job(
        next(IDS),
        began if submit is None else START + submit * HOUR,
        state,
        user,
        name=name,
        array_tasks=task,
        start=began,
        end=None if state == "RUNNING" else began + hours * HOUR,
        time_limit=hours * HOUR,
        cpus=8,
    )


def chain(length, every=5, **changes):
    return [job(link * every, **changes) for link in range(length)]


def one_at_a_time(array):
    return [job(5 * n, submit=0, task=str(n))._replace(array_job_id=array) for n in range(3)]


def waves():
    return [job(5 * (n // 3), submit=0, task=str(n)) for n in range(12)]


def released(jobs):
    """Slurm held each back until just before it started."""
    return [each._replace(eligible=each.start) for each in jobs]


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        pytest.param(chain(3), 3, id="submitted again each time"),
        pytest.param([*chain(3), job(15, "COMPLETED")], 3, id="the last one completes"),
        pytest.param(chain(4, submit=0), 4, id="queued at once, with dependencies"),
        pytest.param(chain(3, every=3.9), 3, id="the next starts while the last saves its work"),
        pytest.param(chain(3, every=64), 3, id="by hand, after weekends"),
        pytest.param(one_at_a_time(1), 3, id="an array, a task at a time"),
        pytest.param(chain(3) + chain(3), 6, id="two side by side"),
        pytest.param(chain(3, submit=0, task="1") + chain(3, submit=0, task="2"), 6, id="arrays queued at once"),
        pytest.param(released(chain(3, submit=0) + chain(3, submit=0)), 6, id="two side by side, with dependencies"),
        pytest.param(one_at_a_time(1) + one_at_a_time(2), 6, id="two arrays, each a task at a time"),
        pytest.param(chain(3) + chain(3, hours=2), 6, id="two side by side, with different limits"),
        pytest.param(released(waves()), 0, id="an array, three tasks at a time"),
        pytest.param([*chain(3), job(15, hours=8)], 3, id="more time after a chain"),
        pytest.param(chain(2), 0, id="tried twice"),
        pytest.param([job(0), job(5, hours=8), job(14, hours=16)], 0, id="more time each time"),
        pytest.param(chain(5, every=7 * 24), 0, id="once a week"),
        pytest.param(chain(9, every=0), 0, id="all at once"),
        pytest.param(waves(), 0, id="an array, in waves"),
        pytest.param([job(5 * n, name=f"sample{n}") for n in range(5)], 0, id="other names"),
        pytest.param([job(5 * n, user=f"user{n}") for n in range(5)], 0, id="other users"),
        pytest.param(chain(5, name="wrap"), 0, id="no name of their own"),
        pytest.param(chain(5) + chain(5, state="COMPLETED"), 0, id="half of them complete"),
    ],
)
def test_which_timeouts_are_checkpoints(jobs, expected, tmp_path):
    with open_store(tmp_path) as store:
        record(store, jobs)
        found = find_checkpoints(store, store.jobs.clusters()[0], START, time.time())
    assert [each.chain_id for each in found] == [jobs[0].job_id] * expected


def test_spare_jobs_between_two_chains_hide_neither(tmp_path):
    first, second = chain(3), [job(20 + 5 * n) for n in range(3)]
    with open_store(tmp_path) as store:
        record(store, [*first, *(job(15 + n / 10, "COMPLETED", hours=0) for n in range(7)), *second])
        found = find_checkpoints(store, store.jobs.clusters()[0], START, time.time())
    assert [each.chain_id for each in found] == [first[0].job_id] * 3 + [second[0].job_id] * 3


def test_a_hint_gives_no_risk_to_the_next_job_of_a_chain(tmp_path):
    now, models = START + 20 * HOUR, ModelFolder(tmp_path).current()
    with open_store(tmp_path) as store:
        record(store, chain(4))
        (cluster,) = store.jobs.clusters()
        store.chains.mark(cluster, find_checkpoints(store, cluster, START, now))

        def hint(**request):
            asked = Job(0, 0, "PENDING", "alice", **request)
            estimate = estimate_for(store, models, JobRiskConfig(), cluster, asked, now)
            return describe(asked, decode_hint(encode_hint(Hint(estimate)).encode()))

        assert hint(name="md") == ["md: goes on from a chain of checkpoints, so reaching its time limit is no failure"]
        assert "risk of failing" in hint(name="md", time_limit=8 * HOUR)[0]
        assert "risk of failing" in hint(name="plot")[0]


def test_a_chain_is_followed_as_it_grows_and_outlasts_its_records(tmp_path):
    jobs, marked = chain(5), []
    with open_store(tmp_path) as store:
        for number, each in enumerate(jobs, 1):
            record(store, jobs[:number])
            (cluster,) = store.jobs.clusters()
            store.chains.mark(cluster, find_checkpoints(store, cluster, each.end - 1, each.end))
            marked.append(sum(stored.chain_id == jobs[0].job_id for _, stored in store.jobs.by_submit()))
        assert store.jobs.own_failures(cluster, START, time.time()) == {"alice": (0, 5)}
    assert marked == [0, 0, 3, 4, 5]


def test_only_the_user_who_did_not_mean_it_is_at_risk(tmp_path):
    jobs = [*chain(12), job(60, "RUNNING"), job(60, "RUNNING", name="plot")]
    jobs += [*chain(12, every=0, user="bob"), job(60, "RUNNING", user="bob")]
    now = START + 61 * HOUR
    with open_store(tmp_path) as store:
        record(store, jobs)
        (cluster,) = store.jobs.clusters()
        store.chains.mark(cluster, find_checkpoints(store, cluster, START, now))
        outlooks = score_round(store, ModelFolder(tmp_path).current(), JobRiskConfig(), now).outlooks
    for alice, bob in outlooks.values():
        assert alice.job_ids == [jobs[13].job_id]
        assert max(alice.own_scores) <= 0.5 < max(bob.own_scores)


def test_an_imported_chain_is_no_waste_and_needs_no_more_time(tmp_path, capsys):
    jobs, db = chain(4) + chain(4, every=0, user="bob"), str(tmp_path / "jobs.db")
    rows = [f"{j.job_id}|{j.name}|{j.user}|{j.state}|{j.submit}|{j.start}|{j.end}|04:00:00|8" for j in jobs]
    header = "JobIDRaw|JobName|User|State|Submit|Start|End|Timelimit|AllocCPUS"
    (tmp_path / "sacct.txt").write_text("\n".join([header, *rows]))

    def output(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--db", db]) == 0
        return capsys.readouterr().out

    output("import", str(tmp_path / "sacct.txt"))
    report = map(json.loads, output("report", "--since", "90d", "--output", "jsonl").splitlines())
    assert {row["user"]: row["failed_jobs"] for row in report if row["user"]} == {"alice": 0, "bob": 4}
    meant, failed = (output("explain", str(each.job_id)) for each in (jobs[1], jobs[-1]))
    assert "4 ran to a checkpoint" in meant
    assert "ran out of time" not in meant
    assert "--time" not in meant
    assert "#SBATCH --time=08:00:00" in failed
