"""The queries that pages, reports and models use, against the same answers worked out from a released store."""

import pytest

from forewarn_alerting.store.store import FILE_NAME, open_store, read_store
from tests.release.readings import FIXTURES, unpack


@pytest.fixture
def folder(tmp_path):
    return unpack(FIXTURES / "format-1", tmp_path / "data")


@pytest.fixture(params=["as it is", "migrated"])
def store(request, folder):
    with open_store(folder) if request.param == "migrated" else read_store(folder / FILE_NAME) as store:
        yield store


@pytest.fixture
def jobs(store):
    return [job for _, job in store.jobs.by_submit()]


def ids(jobs):
    return sorted(job.job_id for job in jobs)


def test_totals(store, jobs):
    ends = [job.end for job in jobs if job.end]
    ran = [job for job in jobs if job.start and job.end]
    assert (len(jobs), sorted(store.jobs.users())) == (240, ["u0", "u1", "u2"])
    assert [store.jobs.has_ended_jobs(len(ends) + more) for more in (0, 1)] == [True, False]
    assert (store.jobs.last_end(), store.jobs.time_span("lab")) == (max(ends), (min(ends), jobs[-1].submit))
    count, _, longest = store.jobs.largest_requests("lab", "batch")
    assert (count, longest) == (len(ran), max(job.time_limit for job in ran))
    assert store.history.recorded_until() == 1699855758
    assert ("lab", "n13", 1699769418) in [change[:3] for change in store.history.node_states(0)]


def test_jobs_by_their_times(store, jobs):
    ended = [job for job in jobs if job.end]
    running = [job for job in jobs if job.start and not job.end]
    waiting = [job for job in jobs if not job.start and not job.end]
    last = store.jobs.last_end()
    assert ids(job for _, job in store.jobs.by_job(0)) == ids(jobs)
    assert [job.end for _, job in store.jobs.by_event("end", 0) if job.end] == sorted(job.end for job in ended)
    assert store.jobs.attempt(("lab", *jobs[0].key)) == store.jobs.last_attempts("lab", 1, 1, "u1")[0] == jobs[0]
    assert ids(store.jobs.latest_not_ended_by("lab", last + 1)) == ids(running + waiting)
    assert ids(store.jobs.not_ended_by("lab", last + 1, "u0")) == ids(running)
    assert ids(store.jobs.last_ended("lab", 999)) == ids(ended)
    assert ids(store.jobs.last_run("lab", 999)) == ids(job for job in ended if job.start)
    assert ids(store.jobs.running()) == sorted(job_id for _, job_id, _ in store.jobs.running_names(0)) == ids(running)
    assert ids(past.running for past in store.jobs.ran_between(0, 2e9)) == ids(job for job in jobs if job.start)


def test_what_jobs_used(store, jobs):
    usage, first = store.usage, ("lab", *jobs[0].key)
    mean = usage.signature(first)["cpus_busy"]["mean"]
    assert mean == pytest.approx(0.4220411)
    assert [usage.has_signatures(count) for count in (1, 2)] == [True, False]
    assert [signed.attempt for signed in usage.last_signed_jobs(9)] == [first]
    assert list(usage.last_signatures(0, 9)) == [("COMPLETED", usage.signature(first))]
    assert usage.last_means("lab", ["cpus_busy"], 999) == [(*jobs[0].key, "COMPLETED", "u1", pytest.approx(mean))]
    ((attempt, _, summary),) = usage.summaries()
    assert usage.summary(attempt) == summary
    assert list(usage.last_rows("lab", [(*jobs[0].key, 2e9)])) == [max(r for r in usage.all_rows() if r[:3] == first)]
    assert [record.signature for record in usage.records_of_job("lab", 1)] == [usage.signature(first)]
    assert ids(record.job for record in usage.records_ended_since(0)) == ids(job for job in jobs if job.end)
    chosen = usage.records_running_or_ended_since(0, ["A0", "A1", "A2"], {"u1"})
    assert ids(record.job for record in chosen) == ids(j for j in jobs if j.user == "u1" and (j.start or j.end))


def test_risks_and_ledgers_come_back_as_saved(folder):
    with open_store(folder) as store:
        _, job = next(store.jobs.by_submit())
        store.risks.save([("lab", *job.key, 0.25, 0.5)])
        assert ("COMPLETED", 0.25, 0.5) in store.risks.of_last_ended("lab", 999)
        store.ledgers.load()
        (ledger,) = store.ledgers.saved.values()
        store.ledgers.save({"another": ledger})
        store.ledgers.load()
        assert (store.ledgers.error, store.ledgers.saved) == ("", {"another": ledger})
