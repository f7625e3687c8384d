"""Commands that run beside the polls."""

import os
import shlex
from pathlib import Path

import pytest

from forewarn_common.transport import Command, CommandResult, Request
from forewarn_exporter.transports import background
from forewarn_exporter.transports.background import BackgroundRuns
from tests.support.processes import wait_for

on_both = pytest.mark.parametrize("kind", ["local", "ssh"])


def shell(script, timeout=None):
    return Command(("sh", "-c", script), timeout)


def until_exists(path):
    return f"until [ -e {path} ] || [ ! -e /proc/{os.getpid()} ]; do sleep 0.05; done"


async def results(transport, *commands):
    return (await transport.fetch(Request(background=commands, waits_for_background=True))).commands


@on_both
async def test_each_gives_its_status_and_the_start_of_its_output(open_transport, kind, tmp_path):
    expected = {
        shell("echo out; echo err >&2; exit 2"): CommandResult(2, "out\n", "err\n"),
        shell("cat; exit 124"): CommandResult(124),
        shell("set -e; head -c 9000000 /dev/zero; head -c 9000000 /dev/zero >&2"): CommandResult(0, *["\0" * 600] * 2),
        shell(f"sleep 600 & echo $! >{tmp_path}/pid; echo left"): CommandResult(0, "left\n"),
        shell("echo partial; sleep 600", timeout=2): CommandResult(None, "partial\n"),
    }
    assert await results(open_transport(kind), *expected) == expected
    command_line = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    wait_for(lambda: not command_line.exists() or not command_line.read_bytes(), "the child to be killed")


@on_both
async def test_polls_and_other_commands_go_on_while_one_runs(open_transport, kind, tmp_path):
    slow, quick = shell(f"echo >>{tmp_path}/starts; {until_exists(tmp_path / 'go')}; exit 1"), shell("exit 3")
    transport, large, ended = open_transport(kind), shell("yes | head -c 300000"), []
    while len(ended) < 5:
        reply = await transport.fetch(Request(commands=(large,), background=(slow, quick)))
        assert (reply.commands[large].stdout, slow in reply.running) == ("y\n" * 150_000, True)
        ended += [reply.commands[quick]] if quick in reply.commands else []
    (tmp_path / "go").touch()
    assert (await results(transport))[slow] == CommandResult(1)
    assert (ended, (tmp_path / "starts").read_text()) == ([CommandResult(3)] * 5, "\n")


async def test_one_that_cannot_be_killed_is_late_and_not_started_again(open_transport, write, tmp_path):
    # No process can be made to outlive SIGKILL on demand. So this timeout gives up, and this shell's kill does nothing.
    gives_up = 'shift 3; exec setsid sh -c \'"$@" & sleep 0.2; exit 137\' sh "$@"'
    script = f'#!/bin/sh\ncase "$*" in *starts*) {gives_up} ;; esac\nexec /usr/bin/timeout "$@"\n'
    write("bin/timeout", script).chmod(0o755)
    stuck = shell(f"exec >>{tmp_path}/starts 2>&1; echo; {until_exists(tmp_path / 'go')}", timeout=0.1)
    transport, starts = open_transport("local"), tmp_path / "starts"
    await transport.fetch(Request())
    transport._shell.write(b"kill() { :; }\n")
    try:
        assert [await results(transport, stuck) for _ in range(3)] == [{stuck: CommandResult(None)}] * 3
        assert wait_for(lambda: starts.exists() and starts.read_text(), "the command to start") == "\n"
    finally:
        (tmp_path / "go").touch()
    while starts.read_text() == "\n":
        await results(transport, stuck)


async def test_a_daemon_that_keeps_the_output_open_does_not_change_the_result(open_transport, tmp_path):
    daemon = shlex.quote(f"touch {tmp_path}/away; {until_exists(tmp_path / 'go')}")
    command = shell(f"setsid sh -c {daemon} & {until_exists(tmp_path / 'away')}; echo fine", timeout=3)
    try:
        assert await results(open_transport("local"), command) == {command: CommandResult(0, "fine\n")}
    finally:
        (tmp_path / "go").touch()


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_reports_are_cut_out_however_the_output_is_split(size):
    runs, command = BackgroundRuns(1), Command(("c",))
    tag = b"\x01" + shlex.split(runs.script([command]).decode())[1].encode()
    output = b"a\x01@ out aGk=\nb\x01other 1 end 0 \n@ end 2 \n@ err \nc\n".replace(b"@", tag)
    rest = b"".join(runs.without_reports(output[start : start + size]) for start in range(0, len(output), size))
    assert (rest, runs.take_results()) == (b"a\x01b\x01other 1 end 0 \nc\n", {command: CommandResult(2, "hi")})


def test_a_run_that_never_reports_is_late(monkeypatch):
    runs, command = BackgroundRuns(1), Command(("c",))
    runs.script([command])
    assert (runs.take_results(), runs.running) == ({}, {command})
    monkeypatch.setattr(background, "_GRACE", -1)
    assert (runs.take_results(), runs.running) == ({command: CommandResult(None)}, set())
