"""A poll as a whole: faults, the budget, the drop list and privacy."""

import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.config.settings import Config, load_config
from forewarn_common.problems import InputError
from forewarn_common.transport import CommandResult, Reply, TransportError
from forewarn_exporter import targets
from forewarn_exporter.collectors.load import LoadCollector
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import Renderer, assemble
from forewarn_exporter.report import describe_targets
from forewarn_exporter.slurm.scontrol import parse_nodes
from tests.support.collectors import node_record, slurm
from tests.support.exposition import Scrape

FILES = {"/proc/loadavg": "1 2 3 1/2 3\n", "/proc/meminfo": "MemTotal:  2 kB\nSwapTotal: 0 kB\n"}


class Faulty:
    """A host that has these files, and that answers commands as it is told to."""

    def __init__(self):
        self.files, self.result, self.late, self.requests = FILES, CommandResult(127), frozenset(), []

    async def fetch(self, request):
        self.requests.append(request)
        if self.files is None:
            raise TransportError("gone")
        results = {c: self.result(c) if callable(self.result) else self.result for c in request.commands}
        results = {c: CommandResult(0, r) if isinstance(r, str) else r for c, r in results.items()}
        return Reply(self.files, results, late=self.late)

    async def close(self):
        pass


@pytest.fixture
def host(monkeypatch):
    host = Faulty()
    monkeypatch.setattr(targets, "LocalTransport", lambda _: host)
    return host


@pytest.fixture
def poller(host, write):
    return lambda **settings: Poller(load_config(write("c.yml", {"exporter": settings})))


async def scrape(poller):
    await poller.poll_once()
    return Scrape(assemble(poller.results()))


async def test_a_bad_file_or_hung_device_costs_only_its_collectors(host, poller):
    host.files, host.late = FILES | {"/proc/loadavg": "0.5 garbage\n"}, frozenset({"/sys/class/hwmon/*/name"})
    running = poller(slurm="none")
    found = await scrape(running)
    failed = {"load": 0, "sensors": 0}
    assert found.by("forewarn_collector_up", "collector") == failed | {"memory": 1}
    assert [found.value(f"hpc_node_{name}") for name in ("load1", "memory_bytes", "up")] == [None, 2048, 1]
    await scrape(running)
    assert [request.devices_apart for request in host.requests] == [False, True]


async def test_a_node_that_stops_answering_keeps_none_of_its_values(host, poller):
    running = poller(slurm="none")
    assert (await scrape(running)).value("hpc_node_load1") == 1
    host.files = None
    assert {s.name: s.value for s in (await scrape(running)).samples if s.name.startswith("hpc_")} == {"hpc_node_up": 0}


async def test_a_collector_that_is_off_or_has_nothing_to_read_asks_for_nothing(host, poller):
    running = poller(slurm="none", collectors={"load": False})
    for _ in range(2):
        assert (await scrape(running)).value("hpc_node_load1") is None
    first, second = host.requests
    assert "/proc/loadavg" not in first.files
    assert (bool(first.device_files and first.commands), second.device_files, second.commands) == (True, (), ())


async def test_a_slow_collector_is_served_between_its_reads_but_not_after_an_outage(host, poller, monkeypatch):
    monkeypatch.setattr(LoadCollector, "is_slow", True)
    running, loads = poller(slurm="none", slow_interval="1h"), []
    changed = {"/proc/loadavg": "7 2 3 1/2 3\n"}
    for host.files in (FILES, changed, None, changed):
        loads.append((await scrape(running)).value("hpc_node_load1"))
    assert loads == [1, 1, None, 7]
    assert ["/proc/loadavg" in request.files for request in host.requests] == [True, False, False, True]


async def test_a_node_that_was_polled_before_slurm_joins_its_fellows_at_the_next_poll(host, poller):
    running, host.files = poller(slurm="none", slow_interval="1h"), {"/proc/stat": "cpu  1\ncpu0 1\n"}
    (node,) = (await scrape(running)).by("hpc_node_fellows_info", "node")
    running.cluster.nodes_by_name = {node: parse_nodes(node_record(node))[0][0]}
    assert (await scrape(running)).by("hpc_node_fellows_info", "fellows") == {"batch+gpu, 8 CPUs, 8 GiB": 1}


async def test_slurm_that_was_never_found_is_no_fault_but_slurm_that_has_gone_is(host, poller):
    running = poller(nodes=[])
    for result, up in ((CommandResult(127), None), (CommandResult(0), 1), (CommandResult(127), 0)):
        host.result = result
        assert (await scrape(running)).value("hpc_slurm_up") == up


async def test_a_controller_that_is_down_from_the_start_is_a_fault(host, poller):
    host.result = CommandResult(1, "", "Unable to contact slurm controller")
    found = await scrape(poller(nodes=[]))
    assert (found.value("hpc_slurm_up"), found.select("hpc_slurm_jobs")) == (0, [])


