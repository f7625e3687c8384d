"""The Dockerfile, built by buildah on a stand-in for its base image, and the image's own command.

Nothing here has a network beyond its own namespace, except the download of the wheels.
"""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.error import HTTPError

import pytest

from tests.support.breakage import signal_descendant
from tests.support.exposition import Scrape
from tests.support.processes import (
    PATIENCE,
    REPOSITORY,
    fetch,
    fetch_json,
    lacking,
    need_root,
    program,
    running,
    wait_for,
)
from tests.support.slurm import network_of

ADDRESS = "192.0.2.1"
EXPORTER, ALERTER = f"http://{ADDRESS}:10190", f"http://{ADDRESS}:10191"
# Taken before a test gets its own HOME, since pip's config is in the real one. Its cache there is left alone.
USERS_ENVIRONMENT = os.environ | {"PIP_NO_CACHE_DIR": "1"}
SECRET = "a stray secret"
# What an administrator's clone may come to hold.
STRAYS = (
    *("id_ed25519", "forewarn.yml", "notify-urls", ".env", ".git/config", ".venv/pyvenv.cfg", "wheels/old.whl"),
    *("docker/web.yml", "rules/.env", "rules/nodes.yml~", "rules/nodes.yml.orig", "grafana/tls.key"),
    *("systemd/id_ed25519", "cli/forewarn/.main.py.swp", "cli/forewarn/__pycache__/old.pyc"),
)
# What a runtime does, with the chart's read-only root. A new volume starts as a copy of the image's folder.
RUNTIME = f"""
root=$(buildah mount "$(buildah from --pull-never forewarn)") volume=$0
[ -e "$volume" ] || cp -a "$root/var/lib/forewarn" "$volume"
mount --bind "$root" "$root"
mount --bind "$volume" "$root/var/lib/forewarn"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs tmpfs "$root/dev"
for name in null urandom; do touch "$root/dev/$name" && mount --bind /dev/$name "$root/dev/$name"; done
mount -t sysfs -o ro sysfs "$root/sys"
mount -o remount,bind,ro "$root"
ip link set lo up
ip address add {ADDRESS}/32 dev lo
exec unshare --pid --kill-child --mount-proc --root "$root" "$@"
"""


