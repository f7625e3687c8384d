"""What only Prometheus 3 takes: any text as a name, and arithmetic in durations."""

import pytest

from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.server.predictions import render_predictions
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.settings import load_config
from forewarn_common.problems import BadValueError, InputError
from tests.support.alerting import rule_file
from tests.support.exposition import Scrape
from tests.support.monitoring import promtool


@pytest.fixture
def load(write):
    def load(rule, **source):
        write("r.yml", rule_file(rule))
        return load_groups(load_config(write("c.yml", {"alerter": {"rules": ["r.yml"], **source}})))

    return load


PROMETHEUS = {"prometheus": "http://prometheus.invalid"}


@pytest.mark.parametrize(
    "rule",
    [
        {"alert": "A", "expr": 'sum by ("host.name") ({"disk.used", "host.name"=~"a.*"})'},
        {"alert": "A", "expr": "rate(x[2*5m])"},
        {"alert": "A", "expr": "x", "labels": {"team.name": "a"}, "annotations": {"run-book": "b"}},
        {"record": "disk.used.ratio", "expr": "x"},
    ],
)
def test_they_load_with_prometheus_as_the_source_only(load, rule):
    (group,) = load(rule, **PROMETHEUS)
    assert len(group.rules) == 1
    with pytest.raises(InputError, match=r"subset|name"):
        load(rule)


@pytest.mark.parametrize("name", ["__name__", "a b", "{{x}}"])
def test_a_slip_is_still_no_label(load, name):
    with pytest.raises(InputError, match="cannot be a name"):
        load({"alert": "A", "expr": "x", "labels": {name: "a"}}, **PROMETHEUS)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("rate(x[2*5m])", "rate(x[10m])"),
        ("max_over_time(x[(1h + 30m) / 3:2^2])", "max_over_time(x[30m:4s])"),
        ('x{a="[1+1]"} offset (1h - (2 * 5m))', 'x{a="[1+1]"} offset 50m'),
        ("x offset -(1h / 2)", "x offset -30m"),
    ],
)
def test_a_duration_is_worked_out(written, meant):
    assert str(parse_expression(written)) == str(parse_expression(meant))


@pytest.mark.parametrize("duration", ["5m/0", "2*", "5m-1h", "y*2", "9^9^9", "(-8)^0.5", "1>2+1", "1+99999999999999y"])
def test_a_sum_that_gives_no_duration_is_refused(duration):
    with pytest.raises(BadValueError, match=r"PromQL|range"):
        parse_expression(f"rate(x[{duration}])")


async def test_a_forecast_over_any_label_is_served_in_a_form_that_every_scraper_reads(load):
    groups = load({"alert": "A", "expr": "x", "forecast": {"reaches": 1, "within": "1h"}}, **PROMETHEUS)
    labels = to_labels({"host.name": "a", "host_name": "b", '9 "é"\n': "c", "job": "d", "exported_job": "e"})
    source = EmbeddedSource()
    source.storage.append("x", "test", 0, {labels: 1.0})
    await groups[0].alerts[0].condition.find(source, 0)
    text = render_predictions(groups).decode()
    promtool("check", "metrics", stdin=text)
    served = {"host_name": "a", "host_name_2": "b", "_": "c", "exported_job": "e", "exported_job_2": "d"}
    assert Scrape(text).value("forewarn_forecast_probability", **served) == 1
