"""What must hold for the local and the SSH transport alike."""

import os
import time
from pathlib import Path

import pytest

from forewarn_common.transport import Command, CommandResult, Request, TransportError
from forewarn_exporter.transports import framing
from tests.support.processes import wait_for

pytestmark = pytest.mark.parametrize("kind", ["local", "ssh"])


def shell(name, script):
    return Command(name, ("sh", "-c", script))


@pytest.fixture
def stand_in(write):
    def stand_in(name, script):
        write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    return stand_in


async def test_no_file_can_pose_as_another(open_transport, kind, write, tmp_path):
    forged = b"x\n==> ./d/b <==\n./d/b\0forged\n\n0123456789abcdef01234567 end\n\xe9\n"
    write("root/d/a", forged)
    write("root/d/b", "true\n")
    write("root/d/c:0", "no newline")
    write("root/d/empty", "")
    reply = await open_transport(kind, tmp_path / "root").fetch(Request(files=("/d/*", "/missing", "/none/*")))
    assert reply.files == {"/d/a": forged.decode(errors="replace"), "/d/b": "true\n", "/d/c:0": "no newline\n"}


async def test_commands_give_status_output_and_errors_apart(open_transport, kind):
    hostile = "a b'\"$(touch x)`id`;\n*\\"
    commands = (
        shell("both", "echo out; echo err >&2; echo more; exit 3"),
        Command("text", ("printf", "%s", hostile)),
        Command("absent", ("no-such-program",)),
        Command("reads", ("cat",)),
    )
    assert (await open_transport(kind).fetch(Request(commands=commands))).commands == {
        "both": CommandResult(3, "out\nmore\n", "err"),
        "text": CommandResult(0, hostile),
        "absent": CommandResult(127),
        "reads": CommandResult(0),
    }


async def test_slurms_filters_are_cleared_but_not_its_config(open_transport, kind):
    transport = open_transport(
        kind, SQUEUE_USERS="bob", SLURM_CLUSTERS="x", SLURM_CONF="/c", SLURM_TIME_FORMAT="relative"
    )
    reply = await transport.fetch(Request(commands=(shell("env", "env | grep -E '^(SLURM|SQUEUE)' | sort"),)))
    assert reply.commands["env"].stdout.split() == ["SLURM_BITSTR_LEN=0", "SLURM_CONF=/c", "SLURM_TIME_FORMAT=%s"]


async def test_a_command_that_hangs_is_killed_and_costs_only_itself(open_transport, kind, tmp_path):
    hang = shell("hang", f"echo $$ >{tmp_path}/pid; echo partial; exec sleep 600")
    reply = await open_transport(kind, timeout=2).fetch(Request(commands=(hang, shell("next", "echo fine"))))
    assert reply.commands == {"hang": CommandResult(None), "next": CommandResult(0, "fine\n")}
    command_line = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    wait_for(lambda: not command_line.exists() or not command_line.read_bytes(), "the command to die")


async def test_a_probe_that_cannot_be_killed_is_not_started_again(open_transport, kind, stand_in, tmp_path):
    # No process can be made to outlive SIGKILL on demand, so this timeout gives up without killing.
    stand_in("timeout", 'shift 3; exec setsid sh -c \'"$@" & exit 137\' sh "$@"')
    stuck = Request(
        commands=(shell("stuck", f"echo >>{tmp_path}/starts; until [ -e {tmp_path}/go ]; do sleep 0.05; done"),)
    )
    transport = open_transport(kind)
    try:
        for _ in range(3):
            assert (await transport.fetch(stuck)).commands == {"stuck": CommandResult(None)}
        assert wait_for((tmp_path / "starts").read_text, "the probe to start") == "\n"
    finally:
        (tmp_path / "go").touch()
    deadline = time.monotonic() + 30
    while (tmp_path / "starts").read_text() == "\n":
        assert time.monotonic() < deadline, "the probe was never tried again"
        await transport.fetch(stuck)


async def test_mounts_are_measured_as_statvfs_does(open_transport, kind, write, tmp_path):
    write("root/proc/mounts", "/dev/a /a\\0401%s* ext4 rw 0 0\n/dev/b /gone ext4 rw 0 0\nproc /proc proc rw 0 0\n")
    (tmp_path / "root/a 1%s*").mkdir()
    reply = await open_transport(kind, tmp_path / "root").fetch(Request(mounts_except=" proc "))
    expected = os.statvfs(tmp_path)
    assert {name: usage.size_bytes for name, usage in reply.mounts.items()} == {
        "/a\\0401%s*": expected.f_blocks * expected.f_frsize
    }


async def test_a_hung_mount_costs_only_itself_and_recovers(open_transport, kind, write, stand_in, tmp_path):
    write("root/proc/mounts", "s:/a /dead nfs rw 0 0\n/dev/b /fine ext4 rw 0 0\n")
    for name in ("dead", "fine"):
        (tmp_path / "root" / name).mkdir()
    stand_in(
        "stat", f'case "$*" in *./dead*) [ -e {tmp_path}/back ] || exec sleep 600 ;; esac\nexec /usr/bin/stat "$@"'
    )
    transport, request = open_transport(kind, tmp_path / "root", timeout=2), Request(mounts_except="^$")
    for _ in range(2):
        mounts = (await transport.fetch(request)).mounts
        assert mounts["/dead"] is None
        assert mounts["/fine"].size_bytes > 0
    (tmp_path / "back").touch()
    deadline = time.monotonic() + 30
    while (await transport.fetch(request)).mounts["/dead"] is None:
        assert time.monotonic() < deadline, "the mount never recovered"


async def test_one_shell_serves_every_poll_and_is_replaced_if_it_ends(open_transport, kind):
    transport = open_transport(kind)
    # The probe's ancestors are the sh that gathers its errors, then timeout, then the lasting shell.
    ancestor = "p=$$; until [ $(ps -o comm= $p) = timeout ]; do p=$(ps -o ppid= $p); done; ps -o ppid= $p"
    request = Request(commands=(shell("pid", ancestor),))
    first, second = [int((await transport.fetch(request)).commands["pid"].stdout) for _ in range(2)]
    assert first == second
    os.kill(first, 9)
    assert int((await transport.fetch(request)).commands["pid"].stdout) != first


async def test_an_endless_reply_is_cut_off(open_transport, kind, monkeypatch):
    monkeypatch.setattr(framing, "MAX_REPLY_BYTES", 1 << 20)
    transport = open_transport(kind)
    with pytest.raises(TransportError, match="larger than the limit of 1 MiB"):
        await transport.fetch(Request(commands=(Command("yes", ("yes",)),)))
    assert (await transport.fetch(Request(files=("/proc/loadavg",)))).files