async def test_a_regular_poll_runs_three_commands_and_needs_no_accounting(host, poller):
    host.result = lambda command: (
        CommandResult(1, "", "Connection refused") if command.argv[0] == "sacct" else slurm({})(command)
    )
    found = await scrape(poller(nodes=[], collectors={"vpenso": True}))
    assert [command.argv[0] for command in host.requests[0].commands] == ["scontrol", "squeue", "sdiag"]
    assert (found.value("hpc_slurm_up"), found.value("forewarn_collector_up", collector="slurm_accounting")) == (1, 0)


async def test_the_drop_list_and_the_budget_are_kept_and_counted(poller):
    found = await scrape(poller(slurm="none", drop=["hpc_node_load?5", "*_up"], max_series_per_node=3))
    names = {s.name for s in found.samples if s.name.startswith("hpc_")}
    assert names == {"hpc_node_load1", "hpc_node_load5", "hpc_node_memory_bytes", "hpc_node_up"}
    assert found.by("forewarn_dropped_series_total", "reason") == {"drop_list": 1, "node_budget": 1, "job_cap": 0}


async def test_users_are_named_hashed_or_left_out(host, poller, write):
    host.result, users = slurm({}), {}
    write("key", "secret\n")
    for name, settings in {
        "plain": {},
        "hashed": {"user_labels": "hashed", "user_hash_key_file": str(write("other", "another"))},
        "keyed": {"user_labels": "hashed", "user_hash_key_file": "key"},
        "none": {"user_labels": "none"},
    }.items():
        found = await scrape(poller(nodes=[], **settings))
        (users[name],) = found.by("hpc_job_info", "user")
        assert set(found.by("hpc_slurm_user_jobs", "user")) == {users[name]} - {""}
        assert ('"ana"' in found.text) == (name == "plain")
    assert (users["plain"], users["none"], len(set(users.values()))) == ("ana", "", 4)


def test_an_unknown_collector_or_missing_key_is_explained(write):
    config = load_config(
        write("c.yml", "exporter:\n  collectors:\n    gpu: false\n  user_labels: hashed\n  user_hash_key_file: no")
    )
    with pytest.raises(InputError) as raised:
        check_exporter_config(config)
    assert [(problem.line, problem.fix[:20]) for problem in raised.value.problems] == [
        (3, "did you mean `gpus`?"),
        (5, "name a file with a s"),
    ]


@given(st.text('a"\\\n%s{},= é', min_size=1), st.text('a"\\\n%s', min_size=1))
def test_any_text_survives_as_a_label(value, cluster):
    samples, chunks = Samples(), {}
    samples.add(gauge("hpc_test", "Help.", "reason"), 1, value)
    Renderer(Config(cluster=cluster), Counter()).render(samples, value, chunks)
    (sample,) = Scrape(assemble([chunks])).samples
    assert sample.labels == {"cluster": cluster, "node": value, "reason": value}


async def test_a_reload_takes_up_a_new_key(host, poller, write):
    host.result, key = slurm({}), write("key", "one")
    running = poller(nodes=[], user_labels="hashed", user_hash_key_file="key")
    before = (await scrape(running)).by("hpc_job_info", "user")
    key.write_text("two")
    running.reconfigure(running.config)
    assert (await scrape(running)).by("hpc_job_info", "user") != before


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (CommandResult(127), "Slurm's commands are not on PATH"),
        (
            CommandResult(1, "", "squeue: fatal: Could not establish a configuration source"),
            "Slurm is installed here but has no slurm.conf",
        ),
    ],
)
async def test_a_machine_without_slurm_says_why(host, poller, result, reason):
    host.result, running = result, poller(nodes=[])
    assert (await scrape(running)).value("hpc_slurm_up") is None
    assert list(describe_targets(running.targets.values())) == [f"Slurm: skipped: {reason}"]


async def test_slow_facts_return_with_the_controller_and_not_a_slow_interval_later(host, poller):
    async def until(slurm_up, licenses_up):
        def now():
            found = Scrape(assemble(running.results()))
            return found.value("hpc_slurm_up"), found.value("forewarn_collector_up", collector="slurm_licenses")

        async with asyncio.timeout(30):
            while now() != (slurm_up, licenses_up):
                changed.clear()
                await changed.wait()

    host.result, changed = CommandResult(1, "", "Unable to contact slurm controller"), asyncio.Event()
    running = poller(nodes=[], interval="50ms", slow_interval="1h")
    polling = asyncio.create_task(running.run(changed.set))
    try:
        await until(0, 0)
        host.result = CommandResult(0)
        await until(1, 1)
    finally:
        polling.cancel()
        await asyncio.wait([polling])
