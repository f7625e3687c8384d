"""The commands of docs/install.md, under a real systemd in namespaces of its own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, REPOSITORY, fetch, fetch_json, need_root, program, running, wait_for
from tests.support.slurm import network_of

INSTALLATION = [str(path) for path in (sys.base_prefix, sys.prefix, REPOSITORY)]
PYTHONPATH = os.environ.get("PYTHONPATH", "")
# The box has no journal, and the installation may lie in /tmp, which the alerter's unit hides.
DROP_INS = {
    "service.d/all.conf": f"StandardOutput=append:/log\nEnvironment=PYTHONPATH={PYTHONPATH}",
    "forewarn-alerter.service.d/paths.conf": f"BindReadOnlyPaths={shlex.join(INSTALLATION)}",
}


class Box:
    def __init__(self, pid):
        self.pid, self.root = pid, Path(f"/proc/{pid}/root")

    def run(self, script):
        enter = ["nsenter", f"--target={self.pid}", "--all", "--root", "--wd"]
        variables = {"PATH": "/usr/sbin:/usr/bin", "PYTHONPATH": PYTHONPATH}
        argv = [*enter, "sh", "-ec", script]
        return subprocess.run(argv, env=variables, capture_output=True, text=True, timeout=120)

    def output_of(self, script):
        done = self.run(script)
        assert done.returncode == 0, (
            done.stdout + done.stderr + self.run("cat /log; systemctl status 'forewarn*'").stdout
        )
        return done.stdout

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)


@pytest.fixture
def box(tmp_path):
    need_root()
    program("systemctl")
    folders = [path for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64") if Path(path).exists()]
    argv = [Path(__file__).with_name("systemd-box"), tmp_path, *folders, *sorted(INSTALLATION)]
    with running(argv, tmp_path / "box.log") as process:
        try:
            box = Box(int(wait_for((tmp_path / "pid").read_text, "the box's root")))
            wait_for(lambda: box.run("systemctl is-active multi-user.target").returncode == 0, "the boot")
            yield box
        finally:
            process.popen.send_signal(signal.SIGTERM)
            process.popen.wait(30)


def read_only_by_mount(text):
    return Scrape(text).by("hpc_filesystem_readonly", "mountpoint")


def firing():
    return [
        alert["labels"]["alertname"] for alert in fetch_json("http://127.0.0.1:10191/api/v1/alerts")["data"]["alerts"]
    ]


def test_the_documented_commands_start_the_units(box):
    for name, settings in DROP_INS.items():
        box.write(f"etc/systemd/system/{name}", f"[Service]\n{settings}\n")
    box.write("etc/pam.d/runuser", "auth sufficient pam_permit.so\nsession required pam_permit.so\n")
    ssh, install = (
        re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs" / name).read_text(), re.DOTALL)
        for name in ("ssh.md", "install.md")
    )
    (make_key,) = (script for script in ssh if "ssh-keygen" in script)
    (set_up,) = (script for script in install if "systemctl enable" in script)
    box.output_of(make_key + set_up.replace("/opt/forewarn/bin/forewarn", FOREWARN))
    with network_of(box.pid):
        wait_for(lambda: "Watchdog" in firing(), "the first evaluation")

    config = (box.root / "etc/forewarn/forewarn.yml").read_text()
    for text, status in (("nonsense: 1", "refused"), (config, "Running\n")):
        box.write("etc/forewarn/forewarn.yml", text)
        box.output_of("systemctl reload forewarn")
        wait_for(lambda status=status: status in box.output_of("systemctl show -P StatusText forewarn"), status)

    box.output_of("systemctl start forewarn-exporter forewarn-alerter")
    assert box.output_of("systemctl show -p Result -p ActiveState forewarn").split() == [
        "Result=success",
        "ActiveState=inactive",
    ]
    with network_of(box.pid):
        wait_for(lambda: fetch("http://127.0.0.1:10191/-/ready"), "the alerter alone")
        in_the_unit = wait_for(lambda: read_only_by_mount(fetch("http://127.0.0.1:10190/metrics")), "a poll")
    assert in_the_unit == read_only_by_mount(box.output_of(f"{FOREWARN} collect"))
    assert box.output_of("stat -c %U /var/lib/forewarn/forewarn.db") == "forewarn\n"
