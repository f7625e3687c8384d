"""What must hold for the local and the SSH transport alike."""

import asyncio
import gc
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from forewarn_common.transport import Command, CommandResult, Processes, Request, TransportError
from forewarn_exporter.transports import framing
from forewarn_exporter.transports import shell as shells
from tests.support.breakage import signal_descendant
from tests.support.processes import PATIENCE, program, wait_for

pytestmark = pytest.mark.parametrize("kind", ["local", "ssh"])


def shell(script):
    return Command(("sh", "-c", script))


async def run(transport, *commands):
    return list((await transport.fetch(Request(commands=commands))).commands.values())


async def connected(transport):
    """A transport's timeout is also its limit for logging in, which a busy machine may miss if it is short."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(TransportError):
            await transport.fetch(Request())
            return transport
    return pytest.fail("the transport never connected")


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
    commands = {
        shell("echo out; echo err >&2; echo more; exit 3"): CommandResult(3, "out\nmore\n", "err"),
        Command(("printf", "%s", hostile)): CommandResult(0, hostile),
        Command(("no-such-program",)): CommandResult(127),
        Command(("cat",)): CommandResult(0),
    }
    assert await run(open_transport(kind), *commands) == list(commands.values())


async def test_slurms_filters_are_cleared_but_not_its_config(open_transport, kind):
    transport = open_transport(kind, SQUEUE_USERS="bob", SLURM_CLUSTERS="x", SLURM_CONF="/c", SLURM_TIME_FORMAT="%c")
    (result,) = await run(transport, shell("env | grep -E '^(SLURM|SQUEUE)' | sort"))
    assert result.stdout.split() == ["SLURM_BITSTR_LEN=0", "SLURM_CONF=/c", "SLURM_TIME_FORMAT=%s", "SQUEUE_LOCAL=1"]


async def test_a_program_that_hangs_is_killed_and_costs_only_itself(open_transport, kind, tmp_path):
    hang = Command(shell(f"echo $$ >{tmp_path}/pid; echo partial; exec sleep 600").argv, timeout=2)
    results = await run(open_transport(kind), hang, shell("echo the same program"), Command(("echo", "fine")))
    assert results == [CommandResult(None), CommandResult(None), CommandResult(0, "fine\n")]
    command_line = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    wait_for(lambda: not command_line.exists() or not command_line.read_bytes(), "the command to die")


async def test_a_probe_that_cannot_be_killed_is_not_started_again(open_transport, kind, stand_in, tmp_path):
    # No process can be made to outlive SIGKILL on demand, so this timeout gives up without killing.
    stand_in("timeout", 'shift 3; exec setsid sh -c \'"$@" >/dev/null & exit 137\' sh "$@"')
    is_released = f"[ -e {tmp_path}/go ] || [ ! -e /proc/{os.getpid()} ]"
    stuck = shell(f"echo >>{tmp_path}/starts; until {is_released}; do sleep 0.05; done")
    transport = open_transport(kind)
    try:
        for _ in range(3):
            assert await run(transport, stuck) == [CommandResult(None)]
        assert wait_for((tmp_path / "starts").read_text, "the probe to start") == "\n"
    finally:
        (tmp_path / "go").touch()
    deadline = time.monotonic() + PATIENCE
    while (tmp_path / "starts").read_text() == "\n":
        assert time.monotonic() < deadline, "the probe was never tried again"
        await run(transport, stuck)


async def test_a_device_that_hangs_costs_only_the_devices_and_then_only_its_kind(open_transport, kind, write, tmp_path):
    devices = stuck, fine = "/sys/class/hwmon/temp", "/sys/class/powercap/energy"
    for path in ("/plain", fine, stuck):
        file = write(f"root{path}", "1\n")
    file.unlink()
    os.mkfifo(file)
    transport = await connected(open_transport(kind, tmp_path / "root", timeout=2))
    together, apart = [
        await transport.fetch(Request(("/plain",), devices, devices_apart=apart)) for apart in (False, True)
    ]
    assert (set(together.files), together.late) == ({"/plain"}, {stuck, fine})
    assert (set(apart.files), apart.late) == ({"/plain", fine}, {stuck})


async def test_plain_files_that_hang_lose_the_poll_but_not_the_next(open_transport, kind, write, tmp_path):
    path, request = write("root/plain", "1\n"), Request(("/plain",))
    transport = await connected(open_transport(kind, tmp_path / "root", timeout=2))
    await transport.fetch(request)
    path.unlink()
    os.mkfifo(path)
    with path.open("r+b", buffering=0):  # One reader has no time limit, and ends when this is closed.
        for message in ("no reply within", "took more than"):
            with pytest.raises(TransportError, match=message):
                await (await connected(transport)).fetch(request)
    path.unlink()
    write("root/plain", "2\n")
    assert (await (await connected(transport)).fetch(request)).files == {"/plain": "2\n"}


async def test_processes_are_found_in_lists_and_under_a_daemon(open_transport, kind, write, tmp_path):
    tree = {
        1: ("init", "5 6 "),
        5: ("stepd", "7 "),
        6: ("other", "9 "),
        7: ("app", "8 "),
        8: ("app", ""),
        9: ("app", ""),
        20: ("app", ""),
    }
    for pid, (name, children) in tree.items():
        for file, text in {
            "comm": f"{name}\n",
            "cmdline": name,
            "stat": "s\n",
            f"task/{pid}/children": children,
        }.items():
            write(f"root/proc/{pid}/{file}", text)
    for path in ("proc/20/fd/0", "proc/20/fd/1"):
        write(f"root/{path}", "")
    (tmp_path / "root/proc/8/fd").mkdir()
    write("root/jobs/a", "20\n404\n")
    request = Request(processes=Processes(("/jobs/*",), ("stat", "io", "fd"), "stepd"))
    files = (await open_transport(kind, tmp_path / "root").fetch(request)).files
    others = {"/jobs/a": "20\n404\n", "/proc/5/cmdline": "stepd\n", "/proc/20/fd": "2\n", "/proc/8/fd": "0\n"}
    assert files == others | {f"/proc/{pid}/stat": "s\n" for pid in (5, 7, 8, 20)}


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
    transport = await connected(open_transport(kind, tmp_path / "root", timeout=2))
    request = Request(mounts_except="^$")
    for _ in range(2):
        mounts = (await transport.fetch(request)).mounts
        assert mounts["/dead"] is None
        assert mounts["/fine"].size_bytes > 0
    (tmp_path / "back").touch()
    deadline = time.monotonic() + PATIENCE
    while (await transport.fetch(request)).mounts["/dead"] is None:
        assert time.monotonic() < deadline, "the mount never recovered"


async def test_one_shell_serves_every_poll_and_is_replaced_if_it_ends(open_transport, kind):
    transport = open_transport(kind)
    program("ps")
    # The probe's ancestors are the sh that gathers its errors, then timeout, then the lasting shell.
    ancestor = "p=$$; until [ $(ps -o comm= $p) = timeout ]; do p=$(ps -o ppid= $p); done; ps -o ppid= $p"
    first, second = [await run(transport, shell(ancestor)) for _ in range(2)]
    assert first == second
    signal_descendant(int(first[0].stdout), signal.SIGKILL)
    (third,) = await run(transport, shell(ancestor))
    assert int(third.stdout) != int(first[0].stdout)


async def test_an_endless_reply_is_cut_off(open_transport, kind, monkeypatch):
    monkeypatch.setattr(framing, "MAX_REPLY_BYTES", 1 << 20)
    transport = open_transport(kind)
    with pytest.raises(TransportError, match="larger than the limit of 1 MiB"):
        await run(transport, Command(("yes",)))
    assert (await transport.fetch(Request(files=("/proc/loadavg",)))).files


async def test_endless_replies_share_a_limit_and_leave_nothing_behind(open_transport, kind, monkeypatch):
    monkeypatch.setattr(shells, "MAX_BYTES_OF_LARGE_REPLIES", 8 << 20)
    transports = [open_transport(each) for each in (kind, "local", "local")]
    errors = await asyncio.gather(*(run(each, Command(("yes",))) for each in transports), return_exceptions=True)
    assert ["others under way are larger than the limit of 8 MiB" in str(error) for error in errors] == [True] * 3
    assert sum(each.size for each in gc.get_objects() if type(each) is framing.Exchange) < 1 << 20
    (result,) = await run(transports[0], shell("yes | head -c 6000000"))
    assert len(result.stdout) == 6_000_000


async def test_only_the_wildcards_of_a_path_mean_anything_to_the_shell(open_transport, kind, write, tmp_path):
    names = ("a@b", "a b", "a+b=c", "$(touch ran)", "`touch ran`;x", 'it\'s "é"', "{a,b}~#", "a\\b&|<>")
    files = {f"/{name}/x": f"{number}\n" for number, name in enumerate(names)}
    for path, text in files.items():
        write(f"root{path}", text)
    transport = open_transport(kind, tmp_path / "root")
    assert (await transport.fetch(Request(files=tuple(files)))).files == files
    assert (await transport.fetch(Request(device_files=tuple(f"/{name}/[x]*" for name in names)))).files == files
    assert not (tmp_path / "root/ran").exists()


async def test_a_process_that_hangs_costs_only_the_processes_and_recovers(open_transport, kind, write, tmp_path):
    others = {"/jobs/a b/limit": "2\n", "/plain": "1\n"}
    everything = others | {"/jobs/a b/procs": "7\n", "/proc/7/stat": "s\n"}
    for path, text in everything.items():
        stat = write(f"root{path}", text)
    request = Request(("/plain", "/jobs/*/limit"), processes=Processes(("/jobs/*/procs", "/gone"), ("stat",)))
    transport = await connected(open_transport(kind, tmp_path / "root", timeout=2))
    for _ in range(2):  # From the second poll on, one grep reads both kinds of file.
        assert (await transport.fetch(request)).files == everything
    stat.unlink()
    os.mkfifo(stat)
    reply = await transport.fetch(request)
    assert (reply.files, reply.late) == (others, {"processes"})
    stat.unlink()
    write("root/proc/7/stat", "s\n")
    deadline = time.monotonic() + PATIENCE
    while (await transport.fetch(request)).files != everything:
        assert time.monotonic() < deadline, "the process was never read again"
