"""Each bundled rule fires for its fault, on synthetic series, and nothing fires for what is planned."""

import re

import pytest

from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.sources.expressions import metric_names
from tests.support.alerting import Bench
from tests.support.processes import REPOSITORY


def node(state="idle", flags=(), up=1):
    text = f'hpc_slurm_up 1\nhpc_node_up{{node="n1"}} {up}\nhpc_slurm_node_state{{node="n1",state="{state}"}} 1\n'
    text += (
        'hpc_slurm_node_reason_info{node="n1",reason="fan"} 1\n' if {state, *flags} & {"down", "drain", "fail"} else ""
    )
    return text + "".join(f'hpc_slurm_node_flag{{node="n1",flag="{flag}"}} 1\n' for flag in flags)


def disk(free, nodes=("n1",), fstype="xfs", readonly=0):
    text = ""
    for name in nodes:
        labels = f'node="{name}",mountpoint="/scratch",fstype="{fstype}"'
        text += f"hpc_filesystem_size_bytes{{{labels}}} 1000\nhpc_filesystem_available_bytes{{{labels}}} {free}\n"
        text += f"hpc_filesystem_readonly{{{labels}}} {readonly}\n"
        text += f'hpc_filesystem_shared_info{{{labels},source="mds:/s"}} 1\n' if fstype == "lustre" else ""
    return text


def job(memory):
    labels = '{job_id="7",node="n1"}'
    return f"hpc_job_memory_bytes{labels} {memory}\nhpc_job_memory_limit_bytes{labels} 1000\n"


# By name: the scrape at each minute, and the alert that must fire, if any.
CASES = {
    "healthy": (lambda _: node() + disk(300) + job(900), None),
    "unreachable": (lambda _: node(up=0), "NodeUnreachable"),
    "down": (lambda _: node("down", ["drain", "not_responding"], up=0), "NodeDown"),
    "drained": (lambda _: node("mixed", ["drain"]), "NodeDrained"),
    "drained and switched off": (lambda _: node(flags=["drain"], up=0), "NodeDrained"),
    "maintenance": (lambda _: node("down", ["drain", "maintenance"], up=0), None),
    "power saving": (lambda _: node(flags=["cloud", "powered_down"], up=0), None),
    "rebooting": (lambda _: node("down", ["reboot_issued"], up=0), None),
    "controller down": (
        lambda _: 'hpc_slurm_up 0\nforewarn_collector_up{collector="slurm_queue"} 0',
        "SlurmUnreachable",
    ),
    "controller down during maintenance": (
        lambda minute: node(flags=["maintenance"], up=0) if minute < 9 else 'hpc_slurm_up 0\nhpc_node_up{node="n1"} 0',
        "SlurmUnreachable",
    ),
    "node back while the controller is down": (
        lambda minute: node(up=0) if minute < 30 else 'hpc_slurm_up 0\nhpc_node_up{node="n1"} 1',
        "SlurmUnreachable",
    ),
    "set to fail": (lambda _: node(flags=["fail"]), "NodeDrained"),
    "a full disk that stops answering": (lambda minute: disk(0) if minute < 65 else "", "FilesystemFillingUp"),
    "a leak on a node that falls silent": (
        lambda minute: node() + job(200 + 10 * minute) if minute < 66 else node(up=0),
        "JobHeadingForMemoryLimit",
    ),
    "not an exporter": (lambda _: "other 1", "ForewarnExporterMissing"),
    "exporter down": (lambda _: None, "ForewarnExporterDown"),
    "collector": (lambda _: node() + 'forewarn_collector_up{node="n1",collector="cpu"} 0', "ForewarnCollectorFailing"),
    "disk filling": (lambda minute: disk(300 - minute), "FilesystemFillingUp"),
    "shared disk filling": (lambda minute: disk(300 - minute, ("n1", "n2"), "lustre"), "SharedFilesystemFillingUp"),
    "full but read-only": (lambda _: disk(0, readonly=1), None),
    "leak": (lambda minute: job(200 + 10 * minute), "JobHeadingForMemoryLimit"),
}


@pytest.mark.parametrize("case", CASES)
async def test_one_fault_is_one_alert(case):
    (scrape, expected), bench = CASES[case], Bench(*builtin_rule_files())
    info = "" if case in ("not an exporter", "exporter down") else "forewarn_exporter_info 1\n"
    await bench.states(info + scrape(minute) if info else scrape(minute) for minute in range(70))
    assert bench.engine.failures() == []
    alerts = [alert for alert in bench.active() if alert.state == "firing"]
    assert [dict(alert.breach.labels)["alertname"] for alert in alerts] == [expected] * bool(expected)
    for alert in alerts:
        assert dict(alert.breach.labels)["severity"] in ("info", "warning", "critical")
        assert all(text and "<error" not in text for text in alert.breach.annotations.values())


def bundled_rules():
    return [rule for group in Bench(*builtin_rule_files()).engine.groups for rule in group.alerts]


def test_every_rule_has_a_case():
    assert {rule.name for rule in bundled_rules()} == {alert for _, alert in CASES.values() if alert}


def test_rules_name_only_metrics_that_exist():
    exported = {"up", *re.findall(r"^\| `(\w+)`", (REPOSITORY / "docs/metrics.md").read_text(), re.MULTILINE)}
    used = {name for rule in bundled_rules() for expr in rule.condition.expressions for name in metric_names(expr)}
    assert used <= exported
