from hypothesis import given
from hypothesis import strategies as st

from forewarn_common.transport import CommandResult, Reply, TransportError
from forewarn_exporter.collectors import NODE_COLLECTORS, SLURM_COLLECTORS
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.exposition import assemble
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.target import SlurmTarget, Target
from tests.support.exposition import Scrape


class Faulty:
    """A host that has these files, and on which every command ends in the same way."""

    def __init__(self, files=None, result=None):
        self.files, self.result, self.fetches = files, result or CommandResult(127), 0

    async def fetch(self, request):
        self.fetches += 1
        if self.files is None:
            raise TransportError("gone")
        return Reply(self.files, {command.name: self.result for command in request.commands})


def build(kinds):
    return [kind(Context("n1", Inventory())) for kind in kinds]


async def scrape(target):
    return Scrape(assemble([(await target.poll()).chunks]))


async def test_a_bad_file_costs_only_its_collector():
    host = Faulty({"/proc/loadavg": "0.5 garbage\n", "/proc/meminfo": "MemTotal:  2 kB\n"})
    found = await scrape(Target("n1", host, build(NODE_COLLECTORS), ""))
    assert found.by("forewarn_collector_up", "collector") == {"load": 0, "memory": 1}
    assert found.value("hpc_node_load1") is None
    assert (found.value("hpc_node_memory_bytes"), found.value("hpc_node_up")) == (2048, 1)
    assert host.fetches == 1


async def test_a_node_that_stops_answering_keeps_none_of_its_values():
    host = Faulty({"/proc/loadavg": "1 2 3 1/2 3\n"})
    target = Target("n1", host, build(NODE_COLLECTORS), "")
    assert (await scrape(target)).value("hpc_node_load1") == 1
    host.files = None
    assert {s.name: s.value for s in (await scrape(target)).samples if s.name.startswith("hpc_")} == {"hpc_node_up": 0}


async def test_slurm_that_was_never_found_is_no_fault_but_slurm_that_has_gone_is():
    host = Faulty({})
    target = SlurmTarget(host, build(SLURM_COLLECTORS), "", required=False)
    for result, up in ((CommandResult(127), None), (CommandResult(0), 1), (CommandResult(127), 0)):
        host.result = result
        assert (await scrape(target)).value("hpc_slurm_up") == up


async def test_a_controller_that_is_down_from_the_start_is_a_fault():
    host = Faulty({}, CommandResult(1, "", "Unable to contact slurm controller"))
    found = await scrape(SlurmTarget(host, build(SLURM_COLLECTORS), "", required=False))
    assert found.value("hpc_slurm_up") == 0
    assert not found.select("hpc_slurm_jobs")


@given(st.text('a"\\\n%s{},= é', min_size=1), st.text('a"\\\n%s', min_size=1))
def test_any_text_survives_as_a_label(value, cluster):
    samples = Samples(cluster, node=value)
    samples.add(gauge("hpc_test", "Help.", "reason"), 1, value)
    (sample,) = Scrape(assemble([samples.render()])).samples
    assert sample.labels == {"cluster": cluster, "node": value, "reason": value}
