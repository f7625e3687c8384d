"""The units, as far as they can be tried with no systemd running, and what a process tells systemd."""

import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import bcrypt
import pytest

from forewarn_exporter.node.mounts import parse_mounts
from tests.support.exposition import Scrape
from tests.support.processes import (
    FOREWARN,
    PATIENCE,
    REPOSITORY,
    end_with_parent,
    fetch,
    forewarn,
    need_root,
    program,
    running,
)
from tests.support.units import filtered, settings

UNITS = {"run": "forewarn", "exporter": "forewarn-exporter", "alerter": "forewarn-alerter"}


def unit(command):
    return REPOSITORY / f"systemd/{UNITS[command]}.service"


class Manager:
    """systemd's end of NOTIFY_SOCKET."""

    def __init__(self, channel, address, **variables):
        channel.bind(address.replace("@", "\0"))
        channel.settimeout(PATIENCE)
        self.channel, self.environment = channel, os.environ | {"NOTIFY_SOCKET": address} | variables

    def next(self):
        return dict(line.split("=", 1) for line in self.channel.recv(4096).decode().splitlines())

    def next_state(self):
        while "WATCHDOG" in (message := self.next()):
            pass
        return message

    def waiting(self):
        self.channel.setblocking(False)
        messages = []
        try:
            while True:
                messages.append(self.next())
        except BlockingIOError:
            self.channel.settimeout(PATIENCE)
        return messages


@pytest.fixture
def channel():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        yield channel


@pytest.fixture
def manager(channel):
    return Manager(channel, f"@forewarn-{uuid.uuid4()}", WATCHDOG_USEC="2000000")


