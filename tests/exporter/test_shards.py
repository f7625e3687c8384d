"""Shards on the fixture tree, each with a real server, and the clock in the test's hands."""

import json
import os
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from aiohttp import ClientSession

from forewarn_common.config.settings import load_config
from forewarn_common.net.serving import serve
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event, KernelEvent
from forewarn_exporter.collectors.mining import IN_JOB
from forewarn_exporter.exporter import shard_routes
from forewarn_exporter.feed.feed import Feed
from forewarn_exporter.metrics import Samples
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import assemble
from forewarn_exporter.targets import shard_of
from tests.support.exposition import Scrape
from tests.support.processes import free_port

FIXTURES = Path(__file__).with_name("fixtures")
NODES = [f"c{number:04}" for number in range(6000)]


class Pair:
    """Shard 0, which serves, and shard 1, which asks it."""

    def __init__(self, stack, write):
        self._stack, self._write, self.port = stack, write, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.shards = [self.url, f"{self.url}/second"]

    def poller(self, cluster="lab", **settings):
        common = {"shards": self.shards, "nodes": [], "environment": {"PATH": f"{FIXTURES}/bin:{os.defpath}"}}
        common["user_hash_key_file"] = str(self._write("key", "secret"))
        config = {"cluster": cluster, "exporter": common | {"collectors": {"slurm_accounting": False}} | settings}
        poller = Poller(load_config(self._write("c.yml", config)), root=str(FIXTURES / "tree"))
        self._stack.push_async_callback(poller.peers.close)
        return poller

    async def first(self, *, has_polled=True, guarded_as=None, **settings):
        poller = self.poller(listen=f"127.0.0.1:{self.port}", **settings)
        if has_polled:
            await poller.poll_once()
        guarded = self.poller(listen=guarded_as, **settings).config if guarded_as else poller.config
        serving = serve(shard_routes(poller), poller.config, "exporter", lambda: guarded)
        self.server = await self._stack.enter_async_context(AsyncExitStack())
        await self.server.enter_async_context(serving)
        return poller

    async def second(self, **settings):
        poller = self.poller(shard=1, **settings)
        await poller.peers.fetch_inventory(poller.config)
        return poller

    async def get(self, route):
        async with ClientSession() as session, session.get(self.url + route) as response:
            return response.status, await response.text()


@pytest.fixture
async def pair(write):
    async with AsyncExitStack() as stack:
        yield Pair(stack, write)


def user_label(poller, job_id):
    samples, chunks = Samples(), {}
    samples.add(IN_JOB, 1, str(job_id), poller.cluster.running[job_id].user, "renamed", "")
    poller.renderer.render(samples, "n1", chunks)
    return Scrape(assemble([chunks])).samples[0].labels.get("user", "")


def test_shares_are_even_and_a_new_shard_only_takes():
    before, after = ({node: shard_of(node, count) for node in NODES} for count in (3, 4))
    assert all(1850 < share < 2150 for share in Counter(before.values()).values())
    moved = Counter(after[node] for node in NODES if after[node] != before[node])
    assert moved.keys() == {3}
    assert 1400 < moved[3] < 1600


def test_the_assignment_is_that_of_earlier_releases():
    assert "".join(str(shard_of(node, 5)) for node in NODES[:20]) == "04431214214111220214"


async def test_each_node_is_planned_once_and_slurm_and_this_machine_by_shard_0(pair):
    pollers = [pair.poller(shard=shard, nodes=["local", "c[01-40]"]) for shard in (0, 1)]
    plans = [poller._factory.plans(poller.config) for poller in pollers]
    nodes = [plan.node for own in plans for plan in own if plan.node]
    assert len(nodes) == len(set(nodes)) == 41
    assert {(plan.scope, plan.address is None) for plan in plans[1]} == {("node", False)}
    assert pollers[1].backfill_transport() is None


async def test_a_shard_knows_what_the_node_collectors_need(pair):
    first = await pair.first()
    node = first.cluster.nodes_by_name["n2"]
    first.cluster.nodes_by_name["n2"] = node._replace(flags=("powered_down",))
    first.cluster.queue_reader.job_ids_by_sluid = {"sFNDM35NQ39R00": 1}
    second = await pair.second()
    known = second.cluster.nodes_by_name
    assert {name: (node.is_switched_off, node.has_gpus) for name, node in known.items()} == {
        "n1": (False, False),
        "n2": (True, False),
        "g1": (False, True),
    }
    fields = ("user", "nodes", "node_count", "memory_bytes", "gpus")
    assert all(getattr(second.cluster.running[1], f) == getattr(first.cluster.running[1], f) for f in fields)
    assert second.cluster.queue_reader.job_ids_by_sluid == {"sFNDM35NQ39R00": 1}
    assert (await pair.get(f"/api/v1/inventory?known={second.peers.inventory_read_at}"))[0] == 204


