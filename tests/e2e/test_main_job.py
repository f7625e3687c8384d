"""From a real Slurm cluster, over a real sshd, to a real Alertmanager's webhook."""

import shlex
import subprocess
from contextlib import ExitStack
from datetime import datetime
from functools import partial

import numpy as np
import pytest
import yaml
from sklearn.linear_model import LogisticRegression

from forewarn_alerting.training.export import export_model
from tests.support.exposition import Scrape
from tests.support.monitoring import alertmanager, prometheus, promtool, victoria_metrics, webhook
from tests.support.processes import FOREWARN, fetch, fetch_json, free_port, running, wait_for
from tests.support.slurm import as_user, on_slurm
from tests.support.versions import current, old

RULES = """
groups:
  - name: site
    rules:
      - alert: Drained
        expr: hpc_slurm_node_reason_info and on (node) hpc_slurm_node_flag{flag="drain"}
        for: 2s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is drained: {{ $labels.reason }}"
      - alert: MemoryGrowing
        expr: hpc_job_memory_bytes / hpc_job_memory_limit_bytes
        forecast: {reaches: 1, within: 2m}
        annotations:
          eta: "{{ $eta }}"
          share: "{{ $value }}"
      - alert: Spinning
        model:
          path: spinning.onnx
          inputs:
            memory_share: hpc_job_memory_bytes / hpc_job_memory_limit_bytes
            cpus: increase(hpc_job_cpu_seconds_total[10m]) / 10  # A job that spins gets there with any share of a CPU.
          above: 0.9
        for: 4s  # A job that is still allocating also burns CPU while it holds little.
        annotations:
          score: "{{ $score }}"
          reasons: "{{ $reasons }}"
"""

SERVERS = {
    "prometheus-2": prometheus,
    "prometheus-3": partial(prometheus, version=current),
    "victoria-metrics": victoria_metrics,
}

GROW = """
import time
held, started = [], time.monotonic()
while True:
    held.append(b"x" * (2 << 20))
    time.sleep(max(0, started + len(held) / 4 - time.monotonic()))
"""
JUMP_THEN_REST = "import time; held = b'x' * (320 << 20); time.sleep(600)"


def python(code):
    return f"/usr/bin/python3 -c {shlex.quote(code)}"


def export_spinning_model(path):
    """Train, on synthetic rows, a model of jobs that burn CPU while holding almost no memory."""
    rows = np.random.default_rng(0).random((2000, 2))
    spinning = (rows[:, 0] > 0.2) & (rows[:, 1] < rows[:, 0] - 0.2)
    model = LogisticRegression(C=1000).fit(rows[:1500], spinning[:1500])
    export_model(model, ["cpus", "memory_share"], rows[1500:], path)


@pytest.fixture
def watch(request, lab, lab_ssh):
    """Run forewarn, and give the webhook and the URLs of both servers.

    A way that is named for a source goes over SSH. In `unprivileged`, an ordinary user's process reads locally.
    Alertmanager is as old as Slurm.
    """
    exporter, alerter = (f"127.0.0.1:{free_port()}" for _ in range(2))
    folder, is_local = lab.folder / request.param, request.param == "unprivileged"
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "site.yml").write_text(RULES)
    export_spinning_model(folder / "spinning.onnx")
    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        reading = {"listen": exporter, "interval": "1s"}
        if not is_local:
            reading |= {"slurm": "ssh://lab", "nodes": "slurm", "ssh": lab_ssh}
        alerting = {"listen": alerter, "interval": "1s", "data_dir": "data", "rules": ["builtin", "site.yml"]}
        alerting["alertmanagers"] = [stack.enter_context(alertmanager(folder, hook, version=lab.version))]
        if server := SERVERS.get(request.param):
            alerting["prometheus"] = stack.enter_context(server(folder, exporter))
        config = folder / "forewarn.yml"
        config.write_text(yaml.safe_dump({"cluster": "lab", "exporter": reading, "alerter": alerting}))
        program = as_user(lab, "carol") if is_local else [*lab.inside, FOREWARN]
        for command in ("exporter", "alerter") if server else ("run",):
            stack.enter_context(running([*program, command, "--config", config], folder / f"{command}.log"))
        wait_for(lambda: fetch(f"http://{alerter}/-/ready") and fetch(f"http://{exporter}/-/ready"), "forewarn")
        subprocess.run([*program, "check", "--connect", "--config", config], check=True)
        if server:
            query = f"{alerting['prometheus']}/api/v1/query?query=hpc_slurm_up&nocache=1"
            wait_for(lambda: fetch_json(query)["data"]["result"], "the first scrape")
        yield hook, f"http://{exporter}", f"http://{alerter}"