@pytest.mark.parametrize("command", UNITS)
def test_the_units_are_valid_and_hardened(command):
    analyze = program("systemd-analyze")
    done = subprocess.run([analyze, "verify", "--recursive-errors=no", unit(command)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    done = subprocess.run([analyze, "security", "--offline=true", "--threshold=29", unit(command)], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert f" forewarn {command} --config " in settings(unit(command), "ExecStart")[0]


@pytest.mark.parametrize("command", ["run", "exporter"])
def test_no_setting_blinds_the_collectors(command):
    blinding = (
        "ProtectSystem ProtectHome PrivateTmp DynamicUser ReadOnlyPaths InaccessiblePaths ProtectProc ProcSubset "
        "PrivateUsers PrivateDevices ProtectClock DevicePolicy DeviceAllow PrivateNetwork"
    )
    assert [key for key in blinding.split() if settings(unit(command), key)] == []


@pytest.mark.parametrize("command", UNITS)
def test_no_setting_hides_who_is_calling(command):
    assert "AF_NETLINK" in settings(unit(command), "RestrictAddressFamilies")[0].split()
    assert settings(unit(command), "PrivateUsers") == []


def test_a_life_is_reported(site, channel, tmp_path_factory, write):
    manager = Manager(channel, str(tmp_path_factory.mktemp("s") / "notify"), WATCHDOG_USEC="5000000")
    process = site.start("exporter", env=manager.environment)
    assert manager.next() == {"READY": "1", "STATUS": "Running"}
    assert [manager.next(), manager.next()] == [{"WATCHDOG": "1"}] * 2

    pid = process.popen.pid
    shells = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    inherited = b"".join(Path(f"/proc/{shell}/environ").read_bytes() for shell in shells)
    assert (b"PATH=" in inherited, b"NOTIFY_SOCKET=" in inherited, b"WATCHDOG_" in inherited) == (True, False, False)

    for change, status in ((lambda: write("c.yml", "nonsense: 1"), "refused"), (site.save, "Running")):
        change()
        before = time.monotonic()
        process.send(signal.SIGHUP)
        reloading, ready = manager.next_state(), manager.next_state()
        assert reloading["RELOADING"] == ready["READY"] == "1"
        assert before <= int(reloading["MONOTONIC_USEC"]) / 1e6 <= time.monotonic()
        assert status in ready["STATUS"]
    assert ready["STATUS"] == "Running"

    process.send(signal.SIGTERM)
    assert manager.next_state()["STOPPING"] == "1"
    assert process.popen.wait(PATIENCE) == 0


def test_a_prometheus_that_never_answers_holds_up_neither_start_nor_pings(site, manager, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.alerter["prometheus"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with running([FOREWARN, "alerter", "--config", site.save()], tmp_path / "log", env=manager.environment):
            assert manager.next()["READY"] == "1"
            assert [manager.next() for _ in range(3)] == [{"WATCHDOG": "1"}] * 3
            with pytest.raises(OSError, match="503"):
                fetch(f"{site.alerter_url}/-/ready")


BLOCKING_SERVICE = """
import asyncio, pathlib, sys
from forewarn_common.config.settings import load_config
from forewarn_common.service import run_services

class Blocking:
    section = "exporter"
    def routes(self): return []
    def prepare(self, config): return lambda: None
    async def run(self):
        await asyncio.sleep(0)
        print(flush=True)
        sys.stdin.readline()
        await asyncio.Event().wait()

asyncio.run(run_services([Blocking()], load_config(pathlib.Path(sys.argv[1])), None))
"""


def test_ready_comes_before_long_work_and_pings_stop_while_the_loop_is_blocked(site, manager):
    argv, pipe = [sys.executable, "-c", BLOCKING_SERVICE, site.save()], subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, env=manager.environment, preexec_fn=end_with_parent
    ) as process:
        try:
            process.stdout.readline()
            ready, *pings = manager.waiting()
            assert ready == {"READY": "1", "STATUS": "Running"}
            assert {tuple(ping.items()) for ping in pings} == {(("WATCHDOG", "1"),)}
            manager.channel.settimeout(0.6)
            with pytest.raises(TimeoutError):
                manager.next()
            process.stdin.close()
            manager.channel.settimeout(PATIENCE)
            assert manager.next() == {"WATCHDOG": "1"}
        finally:
            process.kill()


def test_a_store_that_cannot_be_opened_fails_the_start(site, manager, write):
    site.alerter["data_dir"] = str(write("a file", ""))
    done = forewarn("run", "--config", site.save(), env=manager.environment)
    assert (done.returncode, "cannot write to" in done.stderr) == (2, True)
    assert [message for message in manager.waiting() if "READY" in message] == []


def test_a_socket_that_is_gone_costs_one_warning(site, tmp_path):
    process = site.start("exporter", env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "gone"), "WATCHDOG_USEC": "x"})
    assert process.stop(signal.SIGTERM) == 0
    assert process.output.count("Cannot notify systemd") == 1


def test_the_filters_of_the_tests_bite():
    program("systemd-analyze")
    prefix = [*filtered(unit("exporter")), sys.executable, "-c"]
    code = "import mmap, os\ntry: mmap.mmap(-1, 1, prot=7)\nexcept PermissionError: os.setuid(os.getuid())"
    assert subprocess.run([*prefix, code]).returncode == -signal.SIGSYS


@pytest.mark.parametrize("commands", [["run"], ["exporter", "alerter"]], ids=" and ".join)
def test_collectors_passwords_and_models_work_under_the_filters(site, write, tmp_path, commands):
    program("systemd-analyze")
    users = {"basic_auth_users": {"a": bcrypt.hashpw(b"b", bcrypt.gensalt(4)).decode()}}
    site.exporter["web_config"] = str(write("web.yml", users))
    site.alerter["rules"].append("builtin")
    if commands != ["run"]:
        site.alerter["exporters"] = [site.exporter_url.replace("//", "//a:b@")]
    (variable,) = settings(unit(commands[-1]), "Environment")
    environment = os.environ | dict([variable.replace("%S", str(tmp_path)).split("=")])
    processes = [site.start(command, filtered(unit(command)), env=environment) for command in commands]
    site.wait_for_evaluations(2)
    assert "Loaded" in site.alerts()
    scrape = Scrape(fetch(f"{site.exporter_url}/metrics", {"Authorization": "Basic YTpi"}))
    assert scrape.value("hpc_node_clock_offset_seconds") == 0
    assert (tmp_path / settings(unit(commands[-1]), "StateDirectory")[0] / "forewarn.db").exists()
    assert [process.stop(signal.SIGTERM) for process in processes] == [0] * len(commands)


# What ProtectKernelTunables, ProtectControlGroups, ProtectKernelLogs and ProtectKernelModules mount.
AS_IN_THE_UNIT = """
set -e
hide() { [ ! -e "$1" ] || mount --bind -o ro "/run/systemd/inaccessible/$2" "$1"; }
mount --bind -o ro /proc/sys /proc/sys
mount -o remount,bind,ro /sys
hide /dev/kmsg reg; hide /proc/kmsg reg; hide /usr/lib/modules dir; hide /run/systemd/incoming dir
exec "$@"
"""
ON_A_HOST = """
set -e
mount -t tmpfs tmpfs /run
mkdir -p /run/systemd/inaccessible/dir /run/systemd/incoming
touch /run/systemd/inaccessible/reg
script=$1; shift
"$@" >host
unshare --mount sh -c "$script" sh "$@" >unit
"""


def test_the_units_mounts_change_no_file_system_series(write, tmp_path):
    need_root()
    collect = [FOREWARN, "collect", "--config", write("c.yml", "exporter: {slurm: none}")]
    subprocess.run(
        ["unshare", "--mount", "sh", "-c", ON_A_HOST, "sh", AS_IN_THE_UNIT, *collect], cwd=tmp_path, check=True
    )
    host, inside = (
        [line for line in (tmp_path / name).read_text().splitlines() if line.startswith("hpc_filesystem_readonly")]
        for name in ("host", "unit")
    )
    assert inside == host != []


def test_a_real_file_system_for_kernel_modules_is_still_watched():
    assert parse_mounts("tmpfs /usr/lib/modules tmpfs ro 0 0\n") == ()
    assert [mount.source for mount in parse_mounts("s:/m /usr/lib/modules nfs ro 0 0\n")] == ["s:/m"]
