"""What the embedded source and forecasts do only with many series, or with series that come and go."""

import math
import random
import weakref

import numpy as np
import pytest

from forewarn_alerting.offline.backtest.sources import StoredPast
from forewarn_alerting.rules.forecast import condition, outlook
from forewarn_alerting.rules.forecast.condition import Forecast
from forewarn_alerting.series.columns import SeriesSet
from forewarn_alerting.series.embedded import scraping
from forewarn_alerting.series.embedded import source as embedded
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.scraping import SampleParser
from forewarn_alerting.series.embedded.source import EmbeddedSource, Need
from forewarn_alerting.series.embedded.storage import REMEMBER_FOR, Retention, Storage
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.table import Table
from forewarn_alerting.store.store import open_store, read_store
from forewarn_common.exposition import escape_label
from forewarn_common.problems import InputError
from tests.support.alerting import frames_of
from tests.support.exposition import Scrape

TEXTS = ["", "n1", "n2", "a b", "} 1", 'say "no"', "x\\", "é\n", "{,=}"]
ENDINGS = ["", "", "", " 1700000000000", "\r"]


def random_series(rng):
    names = rng.sample(["node", "job_id", "gpu"], rng.randrange(3))
    return rng.choice(["m", "m_total", "unwanted"]), to_labels({name: rng.choice(TEXTS) for name in names})


def spelled(metric, labels):
    pairs = ",".join(f'{name}="{escape_label(text)}"' for name, text in labels)
    return f"{metric}{{{pairs}}}" if pairs else metric


