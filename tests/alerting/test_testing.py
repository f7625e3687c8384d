"""`forewarn test`. All series here are synthetic."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from forewarn_alerting.offline.rule_tests.runner import run_suite
from forewarn_alerting.offline.rule_tests.suite import load_suites
from forewarn_alerting.training.export import export_model
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError
from tests.support.alerting import rule_file
from tests.support.processes import REPOSITORY, forewarn
from tests.support.versions import current, old

M = 'm{node="n1"}'
N1 = {"node": "n1"}
HIGH = {"alert": "A", "expr": "m > 5"}
DOUBLE = {"record": "d", "expr": "m * 2"}
READER = {"alert": "A", "expr": "d > 10"}


def fires(time, labels=N1, name="A", **annotations):
    return {
        "eval_time": time,
        "alertname": name,
        "exp_alerts": [{"exp_labels": labels, "exp_annotations": annotations}],
    }


def quiet(time, name="A"):
    return {"eval_time": time, "alertname": name}


def gives(time, expr, samples):
    return {"eval_time": time, "expr": expr, "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()]}


def scenario(series, *cases, **keys):
    series = {M: series} if isinstance(series, str) else series
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [case for case in cases if "alertname" in case],
        "promql_expr_test": [case for case in cases if "expr" in case],
        **keys,
    }


@pytest.fixture
def suite(write):
    def suite(rules, *tests, **keys):
        write("r.yml", rules if isinstance(rules, dict) else rule_file(*rules))
        return write("t.yml", {"rule_files": ["r.yml"], **keys, "tests": list(tests)})

    return suite


async def outcome(path):
    return await run_suite(load_suites([path], Config())[0])


def promtool_passes(path, version=old):
    return subprocess.run([*version("promtool"), "test", "rules", path], capture_output=True).returncode == 0


TWO_GROUPS = {"groups": [{"name": "alerts", "rules": [READER]}, {"name": "records", "rules": [DOUBLE]}]}
ANNOTATED = [HIGH | {"annotations": {"a": "{{ $value }}", "b": "{{ $labels.none }}"}}]
EXTERNAL = [HIGH | {"annotations": {"a": "{{ $externalLabels.site }} {{ $externalURL }}"}}]
CLASH = {"alert": "B", "expr": "other", "labels": {"node": "x"}}
PENDING, FIRING = (f'ALERTS{{alertname="A",alertstate="{state}",node="n1"}}' for state in ("pending", "firing"))
WATCHER = {"alert": "B", "expr": 'count(ALERTS{alertname="A"})'}

# By name: whether it passes, the rules, the test, and the file's other keys.
VERDICTS = {
    "for": (True, [HIGH | {"for": "2m"}], scenario("0 9 9 9 0", quiet("2m"), fires("3m"), quiet("4m"))),
    "pending is not firing": (False, [HIGH | {"for": "2m"}], scenario("9 9", fires("1m"))),
    "firing is not quiet": (False, [HIGH], scenario("9", quiet("0m"))),
    "keep_firing_for": (True, [HIGH | {"keep_firing_for": "2m"}], scenario("9 0x5", fires("2m"), quiet("3m"))),
    "between evaluations": (True, [HIGH], scenario("0 9 9 0", quiet("59s"), fires("1m59s"), interval="30s")),
    "evaluation_interval": (True, [HIGH], scenario("0 9x9", quiet("4m"), fires("5m")), {"evaluation_interval": "5m"}),
    "a group's interval": (True, rule_file(HIGH, interval="10m"), scenario("0 9", fires("1m"))),
    "a group's limit": (False, rule_file(HIGH, limit=1), scenario({M: "9", "m": "9"}, quiet("0m", "B"))),
    "lookback": (True, [HIGH], scenario("9 _x9", fires("4m"), quiet("6m"))),
    "stale": (True, [HIGH], scenario({M: "9 stale _ 9", "m": "0x3"}, quiet("1m"), quiet("2m"), fires("3m"))),
    "annotations": (True, ANNOTATED, scenario("9 8", fires("1m", a="8", b=""))),
    "annotations left out": (False, ANNOTATED, scenario("9", fires("0m"))),
    "an empty annotation left out": (False, ANNOTATED, scenario("9", fires("0m", a="9"))),
    "a label left out": (False, [HIGH], scenario("9", fires("0m", {}))),
    "an empty label expected": (False, [HIGH], scenario("9", fires("0m", N1 | {"a": ""}))),
    "two rules of one name": (False, [HIGH, HIGH | {"expr": "m > 6"}], scenario("9", fires("0m"))),
    "an unknown alert is quiet": (True, [HIGH], scenario("9", quiet("0m", "Nothing"))),
    "external": (
        True,
        EXTERNAL,
        scenario("9", fires("0m", a="x http://p/q"), external_labels={"site": "x"}, external_url="http://p/q"),
    ),
    "another rule fails": (False, [HIGH, CLASH], scenario({'other{node="a"}': "_ _ 1", "other": "1"}, quiet("3m"))),
    "a rule with no input fails": (
        False,
        [HIGH, CLASH | {"expr": 'absent(a{node="1"}) or absent(a{node="2"})'}],
        scenario("0", quiet("3m")),
    ),
    "absent": (True, [{"alert": "A", "expr": "absent(x)", "for": "2m"}], scenario("0", fires("2m", {}))),
    "recorded": (
        True,
        [DOUBLE, READER],
        scenario("0 9 stale", fires("1m"), gives("1m", "d", {'d{node="n1"}': 18}), gives("2m", "d", {})),
    ),
    "recorded first": (True, TWO_GROUPS, scenario("0 9", fires("1m")), {"group_eval_order": ["records", "alerts"]}),
    "recorded last": (
        True,
        TWO_GROUPS,
        scenario("0 9", quiet("1m"), fires("2m")),
        {"group_eval_order": ["alerts", "records"]},
    ),
    "ALERTS": (
        True,
        [HIGH | {"for": "1m"}],
        scenario(
            "0 9 9 0",
            *(gives(f"{n}m", "ALERTS", series) for n, series in enumerate([{}, {PENDING: 1}, {FIRING: 1}, {}])),
            gives("2m", "sum(ALERTS_FOR_STATE)", {"{}": 60}),
        ),
    ),
    "ALERTS of an earlier rule": (True, [HIGH, WATCHER], scenario("0 9", fires("1m", {}, "B"))),
    "ALERTS of a later rule": (True, [WATCHER, HIGH], scenario("0 9", quiet("1m", "B"), fires("2m", {}, "B"))),
    "a scalar": (True, [], scenario("0", gives("90s", "time()", {"": 90}))),
    "samples after the last evaluation": (True, [], scenario("0+1x9", gives("90s", "m", {M: 2}), interval="30s")),
    "a wrong value": (False, [], scenario("0.1", gives("0m", "m + 0.2", {'{node="n1"}': 0.3}))),
    "a name left out": (False, [], scenario("1", gives("0m", "m", {'{node="n1"}': 1}))),
    "NaN": (False, [], scenario("NaN", gives("0m", "m", {M: float("nan")}))),
    "a query fails": (False, [], scenario({M: "1", "m": "1"}, gives("0m", "m * on () m", {}))),
    "a series twice": (True, [], scenario({M: "1 1", 'm{ node = "n1", }': "2"}, gives("1m", "m", {M: 2}))),
    "a subquery's default step": (
        True,
        [],
        scenario("1x9", gives("5m", "count_over_time(m[2m:])", {'{node="n1"}': 6})),
        {"evaluation_interval": "20s"},
    ),
    "a rule sees no later sample": (
        True,
        [HIGH | {"expr": "m offset -1m > 5 or m @ 60 > 5"}],
        scenario("0 9", quiet("0m"), fires("1m"), gives("0m", "m offset -1m", {M: 9})),
    ),
    "a rule with no metric's name": (True, [HIGH | {"expr": '{node="n1"} > 5'}], scenario("0 9", fires("1m"))),
    "ALERTS by a pattern": (
        True,
        [HIGH | {"expr": "vector(1)"}],
        scenario("0", gives("1m", 'count({__name__=~"ALERT."})', {"{}": 1}), gives("9m", "count(ALERTS)", {"{}": 1})),
    ),
    "an error that cannot change the result": (
        False,
        [HIGH | {"expr": "(m * on () m) and nothing"}],
        scenario({M: "1", "m": "1"}, quiet("0m")),
    ),
    "a series that is both given and recorded": (
        True,
        [DOUBLE],
        scenario(
            {M: "_ 2 3", 'd{node="n1"}': "7"},
            gives("0m", "d", {'d{node="n1"}': 7}),
            gives("2m", "d", {'d{node="n1"}': 6}),
            gives("2m", "sum_over_time(d[5m])", {'{node="n1"}': 17}),
        ),
    ),
    "rules as a mixin has them": (
        True,
        [
            {"record": "pod:node:", "expr": 'topk by (pod) (1, label_replace(info, "pod", "$1", "id", "p-(.*)"))'},
            {"record": "p90", "expr": "histogram_quantile(0.9, rate(wait_bucket[5m]))", "labels": {"q": 0.9}},
            {
                "alert": "A",
                "expr": "p90 * on (pod) group_left (node) pod:node: > 1",
                "for": "2m",
                "annotations": {
                    "a": "{{ $value | humanizeDuration }} {{ with $labels.node -}} on {{ . }} {{- end }}",
                    "b": '{{ range query "sort_desc(wait_bucket)" }}{{ .Labels.le }} {{ end }}',
                },
            },
        ],
        scenario(
            {
                'info{id="p-a",node="n0"}': "1 stale",
                'info{id="p-a",node="n1"}': "stale 1+0x9",
                'wait_bucket{pod="a",le="1"}': "0x9",
                'wait_bucket{pod="a",le="101"}': "0+18x9",
                'wait_bucket{pod="a",le="+Inf"}': "1+18x9",
            },
            quiet("2m"),
            fires("5m", N1 | {"pod": "a", "q": 0.9}, a="1m 31s on n1", b="+Inf 101 1 "),
        ),
    ),
    "quoting": (
        True,
        [HIGH],
        scenario(
            {"""{__name__="m",a='"',b=`\\`,c="\\\\\\n\\u00e9,}",d=""}""": "9"},
            fires("0m", {"a": '"', "b": "\\", "c": "\\\né,}"}),
        ),
    ),
}


@pytest.mark.parametrize("name", VERDICTS)
async def test_the_verdict_is_promtools(suite, name):
    passes, rules, test, *keys = VERDICTS[name]
    path = suite(rules, test, **(keys[0] if keys else {}))
    assert (not (await outcome(path)).failures, promtool_passes(path, current)) == (passes, passes)


async def test_values_expand_as_in_promtool(suite):
    inf, tests = float("inf"), []
    for text, values in {
        "1+2x2 10-1.5x1 -2-2x1": [1, 3, 5, 10, 8.5, -2, -4],
        "7x2 0x1 +3x0 .5 5. 010": [7, 7, 7, 0, 0, 3, 0.5, 5, 8],
        "_ _x2 1 stale _x0 2": [None, None, None, 1, None, 2],
        "1e3+1e-1x1 2E+2 Inf -Inf +inf": [1000, 1000.1, 200, inf, -inf, inf],
        "0+0.1x6": [0, 0.1, 0.2, 0.30000000000000004, 0.4, 0.5, 0.6],
    }.items():
        cases = (gives(f"{n}m", "m", {} if value is None else {M: value}) for n, value in enumerate(values))
        tests.append(scenario(text, *cases))
    path = suite([], *tests, scenario("NaN", gives("0m", "m != bool m", {'{node="n1"}': 1})))
    assert (await outcome(path)).failures == []
    assert promtool_passes(path)


async def test_an_alert_above_a_recording_sees_its_previous_value(suite):
    path = suite([READER, DOUBLE], scenario("0 9", quiet("1m"), fires("2m")))
    (loaded,) = load_suites([path], Config())
    groups = [replace(group, recordings=(replace(group.recordings[0], position=1),)) for group in loaded.groups]
    assert (await run_suite(replace(loaded, groups=groups))).failures == []
    assert promtool_passes(path)


async def test_what_prometheus_3_added(suite):
    tests = [
        scenario("9", fires("4m"), quiet("5m")),
        scenario("0.1", gives("0m", "m + 0.2", {'{node="n1"}': 0.3})),
        scenario("0 9", gives("2m", "m", {M: 9}), quiet("0m"), interval=None),
        *(
            scenario("0 9", fires("1m"), gives("1m", "time()", {"": 1609459260}), start_timestamp=start)
            for start in (1609459200, "2021-01-01T01:00:00+01:00")
        ),
    ]
    assert (await outcome(suite([HIGH], *tests, fuzzy_compare=True))).failures == []
    # `start_timestamp` is newer than the lab's promtool.
    assert promtool_passes(suite([HIGH], *tests[:3], fuzzy_compare=True), current)


@pytest.mark.parametrize("name", ["node-exporter.yml", "dcgm-exporter.yml"])
async def test_the_mappings_pass_their_own_tests(name):
    assert (await outcome(REPOSITORY / "rules/mappings/tests" / name)).failures == []


async def test_a_forecast_starts_each_test_with_no_past(suite):
    rule = {"alert": "A", "expr": "m", "forecast": {"reaches": 100, "within": "1h"}}
    rising = scenario("0+2x30", quiet("2m"), fires("30m"))
    # Its time goes on from the first test's, so a kept past would show the same rise.
    later = scenario("62", quiet("0m"), fires("0m"), start_timestamp=31 * 60)
    found = (await outcome(suite([rule], rising, later, rising))).failures
    assert [(index, failure.place) for index, failure in found] == [(1, ("alert_rule_test", 1))]


async def test_a_model_rule_takes_given_scores_or_runs_its_model(suite, tmp_path):
    rows = np.array([[0.0], [1.0]], dtype=np.float32)
    export_model(LinearRegression().fit(rows, [0, 1]), ["x"], rows, tmp_path / "m.onnx")
    rule = {"alert": "A", "model": {"path": "m.onnx", "inputs": {"x": "m"}, "above": 0.5}}
    rule["annotations"] = {"a": '{{ printf "%.1f" $score }} {{ $reasons }}'}
    given = {M: "1 1", 'forewarn_model_score{rule="A",job_id="7"}': "0.5 0.9"}
    tests = (
        scenario(given, quiet("0m"), fires("1m", {"job_id": "7"}, a="0.9 ")),
        scenario("1", fires("0m", a="1.0 x is 1")),
    )
    assert (await outcome(suite([rule], *tests))).failures == []


async def test_a_failure_says_that_an_alert_is_held(suite):
    test = scenario({M: "9 stale", 'hpc_node_up{node="n1"}': "1 0"}, quiet("2m"))
    assert 'note: {node="n1"} is held' in str(await outcome(suite([HIGH], test)))


@pytest.mark.parametrize(
    ("test", "keys", "message"),
    [
        (scenario("1,2"), {}, "t.yml:7: values: `1,2` is not a value"),
        (scenario("1+1"), {}, "`1+1` is not a value"),
        (scenario("{{schema:1 sum:3}}x2"), {}, "native histograms are not supported"),
        (scenario("1", {"expr": "m", "exp_samples": [{"histogram": "{{}}"}]}), {}, "native histograms"),
        (scenario({"m{a=~'b'}": "1"}), {}, "t.yml:6: series: `m{a=~'b'}` is not a series"),
        (scenario({'m{a="\\d"}': "1"}), {}, "unknown escape"),
        (scenario("1x999999999999"), {}, "1,000,000,000,000 samples, and the limit is 1,000,000"),
        (scenario("1", quiet("1y")), {}, "525,601 evaluations, and the limit is 100,000"),
        (scenario("1", gives("0m", "limitk(1, m)", {})), {}, "test this with `promtool test rules`"),
        (scenario("1", start_timestamp="noon"), {}, "`noon` is not a time"),
        (scenario("1", {"alertname": "A", "exp_alert": []}), {}, "did you mean `exp_alerts`?"),
        (scenario("1"), {"rule_files": ["site/*.yml"]}, "t.yml:2: no rule file matches `site/*.yml`"),
        (scenario("1"), {"group_eval_order": ["a", "a"]}, "`a` is listed twice"),
        (scenario("1"), {"groups": []}, "this is a rule file"),
    ],
)
def test_bad_input_is_explained(suite, test, keys, message):
    with pytest.raises(InputError) as error:
        load_suites([suite([HIGH], test, **keys)], Config())
    assert message in str(error.value)


@pytest.mark.parametrize("text", ["", "# To do\n", "tests: []\n", "tests: [{name: a}]\n"])
def test_a_file_with_no_case_does_not_pass(write, text):
    with pytest.raises(InputError, match="the file holds no tests"):
        load_suites([write("t.yml", text)], Config())


def test_a_file_has_limits_too(suite):
    with pytest.raises(InputError, match="the file has 11,000,000 samples"):
        load_suites([suite([], *[scenario("1x999999")] * 11)], Config())


FAILING = """\
rule_files: [../*.yml, builtin]
tests:
  - name: a hot node
    input_series:
      - {series: 'm{node="n1"}', values: 9x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: Hot, exp_alerts: [{exp_labels: {node: n1}}]}
      - {eval_time: 2m30s, alertname: Hot, exp_alerts: [{exp_labels: {node: n1}, exp_annotations: {site: x}}]}
      - {eval_time: 1m, alertname: NodeDwn}
    promql_expr_test:
      - {expr: m, eval_time: 1m}
"""
REPORT = """\
tests/t.yml:7: alert Hot at 1m (test "a hot node")
  expected:
    {node="n1"}
  got: no alerts
  note: {node="n1"} is only pending, since 0s
tests/t.yml:8: alert Hot at 2m30s (test "a hot node")
  expected:
    {node="n1"}
      site: "x"
  got:
    {node="n1"}
      site: "lab"
  differs in: annotation `site`
tests/t.yml:11: `m` at 1m (test "a hot node")
  expected: no samples
  got:
    m{node="n1"} 9
tests/t.yml: FAILED, 1 of 1 test
tests/ok.yml: passed, 1 test with 1 case
"""


def test_the_command_reports_each_file_and_exits_0_1_or_2(write, tmp_path):
    write(
        "r.yml",
        rule_file(HIGH | {"alert": "Hot", "for": "2m", "annotations": {"site": "{{ $externalLabels.cluster }}"}}),
    )
    write("c.yaml", {"cluster": "lab", "alerter": {"prometheus": "http://127.0.0.1:9090"}})
    write("tests/t.yml", FAILING)
    write("tests/ok.yml", {"tests": [scenario("1", gives("0m", "m", {M: 1}))]})
    done = forewarn("test", "--config", "c.yaml", "tests/t.yml", "tests/ok.yml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, REPORT)
    assert done.stderr == "tests/t.yml:9: warning: no alert is called `NodeDwn`\n  fix: did you mean `NodeDown`?\n"
    assert forewarn("test", "tests/ok.yml", cwd=tmp_path).returncode == 0
    missing = forewarn("test", "tests/ok.yml", "no.yml", cwd=tmp_path)
    assert (missing.returncode, missing.stdout) == (2, "")


async def test_the_documented_example_passes(write):
    rules, example = re.findall(r"```yaml\n([^`]*)```", (REPOSITORY / "docs/testing.md").read_text())
    write("site.yml", rules)
    assert str(await outcome(write("t.yml", example))).endswith("passed, 1 test with 2 cases")
