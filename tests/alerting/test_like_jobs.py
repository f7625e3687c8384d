"""How earlier jobs of the same array or name correct the forecast of a job's memory. The jobs are synthetic."""

import asyncio
import threading

import pytest

from forewarn_alerting.jobs import precedents
from forewarn_alerting.jobs.precedents import PrecedentFinder
from forewarn_alerting.rules.forecast.condition import PROBABILITY, TIME_LEFT
from forewarn_alerting.rules.forecast.job_memory import EARLIER_DEATHS
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import Store, open_store
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from tests.support.alerting import Bench, rule_file
from tests.support.exposition import Scrape

NOW = 1_700_000_000
DIED = "OUT_OF_MEMORY"
RULE = {
    "alert": "Full",
    "expr": "used",
    "forecast": {"reaches": 1, "within": "30m", "like_jobs": "memory"},
    "annotations": {"deaths": "{{ $earlier_deaths }}"},
}
TO_90 = [0.06 * minute for minute in range(16)]


def running(job_id=100, **fields):
    job = Job(job_id, NOW - 9000, "RUNNING", "ana", name="fit-7", start=NOW, memory_bytes=1000, node_count=1)
    return job._replace(**fields)


def ended(job_id, state="COMPLETED", *, ran=1200, **fields):
    usual = {"state": state, "start": NOW - 60 - ran, "end": NOW - 60, "name": f"fit-{job_id}", "max_rss_bytes": 900}
    return running(job_id, **usual | fields)


def twice(state="COMPLETED", **fields):
    return [ended(job_id, state, **fields) for job_id in (1, 2)]


FELLOWS = [running(job_id, start=NOW - 1260) for job_id in (4, 5)]
"""They started with the jobs that have ended."""


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "data") as store:
        yield store


@pytest.fixture
def bench(store, write):
    def bench(jobs, store=store):
        events = [Event("update", NOW, job, accounted=job.end is not None) for job in jobs]
        if events:
            store.history.add_live("exporter", "", events, Position(NOW, NOW), None)
        return Bench(write("r.yml", rule_file(RULE)), like_jobs=PrecedentFinder(store).precedents)

    return bench


def scrapes(values):
    return [f'used{{job_id="100"}} {value}' for value in values]


@pytest.mark.parametrize(
    ("earlier", "job", "fires"),
    [
        pytest.param(twice(), {}, False, id="its like levelled off there"),
        pytest.param(twice("TIMEOUT"), {}, False, id="they ran until their time limit"),
        pytest.param(twice(memory_bytes=4000), {}, False, id="they had more, and used as much"),
        pytest.param([*twice(), ended(3, DIED, memory_bytes=500)], {}, False, id="one died with less"),
        pytest.param(twice(user="", array_job_id=1), {"user": "", "array_job_id": 1}, False, id="an unnamed array"),
        pytest.param(twice(user=""), {"user": ""}, True, id="the name may be anybody's"),
        pytest.param(twice("TIMEOUT", time_limit=1200), {"time_limit": 2400}, True, id="it has more time to grow"),
        pytest.param(twice(node_count=2, memory_bytes=2000), {}, True, id="it has fewer nodes for the work"),
        pytest.param([ended(1)], {}, True, id="one job is no habit"),
        pytest.param(twice(user="bob"), {}, True, id="another user's"),
        pytest.param(twice(name="other"), {}, True, id="of another name"),
        pytest.param(twice(max_rss_bytes=500), {}, True, id="it goes beyond them"),
        pytest.param(twice(max_rss_bytes=None), {}, True, id="their peaks are not known"),
        pytest.param(twice(ran=300), {}, True, id="it has outlived them"),
        pytest.param(twice(memory_bytes=4000, max_rss_bytes=1500), {}, True, id="they used more than it has"),
        pytest.param([*twice(), ended(3, DIED)], {}, True, id="one died"),
        pytest.param([*twice(), ended(3, "FAILED", signal=9)], {}, True, id="one was killed"),
    ],
)
async def test_a_ramp_to_90_percent(bench, earlier, job, fires):
    assert ("F" in await bench([*earlier, running(**job)]).states(scrapes(TO_90))) == fires


async def test_sampled_peaks_count_for_more_than_those_of_sacct(bench, store):
    running_bench, earlier = bench([*twice(max_rss_bytes=1000), running()]), [("", n, NOW - 9000) for n in (1, 2)]
    store.usage.finish([], [(attempt, {"memory_share": {"max": 0.9, "count": 40}}) for attempt in earlier])
    assert await running_bench.states(scrapes([*TO_90, 0.96])) == "." * len(TO_90) + "F"


