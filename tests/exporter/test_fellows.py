"""Who a node's fellows are, and which of its mounts are compared or missing."""

import pytest

from forewarn_common.config.settings import Config, load_config
from forewarn_common.transport import CommandResult
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_exporter.shards import take_inventory
from tests.support.collectors import Host, collect, node_record, slurm
from tests.support.exposition import Scrape

STAT = {"/proc/stat": "cpu  1\ncpu0 1\ncpu1 1\n"}
ROOT = "/dev/sda1 / xfs rw 0 0\n"


def fellows(record="", node="n1", model="Big Box \n"):
    host = Host(node)
    host.collect("slurm_nodes", output=slurm(nodes=record))
    files = STAT | {"/sys/class/dmi/id/product_name": model}
    (label,) = host.collect("fellows", files=files).by("hpc_node_fellows_info", "fellows")
    return label


def mounted(table="", fstab="", host=None, output="", files=()):
    files = STAT | {"/proc/mounts": ROOT + table, "/etc/fstab": fstab} | dict(files)
    found = (host or Host()).collect("mounts", files=files, output=output).by("hpc_node_mounted", "mountpoint")
    assert found.pop("/") == 1
    return found


def test_fellows_go_by_the_model_and_slurms_definition_or_else_the_name():
    record = node_record(gres="Gres=gpu:a100:2(S:0-1) AvailableFeatures=ib,amd")
    assert fellows(record) == "Big Box, batch+gpu, 8 CPUs, 8 GiB, 2 a100, amd+ib"
    assert fellows(record.replace("8000", "7993").replace("IDLE", "MIXED+DRAIN")) == fellows(record)
    assert fellows(record, "login12") == "Big Box, login*, 2 CPUs"
    assert fellows(model="") == "n*, 2 CPUs"


def test_other_shards_get_slurms_definition():
    host = Host()
    host.collect("slurm_nodes", output=slurm(nodes=node_record(gres="AvailableFeatures=(null)")))
    (listed,) = take_inventory(host.cluster, Config(), None).nodes
    assert listed.definition == "batch+gpu, 8 CPUs, 8 GiB"


@pytest.mark.parametrize(("state", "version"), [("IDLE+DRAIN", "24.11.5"), ("DOWN", ""), ("IDLE+POWERED_DOWN", "")])
def test_the_slurmd_of_a_node_that_is_away_has_no_version(state, version):
    record = node_record(state=state, gres="Version=24.11.5")
    (info,) = collect("slurm_nodes", output=slurm(nodes=record)).select("hpc_slurm_node_info")
    assert info.labels.get("version", "") == version


def test_only_an_active_port_has_a_rate():
    ports = {"1/state": "4: ACTIVE", "1/rate": "2.5 Gb/sec (1X SDR)", "2/state": "1: DOWN", "2/rate": "10 Gb/sec (4X)"}
    scrape = collect("infiniband", files={f"/sys/class/infiniband/mlx5_0/ports/{k}": v for k, v in ports.items()})
    assert scrape.by("hpc_node_infiniband_rate_bytes_per_second", "port") == {"1": 312_500_000}


def test_mounts_that_come_and_go_are_not_compared():
    lasting = {"/scratch": "lustre", "/gpfs/fs1": "gpfs", "/tmp": "xfs", "/local": "xfs", "/cvmfs": "autofs"}
    passing = {"/cvmfs/a.cern.ch": "fuse", "/home/ana": "nfs4", "/mnt/beeond": "beegfs", "/local/4711/.ns": "xfs"}
    passing |= {"/mnt/job_7": "tmpfs", "/sw/apps": "autofs", "/sw/apps/a": "nfs", "/boot/efi": "vfat", "/mnt": "nfs"}
    table = "".join(f"/dev/sdb {point} {fstype} rw 0 0\n" for point, fstype in (lasting | passing).items())
    assert mounted(table + "nas:/a /sw/apps nfs rw 0 0\n") == dict.fromkeys(lasting, 1)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_what_fstab_mounts_at_boot_can_be_missing(newline):
    fstab = r"""# /dev/old /old xfs defaults
        UUID=1 / xfs defaults 0 1
        UUID=2 /my\040data/ xfs defaults
        /my\040data /var/bound none bind
        nas:/a //gone/ nfs nofail,_netdev 0 0
        nas:/b /short
        nas:/c /later nfs rw,noauto
        nas:/d /asked nfs x-systemd.automount
        /swapfile /swap swap sw
        UUID=3 none swap sw
        usbfs /proc/bus/usb usbfs defaults
    """.replace("\n", newline)
    table = "/dev/sdb /my\\040data xfs rw 0 0\n/dev/sdb /var/bound xfs rw 0 0\n"
    assert mounted(table, "\ufeff" + fstab) == {"/my data": 1, "/gone": 0, "/short": 0}


def test_a_mount_that_a_sandbox_hides_is_there_and_a_container_is_set_apart():
    hosts = {"/proc/1/mounts": ROOT + "nas:/s /scratch nfs rw 0 0\n"}
    assert mounted(fstab="nas:/s /scratch nfs rw", files=hosts) == {"/scratch": 1}
    scrape = collect("mounts", output="", files=STAT | {"/proc/mounts": ROOT + "/dev/sda1 /etc/hosts xfs rw 0 0\n"})
    assert scrape.by("hpc_node_mounted", "fellows") == {"n*, 2 CPUs, in a container": 1}


def test_a_link_is_remembered_while_it_cannot_be_followed():
    host = Host()
    for output in ("/link\0/real\0", CommandResult(None)):
        assert mounted("nas:/s /real nfs rw 0 0\n", "nas:/s /link nfs rw", host, output) == {"/real": 1}


async def test_a_mount_point_may_be_a_symbolic_link(write, tmp_path):
    folder = tmp_path.resolve()
    for name in ("here", "gone"):
        (folder / f"to {name}").symlink_to(folder / name)
    write("root/etc/fstab", "".join(f"nas:/{n}\t{folder}/to\\040{n}/ nfs rw\n" for n in ("here", "gone")))
    write("root/proc/mounts", f"{ROOT}nas:/here {folder}/here nfs rw 0 0\n")
    write("root/proc/stat", STAT["/proc/stat"])
    poller = Poller(load_config(write("c.yml", {"exporter": {"slurm": "none"}})), str(tmp_path / "root"))
    await poller.poll_once()
    found = Scrape(assemble(poller.results())).by("hpc_node_mounted", "mountpoint")
    assert [point for point, value in found.items() if not value] == [f"{folder}/gone"]


def test_links_are_followed_only_while_some_point_of_fstab_is_not_listed_as_it_is_written():
    host, line = Host(), "nas:/s /scratch nfs rw 0 0\n"
    assert mounted(line, line, host) == {"/scratch": 1}
    assert host.collectors["mounts"].request().commands == ()
    more = line + "nas:/a /apps nfs rw 0 0\n"
    assert mounted("", more, host) == {"/scratch": 0}
    assert mounted("", more, host, output="/apps\0/real\0") == {"/scratch": 0, "/real": 0}
