"""A wheel, an sdist and a git URL each install into a clean environment, and do the main job far from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest

from forewarn_insights.web.pages import STATIC
from tests.release.readings import FIXTURES
from tests.support.exposition import Scrape
from tests.support.processes import REPOSITORY, fetch, fetch_json, free_port, lacking, program, running, wait_for

PACKAGES = ("forewarn", "forewarn_common", "forewarn_exporter", "forewarn_alerting", "forewarn_insights")
# Taken before a test gets its own HOME, since pip's config is in the real one. Its cache there is left alone.
USERS_ENVIRONMENT = os.environ | {"PIP_NO_CACHE_DIR": "1"}


def call(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def without_python_settings(environment):
    return {name: value for name, value in environment.items() if not name.startswith("PYTHON")}


def pip(prefix, *arguments):
    argv = (sys.executable, "-m", "pip", "--python", prefix / "bin/python", "--disable-pip-version-check", *arguments)
    return call(*argv, env=without_python_settings(USERS_ENVIRONMENT), cwd=prefix)


def new_environment(tmp_path_factory):
    venv.create(prefix := tmp_path_factory.mktemp("venv"), symlinks=True)
    return prefix


@pytest.fixture(scope="module")
def artefacts(tmp_path_factory):
    """Built from a copy of the working tree, so that what is not yet committed is tested too."""
    git, folder, builder = program("git"), tmp_path_factory.mktemp("build"), new_environment(tmp_path_factory)
    try:
        pip(builder, "install", "--no-compile", "--retries=1", "hatchling")
    except AssertionError as error:
        lacking(f"pip cannot reach a package index: {error}")
    unwanted = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "dist", "node_modules")
    source = shutil.copytree(REPOSITORY, folder / "source", symlinks=True, ignore=unwanted)
    (source / "tools/dashboards/node_modules").mkdir()
    (source / "tools/dashboards/node_modules/left.js").touch()
    alone = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."]):
        call(git, *words, cwd=source, env=alone)
    call(builder / "bin/python", "-m", "hatchling", "build", "--directory", folder, cwd=source, env=alone)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{source.as_uri()}",
    }


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return new_environment(tmp_path_factory)


@pytest.fixture(params=["wheel", "sdist", "git"])
def installed(request, artefacts, environment):
    """The first installation brings the declared dependencies, with no extra. They stay for the others."""
    pip(
        environment, "install", "--no-compile", "--constraint", REPOSITORY / "constraints.txt", artefacts[request.param]
    )
    (packages,) = environment.glob("lib/*/site-packages")
    yield packages
    pip(environment, "uninstall", "--yes", "forewarn")
    assert [path for path in packages.glob("forewarn*/**/*") if path.is_file() and path.suffix != ".pyc"] == []


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)) for path in paths}


def assert_complete(packages):
    rules = {name for name in files_in(REPOSITORY / "rules") if "tests" not in Path(name).parts}
    assert files_in(packages / "forewarn_alerting/builtin") == rules
    assert files_in(packages / "forewarn/grafana") == files_in(REPOSITORY / "grafana")
    for name in PACKAGES:
        (source,) = REPOSITORY.glob(f"*/{name}/__init__.py")
        assert files_in(source.parent) <= files_in(packages / name)


def test_an_installation_does_the_main_job(installed, environment, tmp_path, write):
    forewarn, outside = environment / "bin/forewarn", {"cwd": tmp_path, "env": without_python_settings(os.environ)}
    assert_complete(installed)
    where = f"for name in {PACKAGES}: print(__import__(name).__file__)"
    origins = call(environment / "bin/python", "-c", where, **outside).splitlines()
    assert [Path(origin).resolve().parents[1] for origin in origins] == [installed.resolve()] * len(PACKAGES)

    exporter, alerter = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config = {
        "exporter": {"listen": exporter, "interval": "1s", "slurm": "none"},
        "alerter": {"listen": alerter, "interval": "1s", "rules": ["builtin", "site.yml"]},
    }
    write("site.yml", {"groups": [{"name": "site", "rules": [{"alert": "Loaded", "expr": "hpc_node_load1 >= 0"}]}]})
    with running([forewarn, "run", "--config", write("c.yml", config)], tmp_path / "run.log", **outside) as process:

        def firing():
            alerts = fetch_json(f"http://{alerter}/api/v1/alerts")["data"]["alerts"]
            return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

        def hint():
            question = json.dumps({"user": "ana", "time_limit": 600}).encode()
            return json.loads(
                fetch(f"http://{alerter}/api/v1/hint", {"Content-Type": "application/json"}, body=question)
            )

        wait_for(lambda: {"Watchdog", "Loaded"} <= firing(), "a bundled alert, and one on this machine's load")
        rules = dict(re.findall(r'forewarn_rule_up{rule="(.*?)"} (\d)', fetch(f"http://{alerter}/metrics").decode()))
        assert (set(rules.values()), {"JobLikelyToFail", "CryptoMiningSuspected"} <= rules.keys()) == ({"1"}, True)
        answer = wait_for(hint, "the shipped job models")
        assert (0 < answer["risk"] < 1, len(answer["run_time"])) == (True, 3)
        wait_for(lambda: b"Loaded" in fetch(f"http://{alerter}/"), "the alert on the first page")
        for page in ("alerts", "partitions", "jobs", "network", "runbook", *(f"static/{name}" for name in STATIC)):
            assert fetch(f"http://{alerter}/{page}")
        assert Scrape(fetch(f"http://{exporter}/metrics")).value("hpc_node_up") == 1
        assert "Traceback" not in process.output

    mining = installed / "forewarn_alerting/models/shipped/mining.onnx"
    scored = call(forewarn, "score", mining, "--series", FIXTURES / "format-1/jobs.csv.gz", **outside)
    assert scored.startswith("job_id,label,score\n1,")
    call(forewarn, "init", "etc", **outside)
    assert {unit.name for unit in (tmp_path / "etc").glob("*.service")} == files_in(REPOSITORY / "systemd")
    assert f"{forewarn} run" in (tmp_path / "etc/forewarn.service").read_text()


def test_the_sdist_has_the_charts_dashboards_and_no_node_modules(artefacts):
    with tarfile.open(artefacts["sdist"]) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    for folder in ("grafana/dashboards", "helm/forewarn/files/dashboards"):
        assert {f"{folder}/{name}" for name in files_in(REPOSITORY / "grafana/dashboards")} <= names
    assert [name for name in names if "node_modules" in name] == []
