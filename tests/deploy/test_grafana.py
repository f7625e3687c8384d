"""The dashboards as files: current, valid by Grafana's schema, and naming only what exists."""

import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import promql_parser
import pytest
import yaml

from forewarn_alerting.server.own_metrics import MODEL_FETCH_UP, PAIR_UP
from forewarn_common.durations import parse_duration
from tests.support.generated import assert_current
from tests.support.grafana import DASHBOARDS, FOLDER, queries, variables
from tests.support.grafana_panels import TOOLS, node_with
from tests.support.monitoring import promtool
from tests.support.processes import REPOSITORY
from tools import dashboards
from tools.dashboards.health import PAGE as HEALTH
from tools.dashboards.page import to_json

MISTAKES = {
    "key": ('"gridPos"', '"gridPosition"'),
    "panel_type": ('"timeseries"', '"timeserie"'),
    "option": ('"graphMode": "none"', '"graphMode": "off"'),
    "field_option": ('"showPoints"', '"showPoint"'),
    "variable": ('"includeAll"', '"includeALL"'),
}


def selectors(query):
    found = []

    def visit(node):
        node = node.vector_selector if isinstance(node, promql_parser.MatrixSelector) else node
        if isinstance(node, promql_parser.VectorSelector):
            found.append(node)

    promql_parser.walk(promql_parser.parse(query.text(cluster="CHOSEN", node="n1", job_id="1")), visit)
    assert found, query
    return found


def test_the_json_is_current():
    files = dashboards.files()
    for name, text in files.items():
        assert_current(FOLDER / name, text)
    assert {path.name for path in FOLDER.iterdir()} == files.keys()
    assert len(files) == 10


def test_grafanas_schema_takes_each_dashboard_and_refuses_mistakes(write, tmp_path):
    node_with("typescript")
    texts = {name: json.dumps(dashboard, indent=1) for name, dashboard in DASHBOARDS.items()}
    texts |= {name: texts["overview"].replace(right, wrong, 1) for name, (right, wrong) in MISTAKES.items()}
    for name, text in texts.items():
        write(f"{name}.ts", f'import type {{ Dashboard }} from "./schema";\nexport const it: Dashboard = {text};\n')
    write("schema.ts", (TOOLS / "schema.ts").read_text())
    (tmp_path / "node_modules").symlink_to(TOOLS / "node_modules")
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "--pretty", "false"]
    argv = [TOOLS / "node_modules/.bin/tsc", *options, *(f"{name}.ts" for name in texts)]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert set(re.findall(r"^(\w+)\.ts\(", done.stdout, re.MULTILINE)) == MISTAKES.keys(), done.stdout + done.stderr


def test_every_selector_keeps_to_the_chosen_cluster():
    loose = set()
    for query in queries():
        for selector in selectors(query):
            wanted = [str(m.op) + m.value for m in selector.matchers.matchers if m.name == "cluster"]
            equal = str(promql_parser.MatchOp.Equal)
            if wanted != [equal + "CHOSEN"] and not (wanted == [equal] and selector.name.startswith("forewarn_")):
                loose.add(query.title)
    assert loose == {"Alerts in all clusters"}


def test_every_window_holds_two_scrapes_that_are_two_minutes_apart():
    windows = {
        (str(query), window)
        for query in queries()
        for window in re.findall(r"\[(\d+[smhd])\]", query.text(cluster="c", node="n1", job_id="1"))
    }
    assert len(windows) > 20
    assert [each for each in windows if parse_duration(each[1]) < 240] == []


def test_the_health_dashboard_shows_a_broken_pair():
    """No rule tells of it."""
    text = to_json(HEALTH, [])
    assert [gauge.name for gauge in (MODEL_FETCH_UP, PAIR_UP) if gauge.name not in text] == []


def test_queries_name_only_metrics_and_rules_that_exist():
    """A misspelt side of an `or` or `unless` would still leave its panel with data."""
    documented = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/metrics.md").read_text(), re.MULTILINE)
    metrics = {name + suffix for name in documented for suffix in ("", "_sum", "_count")}
    alerts = re.findall(r"^## (\w+)", (REPOSITORY / "rules/runbook.md").read_text(), re.MULTILINE)
    for query in queries():
        for selector in selectors(query):
            assert selector.name in metrics, query
            patterns = [m.value for m in selector.matchers.matchers if m.name in ("rule", "alertname")]
            for pattern in "|".join(patterns).split("|") if patterns else ():
                assert any(re.fullmatch(pattern, name) for name in alerts), query


def test_rows_that_take_hours_to_come_about(write):
    """On synthetic series: a kernel fault whose series has ended, and an account's forecast."""
    fault = 'event="oops", node="n1"'
    allocation = 'rule="AccountAllocationRunningOut", account="physics", tres="cpu"'
    series = {
        f'hpc_node_kernel_event_quiet_seconds{{{fault}, class="fault"}}': "0+60x59 stale",
        f"forewarn_forecast_time_left_seconds{{{allocation}}}": "7200x90",
    }
    expected = {
        "Kernel faults of the last 3 hours": (fault, 90 * 60),
        "Running out": ('kind="account", name="physics", resource="cpu minutes"', 7200),
    }
    texts = {query.title: query.text(cluster="") for query in queries() if query.title in expected}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": texts[title], "eval_time": "90m", "exp_samples": [{"labels": f"{{{labels}}}", "value": value}]}
            for title, (labels, value) in expected.items()
        ],
    }
    assert "SUCCESS" in promtool("test", "rules", write("suite.yml", {"tests": [test]}))


@pytest.mark.parametrize("page", DASHBOARDS)
def test_a_dashboard_opens_with_its_alerts_and_links_to_what_exists(page):
    dashboard = DASHBOARDS[page]
    assert dashboard["uid"] == f"forewarn-{page}"
    first = next(panel for panel in dashboard["panels"] if panel["type"] != "stat")
    assert (first["title"], first["gridPos"]["y"]) == ("Firing alerts", 4)
    assert set(re.findall(r'"uid": "(.*?)"', json.dumps(dashboard["panels"]))) == {"${datasource}"}
    targets = set()
    for url in re.findall(r'"url": "(.*?)"', json.dumps(dashboard)):
        targets.add(target := urlsplit(url).path.removeprefix("/d/forewarn-"))
        chosen = {key.removeprefix("var-") for key in parse_qs(urlsplit(url).query)}
        passed_on = set(re.findall(r"\$\{(\w+):queryparam\}", url))
        assert {"datasource", "cluster"} <= chosen | passed_on <= variables(target).keys(), url
    assert targets | {page} == DASHBOARDS.keys()


def test_the_manual_puts_the_dashboards_where_the_provider_looks():
    provisioning = REPOSITORY / "grafana/provisioning"
    (provider,) = yaml.safe_load((provisioning / "dashboards/forewarn.yml").read_text())["providers"]
    (source,) = yaml.safe_load((provisioning / "datasources/forewarn.yml").read_text())["datasources"]
    assert f"-t {provider['options']['path']} " in (REPOSITORY / "docs/dashboards.md").read_text()
    assert {variables(page)["datasource"]["query"] for page in DASHBOARDS} == {source["type"]}
