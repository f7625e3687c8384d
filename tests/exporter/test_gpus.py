"""GPUs, on synthetic output of nvidia-smi."""

import pytest

from forewarn_common.transport import CommandResult
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.collectors.gpus import FIELDS
from forewarn_exporter.replies import CollectorError, NotApplicableError
from tests.support.collectors import Host, node_record, slurm

A, B = "0000:3b:00.0", "0000:86:00.0"
NO_DRIVER = CommandResult(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")


def row(pci, index=0, use="50", power="100.5", mig="Disabled"):
    readings = f"{use}, 100, 10, 60, {power}, 700.00, 0x0000000000000001, 0, 0, {mig}"
    return f"0000{pci.upper()}, {index}, GPU-{index}, {readings}, H100\n"


def smi(gpus, processes="", listing=""):
    return lambda command: gpus if "query-gpu" in command.argv[1] else listing if command.argv[1] == "-L" else processes


@pytest.mark.parametrize(
    "cell",
    [
        "[N/A]",
        "N/A",
        "[Not Supported]",
        "[Insufficient Permissions]",
        "[Unknown Error]",
        "[Requested functionality has been deprecated]",
    ],
)
def test_a_cell_with_no_value_costs_only_itself(cell):
    scrape = Host().collect("gpus", output=smi(row(A, power=cell)))
    names = ("up", "power_watts", "utilization_ratio", "memory_used_bytes")
    assert [scrape.value(f"hpc_gpu_{name}", gpu=A) for name in names] == [1, None, 0.5, 10 << 20]
    assert not any(scrape.by("hpc_gpu_throttled", "reason").values()), "an idle GPU is not throttled"


def test_mig_is_not_idle():
    listing = (
        "GPU 0: H100 (UUID: GPU-0)\n  MIG 1g.10gb  Device  0: (UUID: MIG-a)\n  MIG 1g.10gb  Device  1: (UUID: MIG-b)\n"
    )
    scrape = Host().collect("gpus", output=smi(row(A, use="[N/A]", mig="Enabled"), listing=listing))
    assert (scrape.value("hpc_gpu_utilization_ratio"), scrape.value("hpc_gpu_mig_enabled")) == (None, 1)
    assert scrape.by("hpc_gpu_mig_devices", "profile", gpu=A) == {"1g.10gb": 2}


@pytest.mark.parametrize("which", ["GPU 0000:3B:00.0", "GPU0: 0000:3B:00.0"])
def test_a_gpu_that_has_fallen_off_the_bus_is_a_fault_and_not_a_row(which):
    output = CommandResult(15, f"Unable to determine the device handle for {which}: Unknown Error\n" + row(B))
    scrape = Host().collect("gpus", output=smi(output))
    assert scrape.by("hpc_gpu_up", "gpu") == {A: 0, B: 1}
    assert (set(scrape.by("hpc_gpu_temperature_celsius", "gpu")), scrape.bad_lines) == ({B}, [])


@pytest.mark.parametrize(
    ("later", "up"), [(row(B), {A: 0, B: 1}), (CommandResult(None), {A: 0, B: 0}), (NO_DRIVER, {A: 0, B: 0})]
)
def test_gpus_that_were_there_are_missed(later, up):
    host = Host()
    host.collect("gpus", output=smi(row(A) + row(B, 1)))
    assert host.collect("gpus", output=smi(later)).by("hpc_gpu_up", "gpu") == up


def test_no_driver_is_a_fault_only_where_slurm_expects_gpus():
    host = Host()
    with pytest.raises(NotApplicableError, match="finds no GPU"):
        host.collect("gpus", output=NO_DRIVER)
    assert "did not answer in time" in host.collect("gpus", output=CommandResult(None)).fault
    host.collect("slurm_nodes", output=node_record(gres="Gres=gpu:2"))
    assert "NVIDIA-SMI has failed" in host.collect("gpus", output=NO_DRIVER).fault


def test_holders_are_found_by_address_kept_while_idle_and_else_deduced():
    host, gpus = Host(), row(B, index=0) + row(A, index=1)
    host.collect("slurm_queue", output=slurm(*({"JobID": n, "tres-alloc": "node=1,gres/gpu=1"} for n in "78")))
    host.context.jobs = JobsOnNode({100: 7}, {7: 0, 8: 0})
    assert not host.collect("gpus", output=smi(gpus)).select("hpc_gpu_job_info"), "either job could have either GPU"
    for processes in (f"0000{A.upper()}, 100\n", ""):
        holders = host.collect("gpus", output=smi(gpus, processes)).select("hpc_gpu_job_info")
        assert {sample.labels["gpu"]: sample.labels["job_id"] for sample in holders} == {A: "7", B: "8"}
    host.context.jobs = JobsOnNode()
    assert not host.collect("gpus", output=smi(gpus)).select("hpc_gpu_job_info")


@pytest.mark.parametrize(
    ("unknown", "lost"),
    [
        (["mig.mode.current"], {"hpc_gpu_mig_enabled"}),
        (["clocks_throttle_reasons.active"], set()),
        (
            ["power.draw", "clocks_throttle_reasons.active", "clocks_event_reasons.active"],
            {"hpc_gpu_power_watts", "hpc_gpu_throttled"},
        ),
    ],
)
def test_a_field_that_the_driver_does_not_know_costs_one_poll_and_then_only_itself(unknown, lost):
    cells = dict(zip(FIELDS, row(A).strip().split(", "), strict=True)) | {"clocks_event_reasons.active": "0x1"}

    def driver(command):
        if not command.argv[1].startswith("--query-gpu="):
            return ""
        fields = command.argv[1].partition("=")[2].split(",")
        if refused := [field for field in fields if field in unknown]:
            return CommandResult(2, f'Field "{refused[0]}" is not a valid field to query.\n\n')
        return ", ".join(cells[field] for field in fields) + "\n"

    host = Host()
    everything = host.collect("gpus", output=smi(row(A))).samples
    for field in unknown:
        with pytest.raises(CollectorError, match=f"does not know the field {field}"):
            host.collect("gpus", output=driver)
    assert host.collect("gpus", output=driver).samples == [each for each in everything if each.name not in lost]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_driver_that_gives_up_at_a_lost_card_blames_no_other(stream):
    host, said = Host(), "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error\n"
    host.collect("gpus", output=smi(row(A) + row(B, 1)))
    scrape = host.collect("gpus", output=smi(CommandResult(255, **{stream: said})))
    assert (scrape.by("hpc_gpu_up", "gpu"), bool(scrape.fault)) == ({A: 0}, True)
    assert host.collect("gpus", output=smi(row(A))).by("hpc_gpu_up", "gpu") == {A: 1, B: 0}


def test_a_job_whose_id_is_not_known_yet_is_no_stray():
    host = Host()
    host.context.jobs = JobsOnNode(unnamed={100})
    scrape = host.collect("gpus", output=smi(row(A), f"0000{A}, 100\n0000{A}, 200\n"))
    assert scrape.by("hpc_gpu_stray_process_info", "pid") == {"200": 1}
