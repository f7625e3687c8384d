import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.transport import CommandResult
from forewarn_exporter.replies import CollectorError
from forewarn_exporter.targets import TargetFactory
from tests.support.collectors import Host, collect, node_record, slurm

MIB = 1 << 20


def nodes(text):
    return collect("slurm_nodes", output=text)


def test_a_node_has_one_base_state_and_each_of_its_flags():
    scrape = nodes(node_record(state="MIXED+DRAIN+SOME_NEW_FLAG"))
    assert scrape.by("hpc_slurm_node_state", "state") == {"mixed": 1}
    assert scrape.by("hpc_slurm_node_flag", "flag") == {"drain": 1, "some_new_flag": 1}
    assert scrape.value("hpc_slurm_node_memory_bytes") == 8388608000
    assert scrape.value("hpc_slurm_node_memory_allocated_bytes") == 512 * MIB


@pytest.mark.parametrize(
    ("state", "free"),
    [
        *((state, 6) for state in ("MIXED+PLANNED", "IDLE+CLOUD+POWERED_DOWN")),
        *((state, 0) for state in ("MIXED+DRAIN", "IDLE+NOT_RESPONDING", "DOWN", "IDLE+POWERING_DOWN")),
        *((state, 0) for state in ("IDLE+RESERVED", "IDLE+DYNAMIC_NORM+EXTERNAL", "IDLE+BLOCKED")),
    ],
)
def test_what_no_ordinary_job_can_get_is_not_free(state, free):
    scrape = nodes(node_record(state=state, cpus="CPUAlloc=2 CPUTot=8", gres="Gres=gpu:6 GresUsed=gpu:0"))
    assert [scrape.value(f"hpc_slurm_node_{kind}_free") for kind in ("cpus", "gpus")] == [free, free]


def test_cpus_set_aside_for_the_system_are_not_free():
    scrape = nodes(node_record(cpus="CPUAlloc=62 CPUEfctv=62 CPUTot=64"))
    assert (scrape.value("hpc_slurm_node_cpus"), scrape.value("hpc_slurm_node_cpus_free")) == (62, 0)


def test_what_a_silent_node_has_not_reported_is_absent():
    scrape = nodes(node_record())
    assert scrape.value("hpc_slurm_node_load") is scrape.value("hpc_slurm_node_memory_free_bytes") is None
    assert scrape.value("hpc_slurm_node_cpus_allocated") == 0


@pytest.mark.parametrize(
    ("tail", "reason", "time"),
    [
        ("   Reason=fan 2 [rear] slow [root@1750000000]\n", "fan 2 [rear] slow", 1750000000),
        ("   Reason=one [root@5]\n          two State=DOWN\n   Comment=x\n", "one\ntwo State=DOWN", 5),
        ('   Reason=mail [a@b.org] "now" \\ [slurm@7]\n', 'mail [a@b.org] "now" \\', 7),
        ("   Reason=no stamp\n", "no stamp", None),
        (f"   Reason={'x' * 300}\n", "x" * 253 + "...", None),
    ],
)
def test_a_reason_is_a_label_and_its_time_a_value(tail, reason, time):
    scrape = nodes(node_record(state="IDLE+DRAIN", tail=tail))
    assert scrape.by("hpc_slurm_node_reason_info", "reason") == {reason: 1}
    assert scrape.value("hpc_slurm_node_reason_timestamp_seconds") == time
    assert scrape.by("hpc_slurm_node_state", "state") == {"idle": 1}


def test_a_comment_cannot_change_a_node_or_make_one():
    scrape = nodes(node_record(tail="   Comment=x State=DOWN Reason=y\nNodeName=ghost z\n") + node_record("n2"))
    assert scrape.by("hpc_slurm_node_state", "node", state="idle") == {"n1": 1, "n2": 1}
    assert not scrape.select("hpc_slurm_node_reason_info")
    assert len(scrape.bad_lines) == 1


def test_gpus_are_counted_by_model_though_no_tres_lists_them():
    scrape = nodes(node_record(gres="Gres=gpu:h100:8,gpu:l4:1\n   GresUsed=gpu:h100:5(IDX:0-4),gpu:l4:0(IDX:N/A)"))
    assert scrape.by("hpc_slurm_node_gpus", "model") == {"h100": 8, "l4": 1}
    assert scrape.by("hpc_slurm_node_gpus_allocated", "model") == {"h100": 5, "l4": 0}
    assert scrape.value("hpc_slurm_node_gpus_free") == 4


@pytest.mark.parametrize("use", ["3/8,0/8", "IDX:0", "3/8,-/8"])
def test_shards_are_not_gpus_but_keep_one_from_being_free(use):
    scrape = nodes(node_record(gres=f"Gres=gpu:a40:2,shard:a40:16\n   GresUsed=gpu:a40:0(IDX:N/A),shard:a40:3({use})"))
    names = ("gpus", "gpus_allocated", "gpus_free", "gpu_shards", "gpu_shards_allocated")
    assert [scrape.value(f"hpc_slurm_node_{name}") for name in names] == [2, 0, 1, 16, 3]


@pytest.mark.parametrize("listed", ["slurm", "on,off"])
def test_powered_down_nodes_are_reported_but_not_polled(write, listed):
    host, config = Host(), load_config(write("c.yml", {"exporter": {"nodes": listed}}))
    text = node_record("on", "IDLE+CLOUD") + node_record("off", "IDLE+CLOUD+POWERED_DOWN")
    assert set(host.collect("slurm_nodes", output=text).by("hpc_slurm_node_state", "node")) == {"on", "off"}
    assert [plan.node for plan in TargetFactory(config, host.cluster, None).plans(config) if plan.node] == ["on"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (CommandResult(1, "", "slurm_load_node error: Unable to contact"), "status 1: slurm_load_node error"),
        (CommandResult(None), "did not answer in time"),
        (CommandResult(0, "something else\n"), "nothing that could be read"),
    ],
)
def test_a_failure_is_not_an_empty_cluster(result, message):
    host = Host()
    host.collect("slurm_nodes", output=node_record())
    with pytest.raises(CollectorError, match=message):
        host.collect("slurm_nodes", output=result)
    assert list(host.cluster.nodes_by_name) == ["n1"]


def test_a_partition_is_used_by_its_own_jobs_and_not_by_its_nodes():
    output = slurm({"tres-alloc": "cpu=16,node=1"}, nodes=node_record(state="MIXED", cpus="CPUAlloc=16 CPUTot=64"))
    scrape = collect("slurm_partitions", output=output)
    assert scrape.by("hpc_slurm_partition_cpus_allocated", "partition") == {"batch": 16, "gpu": 0}
    assert scrape.by("hpc_slurm_partition_cpus_free", "partition") == {"batch": 48, "gpu": 48}
    assert collect("slurm_nodes", output=output).value("hpc_slurm_node_cpus_allocated") == 16