@pytest.mark.parametrize("user_labels", ["plain", "hashed", "none"])
async def test_a_user_is_labelled_and_allowed_alike_on_each_shard(pair, user_labels):
    settings = {"user_labels": user_labels, "mining": {"allowed_users": ["alice"]}}
    first, second = await pair.first(**settings), await pair.second(**settings)
    assert first.cluster.running[1].user == "alice"
    assert ("alice" in (await pair.get("/api/v1/inventory"))[1]) == (user_labels == "plain")
    assert user_label(second, 1) == user_label(first, 1)
    assert second.cluster.jobs_that_may_mine == {i for i, job in first.cluster.running.items() if job.user == "alice"}


async def test_a_stricter_shard_keeps_to_its_own_setting(pair):
    await pair.first(user_labels="hashed")
    assert user_label(await pair.second(user_labels="none"), 1) == ""


async def test_the_inventory_outlasts_shard_0_and_its_restart(pair):
    await pair.first()
    second = await pair.second(nodes="slurm")
    known = second.cluster.nodes_by_name, second.cluster.running

    async def after_asking():
        await second.peers.fetch_inventory(second.config)
        assert (second.cluster.nodes_by_name, second.cluster.running) == known
        return Scrape(assemble(second.results())).value("forewarn_inventory_up"), second.peers.describe()

    assert (await after_asking())[0] == 1
    await pair.server.aclose()
    assert (await after_asking())[0] == 0
    restarted = await pair.first(has_polled=False)
    value, line = await after_asking()
    assert value == 0
    assert line.startswith("Shard 0: it has not read Slurm's nodes yet; still using the last inventory, of 3 nodes")
    await restarted.poll_once()
    assert (await after_asking())[0] == 1


async def test_shards_that_disagree_say_so(pair):
    first = await pair.first()
    stranger = await pair.second(cluster="other")
    assert stranger.peers.inventory_error == "its `cluster` is `lab`, and this shard's is `other`"
    assert not stranger.cluster.nodes_by_name
    longer = await pair.second(shards=[*pair.shards, f"{pair.url}/third"])
    assert longer.peers.inventory_error == "it lists 2 shards and this one 3, so nodes are missed or doubled"
    first.config = pair.poller(shard=1).config
    assert "This is shard 1. Shard 0 must come first" in (await pair.second()).peers.inventory_error


@pytest.mark.parametrize(("allowed", "status"), [(False, 403), (True, 200)])
async def test_beyond_loopback_job_data_needs_a_login_or_an_opt_out(pair, allowed, status):
    await pair.first(has_polled=False, guarded_as=":10190", allow_anonymous_jobs=allowed)
    statuses = [(await pair.get(f"/api/v1/{route}"))[0] for route in ("inventory", "executables", "targets")]
    assert statuses == [status, status, 200]


async def test_targets_are_the_shards_without_their_passwords(pair):
    first = await pair.first(has_polled=False, shards=[pair.url, "https://me:secret@proxy.invalid/b/metrics"])
    assert json.loads((await pair.get("/api/v1/targets"))[1])[1] == {
        "targets": ["proxy.invalid:443"],
        "labels": {"__scheme__": "https", "__metrics_path__": "/b/metrics", "instance": "proxy.invalid:443/b"},
    }
    first.config = pair.poller(shards=[]).config
    (alone,) = json.loads((await pair.get("/api/v1/targets"))[1])
    assert alone["targets"] == [f"127.0.0.1:{pair.port}"]


async def test_the_feed_of_another_shard_has_only_kernel_events_and_no_gap(pair):
    second = pair.poller(shard=1)
    status, page = await Feed(second).answer({"since": "100"})
    assert (status, page["events"], page["more"], page["horizon"]) == (200, [], False, 0)
    event = Event("kernel", 5.0, kernel=KernelEvent("n1", "b", 1, "oops", "oops", "fault"))
    second.cluster.tracker.log.append([event])
    _, page = await Feed(second).answer({"since": repr(page["next"])})
    assert (page["events"], page["horizon"]) == ([event.to_json()], 0)
    assert (await Feed(second).answer({"since": repr(page["next"])}))[1]["events"] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("shards: [http://a:1, http://b:1]\n  shard: 2", "3: there is no shard 2, as `exporter.shards` lists 2"),
        ("shard: 1", "2: there is no shard 1, as `exporter.shards` lists none"),
        ("shards:\n  - http://a:1\n  - http://a:1/metrics", "4: shards 0 and 1 are both http://a:1"),
        ("shards:\n  - url: http://a:1\n    basic_auth: {username: u, password_file: lost}", "4: password_file: "),
    ],
)
def test_a_wrong_setting_is_named(write, settings, expected):
    with pytest.raises(InputError, match=f"c.yml:{expected}"):
        check_exporter_config(load_config(write("c.yml", f"exporter:\n  {settings}\n")))
