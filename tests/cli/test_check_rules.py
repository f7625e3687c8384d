"""What `check` finds in rules that load: templates that would fail, and metrics that nothing gives."""

import re
import shutil
import time

import pytest

from forewarn.commands.check import exporter_metrics
from forewarn_alerting.offline.checks import ALERTER_METRICS
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_exporter.collectors.registry import BUILT_IN
from tests.support.alerting import rule_file
from tests.support.monitoring import prometheus
from tests.support.processes import REPOSITORY, forewarn, free_port

FULLEST = """\
groups:
  - {name: other, rules: []}
  - name: site
    rules:
      - alert: PoolFull
        expr: pool_full > 0
        annotations:
          summary: '{{ if gt $value .9 }}Full{{ end }}'
          description: '{{ range printf "limitk(1, used{site=%q})" $labels.site | query }}{{ .Labels.pool }}{{ end }}'
"""


def test_a_templates_query_is_held_to_what_the_source_can_run(write, tmp_path):
    write("r.yml", FULLEST)
    done = forewarn("check", "r.yml", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.splitlines()[::2] == [
        "r.yml:9: description: `limitk` is outside the embedded source's PromQL subset"
    ]
    config = write("c.yml", {"alerter": {"prometheus": f"http://127.0.0.1:{free_port()}", "rules": ["r.yml"]}})
    assert forewarn("check", "--config", config).returncode == 0


@pytest.fixture
def connect(write, tmp_path):
    """Give the status, and each rule's complaint with its fix."""

    def connect(*rules, files=(), exporter=(), **alerter):
        write("r.yml", rule_file(*rules))
        exporter = {"slurm": "none", "nodes": [], **dict(exporter)}
        write("c.yml", {"exporter": exporter, "alerter": {"rules": ["r.yml", *files], **alerter}})
        done = forewarn("check", "--connect", "--config", "c.yml", cwd=tmp_path)
        assert done.stderr == ""
        return done.returncode, re.findall(r"(?m)^(.*), which nothing provides\n  fix: (.*)", done.stdout)

    return connect


def test_a_metric_that_nothing_gives_is_named(connect):
    status, found = connect(
        {"alert": "Load", "expr": "hpc_node_load_1 > 5"},
        {"alert": "Text", "expr": "up == 0", "annotations": {"a": '{{ query "hpc_node_cpu" | first | value }}'}},
        {"alert": "Off", "expr": "slurm_cpus_idle == 0"},
        {"record": "site:watts", "expr": "sum(pdu_watts)"},
        {"alert": "Recorded", "expr": "site:watts > 5 and ALERTS and forewarn_store_up"},
    )
    assert status == 1
    assert found == [
        ("r.yml:5: Load reads `hpc_node_load_1`", "did you mean `hpc_node_load1`?"),
        ("r.yml:9: Text reads `hpc_node_cpu`", "did you mean `hpc_node_cpus`?"),
        ("r.yml:11: Off reads `slurm_cpus_idle`", "turn on the collector `vpenso` under `exporter.collectors`"),
        (
            "r.yml:13: site:watts reads `pdu_watts`",
            "take a name from docs/metrics.md, or set `alerter.prometheus` to read other exporters",
        ),
    ]


def test_a_selector_with_no_name_must_match_some_metric(connect):
    status, found = connect(
        {"alert": "Given", "expr": '{__name__=~"hpc_node_load.*"} > 5 or {node="n1"}'},
        {"alert": "Typo", "expr": '{__name__=~"hpc_nodes_.*"} or {"pdu_watts"}'},
    )
    assert (status, [complaint for complaint, _ in found]) == (
        1,
        ["r.yml:7: Typo reads `pdu_watts`", 'r.yml:7: Typo reads `{__name__=~"hpc_nodes_.*"}`'],
    )


def test_a_site_with_no_gpu_and_no_job_hears_nothing_of_its_copies_of_the_bundled_rules(connect, tmp_path):
    (tmp_path / "copies").mkdir()
    for path in builtin_rule_files():
        shutil.copy(path, tmp_path / "copies")
    assert connect(files=["copies"]) == (0, [])


def test_the_bundled_rules_may_read_a_collector_that_is_off(connect):
    assert connect(files=["builtin"], exporter={"collectors": {"gpus": False}}) == (0, [])


def test_every_documented_metric_counts_as_given():
    rows = re.findall(r"(?m)^\| `(\w+)` \| (\w+) \|", (REPOSITORY / "docs/metrics.md").read_text())
    documented = {name + "_bucket" * (kind == "histogram") for name, kind in rows}
    assert len(documented) > 100
    assert documented - ALERTER_METRICS - exporter_metrics(BUILT_IN).keys() == set()


def test_prometheus_gives_what_it_has_had_and_records_nothing_of_ours(connect, tmp_path):
    with prometheus(tmp_path, backfill=f"pdu_watts 1 {int(time.time()) - 7 * 86400}\n") as url:
        status, found = connect(
            {"alert": "Given", "expr": "pdu_watts > 5 or hpc_gpu_power_watts > 5"},
            {"alert": "Typo", "expr": "pdu_wats > 5"},
            {"record": "site:watts", "expr": "sum(pdu_watts)"},
            {"alert": "Recorded", "expr": "site:watts > 5"},
            prometheus=url,
        )
    assert status == 1
    assert found == [
        ("r.yml:7: Typo reads `pdu_wats`", "did you mean `pdu_watts`?"),
        (
            "r.yml:11: Recorded reads `site:watts`",
            "forewarn leaves recording rules to Prometheus: add this one to its `rule_files`",
        ),
    ]
