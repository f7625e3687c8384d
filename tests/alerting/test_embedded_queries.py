"""What the embedded source keeps for a query, and where it stops one. All series are synthetic."""

import tracemalloc

import pytest

from forewarn_alerting.rules.condition import Threshold
from forewarn_alerting.series.embedded import selecting
from forewarn_alerting.series.embedded.source import EmbeddedSource, Need, retentions_for
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.source import QueryError
from forewarn_common.problems import BadValueError
from tests.alerting.test_sources import START, STEP, embedded_with
from tests.support.alerting import Bench, rule_file


@pytest.mark.parametrize(
    ("expr", "seconds"),
    [
        ("m offset -1m", 240),
        ("max_over_time(m[1h:])", 3900),
        ("max_over_time(rate(m[10m] offset 1m)[1h:5m] offset 1d)", 86400 + 3600 + 660),
        ("max_over_time(max_over_time(m[1h:5m])[2h:5m]) + m", 11100),
        ("max_over_time((m @ end())[1h:])", 300),
    ],
)
def test_it_keeps_as_much_as_a_query_reads(expr, seconds):
    assert retentions_for([Need(expr)])["m"].whole == seconds


@pytest.mark.parametrize(
    "expr",
    [
        "sum_over_time(rate(m[3m] offset 1m)[10m:1m] offset 2m)",
        'sum_over_time({__name__=~"m|other"}[10m:])',
        f"sum_over_time(m[2m] @ {START + 300} offset 1m)",
        f"sum_over_time(m[5m:1m] @ {START + 600})",
        "m offset -1h",
    ],
)
async def test_what_it_drops_changes_no_answer(expr):
    texts = [f"m {index**2}" for index in range(100)]
    thrifty, whole = [await embedded_with(texts, Need(expr, offset)) for offset in (0, 86400)]
    now = START + 99 * STEP
    assert await thrifty.instant(expr, now) == await whole.instant(expr, now)
    assert len(list(thrifty.storage.frames())) < 50


async def test_a_selector_with_no_name_has_the_metrics_scraped_as_they_appear():
    expr = '{__name__=~"a_.*"}'
    source = await embedded_with(["a_1 1\nb 9", "a_1 2\na_2 3\nb 9", "a_2 4\nb 9"], Need(expr))
    found = await source.range(expr, START, START + 2 * STEP, STEP)
    assert [list(vector.values()) for vector in found.values()] == [[1], [2, 3], [4]]
    assert set(source.storage.metrics()) == {"a_1", "a_2"}


async def test_it_keeps_the_recorded_series_that_such_a_selector_takes(write):
    alert = {"alert": "A", "expr": 'count_over_time({__name__=~"site:.*"}[1h]) >= 3'}
    bench = Bench(write("r.yml", rule_file({"record": "site:m", "expr": "m"}, alert)))
    assert await bench.states(["m 1"] * 4) == "..FF"


def source_of(**values):
    source = EmbeddedSource()
    source.storage.append("m", "test", 0, {to_labels({"__name__": "m", "k": k}): v for k, v in values.items()})
    return source


@pytest.mark.parametrize("expr", ["m > on () vector(1)", "m > on () vector(9)", "m > on () group_left (k) vector(1)"])
async def test_an_ambiguous_comparison_is_an_error_whatever_the_values(expr):
    with pytest.raises(QueryError, match="several series"):
        await source_of(a=1, b=2).instant(expr, 0)


async def test_series_that_only_their_names_told_apart_are_named_in_the_error():
    source = source_of(a=1, b=2)
    source.storage.append("other", "test", 0, {to_labels({"__name__": "other", "k": "b"}): 3})
    with pytest.raises(QueryError, match=r'same labels, \{k="b"\}: .* drop a metric'):
        await source.instant('abs({k=~".+"})', 0)


async def test_a_tie_does_not_depend_on_the_order_of_a_scrape():
    for source in (source_of(a=1, b=1), source_of(b=1, a=1)):
        assert [dict(labels)["k"] for labels in await source.instant("topk(1, m)", 0)] == ["a"]


@pytest.mark.parametrize("start", [0, START])
async def test_a_range_in_milliseconds_leaves_out_its_left_edge(start):
    source, times = EmbeddedSource(), [round(start + index * 2.003, 3) for index in range(200)]
    for time in times:
        source.storage.append("m", "test", time, {(): 1.0})
        assert await source.instant("count_over_time(m[2003ms])", time) == {(): 1}
    assert [await source.instant("timestamp(m offset 2003ms)", t) for t in times[1:]] == [{(): t} for t in times[:-1]]


async def test_a_query_that_would_hold_up_the_others_fails(monkeypatch):
    source = source_of(a=1, b=2)
    source.subquery_step = 1
    with pytest.raises(QueryError, match="more than 100,000 steps"):
        await source.instant("max_over_time(m[30d:])", 0)
    with pytest.raises(QueryError, match="more than 100,000 characters"):
        await source.instant("label_replace(" * 30 + "m" + ', "k", "$1$1$1", "k", "(.*)")' * 30, 0)
    monkeypatch.setattr(selecting, "MAX_SUBQUERY_SAMPLES", 100)
    with pytest.raises(QueryError, match="more than 100 samples"):
        await source.instant("max_over_time(sum(m)[1m:])", 60)


async def test_a_subquery_takes_little_more_memory_than_its_numbers():
    source = source_of(**{f"n{index}": index for index in range(200)})
    tracemalloc.start()
    try:
        assert len(await source.instant("max_over_time(m[250s:1s])", 250)) == 200
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 * 200 * 250


@pytest.mark.parametrize(
    ("expr", "fix"),
    [
        ("max_over_time(rate(m[5m])[1h])", "write a subquery"),
        ('{node=~".*"}', "`.+`"),
        ("max_over_time(m[1h:0s])", "longer duration"),
        ("topk(m)", "topk(3, name)"),
    ],
)
def test_a_common_mistake_is_told_its_own_fix(expr, fix):
    with pytest.raises(BadValueError) as caught:
        parse_expression(expr)
    assert fix in caught.value.fix


async def test_a_plot_shows_the_values_of_a_subquery():
    condition = Threshold(r'max_over_time(sum(m{k=~"\\w"})[5m:]) > 9')
    assert await condition.values(source_of(a=1, b=2), 60) == {(): 3}
