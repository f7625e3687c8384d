"""A rule that selects the alerter's own alerts gets the same answer from every source."""

import pytest
from yarl import URL

from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.state import Alert, Breach
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.prometheus import PrometheusSource
from tests.support.alerting import Bench, rule_file
from tests.support.monitoring import prometheus, victoria_metrics

NOW = 1_700_000_000
REASONS = ['a "b" \\ $1 ${x} $$', '"),"x","y","","") or vector(9) #', "caf\ufffd é\n\t\x01 😀", ""]


@pytest.fixture(scope="module", params=[None, prometheus, victoria_metrics], ids=["embedded", "prometheus", "victoria"])
def server(request, tmp_path_factory):
    if request.param is None:
        yield None
    else:
        with request.param(tmp_path_factory.mktemp("server")) as url:
            yield URL(url)


@pytest.fixture
def read(server, http, write):
    async def read(expr, reasons):
        """Give what `expr` finds at the first evaluation after a long stop, by node."""
        rules = rule_file({"alert": "Reader", "expr": expr}, {"alert": "Down", "expr": "vector(1) > 2"})
        groups, embedded = Bench(write("r.yml", rules)).engine.groups, EmbeddedSource()
        reader, down = groups[0].alerts
        alerts = {}
        for index, reason in enumerate(reasons):
            labels = to_labels({"alertname": "Down", "node": f"n{index}", "reason": reason})
            since = NOW - 86400 + index
            alerts[labels] = Alert(Breach(labels, 1, {}), since + 0.5, since, fired_at=since if index else None)
        source, record = (PrometheusSource(server, http), None) if server else (embedded, embedded.storage.append)
        engine = Engine(groups, source, record, {down.key: alerts})
        await engine.evaluate(NOW)
        assert engine.failures() == []
        found = [(dict(labels), alert.breach.value) for labels, alert in engine.alerts.get(reader.key, {}).items()]
        return {labels.get("node"): (labels.get("reason", ""), value) for labels, value in found}

    return read


async def test_each_alert_is_there_with_its_labels_and_its_start(read):
    found = await read('time() - ALERTS_FOR_STATE{alertname="Down"}', REASONS)
    assert found == {f"n{index}": (reason, 86400 - index) for index, reason in enumerate(REASONS)}


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ('count(ALERTS_FOR_STATE{alertname="Down"})', {None: ("", 200)}),
        ('count(ALERTS { node=~"n1.|}", alertname="Down" })  # ALERTS{', {None: ("", 10)}),
        ('ALERTS{alertname="Down", alertstate="pending"}', {"n0": ("x", 1)}),
        ('vector(5) unless on () ALERTS_FOR_STATE{alertname="Reader"}', {None: ("", 5)}),
        ('ALERTS_FOR_STATE{alertname="Reader"} - 1', {}),
        ('ALERTS_FOR_STATE{alertname="Down"} offset 1h', {}),
    ],
)
async def test_a_selector_is_matched(read, expr, expected):
    assert await read(expr, ["x"] * 200) == expected


async def test_a_rule_sees_its_own_alert_after_a_pause(write):
    rule = {"alert": "Latch", "expr": 'max(spark) or max(ALERTS_FOR_STATE{alertname="Latch"})'}
    bench = Bench(write("r.yml", rule_file(rule)))
    assert await bench.states(["", "spark 1", ""]) == ".FF"
    bench.now += 86400
    assert await bench.states([""] * 3) == "FFF"
