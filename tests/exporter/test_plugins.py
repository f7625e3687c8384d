"""A site's own collector, through the real shell."""

import os
import sys

import pytest

from forewarn_common.config.settings import load_config
from forewarn_exporter.api import Collector, Command, Request, file_in, gauge
from forewarn_exporter.collectors import registry
from forewarn_exporter.collectors.load import LoadCollector
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.exposition import Scrape

PATH = "/run/a b+c=d@e/value"
VALUE = gauge("site_value", "A value.")


class Good(Collector):
    name = "site"

    def request(self):
        return Request(files=[PATH])

    def collect(self, reply, samples):
        samples.add(VALUE, int(file_in(reply, PATH)))


def asks(**request):
    return {"request": lambda self: Request(**request)}


def adds(metric, value=1, *labels):
    return {"collect": lambda self, reply, samples: samples.add(metric, value, *labels)}


@pytest.fixture
def poll(write, tmp_path, monkeypatch):
    async def poll(methods, limit="20s"):
        kinds = {"load": LoadCollector, "site": type("Site", (Good,), methods)}
        monkeypatch.setattr(registry, "_available", lambda: kinds)
        config = load_config(write("c.yml", {"exporter": {"slurm": "none", "timeout": limit}}))
        poller = Poller(config, str(tmp_path / "root"))
        await poller.poll_once()
        (target,) = poller.targets.values()
        return Scrape(assemble(poller.results())), target.last.outcomes["site"].reason

    write("root/proc/loadavg", "1 2 3 1/2 3\n")
    write(f"root{PATH}", "7\n")
    return poll


async def test_a_path_may_hold_any_character(poll):
    scrape, _ = await poll({})
    assert scrape.value("site_value") == 7


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ({"__init__": lambda self, context: 1 / 0}, "ZeroDivisionError"),
        ({"request": lambda self: None}, "gives NoneType, and not a Request"),
        ({"request": lambda self: sys.exit(3)}, "it called sys.exit(3)"),
        (asks(files=PATH), "where a tuple of strings is expected"),
        (asks(files=("/a\0b",)), "where a tuple of strings is expected"),
        (asks(files=("proc/x",)), "not an absolute path"),
        (asks(device_files=("/a\nb",)), "not an absolute path"),
        (asks(commands=(Command(["id"]),)), "write a command as"),
        (asks(commands=(Command(()),)), "write a command as"),
        (asks(commands=(Command(("sleep", 1)),)), "where a tuple of strings is expected"),
        (asks(commands=(Command(("id",), timeout="5s"),)), "not a number of seconds"),
        (adds(gauge("site-value", "")), "cannot be a metric's name"),
        (adds(gauge("site", "", "node"), 1, "n1"), "cannot have the label 'node'"),
        (adds(gauge("site", "", "a.b"), 1, "x"), "cannot have the label 'a.b'"),
        (adds(gauge("site", "", "a"), 1), "has the labels ('a',), but is given ()"),
        (adds(gauge("site", "", "a"), 1, "\udcff"), "where a tuple of strings is expected"),
        (adds(VALUE, "7"), "and not a number"),
    ],
)
async def test_a_bad_one_costs_only_itself_and_is_told_why(poll, methods, reason):
    scrape, said = await poll(methods)
    assert scrape.by("forewarn_collector_up", "collector") == {"load": 1, "site": 0}
    assert (scrape.value("hpc_node_up"), scrape.value("hpc_node_load1")) == (1, 1)
    assert reason in said


async def test_a_file_that_hangs_does_not_make_the_node_unreachable(poll, tmp_path):
    os.mkfifo(tmp_path / "root/hung")
    scrape, said = await poll(asks(files=("/hung",)), limit="1s")
    assert (scrape.value("hpc_node_up"), scrape.value("hpc_node_load1")) == (1, 1)
    assert "did not answer in time" in said
