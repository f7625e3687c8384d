"""Jobs' summaries from synthetic series, with a clock that the test controls."""

import json
import logging

import numpy as np
import pytest
from scipy import stats
from yarl import URL

from forewarn_alerting.jobs.sampling.sampler import Sampler
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import STATISTICS, statistics_of
from forewarn_alerting.jobs.sampling.summaries import KEPT_SAMPLES, SERIES, samples_in
from forewarn_alerting.models.job_series.features import steps_of
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.server.wiring import job_queries_of
from forewarn_alerting.store import usage as usage_module
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import open_store
from forewarn_alerting.store.usage import USAGE
from forewarn_common.config.settings import Config
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import Job
from tests.support.monitoring import prometheus
from tests.support.processes import free_port
from tests.support.synthetic_cluster import Snapshot

START = 1_700_000_000
JOB = Job(7, START - 100, "RUNNING", start=START, cpus=8, node_count=1, nodes="n1")
WIDE = JOB._replace(node_count=2, nodes="n[1-2]")


class Rig:
    """Scrapes and samples once a minute."""

    def __init__(self, store):
        self.connection, self.store, self.sampler, self.minute = store.database.connection, store, Sampler(), 0
        self.source, self._text = EmbeddedSource(), ""
        self.source.configure({"exporter": self._fetch}, job_queries_of(Config()))

    async def _fetch(self):
        return self._text.encode()

    @property
    def now(self):
        return START + 60 * self.minute

    def tell(self, *jobs, cluster=""):
        self.store.history.add_live("e", cluster, [Event("update", 0, job) for job in jobs], Position(0, 0), None)

    async def run(self, minutes, text, source=None):
        for _ in range(minutes):
            self.minute += 1
            self._text = text(self.minute)
            await self.source.scrape(self.now)
            await self.sampler.sample(self.store, source or self.source, Config(), self.now)

    async def end(self, job, cluster=""):
        self.tell(job._replace(state="COMPLETED", end=self.now), cluster=cluster)
        await self.run(1, lambda _: "")
        return self.signature(job)

    def signature(self, job):
        row = self.connection.execute("SELECT signature FROM job_signatures WHERE submit = ?", (job.submit,)).fetchone()
        return row and json.loads(row[0])

    def usage(self, job=JOB):
        """Give the rows by minute."""
        rows = self.connection.execute(
            f"SELECT time, {', '.join(USAGE)} FROM job_usage WHERE submit = ?", (job.submit,)
        )
        return {(time - START) // 60: tuple(values) for time, *values in rows}


@pytest.fixture
def rig(tmp_path):
    with open_store(tmp_path) as store:
        yield Rig(store)


def plain(minute, cpus=4, memory=100, start=START, **labels):
    scrape = Snapshot(minute)
    scrape.rate("hpc_job_cpu_seconds_total", cpus, job_id="7", node="n1")
    scrape.set("hpc_job_memory_bytes", memory, job_id="7", node="n1")
    scrape.set("hpc_job_memory_limit_bytes", 1000, job_id="7", node="n1")
    scrape.set("hpc_slurm_job_start_timestamp_seconds", start, job_id="7")
    return scrape.text(**labels)


def everything(minute, **labels):
    scrape = Snapshot(minute)
    for size, node in ((1, "n1"), (2, "n2")):
        job, gpu = {"job_id": "7", "node": node}, {"node": node, "gpu": "a"}
        gauges = {"memory_bytes": 100, "processes": 2, "threads": 5, "instructions_per_cycle": 1}
        gauges |= {"virtual_memory_bytes": 400, "open_files": 11}
        for name, value in gauges.items():
            scrape.set(f"hpc_job_{name}", value * size, **job)
        scrape.set("hpc_job_memory_limit_bytes", 1000, **job)
        scrape.rate("hpc_job_cpu_seconds_total", 2 * size, **job)
        for direction, storage, rate in (("read", "local", 30), ("write", "network", 10)):
            scrape.rate("hpc_job_io_bytes_total", 2 * rate * size, **job, direction=direction)
            scrape.rate("hpc_job_stored_bytes_total", rate * size, **job, storage=storage)
        for resource, share in (("io", 0.2), ("memory", 0.02), ("cpu", 0.04)):
            scrape.rate("hpc_job_pressure_seconds_total", share * size, **job, resource=resource)
        scrape.set("hpc_node_cpus", 10, node=node)
        scrape.set("hpc_node_load1", 6 * size, node=node)
        scrape.set("hpc_node_memory_bytes", 2000, node=node)
        scrape.set("hpc_node_memory_available_bytes", 500 * size, node=node)
        scrape.rate("hpc_node_cpu_seconds_total", size, node=node, mode="iowait")
        scrape.rate("hpc_node_cpu_seconds_total", 7, node=node, mode="user")
        for direction in ("in", "out"):
            scrape.rate("hpc_node_swapped_pages_total", size, node=node, direction=direction)
        for zone in ("package-0", "package-0/dram", "package-0/core"):
            scrape.rate("hpc_node_energy_joules_total", 50, node=node, zone=zone)
        scrape.set("hpc_gpu_job_info", 1, job_id="7", **gpu)
        for name, value in (("utilization_ratio", 0.4), ("memory_used_bytes", 7), ("power_watts", 100)):
            scrape.set(f"hpc_gpu_{name}", value * size, **gpu)
            scrape.set(f"hpc_gpu_{name}", 1, node=node, gpu="not held")
    scrape.set("hpc_node_power_watts", 400, node="n2", chip="power_meter")
    return scrape.text(**labels)


VALUES = (6, 0.75, 300, 0.2, 180, 60, 90, 30, 0.15, 3, 6, 15, 0.6, 21, 300, 500, 1.5, 0.3, 0.03, 0.06)
VALUES += (1200, 33, 0.9, 0.25)
MEANS = dict(zip(SERIES, VALUES, strict=True))


def means(signature):
    return {name: statistics["mean"] for name, statistics in signature.items()}


def test_statistics_agree_with_scipy():
    samples = np.random.default_rng(0).gamma(2, size=(5, 40))
    samples[samples > 4] = np.nan
    for row, found in zip(samples, statistics_of(samples), strict=True):
        x = row[~np.isnan(row)]
        moments = [len(x), x.mean(), x.max(), np.median(x), x.std(), stats.skew(x), stats.kurtosis(x)]
        assert found == pytest.approx([*moments, *np.percentile(x, [5, 25, 50, 75, 95])])


def test_statistics_of_a_constant_and_of_nothing():
    constant, nothing = statistics_of(np.array([[0.1] * 3, [np.nan] * 3]))
    assert constant == pytest.approx([3, 0.1, 0.1, 0.1, 0, 0, 0, *[0.1] * 5])
    assert nothing[0] == 0
    assert np.isnan(nothing[1:]).all()


async def test_every_series_is_combined_over_the_nodes(rig):
    rig.tell(WIDE)
    await rig.run(4, everything)
    signature = await rig.end(WIDE)
    assert means(signature) == pytest.approx(MEANS)
    assert tuple(signature["cpus_busy"]) == STATISTICS
    assert rig.usage()[4] == pytest.approx((0.75, 0.2, 0.15, 3, 0.25, 0.3, 0.03, 0.06, 0.9, 0.25))
    assert list(rig.store.usage.summaries()) == []


async def test_a_real_prometheus_with_two_replicas_and_its_own_cluster_label(rig, tmp_path, http):
    lines = [
        f"{line} {START + 60 * minute}\n"
        for minute in range(5)
        for replica in "ab"
        for line in everything(minute, cluster="added", replica=replica).splitlines()
    ]
    rig.tell(WIDE)
    with prometheus(tmp_path, backfill="".join(sorted(lines, key=lambda line: line.partition("{")[0]))) as url:
        await rig.run(4, lambda _: "", PrometheusSource(URL(url), http))
    assert means(await rig.end(WIDE)) == pytest.approx(MEANS)


async def test_what_is_missing_stays_unknown(rig):
    rig.tell(JOB)
    await rig.run(2, plain)
    assert rig.usage() == {1: (None, 0.1, *[None] * 8), 2: (0.5, 0.1, *[None] * 8)}
    assert set(await rig.end(JOB)) == {"cpus_busy", "cpu_efficiency", "memory_bytes", "memory_share"}


@pytest.mark.parametrize(("up", "efficiency"), [(1, 0.5), (0, None)])
async def test_a_node_with_no_series_of_the_job_is_idle_only_if_it_answers(rig, up, efficiency):
    rig.tell(WIDE)
    await rig.run(2, lambda minute: plain(minute) + f'hpc_node_up{{node="n2"}} {up}\n')
    assert rig.usage()[2][:2] == (efficiency, 0.1)


async def test_a_long_job_keeps_a_row_at_each_doubling_and_thinned_samples(rig):
    rig.tell(JOB)
    await rig.run(300, lambda minute: plain(minute, memory=900 if minute == 150 else minute))
    peaks = {minute: row[1] for minute, row in rig.usage().items()}
    assert peaks == pytest.approx({2**n: 2**n / 1000 for n in range(8)} | {256: 0.9, 300: 0.9})
    _, _, times, samples = samples_in(rig.store.usage.summary(("", 7, JOB.submit)))
    assert KEPT_SAMPLES / 2 < len(times) <= KEPT_SAMPLES
    assert list((times - START) / 60) == list(samples[SERIES.index("memory_bytes")]) == list(range(1, 301, 8))
    memory = (await rig.end(JOB))["memory_bytes"]
    assert (memory["count"], memory["mean"], memory["max"]) == (300, 153, 900)
    assert memory["p75"] == pytest.approx(225, abs=8)


@pytest.mark.parametrize(
    ("stored", "series", "efficiency"),
    [
        pytest.param("a", {"a": 2, "b": 4}, 0.25, id="set"),
        pytest.param("a", {"b": 4}, None, id="another cluster's job"),
        pytest.param("a", {"": 2}, 0.25, id="set only for the alerter"),
        pytest.param("", {"b": 4}, 0.5, id="added by Prometheus"),
        pytest.param("", {"a": 2, "b": 4}, 0.25, id="told from another cluster by its start"),
    ],
)
async def test_clusters(rig, stored, series, efficiency):
    rig.tell(JOB, cluster=stored)
    await rig.run(
        2, lambda m: "".join(plain(m, cpus, start=START - (c == "b"), cluster=c) for c, cpus in series.items())
    )
    assert rig.usage().get(2, [None])[0] == efficiency


async def test_a_requeue_that_the_feed_tells_of_late(rig):
    rig.tell(JOB)
    await rig.run(3, plain)
    again = JOB._replace(submit=rig.now + 5, start=rig.now + 10)

    def second_attempt(minute):
        return plain(minute - 3, cpus=8, memory=500, start=again.start)

    await rig.run(1, second_attempt)
    rig.tell(JOB._replace(state="REQUEUED", end=again.submit), again)
    await rig.run(3, second_attempt)
    assert (max(rig.usage()), rig.signature(JOB)["memory_bytes"]["max"]) == (3, 100)
    assert {row[:2] for row in rig.usage(again).values()} == {(1, 0.5)}


async def test_an_attempt_whose_end_was_missed_gives_way_to_the_next(rig):
    rig.tell(JOB)
    await rig.run(2, plain)
    rig.tell(JOB._replace(submit=rig.now, start=rig.now))
    await rig.run(1, plain)
    assert rig.signature(JOB)["memory_bytes"]["count"] == 2


async def test_a_restart_loses_nothing(rig):
    rig.tell(JOB)
    await rig.run(5, lambda minute: plain(minute, memory=700))
    rig.sampler = Sampler()
    await rig.run(1, plain)
    assert {minute: row[1] for minute, row in rig.usage().items()} == dict.fromkeys((1, 2, 4, 6), 0.7)
    rig.sampler = Sampler()
    assert (await rig.end(JOB))["memory_bytes"]["count"] == 6


async def test_many_jobs_are_sampled_less_often_even_across_a_restart(rig):
    rig.tell(JOB, JOB._replace(job_id=8, node_count=7499))
    await rig.run(8, plain)
    assert list(rig.usage()) == [1, 6]
    rig.sampler = Sampler()
    await rig.run(3, plain)
    assert list(rig.usage()) == [1, 6, 11]


async def test_a_failing_source_is_logged_once_and_ended_jobs_are_still_stored(rig, http, caplog):
    rig.tell(JOB, JOB._replace(job_id=8))
    await rig.run(2, plain)
    rig.tell(JOB._replace(state="FAILED", end=rig.now))
    await rig.run(3, plain, PrometheusSource(URL(f"http://127.0.0.1:{free_port()}"), http))
    assert rig.signature(JOB)
    assert (len(caplog.messages), rig.sampler.store_error) == (1, "")


async def test_a_store_that_cannot_be_written_catches_up(rig, caplog):
    caplog.set_level(logging.WARNING)
    rig.tell(JOB)
    await rig.run(1, plain)
    rig.connection.execute("PRAGMA query_only = ON")
    await rig.run(3, plain)
    assert (len(caplog.messages), bool(rig.sampler.store_error)) == (1, True)
    rig.connection.execute("PRAGMA query_only = OFF")
    await rig.run(2, plain)
    assert (list(rig.usage()), rig.sampler.store_error) == ([1, 5, 6], "")
    assert (await rig.end(JOB))["memory_bytes"]["count"] == 6


async def test_a_finished_job_s_samples_give_back_what_was_seen_of_it_at_every_age(rig):
    attempt, seen = ("", 7, JOB.submit), {}
    rig.tell(JOB)
    for minute in range(210):
        if minute == 100:
            rig.sampler = Sampler()
        await rig.run(1, lambda minute: plain(minute, memory=minute * 37 % 101))
        held = samples_in(rig.store.usage.summary(attempt))
        seen[held.numbers[-1]] = steps_of(held, np.array([-1]))[0]
    await rig.end(JOB)
    raw = rig.store.usage.samples(attempt)
    stored = Samples.from_bytes(raw)
    assert stored.names == ("cpus_busy", "cpu_efficiency", "memory_bytes", "memory_share")
    assert stored.numbers.tolist() == list(seen) == [*range(48), *range(48, 96, 2), *range(96, 192, 4), 192, 200, 208]
    np.testing.assert_array_equal(steps_of(stored.of(SERIES), np.arange(len(seen))), list(seen.values()))
    assert (stored.is_whole(), held.is_whole()) == (True, False)
    assert len(raw) < 1000
    assert Samples.from_bytes(b"\x02" + raw[1:]) is Samples.from_bytes(raw[:-9]) is None


async def test_the_oldest_samples_go_first_but_not_a_running_job_s(rig, monkeypatch):
    monkeypatch.setattr(usage_module, "MAX_SAMPLED_JOBS", 3)
    rig.tell(JOB)
    await rig.run(KEPT_SAMPLES, plain)
    for job_id in range(10, 15):
        rig.tell(short := JOB._replace(job_id=job_id))
        await rig.run(1, lambda minute, job_id=job_id: plain(minute).replace('"7"', f'"{job_id}"'))
        await rig.end(short)
    assert rig.connection.execute("SELECT job_id FROM job_samples ORDER BY 1").fetchall() == [(7,), (13,), (14,)]
