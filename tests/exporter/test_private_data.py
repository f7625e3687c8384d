"""A controller that answers with a refusal is not unreachable. The messages are those of Slurm 26.05."""

import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import describe_targets
from tests.support.collectors import slurm
from tests.support.exposition import Scrape


class Controller:
    def __init__(self, refused, message):
        self._refused, self._message = refused, message

    async def fetch(self, request):
        return Reply(commands={command: self._answer(command) for command in request.commands})

    def _answer(self, command):
        if command.argv[-1] in self._refused:
            return CommandResult(1, "", f"{self._message}\n")
        return slurm({})(command) if command.argv[0] == "squeue" else CommandResult(0)

    async def close(self):
        pass


async def poll(write, *refusal, nodes=()):
    config = load_config(write("c.yml", {"exporter": {"nodes": list(nodes)}}))
    poller = Poller(config, hosts=lambda _: Controller(*refusal))
    await poller.poll_once()
    return Scrape(assemble(poller.results())), "\n".join(describe_targets(poller.targets.values()))


@pytest.mark.parametrize(
    ("setting", "call", "refused"),
    [("nodes", "slurm_load_node", ["nodes"]), ("partitions", "slurm_load_partitions", ["nodes", "partitions"])],
)
async def test_what_is_refused_is_reported_as_hidden(write, setting, call, refused):
    scrape, said = await poll(write, refused, f"{call} error: Access/permission denied")
    assert (scrape.value("hpc_slurm_up"), scrape.value("hpc_slurm_jobs", state="running")) == (1, 1)
    assert set(scrape.by("forewarn_collector_up", "collector").values()) == {1}
    assert [s.labels["data"] for s in scrape.select("forewarn_hidden_data_info")] == [f"slurm_{r}" for r in refused]
    assert not scrape.select("hpc_slurm_partition_cpus"), "unknown is not zero"
    assert f"cannot see nodes (PrivateData={setting})" in said


async def test_a_refusal_that_leaves_no_node_to_poll_is_a_fault_but_no_outage(write):
    scrape, said = await poll(write, ["nodes"], "slurm_load_node error: Access/permission denied", nodes=["slurm"])
    failing = [name for name, is_up in scrape.by("forewarn_collector_up", "collector").items() if not is_up]
    assert (scrape.value("hpc_slurm_up"), failing, "no nodes to poll" in said) == (1, ["slurm_nodes"], True)


async def test_any_other_error_is_still_an_outage(write):
    scrape, _ = await poll(write, ["nodes"], "slurm_load_node error: Protocol authentication error")
    assert scrape.value("hpc_slurm_up") == 0
