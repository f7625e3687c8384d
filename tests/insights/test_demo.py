"""The real `forewarn demo`, from its start to the commands that it prints."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
from types import SimpleNamespace

import pytest

from forewarn.main import main
from tests.support.processes import FOREWARN, REPOSITORY, fetch, fetch_json, forewarn, free_port, running, wait_for

EXPECTED = {
    ("SharedFilesystemFillingUp", "nas:/scratch"),
    ("JobHeadingForMemoryLimit", "n12"),
    ("NodeEccErrorsCorrected", "n07"),
    ("CryptoMiningSuspected", "user14"),
    ("Watchdog", None),
}
# The second leak is close to its alert, and the first round of scoring jobs may not be over.
ALLOWED = {("JobHeadingForMemoryLimit", "n11"), ("JobLikelyToFail", "user13")}


def config_in(folder, port=0, **alerter):
    path = folder / f"config-{port}.yml"
    settings = {"listen": f"127.0.0.1:{port}", "data_dir": str(folder / "data"), **alerter}
    path.write_text(json.dumps({"cluster": "real", "exporter": {"listen": "127.0.0.1:0"}, "alerter": settings}))
    return path


def active(url):
    states = {}
    for alert in fetch_json(f"{url}/api/v1/alerts")["data"]["alerts"]:
        get = alert["labels"].get
        states[get("alertname"), get("source") or get("node") or get("user")] = alert["state"]
    return states


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("demo"), free_port()
    (folder / "data/demo/models").mkdir(parents=True)
    for name in ("forewarn.db", "demo/demo.lock", "demo/forewarn.db", "demo/models/old.onnx"):
        (folder / "data" / name).write_text("from before")
    with socket.create_server(("127.0.0.1", 0)) as alertmanager:
        config = config_in(folder, port, alertmanagers=[f"http://127.0.0.1:{alertmanager.getsockname()[1]}"])
        # With nothing on PATH, a collector that ran a real command would fail.
        with running([FOREWARN, "demo", "--config", config], folder / "log", env=os.environ | {"PATH": ""}) as process:
            url = f"http://127.0.0.1:{port}"
            wait_for(lambda: process.popen.poll() is not None or fetch(f"{url}/-/ready"), "the first evaluation")
            yield SimpleNamespace(url=url, folder=folder, process=process, alertmanager=alertmanager)
            assert process.stop(signal.SIGINT) == 0
            assert "Traceback" not in process.output


def test_the_four_faults_fire_at_the_first_evaluation_and_nothing_else_does(demo):
    alerts = active(demo.url)
    assert {key for key, state in alerts.items() if state == "firing"} >= EXPECTED
    assert alerts.keys() <= EXPECTED | ALLOWED
    groups = fetch_json(f"{demo.url}/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    assert "a sustained load" in demo.process.output


def test_the_user_whose_jobs_keep_dying_is_warned(demo):
    wait_for(lambda: active(demo.url).get(("JobLikelyToFail", "user13")) == "firing", "the alert")


def test_the_page_says_that_the_cluster_is_synthetic(demo):
    assert f"Open {demo.url}/" in demo.process.output
    assert b"its jobs are synthetic" in fetch(f"{demo.url}/")


def test_the_real_store_and_alertmanager_are_left_alone(demo):
    data = demo.folder / "data"
    assert sorted(path.name for path in data.iterdir()) == ["demo", "forewarn.db"]
    assert (data / "forewarn.db").read_text() == "from before"
    assert not (data / "demo/models/old.onnx").exists()
    demo.alertmanager.setblocking(False)
    with pytest.raises(BlockingIOError):
        demo.alertmanager.accept()


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("incidents", "n05 failed 41 jobs"),
        ("node", "NodeEatingJobs ended"),
        ("explain", "memory"),
        ("trajectory", "improving"),
        ("report", "user01"),
        ("factors", "network"),
        ("export ocel", "n07"),
        ("export community", r'"fingerprints": \[\n  \{"day": 0, "user"'),
        ("hint", r"[89]\d% risk of failing; likeliest end: out of memory"),
        ("jobs", "NODE_FAIL"),
        ("evaluate", "ensemble"),
    ],
)
def test_a_printed_command_works(demo, tmp_path, command, says):
    (line,) = (line for line in demo.process.output.splitlines() if line.startswith(f"  {FOREWARN} {command} "))

    def output():
        done = subprocess.run(shlex.split(line), capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout + "".join(path.read_text() for path in tmp_path.iterdir())

    assert re.search(says, wait_for(output, "an answer"))  # A hint that is late is no hint, and no error.


def test_the_page_on_an_incident_can_be_followed(demo, capsys):
    def words(text):
        return " ".join(re.sub(r"\d\d:\d\d|\d{4}-\d\d-\d\d", "TIME", text).removesuffix("...\n").split())

    page, said = (REPOSITORY / "docs/after-an-incident.md").read_text(), {}
    for line, shown in re.findall(r"(?s)```sh\nforewarn (.*?)\n```\n\n(?:```text\n(.*?)```)?", page):
        arguments = [word.replace("$DB", str(demo.folder / "data/demo/forewarn.db")) for word in shlex.split(line)]
        assert not main(arguments)
        said[arguments[0]] = words(capsys.readouterr().out)
        assert words(shown) in said[arguments[0]]
    assert re.search("NodeEatingJobs fired.*/tmp is read-only.*returned to service", said["node"])
    assert re.search(r"WHY n07 .*10 outages.* n05 .* g01 .*Xid 79", said["nodes"])
    paths = re.findall(r"<http://127.0.0.1:10191(.*?)>", page)
    assert len(paths) == 3
    for path in paths:
        assert b"n05" in fetch(demo.url + path)


def test_a_second_demo_cannot_empty_the_folder_of_the_first(demo):
    done = forewarn("demo", "--config", config_in(demo.folder))
    assert done.returncode == 2
    assert "another demo is using" in done.stderr
    assert (demo.folder / "data/demo/forewarn.db").exists()


def test_a_reload_keeps_the_synthetic_cluster(demo):
    path = demo.folder / "data/demo/forewarn.yml"
    path.write_text(path.read_text() + "  overrides: {Watchdog: {enabled: false}}\n")
    demo.process.send(signal.SIGHUP)
    wait_for(lambda: ("Watchdog", None) not in active(demo.url), "the reload")
    assert active(demo.url).keys() >= EXPECTED - {("Watchdog", None)}


def test_a_port_that_is_taken_is_refused_before_anything_is_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = forewarn("demo", "--config", config_in(tmp_path, port))
    assert done.returncode == 2
    assert f"the alerter cannot listen on 127.0.0.1:{port}" in done.stderr
    assert not (tmp_path / "data").exists()
