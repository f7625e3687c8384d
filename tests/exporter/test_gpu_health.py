"""The memory and links of NVIDIA's GPUs, on synthetic output of nvidia-smi."""

import os

import pytest

from forewarn_common.transport import CommandResult, Request
from forewarn_exporter.collectors import gpu_health
from forewarn_exporter.replies import NotApplicableError
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from tests.support.collectors import Host, collect
from tests.support.gpus import REPORT

A = "0000:3b:00.0"
HEADING = "GPU 0: A100 (UUID: GPU-0)\n"


def driver(cells=None, unknown=(), others=None):
    known = {"pci.bus_id": "00000000:3B:00.0", "uuid": "GPU-0", "name": "A100", "driver_version": "535.183.01"}
    known |= cells or {}

    def answer(command):
        option, _, fields = command.argv[1].partition("=")
        if option != "--query-gpu":
            return (others or {}).get(command, "")
        if refused := [field for field in fields.split(",") if field.startswith(unknown)]:
            return CommandResult(2, f'Field "{refused[0]}" is not a valid field to query.\n\n')
        return ", ".join(known.get(field, "[N/A]") for field in fields.split(",")) + "\n"

    return answer


def test_an_old_driver_gives_at_its_first_poll_what_a_new_one_does():
    rows = {"correctable": "1", "uncorrectable": "8", "pending": "No", "failure": "Yes"}
    rows |= {"histogram.low": "2", "histogram.none": "1"}
    cells = {f"remapped_rows.{name}": value for name, value in rows.items()}
    new = collect(
        "gpu_health", output=driver(cells | {"ecc.errors.uncorrected.aggregate.sram.thresholdExceeded": "Yes"})
    )
    assert new.by("hpc_gpu_remapped_rows", "cause") == {"correctable": 1, "uncorrectable": 8}
    assert new.by("hpc_gpu_worn_banks", "spare_rows") == {"low": 2, "none": 1}
    flags = ("repair_pending", "repair_failed", "sram_threshold_exceeded")
    assert [new.value(f"hpc_gpu_{name}", gpu=A) for name in flags] == [0, 1, 1]
    host, old = Host(), driver(unknown=("remapped", "ecc", "gpu_recovery"), others={gpu_health.REPORT: REPORT})
    for _ in range(2):
        scrape = host.collect("gpu_health", output=old)
        assert (scrape.samples, scrape.fault, scrape.bad_lines) == (new.samples, "", [])


def test_a_downgraded_driver_is_not_taken_for_a_recovery():
    host, old = Host(), driver(unknown=("remapped",), others={gpu_health.REPORT: REPORT})
    host.collect("gpu_health", output=driver())
    assert host.collect("gpu_health", output=old).fault
    assert host.collect("gpu_health", output=old).value("hpc_gpu_repair_failed") == 1


def test_retired_pages_and_nothing_for_what_is_unknown():
    pages = {"single_bit_ecc.count": "3", "double_bit.count": "2", "pending": "Yes"}
    scrape = collect("gpu_health", output=driver({f"retired_pages.{name}": value for name, value in pages.items()}))
    assert scrape.by("hpc_gpu_retired_pages", "cause") == {"correctable": 3, "uncorrectable": 2}
    assert scrape.value("hpc_gpu_repair_pending") == 1
    assert [sample.name for sample in collect("gpu_health", output=driver()).samples] == ["hpc_gpu_driver_info"]


@pytest.mark.parametrize(
    ("said", "action"),
    [
        ("None", "none"),
        ("GPU Reset", "reset"),
        ("Drain and Reset", "reset"),
        ("[GPU requires reset]", "reset"),
        ("Node Reboot", "reboot"),
        ("Drain P2P", "drain"),
        ("Recover IMEX Domain", "other"),
        ("[GPU is lost]", None),
        ("N/A", None),
    ],
)
def test_the_recovery_action(said, action):
    scrape = collect("gpu_health", output=driver({"gpu_recovery_action": said}))
    assert scrape.by("hpc_gpu_recovery_action_info", "action") == ({action: 1} if action else {})


@pytest.mark.parametrize(("use", "width", "lanes"), [("90", 8, 8), ("3", 8, None), ("[N/A]", 8, None), ("0", 16, 16)])
def test_a_narrow_link_counts_only_under_load(use, width, lanes):
    cells = {"utilization.gpu": use, "pcie.link.width.current": str(width), "pcie.link.width.max": "16"}
    scrape = collect("gpu_health", output=driver(cells))
    assert (scrape.value("hpc_gpu_pcie_lanes"), scrape.value("hpc_gpu_pcie_max_lanes")) == (lanes, 16)


@pytest.mark.parametrize(
    ("said", "active"),
    [
        (f"{HEADING}\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n\t Link 2: 25 GB/s\n", 2),
        (f"{HEADING}NVML: Unable to retrieve NVLink information as all links are inActive\n", 0),
        (f"{HEADING}GPU 1: A100 (UUID: GPU-1)\n\t Link 0: 25 GB/s\n", None),
        (CommandResult(3, "NVLink is not supported on this device\n"), None),
    ],
)
def test_nvlinks(said, active):
    scrape = collect("gpu_health", output=driver(others={gpu_health.LINK_STATES: said}))
    assert (scrape.value("hpc_gpu_nvlinks_active", model="A100"), scrape.fault) == (active, "")


def test_nvlink_errors_are_added_up_without_the_counters_of_a_sound_link():
    counters = ("CRC Errors: 2", "Total link recovery events: 1", "FEC Errors - 0: 999", "Tx packets: 999")
    said = HEADING + "".join(f"\t Link {link}: {counter}\n" for link in range(3) for counter in counters)
    scrape = collect("gpu_health", output=driver(others={gpu_health.LINK_ERRORS: said}))
    assert scrape.by("hpc_gpu_nvlink_errors_total", "kind") == {"crc": 6, "recovery": 3}


@pytest.mark.parametrize(("status", "is_fault", "hidden"), [(None, True, []), (4, False, ["gpu_health"])])
def test_a_command_that_hangs_or_is_refused_costs_only_itself(status, is_fault, hidden):
    scrape = collect("gpu_health", output=driver(others={gpu_health.LINK_ERRORS: CommandResult(status)}))
    assert (bool(scrape.fault), list(scrape.hidden), scrape.value("hpc_gpu_driver_info")) == (is_fault, hidden, 1)


def test_nothing_is_run_where_gpus_are_absent_or_turned_off():
    without = Host()
    with pytest.raises(NotApplicableError):
        without.collect("gpus", output=CommandResult(127))
    for host in (without, Host(collectors={"gpus": False})):
        with pytest.raises(NotApplicableError):
            host.collectors["gpu_health"].request()


async def test_a_hung_nvidia_smi_is_started_at_most_once_in_a_poll(write, tmp_path):
    starts = write("starts", "")
    write("bin/nvidia-smi", f"#!/bin/sh\necho >>{starts}\nexec sleep 600\n").chmod(0o755)
    commands = Request.combine([Host().collectors[name].request() for name in ("gpus", "gpu_health")]).commands
    transport = LocalTransport(ShellSettings(1, {"PATH": f"{tmp_path}/bin:{os.defpath}"}))
    reply = await transport.fetch(Request(commands=commands))
    await transport.close()
    assert [result.status for result in reply.commands.values()] == [None] * 9
    assert starts.read_text().count("\n") <= 1
