"""Real jobs, processes and mounts on a node, in a lab where Slurm makes no cgroups."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.support.processes import lacking, running, wait_for
from tests.support.slurm import ANY_CPU_IS_BUSY, slurm_lab

MIB = 1 << 20

WORK = """
import os, threading, time
held, files = b"x" * (100 << 20), [open("/dev/null") for _ in range(50)]
for _ in range(4):
    threading.Thread(target=time.sleep, args=(600,)).start()
os.system("head -c 20M /dev/zero >/dev/null")
while True:
    pass
"""

# A FUSE mount whose server never reads a request. statfs on it blocks in the kernel, as on a dead NFS server.
DEAD_MOUNT = """
import ctypes, os, signal, sys
options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
assert ctypes.CDLL(None).mount(b"dead", sys.argv[1].encode(), b"fuse", 0, options.encode()) == 0
signal.pause()
"""


@pytest.fixture(scope="module")
def running_lab():
    with slurm_lab(cgroups=False) as lab:
        yield lab


@pytest.fixture
def site(site, lab):
    site.exporter |= {"slurm": "local", "interval": "1s", "slow_interval": "1s"}
    return site


def test_a_job_is_measured_by_its_processes_and_one_outside_is_a_stray(lab, site, tmp_path):
    site.start("exporter", [*lab.inside, *ANY_CPU_IS_BUSY])
    job = lab.submit(f"/usr/bin/python3 -c {shlex.quote(WORK)}; true", "--mem=400")
    as_bob = [*lab.inside, "setpriv", "--reuid=bob", "--regid=bob", "--clear-groups", "env", "-C", "/"]
    with running([*as_bob, "sha1sum", "/dev/zero"], tmp_path / "stray.log"):

        def settled():
            scrape = site.scrape()
            has_worked = (scrape.value("hpc_job_cpu_seconds_total", job_id=job) or 0) > 2
            return has_worked and scrape.select("hpc_stray_process_cpus", name="sha1sum") and scrape

        scrape = wait_for(settled, "the job and the stray")
    assert 100 * MIB < scrape.value("hpc_job_memory_bytes", job_id=job) < 130 * MIB
    assert scrape.value("hpc_job_memory_limit_bytes", job_id=job) == 400 * MIB
    assert (scrape.value("hpc_job_processes", job_id=job), scrape.value("hpc_job_threads", job_id=job)) == (2, 6)
    assert scrape.value("hpc_job_virtual_memory_bytes", job_id=job) > scrape.value("hpc_job_memory_bytes", job_id=job)
    assert 50 < scrape.value("hpc_job_open_files", job_id=job) < 70
    assert 20 * MIB <= scrape.value("hpc_job_io_bytes_total", job_id=job, direction="write") < 21 * MIB
    assert scrape.by("hpc_stray_process_cpus", "uid", name="sha1sum").keys() == {"61002"}
    assert not scrape.select("hpc_stray_process_cpus", uid="61001")


def test_a_hung_mount_and_a_hung_nvidia_smi_cost_only_themselves(lab, site, tmp_path, write):
    if not Path("/dev/fuse").exists():
        lacking("needs /dev/fuse")
    write("bin/nvidia-smi", "#!/bin/sh\nexec sleep 600\n").chmod(0o755)
    site.exporter |= {"environment": {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}, "timeout": "2s"}
    (dead := tmp_path / "dead").mkdir()
    with running([*lab.inside, sys.executable, "-c", DEAD_MOUNT, dead], tmp_path / "mount.log"):
        site.start("exporter", lab.inside)
        polls = set()

        def three_polls():
            scrape = site.scrape()
            # On a busy machine, a sound mount may miss the short timeout too.
            is_measured = scrape.value("hpc_filesystem_available_bytes", mountpoint="/dev/shm") is not None
            if is_measured and scrape.value("hpc_filesystem_hung", mountpoint=str(dead)) == 1:
                polls.add(sum(scrape.by("hpc_node_cpu_seconds_total", "mode").values()))
            return len(polls) >= 3 and scrape

        scrape = wait_for(three_polls, "three polls with one mount hung and another measured")
        assert scrape.value("hpc_node_up") == 1
        assert scrape.value("hpc_filesystem_available_bytes", mountpoint="/dev/shm") > 0
        assert scrape.value("forewarn_collector_up", collector="gpus") == 0
        waiting = [
            line for line in lab.run("ps", "-eo", "args").splitlines() if line.startswith(("stat ", "sleep 600"))
        ]
        assert len([line for line in waiting if line.endswith((str(dead), "600"))]) <= 1
    wait_for(
        lambda: site.scrape().value("hpc_filesystem_unreadable", mountpoint=str(dead)), "the mount to fail at once"
    )
    lab.run("umount", dead)
