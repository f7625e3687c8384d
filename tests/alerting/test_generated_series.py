"""The embedded source against a real Prometheus, on seeded series with resets, gaps and staleness markers."""

import random
import struct

import pytest
from yarl import URL

from forewarn_alerting.series.embedded.source import EmbeddedSource, Need
from forewarn_alerting.series.labels import format_labels
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from tests.alerting.test_sources import EXPRESSIONS
from tests.support.monitoring import prometheus, remote_write

START, SCRAPES = 1_700_000_000, 200
STALE = struct.pack("<Q", 0x7FF0000000000002)


def generate():
    """Give, by the time of each scrape, its values by metric and labels."""
    rng, scrapes, now, away = random.Random(1), {}, START, set()
    work = {f"n{number}": 50_000.0 for number in range(1, 6)}
    for _ in range(SCRAPES):
        # Scrapes come unevenly, and now and then not at all for longer than the lookback.
        now += rng.choices([30, 29, 31, 60, 150, 400], [40, 5, 5, 3, 1, 1])[0]
        scrape = {}
        for node in work:
            # Far from 0 even after a reset, since Prometheus 2 and 3 extrapolate differently near it.
            work[node] = work[node] * 0.9 if rng.random() < 0.03 else work[node] + rng.uniform(0, 30)
            place = (("node", node), ("rack", "ab"[node > "n3"]))
            scrape["load", place] = rng.uniform(0, 10) if rng.random() > 0.02 else float(rng.choice(["nan", "inf"]))
            scrape["size", place] = rng.choice([0, 10, 10, 20])
            scrape["work_total", place[:1]] = work[node]
            scrape |= {("heat", (place[0], ("sensor", sensor))): rng.uniform(30, 90) for sensor in "xy"}
        away ^= {series for series in scrape if rng.random() < (0.2 if series in away else 0.04)}
        scrapes[now] = {series: value for series, value in scrape.items() if series not in away}
    return scrapes


SERIES = generate()


@pytest.fixture(scope="module")
def prometheus_url(tmp_path_factory):
    samples, before = {}, {}
    for time, scrape in SERIES.items():
        gone = dict.fromkeys(before.keys() - scrape.keys(), STALE)
        for (metric, labels), value in (gone | {s: struct.pack("<d", v) for s, v in scrape.items()}).items():
            every = (("__name__", metric), ("instance", "e"), ("job", "forewarn"), *labels)
            samples.setdefault(every, []).append((time, value))
        before = scrape
    assert sum(value == STALE for series in samples.values() for _, value in series) > 100
    with prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        remote_write(url, samples)
        yield URL(url)


async def embedded(expr):
    source, scrapes = EmbeddedSource(), iter(SERIES.values())

    async def fetch():
        lines = (f"{metric}{format_labels(labels)} {value}" for (metric, labels), value in next(scrapes).items())
        return "\n".join(lines).encode()

    source.configure({"e": fetch}, [Need(expr, offset=86400)])
    for time in SERIES:
        await source.scrape(time)
    return source


@pytest.mark.parametrize("expr", EXPRESSIONS)
async def test_the_subset_agrees(prometheus_url, http, expr):
    # Off the whole seconds, since Prometheus 2 and 3 differ on a sample at the very edge of a range.
    span = (START + 0.5, max(SERIES) + 400, 23)
    ours = await (await embedded(expr)).range(expr, *span)
    theirs = await PrometheusSource(prometheus_url, http).range(expr, *span)
    assert theirs
    assert list(ours) == list(theirs)
    for time, vector in theirs.items():
        assert ours[time] == pytest.approx(vector, nan_ok=True), time


@pytest.mark.parametrize("expr", ["load / on (node) heat", "heat / on (node) load", "heat + on () group_left load"])
async def test_both_refuse_an_ambiguous_match(prometheus_url, http, expr):
    for source in (await embedded(expr), PrometheusSource(prometheus_url, http)):
        with pytest.raises(QueryError):
            await source.instant(expr, min(SERIES) + 0.5)
