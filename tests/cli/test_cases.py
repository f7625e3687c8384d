"""Whole files that once gave a wrong answer, through the command line. All series are synthetic."""

import json

import pytest

from tests.support.alerting import rule_file
from tests.support.monitoring import promtool
from tests.support.processes import forewarn

NOON = 1772366400  # 2026-03-01T12:00:00Z
USED = dict(zip(range(10, 15), (1500000000.25, 1800000000.5, 2200000000.125, 2400000000.5, 1200000000.75), strict=True))
EXPORTS = {
    "epoch milliseconds": ['\ufeff"Time","used"', *(f"{NOON + 3600 * (hour - 12)}000,{v}" for hour, v in USED.items())],
    "for Excel": ["sep=;", "Time;used", *(f"2026-03-01T{hour}:00:00.000Z;{v}" for hour, v in USED.items())],
    "series as rows": [
        '"Series";"Time";"Value"',
        *(f'"used";"2026-03-01T{hour + 1}:00:00+01:00";{v:,}' for hour, v in USED.items()),
    ],
    "with a column of remarks": [
        "timestamp,node,used,remark",
        *(f"2026-03-01 {hour}:00,n1,{v},{'look here' * (hour == 13)}" for hour, v in USED.items()),
    ],
}


@pytest.mark.parametrize("shape", EXPORTS)
def test_an_export_gives_one_episode_from_noon_to_two(write, shape):
    rules = write("r.yml", rule_file({"alert": "High", "expr": "used > 2e9"}))
    done = forewarn("backtest", rules, "--series", write("s.csv", "\r\n".join(EXPORTS[shape])), "--output", "jsonl")
    assert done.returncode == 0, done.stderr
    episodes = [(row["starts_at"], row["ends_at"]) for row in map(json.loads, done.stdout.splitlines())]
    assert episodes == [(NOON, NOON + 7200)]


@pytest.mark.parametrize(
    "template",
    [
        '{{ range printf "topk(1, pool_used{site=%q})" $labels.site | query }}{{ .Labels.pool }}{{ end }}',
        '{{ range printf "pool_used{site=%q} > 50" $labels.site | query }}{{ .Labels.pool }}{{ end }}',
        "{{ if gt $value .9 }}big{{ end }}",
    ],
)
def test_a_template_that_passes_check_renders_as_in_promtool(write, template):
    rules = write("r.yml", rule_file({"alert": "Full", "expr": "pool_full > 0", "annotations": {"pool": template}}))
    series = {'pool_full{site="a"}': 1, 'pool_used{site="a",pool="small"}': 10, 'pool_used{site="a",pool="big"}': 99}
    expected = {"exp_labels": {"site": "a"}, "exp_annotations": {"pool": "big"}}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x5"} for name, value in series.items()],
        "alert_rule_test": [{"eval_time": "2m", "alertname": "Full", "exp_alerts": [expected]}],
    }
    tests = write("t.yml", {"rule_files": ["r.yml"], "tests": [test]})
    assert "SUCCESS" in promtool("test", "rules", tests)
    assert (forewarn("check", rules).returncode, forewarn("test", tests).returncode) == (0, 0)
