import os
import socket
from pathlib import Path

import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.transport import Request
from forewarn_exporter.collectors.registry import UNREAD_LINES
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.exposition import Scrape
from tests.support.generated import assert_current
from tests.support.monitoring import promtool
from tests.support.sshd import sshd

FIXTURES = Path(__file__).with_name("fixtures")
DEPENDS_ON_THE_TIME = ("forewarn_poll_duration_seconds",)


async def exposition(write, **settings):
    settings |= {"environment": {"PATH": f"{FIXTURES}/bin:{os.defpath}"}, "collectors": {"slurm_accounting": False}}
    poller = Poller(load_config(write("c.yml", {"cluster": "lab", "exporter": settings})), root=str(FIXTURES / "tree"))
    await poller.poll_once()
    steady = (
        {key: text for key, text in poll.items() if key[0].name not in DEPENDS_ON_THE_TIME} for poll in poller.results()
    )
    return assemble(steady).decode()


async def test_the_fixture_tree_gives_the_golden_exposition_locally(write, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "n1.cluster")
    assert_current(FIXTURES / "golden.txt", await exposition(write))


async def test_and_the_same_over_ssh(write, tmp_path, own_home):
    with sshd(tmp_path / "ssh") as server:
        (own_home / ".ssh").mkdir()
        (own_home / ".ssh/config").write_text(f"Host n1 login\n HostName 127.0.0.1\n Port {server.port}\n")
        text = await exposition(write, nodes="n1", slurm="ssh://login", ssh=server.settings)
        assert server.logins() == 3, "Slurm's shells share one connection, and Lustre has its own"
    assert text == (FIXTURES / "golden.txt").read_text()


def test_promtool_finds_nothing_in_it():
    text = (FIXTURES / "golden.txt").read_text()
    assert promtool("check", "metrics", stdin=text) == ""
    assert {sample.labels["cluster"] for sample in Scrape(text).samples} == {"lab"}
    assert {sample.value for sample in Scrape(text).select("forewarn_collector_up")} == {1}


@pytest.mark.parametrize(
    ("metric", "label", "expected"),
    [
        ("hpc_filesystem_readonly", "mountpoint", {"/": 0, "/local scratch": 0, "/home": 0, "/apps": 1}),
        ("hpc_filesystem_shared_info", "source", {"files:/export/home": 1, "10.0.0.1@o2ib:/apps": 1}),
        ("hpc_node_nfs_operations_total", "mountpoint", {"/home": 150}),
        ("hpc_node_nfs_retransmits_total", "mountpoint", {"/home": 3}),
        ("hpc_node_nfs_round_trip_seconds_total", "mountpoint", {"/home": 2}),
        ("hpc_node_nfs_bytes_total", "direction", {"read": 4096, "write": 8192}),
        ("hpc_node_network_errors_total", "direction", {"receive": 3, "transmit": 1}),
        ("hpc_node_infiniband_bytes_total", "direction", {"receive": 4000, "transmit": 1000}),
        ("hpc_node_infiniband_errors_total", "kind", {"symbol_error": 6}),
        ("hpc_node_temperature_celsius", "chip", {"coretemp": 70}),
        ("hpc_node_power_watts", "chip", {"power_meter": 412}),
        ("hpc_node_ecc_errors_total", "kind", {"corrected": 5, "uncorrected": 0}),
        ("hpc_gpu_throttled", "reason", {"power_cap": 1, "thermal": 1, "hardware": 0}),
        ("hpc_gpu_job_info", "job_id", {"1": 1}),
        ("hpc_job_processes", "job_id", {"1": 2}),
        ("hpc_slurm_licenses_free", "license", {"matlab": 8}),
        ("hpc_slurm_reservation_maintenance", "reservation", {"maint 1": 1}),
        ("hpc_slurm_partition_state", "state", {"up": 1}),
    ],
)
def test_its_values_are_those_of_the_files(metric, label, expected):
    assert Scrape((FIXTURES / "golden.txt").read_text()).by(metric, label) == expected


async def test_no_collector_needs_the_lines_that_later_polls_leave_out(write):
    settings = {"slurm": "none", "environment": {"PATH": f"{FIXTURES}/bin:{os.defpath}"}}
    poller = Poller(load_config(write("c.yml", {"exporter": settings})), root=str(FIXTURES / "tree"))
    await poller.poll_once()
    (target,) = (target for target in poller.targets.values() if target.node)
    polls = [
        {key: text for key, text in (await target.poll()).chunks.items() if key[0].name.startswith("hpc_")}
        for _ in range(2)
    ]
    files = (await target.transport.fetch(Request(("/proc/stat",), unread_lines=UNREAD_LINES))).files
    await target.transport.close()
    assert polls[0] == polls[1]
    assert "\nintr " not in files["/proc/stat"]
