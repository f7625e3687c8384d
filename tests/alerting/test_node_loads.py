"""Nodes' load and free memory are saved only as they change, and not for long."""

import pytest

from forewarn_alerting.server.node_loads import NodeLoadRecorder
from forewarn_alerting.server.wiring import job_queries_of
from forewarn_alerting.store.node_loads import MAX_AGE
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config
from forewarn_common.durations import DAY
from tests.support.alerting import Bench, rule_file


@pytest.fixture
def saved(write, tmp_path):
    """Return a function that reads a node of 40 CPUs and 1,000 bytes, and then gives all that the store has."""
    bench = Bench(write("r.yml", rule_file({"alert": "Never", "expr": "vector(0) > 0"})))
    bench.source.configure({"exporter": bench._fetch}, job_queries_of(Config()))

    async def saved(load, free, after=0):
        bench.now += after
        values = {"load1": load, "memory_available_bytes": free, "cpus": 40, "memory_bytes": 1000}
        await bench.tick("".join(f'hpc_node_{name}{{node="n1"}} {value}\n' for name, value in values.items()))
        await recorder.record(bench.source, Config(), bench.now)
        return [(each.load, each.free_memory_bytes) for each in store.node_loads.by_node(0)]

    with open_store(tmp_path) as store:
        recorder = NodeLoadRecorder(store)
        yield saved


async def test_a_change_counts_from_the_last_saved_reading(saved):
    for load, free in ((0, 900), (3, 850), (5, 850), (5, 760), ("NaN", 0), (5, "+Inf"), (5, 700)):
        found = await saved(load, free)
    assert found == [(0, 900), (5, 850), (5, 700)]


async def test_a_steady_node_is_saved_daily_and_old_readings_go(saved):
    await saved(1, 900)
    assert await saved(2, 900, after=DAY) == [(1, 900), (2, 900)]
    assert await saved(3, 900, after=MAX_AGE - 600) == [(2, 900), (3, 900)]