@on_slurm(old)
@pytest.mark.parametrize("watch", ["embedded", "prometheus-2", "victoria-metrics", "unprivileged"], indirect=True)
def test_three_kinds_of_alert_reach_the_webhook(lab, watch):
    assert_three_kinds_of_alert(lab, *watch)


@on_slurm(current)
@pytest.mark.parametrize("watch", ["prometheus-3", "unprivileged"], indirect=True)
def test_they_do_so_with_current_versions(lab, watch):
    assert_three_kinds_of_alert(lab, *watch)


def assert_three_kinds_of_alert(lab, hook, exporter, alerter):
    growing = lab.submit(python(GROW), "--mem=400", "-w", "n1")
    resting = lab.submit(python(JUMP_THEN_REST), "--mem=400", "-w", "n1")
    spinning = lab.submit("while :; do :; done", "--mem=400", "-w", "g1", user="bob")
    lab.run("scontrol", "update", "node=n2", "state=drain", 'reason=fan "2" {{ slow }}')

    drained = hook.wait_for("firing", "Drained", node="n2", cluster="lab", severity="warning")
    assert drained["annotations"] == {"summary": 'n2 is drained: fan "2" {{ slow }}'}
    bundled = [
        a for a in fetch_json(f"{alerter}/api/v1/alerts")["data"]["alerts"] if a["labels"]["alertname"] == "NodeDrained"
    ]
    assert [(alert["labels"]["node"], alert["state"]) for alert in bundled] == [("n2", "pending")]

    forecast = hook.wait_for("firing", "MemoryGrowing", job_id=growing, node="n1")
    assert lab.state(growing) == "RUNNING"
    assert float(forecast["annotations"]["share"]) < 0.8

    modelled = hook.wait_for("firing", "Spinning", job_id=spinning, node="g1")
    assert 0.9 < float(modelled["annotations"]["score"]) <= 1
    assert modelled["annotations"]["reasons"].startswith("cpus is ")

    scrape = Scrape(fetch(f"{exporter}/metrics"))
    assert scrape.by("hpc_node_up", "node", cluster="lab") in ({"n1": 1, "n2": 1, "g1": 1}, {"lab": 1})
    assert {sample.labels["data"] for sample in scrape.select("forewarn_hidden_data_info")} - {
        "cpu_energy",
        "kernel_log",
    } == {"job_io"}
    assert not scrape.select("hpc_job_io_bytes_total")
    assert promtool("check", "metrics", stdin=scrape.text, version=lab.version) == ""

    lab.run("scancel", spinning)
    lab.run("scontrol", "update", "node=n2", "state=resume")
    resolved = hook.wait_for("resolved", "Drained", node="n2")
    assert resolved["startsAt"] == drained["startsAt"]

    lab.wait_for_state(growing, "OUT_OF_MEMORY")
    ended = hook.wait_for("resolved", "MemoryGrowing", job_id=growing)
    warned_for = datetime.fromisoformat(ended["endsAt"]) - datetime.fromisoformat(forecast["startsAt"])
    assert warned_for.total_seconds() == pytest.approx(float(forecast["annotations"]["eta"]), rel=0.5)

    assert lab.state(resting) == "RUNNING"
    everything = {(alert["labels"]["alertname"], alert["labels"].get("job_id")) for alert in hook.alerts}
    # The lab is shared with this test's other runs, each of which leaves alice one more failure.
    if lab.run("sacct", "-nXu", "alice", "-o", "State%20").count("OUT_OF_MEMORY") >= 3:
        everything.discard(("JobLikelyToFail", None))
    assert everything == {("Watchdog", None), ("Drained", None), ("MemoryGrowing", growing), ("Spinning", spinning)}
    rules = [rule for group in fetch_json(f"{alerter}/api/v1/rules")["data"]["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
