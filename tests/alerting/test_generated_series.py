"""The embedded source against a real Prometheus 3, on seeded series with resets, gaps and staleness markers."""

import math
import random
import struct
from functools import cache

import pytest
from yarl import URL

from forewarn_alerting.series.embedded import aggregations, functions, ranges
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from tests.alerting.test_sources import EXPRESSIONS
from tests.support.monitoring import prometheus, remote_write
from tests.support.versions import current

START, SCRAPES = 1_700_000_000, 120
STALE = struct.pack("<Q", 0x7FF0000000000002)
BOUNDS = ("-1", "0.5", "1", "1.0", "4", "+Inf", "none")

# Whatever is added to one of these tables is compared too.
PARAMETERS = {
    "predict_linear": "%s, 600",
    "quantile_over_time": "0.9, %s",
    "quantile": "0.3, %s",
    "clamp": "%s, -1, 0.5",
    "clamp_min": "%s, 0",
    "clamp_max": "%s, 0",
}


def calls(names, *operands):
    return [f"{name}({PARAMETERS.get(name, '%s') % operand})" for name in names for operand in operands]


# Their last digit depends on the library, or on the order in which a sum is taken.
NEARLY = [
    *EXPRESSIONS,
    *calls(sorted(functions.ELEMENTWISE.keys() - functions.DATES.keys()), "load / 3 - 1.5"),
    *calls(aggregations.AGGREGATIONS, "load", "heat"),
    *(f"load {symbol} (size - 10)" for symbol in functions.ARITHMETIC),
    "stddev_over_time(load[5m])",
    "stdvar_over_time(load[5m])",
    "quantile by (node) (scalar(min(size)) / 8 - 0.5, heat)",
    "max_over_time(sum by (rack) (deriv(load[2m:20s] offset 30s))[4m:45s] offset 1m)",
    "histogram_quantile(0.9, sum by (le) (rate(wait_bucket[5m])))",
]
EXACTLY = [
    *calls(
        [name for name in ranges.OVER_RANGE if not name.startswith("std")],
        "load[3m]",
        "work_total[30003ms]",
        "work_total[4m:50s] offset 70s",
    ),
    *calls(functions.DATES, "", "(heat - 50) * 1e8"),
    *r"""
{__name__=~"load|size", node!="n1"}
{node="n2"}
{"load", rack="a"} offset -90s
count by (__name__) (last_over_time({__name__!~"load|w.*", node=~"n.+"}[1m]))
load @ 1700000900
load @ 1700000900.5 offset 2m
rate(work_total[5m] @ 1700001800)
predict_linear(heat[5m] @ 1700001800, 60)
load @ end()
sum_over_time((heat - heat @ start())[3m:1m])
count_over_time(load[5m:])
count_over_time(load[2003ms:1001ms])
min_over_time(heat[10m:2m] @ 1700001800 offset 1m)
sum_over_time(vector(time())[5m:1m])
max_over_time(timestamp(load)[3m:1m])
timestamp(load)
timestamp((load offset 1m))
timestamp(load @ 1700000900)
timestamp(-load)
absent_over_time(load{node="n1", rack=~"a"}[40s])
absent_over_time({node="n9", node="n8", rack="a"}[1m])
absent_over_time(load{node="n1"}[1m:20s])
absent({__name__="nothing", a=~"b", a="b"})
absent(sum(nothing{a="b"}))
scalar(load{node="n1"}) + scalar(size > 10) * pi()
round(heat, 0.25)
round(load, 0)
clamp(heat, scalar(min(size)) * 5, 40)
log10(10 ^ (size / 10 + 2))
topk(2, heat)
bottomk by (node) (1.9, heat)
topk without (sensor) (scalar(min(size) or vector(0)) / 10, heat)
count(topk(2, load) > -1) + count(bottomk(4, load) > -1)
count_values("value", size / 4)
count_values by (rack) ("node", round(load) * 1e21)
count_values without (node) ("value", size * -1e-7)
quantile(NaN, load) or quantile by (rack) (2, load)
quantile_over_time(-1, load[1m])
histogram_quantile(0, wait_bucket)
histogram_quantile(0.1, wait_bucket)
histogram_quantile(0.75, rate(wait_bucket[2m]))
histogram_quantile(1, wait_bucket)
histogram_quantile(1.5, wait_bucket)
histogram_quantile(0.5, wait_bucket * 0)
label_replace(load, "id", "$1-${1}x-$1x-$$-$2-$0-$01-${-$", "node", "n(.)(x)?")
label_replace(load, "id", "$number$rest", "node", "n(?P<number>[12])|(?P<rest>.*3)")
label_replace(load, "id", "part", "node", "n")
label_replace(load, "rack", "", "missing", "")
label_replace(-load, "__name__", "m_$1", "rack", `(\w)`)
label_replace(label_replace(load, "a", "x\ny", "", ""), "b", "$1", "a", "(x.*)")
label_join(heat, "id", "/", "node", "missing", "sensor", "__name__")
label_join(load, "rack", "-")
heat > bool on (node) group_left (rack, missing) load * 10
size == on (node, __name__) size
""".strip().splitlines(),
]


