"""What `explain` takes from a user's other jobs, which are synthetic: their trend, and advice on scratch space."""

import json

import pytest

from forewarn.main import main
from forewarn_alerting.store.store import FILE_NAME, memory_store, open_store
from forewarn_insights.efficiency.explanation import explain_stored
from forewarn_insights.efficiency.lookup import JobId
from tests.support.explained_jobs import used_job
from tests.support.pages import part_of, text_of
from tests.support.served import serving

MIB = 1 << 20


def writers(count, failed, mib, **fields):
    """Pair each job with what it wrote to the network in a second."""
    return [(used_job(state="FAILED" if n < failed else "COMPLETED", **fields), mib * MIB) for n in range(count)]


def fill(store, pairs):
    """Store a job a day, and return the id of the last."""
    jobs = [
        job._replace(job_id=day, **{name: getattr(job, name) + 86400 * day for name in ("submit", "start", "end")})
        for day, (job, _) in enumerate(pairs, 1)
    ]
    store.history.add_imported([("", job) for job in jobs])
    rates = [{"network_bytes_per_second": {"mean": rate}} for _, rate in pairs]
    store.usage.finish([], [(("", *job.key), rate) for job, rate in zip(jobs, rates, strict=True)])
    return len(jobs)


def explained(pairs):
    with memory_store() as store:
        (explanation,) = explain_stored(store, "", JobId(fill(store, pairs), None), None, None)
    return explanation


def trend_of(jobs):
    return explained([(job, 0) for job in jobs]).recent


def test_the_trend_is_of_the_owners_last_30_jobs_without_the_clusters_victims():
    old, others = [used_job(state="TIMEOUT")] * 5, [used_job(state="FAILED", user="bob")] * 5
    lost = [used_job(state="NODE_FAIL"), used_job(state="TIMEOUT", blamed_at=1)]
    learning = [used_job(busy=0.1 + 0.03 * n) for n in range(29)]
    recent = trend_of([*old, *learning[:20], *others, *lost, *learning[20:]])
    assert (recent.jobs, recent.outcomes) == (30, "29 completed and 1 ran out of time.")
    cpu, memory, *_ = recent.scores
    assert (cpu.trend, cpu.sentence, memory.trend) == ("improving", "It is improving, from 22 to 80.", "stable")


def test_an_array_is_one_job_of_the_trend():
    tasks = [used_job(state="FAILED", array_job_id=9, array_tasks=str(n)) for n in range(50)]
    recent = trend_of([*[used_job()] * 3, *tasks, used_job()])
    assert (recent.jobs, recent.outcomes) == (5, "4 completed and 1 failed. An array counts as one job.")
    assert {score.trend for score in recent.scores} == {"too few jobs"}


@pytest.mark.parametrize(
    "jobs", [[used_job()] * 2, [used_job(user="")] * 9, [*[used_job()] * 9, used_job(state="NODE_FAIL")]]
)
def test_there_is_no_trend_for_few_jobs_or_unnamed_owners_or_a_victim(jobs):
    assert trend_of(jobs) is None


LIGHT = writers(20, 1, 1)
LAST = writers(1, 0, 80)
OTHERS = [pair for user in ("bo", "cy", "di") for pair in writers(5, 4, 80, user=user)]


@pytest.mark.parametrize(
    ("pairs", "evidence"),
    [
        pytest.param(LIGHT + writers(10, 6, 80) + LAST, "user's like jobs, 6 of the 11", id="the owner's own"),
        pytest.param(LIGHT + OTHERS + LAST, "partition, 12 of the 16", id="several users'"),
        pytest.param(LIGHT + writers(10, 6, 80) + writers(1, 0, 2), "", id="this job writes little"),
        pytest.param(LIGHT + writers(10, 6, 800) + LAST, "", id="those that fail write far more"),
        pytest.param(LIGHT + writers(3, 3, 80) + LAST, "", id="too few"),
        pytest.param(writers(20, 10, 1) + writers(10, 6, 80) + LAST, "", id="light writers fail too"),
        pytest.param(writers(6, 1, 1) + writers(10, 5, 80) + LAST, "", id="it may be chance"),
        pytest.param(writers(10, 6, 80) + LAST, "", id="nothing to compare with"),
        pytest.param(LIGHT + writers(10, 6, 80, blamed_at=1) + LAST, "", id="the cluster's faults"),
        pytest.param(LIGHT + writers(30, 30, 80, array_job_id=7) + LAST, "", id="one broken array"),
        pytest.param(LIGHT + writers(15, 12, 80, user="bo") + LAST, "", id="one other user"),
        pytest.param(LIGHT + OTHERS + writers(6, 0, 80), "", id="the owner's own do well"),
    ],
)
def test_local_scratch_is_advised_only_on_evidence(pairs, evidence):
    notes = [note for note in explained(pairs).notes if "scratch" in note]
    assert [evidence in note and "1 of the 20 that wrote less" in note for note in notes] == [True] * bool(evidence)


async def test_the_terminal_the_json_and_the_page_say_the_same(tmp_path, write, capsys):
    async with serving(tmp_path, write, [], {}) as served:
        with open_store(tmp_path) as store:
            job = str(fill(store, LIGHT + writers(10, 6, 80) + LAST))
        page = await served.get(f"job?id={job}")
    said = {}
    for output in ("table", "jsonl"):
        main(["explain", job, "--db", str(tmp_path / FILE_NAME), "--output", output])
        said[output] = capsys.readouterr().out
    row, terminal = json.loads(said["jsonl"]), " ".join(said["table"].replace("\n# ", " ").split())
    assert "local scratch" in row["notes"][-1]
    assert row["notes"][-1] in terminal
    assert row["notes"][-1] in text_of(part_of(page, "advice"))
    for text in (terminal, text_of(part_of(page, "recent"))):
        assert "The last 30 jobs of ana" in text
        assert all(
            each in text for each in (row["recent"]["outcomes"], *(s["sentence"] for s in row["recent"]["scores"]))
        )
