"""AMD GPUs, on synthetic files."""

import pytest

from forewarn_common.transport import CommandResult
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.replies import CollectorError, NotApplicableError
from tests.exporter.test_gpus import NO_DRIVER, row, smi
from tests.support.collectors import Host, node_record
from tests.support.gpus import amd_card, amd_compute_device

A, B, NVIDIA = "0000:1b:00.0", "0000:c1:00.0", "0000:3b:00.0"
NO_SMI = CommandResult(127)
PROCESSES = "/sys/class/kfd/kfd/proc"
SILENT = dict.fromkeys(("gpu_busy_percent", "hwmon/hwmon3/temp1_input", "hwmon/hwmon3/temp2_input"))


@pytest.fixture
def host():
    host = Host()
    host.collect("slurm_nodes", output=node_record(gres="Gres=gpu:2"))
    return host


async def test_a_shell_reads_their_metrics_and_their_jobs(host, write, tmp_path, open_transport):
    pages = {"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P"}
    files = amd_card(A, pages) | amd_card(B) | {"/sys/module/amdgpu/version": "6.10.5\n"}
    files |= amd_compute_device(0, 0, 0) | amd_compute_device(1, 11, 0x1B00) | amd_compute_device(2, 22, 0xC100)
    used = {"100/vram_11": 4096, "100/vram_22": 0, "200/vram_22": 0, "200/queues/0/gpuid": 22, "300/vram_11": 1}
    for path, text in (files | {f"{PROCESSES}/{name}": f"{value}\n" for name, value in used.items()}).items():
        write(f"root{path}", text)
    host.context.jobs = JobsOnNode({100: 7, 200: 8}, {7: 0, 8: 0})
    transport = open_transport("local", tmp_path / "root")

    async def poll(name):
        return host.collect(name, files=(await transport.fetch(host.collectors[name].request())).files, output=NO_SMI)

    scrape = await poll("gpus")
    expected = {"up": 1, "utilization_ratio": 0.8, "memory_bytes": 64 << 30, "memory_used_bytes": 1 << 30}
    expected |= {"temperature_celsius": 61, "power_watts": 210, "power_limit_watts": 300, "hotspot_limit_celsius": None}
    assert {name: scrape.value(f"hpc_gpu_{name}", gpu=A) for name in expected} == expected
    assert scrape.by("hpc_gpu_ecc_errors_total", "kind", gpu=A) == {"corrected": 12, "uncorrected": 1}
    assert {(s.labels["gpu"], s.labels["job_id"]) for s in scrape.select("hpc_gpu_job_info")} == {(A, "7"), (B, "8")}
    assert scrape.by("hpc_gpu_stray_process_info", "pid", gpu=A) == {"300": 1}
    scrape = await poll("gpu_health")
    assert scrape.by("hpc_gpu_retired_pages", "gpu") == scrape.by("hpc_gpu_repair_pending", "gpu") == {A: 1}
    assert (scrape.by("hpc_gpu_driver_info", "version", driver="amdgpu"), scrape.fault) == ({"6.10.5": 1}, "")


def test_an_nvidia_smi_that_finds_nothing_is_no_fault_beside_them(host):
    for name in ("gpus", "gpu_health"):
        assert not host.collect(name, files=amd_card(A), output=NO_DRIVER).fault


def test_on_a_mixed_node_one_makers_failure_costs_only_its_own(host):
    assert host.collect("gpus", files=amd_card(A), output=smi(row(NVIDIA))).by("hpc_gpu_up", "gpu") == {A: 1, NVIDIA: 1}
    assert host.collect("gpus", files=amd_card(A), output=NO_DRIVER).by("hpc_gpu_up", "gpu") == {A: 1, NVIDIA: 0}
    assert host.collect("gpus", output=smi(row(NVIDIA))).by("hpc_gpu_up", "gpu") == {A: 0, NVIDIA: 1}


def test_integrated_graphics_do_not_stand_in_for_a_missing_gpu(host):
    files = amd_card(A, {"hwmon/hwmon3/in1_label": "vddnb"})
    scrape = host.collect("gpus", files=files, output=NO_DRIVER)
    assert (scrape.select("hpc_gpu_up"), "NVIDIA-SMI has failed" in scrape.fault) == ([], True)


@pytest.mark.parametrize(("status", "up", "use"), [("active", 0, None), ("suspended", 1, 0)])
def test_a_silent_card_is_lost_unless_it_sleeps(host, status, up, use):
    host.collect("gpus", files=amd_card(A), output=NO_SMI)
    scrape = host.collect("gpus", files=amd_card(A, SILENT | {"power/runtime_status": status}), output=NO_SMI)
    assert (scrape.value("hpc_gpu_up"), scrape.value("hpc_gpu_utilization_ratio")) == (up, use)


@pytest.mark.parametrize("shift", [0, 28])
def test_a_partitioned_mi300_is_one_gpu_with_several_devices(host, shift):
    files = amd_card(A, {"current_compute_partition": "CPX", "hwmon/hwmon3/temp1_input": None})
    for part in range(8):
        files |= amd_compute_device(part + 2, 10 + part, 0x1B00 | part << shift)
    host.context.jobs = JobsOnNode({100: 7}, {7: 0})
    scrape = host.collect("gpus", files=files | {f"{PROCESSES}/100/vram_15": "9\n"}, output=NO_SMI)
    assert scrape.by("hpc_gpu_up", "gpu") == scrape.by("hpc_gpu_job_info", "gpu") == {A: 1}
    assert scrape.by("hpc_gpu_mig_devices", "profile") == {"cpx": 8}
    names = ("mig_enabled", "utilization_ratio", "temperature_celsius", "hotspot_limit_celsius")
    assert [scrape.value(f"hpc_gpu_{name}") for name in names] == [1, None, 88, 100]


def test_a_driver_that_never_loaded_is_a_fault_where_slurm_counts_gpus(host):
    pattern = "/sys/bus/pci/devices/*/uevent"
    assert [pattern in each.collectors["gpus"].request().files for each in (host, Host())] == [True, False]
    path, card = pattern.replace("*", A), "PCI_CLASS=120000\nPCI_ID=1002:74A1\n"
    with pytest.raises(CollectorError, match="amdgpu has taken none"):
        host.collect("gpus", files={path: card}, output=NO_SMI)
    for other in (f"DRIVER=vfio-pci\n{card}", "PCI_CLASS=40300\nPCI_ID=1002:1640\n"):
        with pytest.raises(NotApplicableError):
            host.collect("gpus", files={path: other}, output=NO_SMI)
