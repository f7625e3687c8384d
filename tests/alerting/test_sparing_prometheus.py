"""Guards, scans and narrowed queries ask less of the source, and change no alert."""

import random
from dataclasses import replace

import pytest

from forewarn_alerting.offline.checks import unknown_metrics
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.scans import MAX_PERIOD, Scans
from forewarn_alerting.series.embedded.source import EmbeddedSource, Need
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.narrowing import Narrower, narrowed
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError
from tests.support.alerting import Bench, rule_file

START = 1_700_000_000.0
N1 = [to_labels({"node": "n.1"})]


class Counting:
    """A source that notes its queries, and refuses long ones as VictoriaMetrics does."""

    def __init__(self, source):
        self.source, self.asked, self.is_down = source, [], False

    async def instant(self, expr, at):
        self.asked.append(expr)
        if self.is_down or len(expr) > 16384:
            raise QueryError("refused")
        return await self.source.instant(expr, at)


async def source_of(text, expr):
    async def fetch():
        return text.encode()

    source = EmbeddedSource()
    source.configure({"exporter": fetch}, [Need(expr)])
    await source.scrape(START)
    return source


@pytest.mark.parametrize(
    ("expr", "matchers"),
    [
        ('a{k="x"} > 1 # a', 1),
        ("2 * max by (node) (max_over_time(a[5m])) unless on (node) b {} > 2", 2),
        ("a > on () group_left () avg(a)", 1),
        ("avg(a) < on () group_right () a", 1),
        ("a > scalar(min(b)) and ignoring (k) b", 2),
        ("a unless on (k) b", 1),
        ('a and on (node) label_replace(b > 2, "node", "n.1", "", "")', 1),
        ("topk by (node) (1, a) or b", 2),
        ("sum without (k) (a)", 1),
        ("topk(1, a)", 0),
        ("sum by (k) (a)", 0),
        ("a or on (k) b", 0),
        ("a or vector(1)", 0),
        ("absent(a)", 0),
        ('label_replace(a, "node", "n.1", "k", "y") unless on (node) b > 2', 0),
        ("sum by (k) (a) * on (k) group_left (node) topk by (k) (1, a)", 0),
        ('{__name__="a"} and b', 0),
    ],
)
async def test_a_narrowed_query_gives_the_same_series_of_its_node(expr, matchers):
    text = 'a{node="n.1",k="x"} 5\na{node="nx1",k="x"} 2\na{node="n2",k="y"} 3\nb{node="n.1"} 1\nb{node="n2",k="y"} 4\n'
    source, query = await source_of(text, expr), narrowed(expr, N1)
    assert query.count("node=~") == matchers
    whole = await source.instant(expr, START)
    wanted = {labels: value for labels, value in whole.items() if not matchers or N1[0][0] in labels}
    assert wanted or expr == "absent(a)"
    assert dict(await source.instant(query, START)) == wanted


async def test_a_server_that_refuses_a_long_query_is_not_sent_another():
    source, narrower = Counting(await source_of('a{node="node-000001"} 1\n', "a")), Narrower()
    nodes = [to_labels({"node": f"node-{index:06}"}) for index in range(1500)]
    assert [len(await narrower.instant(source, "a", START, nodes)) for _ in range(2)] == [1, 1]
    assert source.asked[1:] == ["a", "a"]


async def test_a_rule_is_asked_only_when_its_guard_finds_something(write):
    expr = "# only if: a > 1\n#   or b > 1\na + b > 2"
    bench = Bench(write("r.yml", rule_file({"alert": "A", "expr": expr})))
    source = bench.engine.source = Counting(bench.source)
    assert await bench.states(["a 1\nb 1\n", "a 0\nb 2\n", "a 1\nb 2\n", "a 1\nb 1\n"]) == "..F."
    assert source.asked.count(expr) == 2


async def test_a_forecasts_guard_may_read_another_metric(write):
    rule = {"alert": "A", "expr": "# only if: b > 1\na", "forecast": {"reaches": 5, "within": "1h"}}
    assert await Bench(write("r.yml", rule_file(rule))).states(["a 6\nb 1\n", "a 6\nb 2\n"]) == ".F"


