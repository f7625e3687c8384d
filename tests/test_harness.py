"""The tests' own machinery: who gets the marker `slow`, and that the host is left as it was."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import breakage, markers, monitoring, processes, sshd
from tests.support.alerting import Bench
from tests.support.processes import REPOSITORY, wait_for
from tests.support.site import Site

HELPERS = {"server": monitoring.prometheus, "command": processes.forewarn, "site": Site, "sshd": sshd.sshd}

STARTS_A_FAMILY = """
import pathlib, sys, time
from tests.support.processes import running
with running(["sh", "-c", "sleep 600 & echo $$ $!; wait"], pathlib.Path(sys.argv[1])):
    time.sleep(600)
"""


@pytest.mark.parametrize("helper", HELPERS.values(), ids=HELPERS)
def test_a_helper_that_starts_a_program_gives_the_marker(request, helper):
    assert markers.leads_to_slow(helper)
    assert request.node.get_closest_marker("slow")


def test_a_fixture_gives_the_marker(request, site):
    assert request.node.get_closest_marker("slow")


def test_other_helpers_do_not(request, write):
    assert Bench
    assert not request.node.get_closest_marker("slow")


def test_what_the_names_do_not_show_is_caught():
    modules = sys.modules
    with pytest.raises(pytest.fail.Exception, match="needs sh, but lacks the marker"):
        modules["tests.support.processes"].program("sh")
    with pytest.raises(pytest.fail.Exception, match="starts another Python, but lacks the marker"):
        modules["subprocess"].run([sys.executable, "-c", ""])


def test_programs_end_when_what_started_them_is_killed(tmp_path):
    log = tmp_path / "log"
    argv = [sys.executable, "-c", STARTS_A_FAMILY, log]
    with subprocess.Popen(argv, cwd=REPOSITORY, preexec_fn=processes.end_with_parent) as starter:
        try:
            family = wait_for(lambda: log.read_text().split(), "the programs to start")
        finally:
            starter.kill()
    wait_for(lambda: all(map(breakage.has_ended, family)), "the programs to end")


def test_no_stranger_is_signalled():
    with pytest.raises(AssertionError, match="is not ours"):
        breakage.signal_descendant(os.getpid(), signal.SIGCONT)


def test_a_small_disk_is_not_mounted_on_the_host(tmp_path):
    with breakage.small_disk(tmp_path / "disk", "1m") as disk:
        assert str(disk.folder) in Path("/proc/thread-self/mounts").read_text()
        assert str(disk.folder) not in Path(f"/proc/{os.getppid()}/mounts").read_text()
