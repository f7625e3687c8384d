"""`forewarn init` on a machine with no Slurm. PATH holds only what a test puts there."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from forewarn.commands.init import set_up
from forewarn_common.config.settings import load_config
from forewarn_exporter.init.survey import find_alertmanagers, find_prometheus
from forewarn_exporter.init.texts import obstacles, units
from tests.support.processes import FOREWARN, forewarn, program
from tests.support.sshd import make_key
from tests.support.units import settings

UNITS = ["forewarn-alerter.service", "forewarn-exporter.service", "forewarn.service"]
SENDS_TO = "alerting: {alertmanagers: [{%s static_configs: [{targets: [%s]}]}]}"


@pytest.fixture
def install(tmp_path, monkeypatch, write):
    """Put a script on a PATH that otherwise has only what the tests and a poll need."""
    (tmp_path / "bin").mkdir()
    for name in ("sh", "env", "grep", "timeout", "ssh-keygen"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name) or program(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in ("SLURM_CONF", "SLURM_CONF_SERVER"):
        monkeypatch.delenv(name, raising=False)
    return lambda name, script="exit 1": write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.fixture
def init(tmp_path, install):
    async def init():
        said = "\n".join([line async for line in set_up(tmp_path / "out", root=tmp_path)])
        return said, load_config(tmp_path / "out/forewarn.yml")

    return init


def test_what_it_writes_passes_every_check(tmp_path, request):
    promtool, analyze, path = program("promtool"), program("systemd-analyze"), os.environ["PATH"]
    request.getfixturevalue("install")
    done = forewarn("init", 'a "new" 100%/$folder', cwd=tmp_path)
    folder = tmp_path / 'a "new" 100%/$folder'
    assert (done.returncode, done.stderr) == (0, "")
    assert "scontrol is not on PATH" in done.stdout
    assert "systemctl enable --now forewarn" in done.stdout
    assert sorted(file.name for file in folder.iterdir()) == [*UNITS, "forewarn.yml", "prometheus-scrape.yml"]
    assert settings(folder / "forewarn.service", "ExecStart") == [
        f'{FOREWARN} run --config "{tmp_path}/a \\"new\\" 100%%/$$folder/forewarn.yml"'
    ]
    for argv in (
        [FOREWARN, "check", "--config", "forewarn.yml"],
        [promtool, "check", "config", "prometheus-scrape.yml"],
        [analyze, "verify", "--recursive-errors=no", *(f"./{name}" for name in UNITS)],
    ):
        done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert (done.returncode, done.stderr) == (0, "")


async def test_a_bare_machine_gets_the_defaults_and_the_units_store(init, tmp_path):
    said, config = await init()
    assert (config.cluster, config.exporter.slurm, config.exporter.nodes) == ("", "auto", ("local",))
    assert (config.alerter.prometheus, config.alerter.alertmanagers) == (None, ())
    assert config.alerter.data_dir == Path("/var/lib", *settings(tmp_path / "out/forewarn.service", "StateDirectory"))
    assert "alerts only go to the log" in said


async def test_nothing_is_overwritten_and_the_rest_matches_the_config_that_is_there(init, write, tmp_path):
    own = write("out/forewarn.yml", "exporter: {listen: ':7000', interval: 1m}")
    (tmp_path / "out/forewarn.service").symlink_to(tmp_path / "nowhere")
    said, _ = await init()
    assert (said.count("Kept "), said.count("Wrote ")) == (2, 3)
    assert own.read_text() == "exporter: {listen: ':7000', interval: 1m}"
    assert not (tmp_path / "nowhere").exists()
    job = yaml.safe_load((tmp_path / "out/prometheus-scrape.yml").read_text())["scrape_configs"][0]
    assert job == {
        "job_name": "forewarn",
        "scrape_interval": "60s",
        "static_configs": [{"targets": ["127.0.0.1:7000"]}],
    }
    assert "Wrote " not in (await init())[0]


async def test_gpus_servers_and_a_key_go_into_the_config(init, install, write, tmp_path):
    install("nvidia-smi", "echo 'GPU 0: A100 (UUID: GPU-1)'; echo '  MIG 1g.5gb Device 0:'; echo 'GPU 1: A100'")
    install("scontrol", "echo 'Unable to contact slurm controller' >&2; exit 1")
    for name in ("prometheus", "alertmanager"):
        install(name)
        write(f"etc/{name}/{name}.yml", "")
    write("out/known_hosts", "")
    make_key(tmp_path / "out/id_ed25519")
    said, config = await init()
    assert "GPUs:         2 here" in said
    assert "Unable to contact slurm controller" in said
    assert f"chown forewarn {tmp_path}/out/id_ed25519" in said
    assert config.exporter.environment["PATH"].startswith(f"{tmp_path}/bin:/usr/local/sbin:")
    assert (config.exporter.ssh.key_file.name, config.exporter.ssh.known_hosts.name) == ("id_ed25519", "known_hosts")
    assert [server.url.port for server in (config.alerter.prometheus, *config.alerter.alertmanagers)] == [9090, 9093]


async def test_an_account_that_exists_is_not_to_be_made_again(init, monkeypatch):
    for account, is_made in (("no-such-account", True), ("root", False)):
        monkeypatch.setattr("forewarn.commands.init.ACCOUNT", account)
        said, _ = await init()
        assert ("useradd" in said, f"runuser -u {account} " in said) == (is_made, True)


async def test_a_personal_key_is_only_mentioned_and_a_broken_one_is_not_used(init, own_home, write):
    (own_home / ".ssh").mkdir()
    make_key(own_home / ".ssh/id_ed25519")
    write("out/id_rsa", "no key")
    said, config = await init()
    assert f"only your own, {own_home}/.ssh/id_ed25519" in said
    assert config.exporter.ssh.key_file is None


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"etc/prometheus/prometheus.yml": ""}, "http://127.0.0.1:9090"),
        (
            {
                "etc/prometheus/prometheus.yml": "",
                "etc/default/prometheus": 'ARGS="--web.listen-address=:9"\r\n# ARGS="--web.listen-address=:1"',
            },
            "http://127.0.0.1:9",
        ),
        (
            {
                "srv/p.yml": "",
                "etc/systemd/system/prometheus.service": "ExecStart=/p --web.enable-lifecycle --config.file /srv/p.yml"
                " \\\n --web.listen-address='[::1]:80' --web.external-url=https://example.org/prom/",
            },
            "http://[::1]:80/prom",
        ),
    ],
)
def test_prometheus_needs_its_program_and_its_config(install, write, tmp_path, files, expected):
    for name, text in files.items():
        write(name, text)
    assert find_prometheus(tmp_path) is None
    install("prometheus")
    assert find_prometheus(tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SENDS_TO % ("scheme: https, path_prefix: /am,", "'a:1', 'b:2'"), ["https://a:1/am", "https://b:2/am"]),
        (SENDS_TO % ("", "'localhost:9093'"), []),
        (SENDS_TO % ("", "'not a host'"), []),
        ("alerting: [", []),
        ("alerting: {alertmanagers: 3}", []),
    ],
)
def test_alertmanagers_come_from_prometheus_config(install, write, tmp_path, text, expected):
    install("prometheus")
    write("etc/prometheus/prometheus.yml", text)
    assert find_alertmanagers(tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "cause"),
    [("file", "is a file"), ("file/in", "cannot be written: not a directory"), ("a\nb", "no unit can hold")],
)
def test_a_bad_folder_is_refused(install, write, tmp_path, name, cause):
    write("file", "")
    done = forewarn("init", tmp_path / name)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_an_installation_with_no_script_is_started_as_a_module():
    written = units(["/opt/my python", "-P", "-m", "forewarn"], Path("/etc/f.yml"))
    assert '\nExecStart="/opt/my python" -P -m forewarn alerter --config /etc/f.yml\n' in written[UNITS[0]]


def test_it_warns_of_a_folder_that_a_unit_hides():
    assert [line.split()[0] for line in obstacles(Path("/var/tmp/f.yml"), Path("/etc/f.yml"))] == ["/var/tmp/f.yml"]
