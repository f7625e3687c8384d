"""What holds an alert on a real Prometheus, which also scrapes others. The series are synthetic."""

import struct

import pytest
from yarl import URL

from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.prometheus import PrometheusSource
from tests.support.alerting import Bench, rule_file
from tests.support.monitoring import prometheus, remote_write_at_once

STALE = struct.pack("Q", 0x7FF0000000000002)
GPU = {"node": "n1", "gpu": "a"}


def series(name, value=1, **labels):
    return {to_labels({"__name__": name, "cluster": "c", **labels}): value}


def exporter(instance="e", up=1, load=None):
    target = {"job": "forewarn", "instance": instance}
    served = series("forewarn_exporter_info", **target) | series("hpc_node_up", node="n1", **target)
    served |= series("hpc_node_load1", load, node="n1", **target) if load else {}
    return series("up", up, **target) | (served if up else {})


def node_exporter(up=1, load=1):
    """With what the mapping records of it, and a second node."""
    target = {"job": "node", "instance": "n2:9100"}
    served = series("node_load1", load, node="n2", **target) | series("hpc_node_load1", load, node="n2")
    health = series("up", up, **target) | series("hpc_node_up", up, node="n2")
    return health | series("hpc_node_up", node="n3") | (served if up else {})


def dcgm(up=1, heat=50):
    target = {"job": "dcgm", "instance": "n1:9400"}
    recorded = series("instance:hpc_gpu:name", node="n1", **target) | series("hpc_gpu_up", **GPU)
    return series("up", up, **target) | (recorded | series("hpc_gpu_temperature_celsius", heat, **GPU) if up else {})


class Scraped:
    """One Prometheus serves all tests, each of which goes on where the last one ended."""

    def __init__(self, url):
        self.url, self.now, self._last = url, 1_700_000_000, {}

    def write(self, samples, seconds=60):
        self.now += seconds
        values = dict.fromkeys(self._last, STALE) | {each: struct.pack("d", value) for each, value in samples.items()}
        remote_write_at_once(self.url, {each: [(self.now, value)] for each, value in values.items()})
        self._last = samples


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        yield Scraped(url)


@pytest.fixture
def watch(scraped, http, write):
    def watch(expr):
        groups = Bench(write("r.yml", rule_file({"alert": "A", "expr": expr}))).engine.groups
        engine = Engine(groups, PrometheusSource(URL(scraped.url), http))

        async def fires(samples, times=1, seconds=60):
            for _ in range(times):
                scraped.write(samples, seconds)
                await engine.evaluate(scraped.now)
            assert engine.failures() == []
            return any(alert.state == "firing" for part in engine.alerts.values() for alert in part.values())

        return fires

    return watch


LOADED = "max by (cluster, node) (hpc_node_load1) > 5"
HOT = "max by (cluster, node, gpu) (hpc_gpu_temperature_celsius) > 85"
DOWN = 'up{job="forewarn"} == 0 or (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1d]))'
OTHERS = series("up", job="other", instance="o")

CASES = {
    "another exporter's metric": ("node_load1 > 5", node_exporter(load=9), node_exporter(up=0), False),
    "the same, mapped": (LOADED, node_exporter(load=9), node_exporter(up=0), True),
    "mapped, while forewarn's is down": (
        LOADED,
        exporter() | node_exporter(load=9),
        exporter(up=0) | node_exporter(),
        False,
    ),
    "node_exporter has left the targets": (LOADED, node_exporter(load=9), series("hpc_node_up", node="n3"), False),
    "the DCGM exporter is down": (HOT, exporter() | dcgm(heat=99), exporter() | dcgm(up=0), True),
    "the DCGM exporter has left the targets": (HOT, exporter() | dcgm(heat=99), exporter(), False),
    "the exporter has left the targets": (LOADED, exporter(load=9), {}, True),
    "it is at a new address, and down": (LOADED, exporter(load=9), exporter("new", up=0), True),
    "it is at a new address": (LOADED, exporter(load=9), exporter("new"), False),
    "a dead exporter has left the targets": (DOWN, exporter(up=0), {}, True),
    "a dead exporter has been replaced": (DOWN, exporter(up=0), exporter("new"), False),
}


@pytest.mark.parametrize(("expr", "fault", "afterwards", "is_held"), CASES.values(), ids=CASES)
async def test_only_forewarns_own_data_can_be_missing(watch, expr, fault, afterwards, is_held):
    fires = watch(expr)
    assert await fires(fault | OTHERS)
    assert await fires(afterwards | OTHERS, times=8) == is_held


async def test_a_prometheus_that_was_long_stopped_is_given_time_to_scrape_everything(watch):
    fires = watch("node_load1 > 5")
    assert await fires(node_exporter(load=9) | OTHERS)
    assert await fires(OTHERS, seconds=3600)
    assert await fires(OTHERS)
    assert not await fires(node_exporter() | OTHERS, times=2)