async def test_a_guard_may_name_maintenance(write):
    expr = "# only if: a > 2  # threshold\n#   and on (node) forewarn:node_in_maintenance\na > 2"
    bench, high = Bench(write("r.yml", rule_file({"alert": "A", "expr": expr}))), 'a{node="n1"} 3\n'
    assert await bench.states([high, high + 'hpc_slurm_node_flag{node="n1",flag="maintenance"} 1\n']) == ".F"


@pytest.mark.parametrize(
    ("guard", "cause"),
    [
        ("a is high", "`a is high` is not valid PromQL"),
        ("limitk(1, a)", "`limitk` is outside"),
        ('forewarn:node_in_maintenance{node="n1"}', "takes no labels"),
    ],
)
def test_a_guard_that_the_source_cannot_run_is_refused(write, guard, cause):
    with pytest.raises(InputError, match=cause):
        Bench(write("r.yml", rule_file({"alert": "A", "expr": f"# only if: {guard}\na > 2"})))


class Twins:
    """Two engines on GpuLost, which has `for: 5m`. Only one of them scans."""

    def __init__(self):
        (group,) = load_groups(Config(), [path for path in builtin_rule_files() if path.name == "gpus.yml"])
        groups = [replace(group, alerts=tuple(rule for rule in group.alerts if rule.name == "GpuLost"))]
        self.now, self._text, self._source, scans = START, "", EmbeddedSource(), Scans()
        needs = [need._replace(offset=MAX_PERIOD) for need in queries_of(groups)]
        self._source.configure({"exporter": self._fetch}, needs)
        scans.configure(groups)
        self.plain, self.scanning = (Engine(groups, Counting(self._source), scans=each) for each in (None, scans))
        self.expr = groups[0].alerts[0].condition.expressions[0]

    async def _fetch(self):
        return self._text.encode()

    async def tick(self, gpus):
        """`gpus` says for each node whether its GPU answers, with None if the node does not. Give what fires."""
        self._text = "".join(f'hpc_node_up{{node="n{n}"}} {int(up is not None)}\n' for n, up in enumerate(gpus))
        self._text += "".join(
            f'hpc_gpu_up{{node="n{n}",gpu="0"}} {up}\n' for n, up in enumerate(gpus) if up is not None
        )
        self.now += 30
        await self._source.scrape(self.now)
        firing = []
        for engine in (self.plain, self.scanning):
            await engine.evaluate(self.now)
            alerts = (alert for part in engine.alerts.values() for alert in part.values() if alert.state == "firing")
            firing.append({alert.breach.labels: (alert.active_at, alert.fired_at) for alert in alerts})
        return firing


async def test_a_rule_that_scans_fires_and_resolves_at_the_same_evaluations():
    twins, rng, gpus, episodes = Twins(), random.Random(0), [1] * 4, set()
    for _ in range(150):
        gpus = [1 - up if rng.random() < 0.07 else up for up in gpus]
        plain, scanning = await twins.tick(gpus)
        assert scanning == plain
        episodes |= plain.items()
    assert len(episodes) > 5
    assert (twins.plain.source.asked.count(twins.expr), twins.scanning.source.asked.count(twins.expr)) == (150, 31)


async def test_between_scans_an_alert_is_held_while_its_node_is_silent():
    twins = Twins()
    for gpus in [[0, 1]] * 12 + [[None, 1]] * 7 + [[0, 1]] * 6:
        plain, scanning = await twins.tick(gpus)
        assert scanning == plain
    assert scanning


async def test_a_rule_with_nothing_to_ask_still_fails_while_the_source_is_down():
    twins = Twins()
    for index in range(12):
        twins.scanning.source.is_down = is_down = index % 2 == 1
        await twins.tick([1])
        assert bool(twins.scanning.failures()) == is_down


def test_a_misspelt_metric_in_a_guard_is_reported(write):
    groups = load_groups(Config(), [write("r.yml", rule_file({"alert": "A", "expr": "# only if: lod > 1\nload > 2"}))])
    (problem,) = unknown_metrics(Config(), groups, {"load"}, {})
    assert (problem.cause, problem.fix) == ("A reads `lod`, which nothing provides", "did you mean `load`?")