def call(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


class Builder:
    """Runs scripts in which `buildah` keeps everything in one folder, and has its own mounts and network."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "HOME": str(folder), "TMPDIR": str(folder)}
        self._prelude = f"""
            mount -t tmpfs tmpfs /var/lib  # The place of buildah's cache cannot be set.
            buildah() {{ {program("buildah")} --root "$HOME/storage" --runroot "$HOME/run" "$@"; }}
        """

    def argv(self, script, *arguments):
        return [program("unshare"), "--mount", "--net", "sh", "-ec", self._prelude + script, *arguments]

    def run(self, script, *arguments):
        return call(*self.argv(script, *arguments), env=self.environment, cwd=self.folder)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    need_root()
    yield Builder(folder := tmp_path_factory.mktemp("image"))
    shutil.rmtree(folder)  # It holds gigabytes.


@pytest.fixture(scope="module")
def clone(builder):
    """A copy of the working tree with stray files, which only its owner can read, as under a strict umask."""
    unwanted = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "node_modules")
    folder = shutil.copytree(REPOSITORY, builder.folder / "clone", symlinks=True, ignore=unwanted)
    for name in STRAYS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(SECRET)
    call("chmod", "-R", "go=", folder)
    return folder


def download_wheels(base, folder):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    needed = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    needed += project["project"]["optional-dependencies"]["notify"]
    pip = (sys.executable, "-m", "pip", "--python", base / "usr/bin/python", "download", "--only-binary", ":all:")
    call(*pip, "--constraint", REPOSITORY / "constraints.txt", "--dest", folder, *needed, env=USERS_ENVIRONMENT)
    (folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /mnt\n")


@pytest.fixture(scope="module")
def image(builder, clone):
    """Build the image, and give its settings."""
    if not (base := os.environ.get("FOREWARN_BASE_IMAGE")):
        lacking("FOREWARN_BASE_IMAGE is not set; tests/lab/base-image makes that folder")
    download_wheels(Path(base), builder.folder / "wheels")
    script = """
        container=$(buildah from scratch)
        buildah add --quiet "$container" "$0" /
        buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$container"
        buildah commit --quiet --rm "$container" python:3.11-slim-bookworm
        buildah build --pull-never --isolation chroot --tag forewarn \
            --volume "$PWD/wheels:/mnt:ro" --volume "$PWD/wheels/pip.conf:/etc/pip.conf:ro" clone
    """
    builder.run(script, base)
    return json.loads(builder.run("buildah inspect --type image forewarn"))["OCIv1"]["config"]


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def container(builder, image, folder, *command):
    """Start the image as `docker run` does, with the volume `folder`/volume."""
    user, group = image["User"].split(":")
    inside = ["--setuid", user, "--setgid", group, "--wd", "/", "env", "-i", *image["Env"], *image["Entrypoint"]]
    argv = builder.argv(RUNTIME, folder / "volume", *inside, *(command or image["Cmd"]))
    (folder / "log").write_text("")
    with running(argv, folder / "log", env=builder.environment) as process:
        yield process


@contextmanager
def serving(builder, image, folder):
    """Run the default command, and enter its network. Give it, and the id here of the container's first process."""
    with container(builder, image, folder) as process:
        wait_for(lambda: "The alerter serves" in process.output or process.popen.poll() is not None, "the start")
        assert process.popen.poll() is None, process.output
        (first,) = children_of(process.popen.pid)
        with network_of(first):
            wait_for(lambda: fetch(f"{EXPORTER}/-/ready") and fetch(f"{ALERTER}/-/ready"), "readiness")
            yield process, first


def values_of(metric, server):
    return set(re.findall(rf"(?m)^{metric}{{.*}} (\d)", fetch(f"{server}/metrics").decode()))


def test_the_build_is_sent_no_stray_file(builder, clone):
    (builder.folder / "Context").write_text("FROM scratch\nCOPY . /\n")
    builder.run("buildah build --pull-never --isolation chroot --file Context --output context clone")
    sent = files_in(builder.folder / "context")
    assert sent & set(STRAYS) == set()
    wheel = tomllib.loads((clone / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {name for name in files_in(clone) if Path(name).parts[0] in wheel["only-include"]}
    assert {name for name in needed - sent if "__pycache__" not in name} <= set(STRAYS)


def test_the_default_command_serves_metrics_beyond_loopback_and_refuses_job_data(builder, image, tmp_path):
    assert set(image["ExposedPorts"]) == {"10190/tcp", "10191/tcp"}
    with serving(builder, image, tmp_path) as (process, first):
        assert fetch(f"{EXPORTER}/-/healthy")
        assert fetch(f"{ALERTER}/-/healthy")
        wait_for(lambda: values_of("forewarn_collector_up", EXPORTER) == {"1"}, "every collector to work")
        wait_for(lambda: values_of("forewarn_rule_up", ALERTER) == {"1"}, "every rule to work")
        metrics = fetch(f"{EXPORTER}/metrics")
        assert Scrape(metrics).value("hpc_node_up") == 1
        assert Scrape(metrics).value("hpc_node_load1") >= 0
        wait_for(lambda: "Watchdog" in str(fetch_json(f"{ALERTER}/api/v1/alerts")), "a bundled alert")
        for url in (f"{EXPORTER}/api/v1/events", f"{ALERTER}/job?id=1", f"{ALERTER}/"):
            with pytest.raises(HTTPError, match="403"):
                fetch(url)
        assert "Traceback" not in process.output

        root = Path(f"/proc/{first}/root")
        assert "\nUid:\t65532\t65532" in Path(f"/proc/{first}/status").read_text()
        assert "\n  user_labels: none\n" in (root / "etc/forewarn/forewarn.yml").read_text()
        assert not (root / "src").exists()
        ours = [*root.glob("etc/forewarn/*"), *root.glob("opt/forewarn/lib/*/site-packages/forewarn*/**/*")]
        assert "job-failure.onnx" in {path.name for path in ours}
        assert [path for path in ours if path.is_file() and SECRET.encode() in path.read_bytes()] == []


def test_it_reloads_and_stops_on_signals_and_its_state_outlasts_it(builder, image, tmp_path):
    def watchdog_since():
        alerts = fetch_json(f"{ALERTER}/api/v1/alerts")["data"]["alerts"]
        return [alert["activeAt"] for alert in alerts if alert["labels"]["alertname"] == "Watchdog"]

    def run_once():
        with serving(builder, image, tmp_path) as (process, first):
            since = wait_for(watchdog_since, "a bundled alert")
            signal_descendant(first, signal.SIGHUP)
            wait_for(lambda: "Reloaded" in process.output, "the reload")
            signal_descendant(first, signal.SIGTERM)
            assert (process.popen.wait(PATIENCE), process.output.split()[-1]) == (0, "Stopped")
        return since

    assert run_once() == run_once()
    (database,) = (tmp_path / "volume").glob("*.db")
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_a_probe_that_runs_out_of_time_leaves_no_zombie(builder, image, tmp_path):
    """`timeout` kills itself along with the probe, which is left to the container's first process."""
    with serving(builder, image, tmp_path) as (_, first):
        script = "timeout -s KILL 600 sh -c 'echo $$; kill -KILL 0' & wait"
        orphan = int(call(program("nsenter"), "--target", first, "--pid", "sh", "-c", script, start_new_session=True))
        wait_for(lambda: not Path(f"/proc/{first}/root/proc/{orphan}").exists(), "the orphan to be reaped")


def test_a_failed_start_gives_its_message_and_status(builder, image, tmp_path):
    with container(builder, image, tmp_path, "run", "--config", "/nowhere.yml") as process:
        assert process.popen.wait(PATIENCE) == 2
        assert process.output.startswith("/nowhere.yml")