def generate():
    """Give, by the time of each scrape, its values by metric and labels."""
    rng, scrapes, now, away = random.Random(1), {}, START * 1000, set()
    work = {f"n{number}": 0.0 for number in range(1, 6)}
    waits = dict.fromkeys(BOUNDS, 0)
    for _ in range(SCRAPES):
        # Scrapes come unevenly, and now and then not at all for longer than the lookback.
        now += rng.choices([30_000, 29_417, 30_003, 60_000, 150_000, 400_000], [30, 5, 15, 3, 1, 1])[0]
        scrape = {}
        for node in work:
            work[node] = rng.uniform(0, 9) if rng.random() < 0.05 else work[node] + rng.uniform(0, 30)
            place = (("node", node), ("rack", "ab"[node > "n3"]))
            odd = float(rng.choice(["nan", "inf", "-inf"]))
            scrape["load", place] = rng.uniform(0, 10) if rng.random() > 0.04 else odd
            scrape["size", place] = rng.choice([0, 10, 10, 20])
            scrape["work_total", place[:1]] = work[node]
            scrape |= {("heat", (place[0], ("sensor", sensor))): rng.uniform(30, 90) for sensor in "xy"}
        for index, bound in enumerate(BOUNDS):
            waits[bound] += rng.randrange(2 * index + 2)
            scrape["wait_bucket", (("le", bound),)] = waits[bound]
        away ^= {series for series in scrape if rng.random() < (0.2 if series in away else 0.04)}
        scrapes[now / 1000] = {series: value for series, value in scrape.items() if series not in away}
    return scrapes


SERIES = generate()


def labels_of(metric, labels):
    return (("__name__", metric), ("instance", "e"), ("job", "forewarn"), *labels)


@pytest.fixture(scope="module")
def prometheus_url(tmp_path_factory):
    samples, before = {}, {}
    for time, scrape in SERIES.items():
        gone = dict.fromkeys(before.keys() - scrape.keys(), STALE)
        for series, value in (gone | {s: struct.pack("<d", v) for s, v in scrape.items()}).items():
            samples.setdefault(labels_of(*series), []).append((time, value))
        before = scrape
    assert sum(value == STALE for series in samples.values() for _, value in series) > 100
    with prometheus(tmp_path_factory.mktemp("prometheus"), version=current) as url:
        remote_write(url, samples)
        yield URL(url)


@pytest.fixture
def real(prometheus_url, http):
    return PrometheusSource(prometheus_url, http)


@cache
def embedded():
    source = EmbeddedSource()
    for metric in ("load", "size", "work_total", "heat", "wait_bucket"):
        for time, scrape in SERIES.items():
            vector = {labels_of(*series): value for series, value in scrape.items() if series[0] == metric}
            source.storage.append(metric, "e", time, vector)
    return source


async def compare(real, expr, tolerance):
    # Some times are those of scrapes, so that samples lie on the very edges of ranges.
    spans = [(START + 0.5, max(SERIES) + 400, 53), *((time, time, 1) for time in list(SERIES)[5::12])]
    ours, theirs = {}, {}
    for span in spans:
        for source, results in ((embedded(), ours), (real, theirs)):
            results |= {round(at, 3): vector for at, vector in (await source.range(expr, *span)).items() if vector}
    assert theirs
    assert ours.keys() == theirs.keys()
    for time, vector in theirs.items():
        assert ours[time] == pytest.approx(vector, rel=tolerance, abs=tolerance, nan_ok=True), time


@pytest.mark.parametrize("expr", NEARLY)
async def test_the_subset_agrees(real, expr):
    await compare(real, expr, 1e-11)


@pytest.mark.parametrize("expr", EXACTLY)
async def test_the_subset_agrees_to_the_last_digit(real, expr):
    await compare(real, expr, 0)


@pytest.mark.parametrize("expr", ["sort(load)", "sort_desc(load)", "topk(9, load)", "bottomk(9, load)"])
async def test_the_order_agrees(real, expr):
    for time in [time for time, scrape in SERIES.items() if any(map(math.isnan, scrape.values()))]:
        ours, theirs = [list((await source.instant(expr, time)).values()) for source in (embedded(), real)]
        assert ours == pytest.approx(theirs, nan_ok=True)


@pytest.mark.parametrize(
    "expr",
    [
        "load / on (node) heat",
        "heat / on (node) load",
        "heat > on (node) load",
        "heat + on () group_left load",
        "heat > on (node) group_left (sensor) load",
        '-{__name__=~"load|size"}',
        '{__name__=~"load|size"} * 2',
        'abs({__name__=~"load|size"})',
        'timestamp({__name__=~"load|size"})',
        'count_over_time({__name__=~"load|size"}[1m])',
        'max_over_time({__name__=~"load|size"}[2m:1m])',
        'label_replace(heat, "sensor", "", "", "")',
        'label_join(heat, "sensor", "", "node")',
        'histogram_quantile(0.5, label_replace({__name__=~"load|size"}, "le", "1", "", ""))',
        "topk(NaN, load)",
        "bottomk(Inf, load)",
    ],
)
async def test_both_give_an_error(real, expr):
    for source in (embedded(), real):
        with pytest.raises(QueryError):
            await source.instant(expr, min(SERIES) + 61)