async def test_jobs_that_had_more_memory_may_have_needed_it_between_samples(bench, store):
    running_bench = bench([*twice(memory_bytes=4000, max_rss_bytes=3000), running()])
    store.usage.finish([], [(("", n, NOW - 9000), {"memory_share": {"max": 0.225, "count": 12}}) for n in (1, 2)])
    assert "F" in await running_bench.states(scrapes(TO_90))


@pytest.mark.parametrize(
    ("others", "job", "fires"),
    [
        pytest.param(twice(DIED), {}, True, id="its like all died"),
        pytest.param(twice(DIED, memory_bytes=2000), {}, True, id="they died with more"),
        pytest.param([*twice(DIED), ended(3, "CANCELLED")], {}, True, id="a cancelled one says nothing"),
        pytest.param([*twice(DIED, array_job_id=1), ended(3)], {"array_job_id": 1}, True, id="its array comes first"),
        pytest.param(twice(DIED), {"memory_bytes": 2000}, False, id="it asks for more"),
        pytest.param(twice(DIED, node_count=2), {}, False, id="it has more on each node"),
        pytest.param(twice(DIED), {"node_count": 4, "memory_bytes": 4000}, False, id="it has more nodes"),
        pytest.param(twice(DIED, name="wrap"), {"name": "wrap"}, False, id="Slurm named them"),
        pytest.param(twice(DIED, cpus=8), {}, False, id="numbered names, of another size"),
        pytest.param(twice(DIED, name="fit-7", cpus=8), {}, True, id="the same name, of another size"),
        pytest.param([ended(1, DIED)], {}, False, id="one death is no habit"),
        pytest.param([*twice(DIED), ended(3)], {}, False, id="one lived"),
        pytest.param([*twice(DIED), running(4, start=NOW - 3600)], {}, False, id="a fellow has outlived them"),
        pytest.param([*twice(DIED), *FELLOWS[:1]], {}, True, id="one fellow is a little late to die"),
        pytest.param([*twice(DIED), *FELLOWS], {}, False, id="as many fellows have gone on as died"),
    ],
)
async def test_a_job_that_has_just_begun(bench, others, job, fires):
    assert await bench([*others, running(**job)]).states(scrapes([0.1])) == ("F" if fires else ".")


async def test_the_metrics_agree_with_the_alert_until_the_job_has_outlived_its_like(bench):
    running_bench = bench([*twice(DIED), running()])
    (alert,) = await running_bench.tick(*scrapes([0.1]))
    served = Scrape(render_predictions(running_bench.engine.groups))
    assert [served.value(gauge.name) for gauge in (PROBABILITY, TIME_LEFT, EARLIER_DEATHS)] == [0.75, 1140, 2]
    assert alert.breach.annotations == {"deaths": "2"}
    states = await running_bench.states(scrapes([0.1] * 40))
    assert (set(states[:30]), states[-1]) == ({"F"}, ".")


async def test_a_dear_search_holds_up_no_evaluation_and_a_job_is_looked_up_once(bench, store, monkeypatch):
    bench([*twice(), running(), running(101)])
    finder, reads, may_search, find = PrecedentFinder(store), [], threading.Event(), precedents._precedents

    def watched(store, cluster, wanted, now, *, with_dying):
        reads.append((sorted(wanted), with_dying))
        assert not with_dying or may_search.wait(60)
        return find(store, cluster, wanted, now, with_dying=with_dying)

    monkeypatch.setattr(precedents, "_precedents", watched)
    monkeypatch.setattr(precedents, "BRIEF", 1e-9)
    may_search.set()
    assert list(await finder.precedents("", ["100"], NOW)) == ["100"], "the first search is waited for"
    may_search.clear()
    for later in (500, 530):
        assert list(await finder.precedents("", ["100"], NOW + later)) == ["100"]
    assert list(await finder.precedents("", ["100", "101"], NOW + 560)) == ["100", "101"]
    may_search.set()
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
    assert sorted(reads) == [([100], True), ([100], True), ([101], False)]


async def test_the_forecast_stands_while_the_store_fails(bench, tmp_path, caplog):
    assert "F" in await bench([], Store(tmp_path / "missing.db")).states(scrapes(TO_90))
    assert caplog.text.count("cannot use earlier jobs") == 1
