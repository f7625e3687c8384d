"""A second host, polled over SSH by an account with no privileges."""

import os
import socket

import pytest

from tests.support.guest import NODE
from tests.support.outages import expecting_log
from tests.support.processes import forewarn, wait_for


def test_the_series_are_those_of_the_other_host(site, guest):
    site.exporter["nodes"] = ["local", "slurm"]
    site.start("exporter")
    scrape = wait_for(lambda: (s := site.scrape()).value("hpc_node_up", node=NODE) and s, "the guest's series")
    here = socket.gethostname().partition(".")[0]
    assert scrape.by("hpc_node_cpus", "node") == {NODE: int(guest.run("nproc")), here: os.cpu_count()}
    assert scrape.value("hpc_node_memory_bytes", node=NODE) == int(guest.run("free -b").split()[7])
    assert scrape.value("hpc_slurm_node_cpus", node=NODE) == 8
    sizes = scrape.by("hpc_filesystem_size_bytes", "mountpoint", node=NODE)
    assert sizes["/data"] == pytest.approx(sizes["/shared"], rel=0.01)
    assert sizes["/data"] == int(guest.run("df -B1 --output=size /data").split()[1])
    assert scrape.by("hpc_filesystem_shared_info", "source", node=NODE) == {"127.0.0.1:/data": 1}
    assert scrape.value("hpc_node_nfs_operations_total", node=NODE, mountpoint="/shared") > 0
    assert [sample.labels for sample in scrape.select("forewarn_collector_up", node=NODE) if not sample.value] == []
    assert scrape.select("forewarn_collector_bad_lines") == []


def test_check_says_what_the_account_cannot_see_of_a_job(site, guest, submit):
    guest.wait_until(f"scontrol listpids {submit('sleep infinity')} | grep batch")
    site.exporter |= {"slurm": "none", "nodes": [NODE]}
    checked = forewarn("check", "--connect", "--config", site.save())
    assert checked.returncode == 0, checked.stdout
    assert f"Node {NODE}: this account cannot see the I/O and open files of other users' processes" in checked.stdout


def test_an_nfs_server_that_stops_raises_one_alert_until_it_is_back(site, guest):
    def hung():
        return [s.labels["mountpoint"] for s in site.scrape().select("hpc_filesystem_hung") if s.value]

    site.exporter |= {"slurm": "none", "nodes": [NODE]}
    site.alerter |= {"rules": ["builtin"], "overrides": {"FilesystemHung": {"for": "0s"}}}
    process = site.start("run")
    wait_for(lambda: site.scrape().value("hpc_filesystem_size_bytes", mountpoint="/shared"), "the mount's size")

    with (
        expecting_log(process, "RESOLVED"),
        guest.changed("systemctl stop nfs-server", undo="systemctl start nfs-server; stat -f /shared"),
    ):
        alert = wait_for(lambda: site.alerts().get("FilesystemHung"), "the alert")
        assert alert["annotations"]["summary"] == f"/shared on {NODE} does not answer"
        scrape = wait_for(lambda: hung() == ["/shared"] and site.scrape(), "only that mount to hang")
        assert scrape.value("hpc_node_up") == 1
        assert {"/shared", "/data"} & scrape.by("hpc_filesystem_size_bytes", "mountpoint").keys() == {"/data"}
        site.wait_for_evaluations(10)
        assert site.alerts()["FilesystemHung"]["activeAt"] == alert["activeAt"]
        assert [name for name in site.alerts() if "Filesystem" in name or "Nfs" in name] == ["FilesystemHung"]

    wait_for(lambda: "FilesystemHung" not in site.alerts(), "the alert to end")
    assert site.scrape().value("hpc_filesystem_size_bytes", mountpoint="/shared")
    guest.wait_until("! pgrep -u monitor -x stat")
