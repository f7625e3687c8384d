import pytest

from forewarn_common.transport import CommandResult
from forewarn_exporter.collectors.base import CollectorError
from forewarn_exporter.collectors.slurm_nodes import SlurmNodesCollector
from forewarn_exporter.inventory import Inventory
from tests.support.collectors import collect

MIB = 1 << 20


def record(name="n1", state="IDLE", cpus="CPUAlloc=0 CPUTot=8", gres="Gres=(null)", tail=""):
    return (
        f"NodeName={name} Arch=x86_64\n   {cpus} CPULoad=N/A\n   {gres}\n"
        f"   RealMemory=8000 AllocMem=512 FreeMem=N/A\n   State={state} Weight=1\n   Partitions=batch,gpu \n"
        f"   AllocTRES=\n{tail}\n"
    )


def nodes(text, **options):
    return collect(SlurmNodesCollector, output=text, **options)


def test_a_node_has_one_base_state_and_each_of_its_flags():
    scrape = nodes(record(state="MIXED+DRAIN+SOME_NEW_FLAG"))
    assert scrape.by("hpc_slurm_node_state", "state") == {"mixed": 1}
    assert scrape.by("hpc_slurm_node_flag", "flag") == {"drain": 1, "some_new_flag": 1}
    assert scrape.value("hpc_slurm_node_memory_bytes") == 8000 * MIB
    assert scrape.value("hpc_slurm_node_memory_allocated_bytes") == 512 * MIB


def test_cpus_set_aside_for_the_system_are_not_free():
    scrape = nodes(record(cpus="CPUAlloc=62 CPUEfctv=62 CPUTot=64"))
    assert scrape.value("hpc_slurm_node_cpus") == scrape.value("hpc_slurm_node_cpus_allocated") == 62


@pytest.mark.parametrize(
    ("tail", "reason", "time"),
    [
        ("   Reason=fan 2 [rear] slow [root@1750000000]\n", "fan 2 [rear] slow", 1750000000),
        ("   Reason=one [root@5]\n          two State=DOWN\n   Comment=x\n", "one\ntwo State=DOWN", 5),
        ('   Reason=mail [a@b.org] "now" \\ [slurm@7]\n', 'mail [a@b.org] "now" \\', 7),
        ("   Reason=no stamp\n", "no stamp", None),
    ],
)
def test_a_reason_is_a_label_and_its_time_a_value(tail, reason, time):
    scrape = nodes(record(state="IDLE+DRAIN", tail=tail))
    assert scrape.by("hpc_slurm_node_reason_info", "reason") == {reason: 1}
    assert scrape.value("hpc_slurm_node_reason_timestamp_seconds") == time
    assert scrape.by("hpc_slurm_node_state", "state") == {"idle": 1}


def test_a_comment_cannot_change_a_node_or_make_one():
    scrape = nodes(record(tail="   Comment=x State=DOWN Reason=y\nNodeName=ghost z\n") + record("n2"))
    assert scrape.by("hpc_slurm_node_state", "node", state="idle") == {"n1": 1, "n2": 1}
    assert not scrape.select("hpc_slurm_node_reason_info")
    assert len(scrape.bad_lines) == 1


def test_gpus_are_counted_by_model():
    scrape = nodes(record(gres="Gres=gpu:a100:4(S:0),gpu:l4:1\n   GresUsed=gpu:a100:2(IDX:0,3),gpu:l4:0(IDX:N/A)"))
    assert scrape.by("hpc_slurm_node_gpus", "model") == {"a100": 4, "l4": 1}
    assert scrape.by("hpc_slurm_node_gpus_allocated", "model") == {"a100": 2, "l4": 0}


def test_powered_down_nodes_are_reported_but_not_polled():
    inventory = Inventory()
    text = record("on", "IDLE+CLOUD") + record("off", "IDLE+CLOUD+POWERED_DOWN")
    assert set(nodes(text, inventory=inventory).by("hpc_slurm_node_state", "node")) == {"on", "off"}
    assert inventory.nodes == ["on"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (CommandResult(1, "", "slurm_load_node error: Unable to contact"), "status 1: slurm_load_node error"),
        (CommandResult(None), "did not answer in time"),
        (CommandResult(0, "something else\n"), "no node that could be read"),
    ],
)
def test_a_failure_is_not_an_empty_cluster(result, message):
    inventory = Inventory(nodes=["n1"])
    with pytest.raises(CollectorError, match=message):
        nodes(result, inventory=inventory)
    assert inventory.nodes == ["n1"]