@pytest.mark.parametrize("piece_bytes", [1, 300, 1 << 19])
def test_scrapes_that_change_are_read_as_the_library_reads_them(monkeypatch, piece_bytes):
    monkeypatch.setattr(scraping, "PIECE_BYTES", piece_bytes)
    rng, parser, series = random.Random(piece_bytes), SampleParser({"job": "j"}), []
    for _ in range(25):
        series = list(
            dict.fromkeys([*rng.sample(series, len(series) * 3 // 4), *(random_series(rng) for _ in "x" * 9)])
        )
        lines = [f"{spelled(*each)} {rng.random()}{rng.choice(ENDINGS)}" for each in series]
        text = "\n".join(["# HELP m A metric.", *lines, ""])
        expected = {
            to_labels(sample.labels | {"job": "j", "__name__": sample.name}): sample.value
            for sample in Scrape(text).samples
            if sample.name != "unwanted"
        }
        tables = parser.parse(text.encode(), {"m", "m_total"})
        assert {labels: value for table in tables.values() for labels, value in table.items()} == expected


def test_a_series_that_is_spelled_twice_has_its_first_value_at_every_scrape():
    parser = SampleParser({})
    for first in (1, 2):
        text = f'm{{a="1",b="2"}} {first}\nm{{b="2",a="1"}} 8\nm{{a="1",b="2"}} 9\n'
        assert list(parser.parse(text.encode(), {"m"})["m"].values()) == [first]


def test_series_whose_labels_swap_their_texts_have_different_keys():
    texts = list(map(str, range(150)))
    keys = SeriesSet.of(to_labels({"a": one, "b": other}) for one in texts for other in texts).keys()
    assert len(np.unique(keys)) == len(texts) ** 2


@pytest.mark.parametrize("odd_one", [0, 255, 256, -0.0, -1, 0.5, 0.1, 2**24 + 1, 1e300, math.inf, math.nan])
def test_values_come_back_to_the_last_bit(odd_one):
    storage, values = Storage(), np.array([odd_one, *[1.0] * 300])
    storage.append("m", "e", 0, {(("k", str(index)),): value for index, value in enumerate(values)})
    assert storage.latest("m", 0).numbers.tobytes() == values.tobytes()


async def test_jobs_that_come_and_go_are_queried_stored_and_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "LARGE", 100)
    source, query, jobs = EmbeddedSource(), "sum_over_time(m[90s])", range(0)

    async def fetch():
        return "".join(f'm{{job_id="{job}"}} {job}\n' for job in jobs).encode()

    source.configure({"e": fetch}, [Need(query)])
    with open_store(tmp_path) as store:
        for poll in range(40):
            jobs = range(50 * poll, 50 * poll + 300)
            await source.scrape(30 * poll)
            store.save({}, source.storage)
            lasted = [range(50 * each, 50 * each + 300) for each in range(max(poll - 2, 0), poll + 1)]
            expected = {job: job * sum(job in each for each in lasted) for job in range(lasted[0][0], jobs.stop)}
            found = await source.instant(query, 30 * poll)
            assert {int(dict(labels)["job_id"]): value for labels, value in found.items()} == expected
    with open_store(tmp_path) as store:
        list(store.frames.loading(restored := Storage()))
    assert frames_of(restored) == frames_of(source.storage)
    assert restored.streams()["m", "e"].series.size < 600


def test_every_metric_forgets_its_ended_jobs_however_short_they_are():
    storage, retentions = Storage(), {f"m{index}": Retention(90) for index in range(8)}
    for poll in range(80):
        for metric in retentions:
            storage.append(metric, "e", 30 * poll, {(("job_id", str(job)),): 1 for job in range(poll, poll + 3)})
        storage.thin(retentions, 30 * poll)
    assert max(stream.series.size for stream in storage.streams().values()) < 20


def test_what_a_query_has_worked_out_is_not_remembered_for_good():
    storage, query, answers = Storage(), compile_query("m > 0"), []
    for now in (0, 30, REMEMBER_FOR):
        storage.append("m", "e", now, {(("node", "n1"),): 1, (("node", "n2"),): 0})
        storage.thin({"m": Retention(90)}, now)
        answers.append(weakref.ref(query.evaluate(storage, now).series))
        assert (answers[0]() is None) == (now == REMEMBER_FOR)


def store_with_three_blocks(folder, damage):
    storage = Storage()
    with open_store(folder) as store:
        for poll in range(3):
            storage.append("m", "e", 30 * poll, {(("job_id", str(poll)),): poll})
            store.save({}, storage)
        with store.database.transaction() as connection:
            connection.execute(damage)
    return open_store(folder)


def test_samples_are_not_given_to_other_series_when_labels_are_lost(tmp_path):
    with store_with_three_blocks(tmp_path, "DELETE FROM frame_series WHERE first = 1") as store:
        list(store.restoring_samples(storage := Storage()))
        assert store.damage
        assert not storage.latest("m", 30)


def test_a_backtest_says_that_the_samples_are_damaged(tmp_path):
    with store_with_three_blocks(tmp_path, "UPDATE frame_series SET labels = x'00'") as store:
        path = store.path
    with pytest.raises(InputError, match="its samples are damaged"), read_store(path) as store:
        StoredPast(store, (), 30)


def test_labels_that_have_lost_their_frames_do_not_stop_the_saving(tmp_path):
    with store_with_three_blocks(tmp_path, "DELETE FROM frames") as store:
        list(store.frames.loading(storage := Storage()))
        storage.append("m", "e", 90, {(("job_id", "3"),): 3})
        store.save({}, storage)
        assert not store.error


async def first_findings(values):
    """Give the evaluation at which each series could first start an alert."""
    forecast = Forecast("m", limit=1, rising=True, within=1800, window=21600, confidence=0.7, interval=30)
    source, firsts = EmbeddedSource(), {}
    series = SeriesSet.of(to_labels({"__name__": "m", "k": str(index)}) for index in range(values.shape[1]))
    for step, row in enumerate(values):
        source.storage.append("m", "e", 30 * step, Table(series, row))
        for finding in await forecast.find(source, 30 * step):
            if finding.can_start:
                firsts.setdefault(dict(finding.labels)["k"], step)
    return firsts


async def test_leaks_among_calm_series_are_found_as_soon_as_if_all_were_forecast(monkeypatch):
    rng, steps, forecast_rows = np.random.default_rng(0), np.arange(130)[:, None], []
    values = rng.uniform(0.1, 0.8, 200) + rng.normal(0, 0.0005, (130, 200))
    # Twenty of them start to leak at different times, and reach the limit 15 to 90 evaluations later.
    values[:, :20] += (1 - values[0, :20]) * (steps - rng.integers(20, 40, 20)).clip(0) / rng.uniform(15, 90, 20)
    of_all, predict = await first_findings(values), condition.predict
    monkeypatch.setattr(outlook, "ALWAYS_FORECAST", 0)
    monkeypatch.setattr(condition, "predict", lambda *given: forecast_rows.append(len(given[0])) or predict(*given))
    assert await first_findings(values) == of_all
    assert len(of_all) == 20
    assert sum(forecast_rows) < values.size / 3
