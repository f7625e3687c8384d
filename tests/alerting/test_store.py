import sqlite3
from dataclasses import replace

import pytest

from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store.schema import FORMAT_VERSION
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.problems import BadValueError
from tests.support.alerting import Bench, frames_of, rule_file

RULES = rule_file(
    {"alert": "Now", "expr": "hpc_a", "annotations": {"s": "{{ $labels.node }}"}},
    {"alert": "Later", "expr": "hpc_a", "for": "1d"},
    {"alert": "Full", "expr": "hpc_a", "forecast": {"reaches": 1e9, "within": "1d"}},
)


def scrape(index):
    return f'hpc_node_up{{node="é\\n\\""}} 1\nhpc_a{{node="é\\n\\""}} {index}\nhpc_a{{job_id="{index // 7}"}} +Inf'


def restore(folder):
    with open_store(folder) as store:
        storage = Storage()
        list(store.frames.loading(storage))
        return store.restore_alerts(), frames_of(storage)


def as_restored(alerts):
    """An active alert comes back held, as the stop was time without data."""
    return {
        rule: {
            labels: replace(a, held_at=a.held_at or a.seen_at) if a.state != "resolved" else a
            for labels, a in part.items()
        }
        for rule, part in alerts.items()
    }


async def test_alerts_and_samples_come_back_whole(write, tmp_path):
    bench = Bench(write("r.yml", RULES))
    with open_store(tmp_path / "data") as store:
        for index in range(150):
            await bench.tick(scrape(index))
            store.save(bench.engine.alerts, bench.source.storage)
    alerts, frames = restore(tmp_path / "data")
    assert alerts == as_restored(bench.engine.alerts)
    assert frames == frames_of(bench.source.storage)
    assert {alert.state for part in alerts.values() for alert in part.values()} == {"pending", "firing", "resolved"}


async def test_a_stop_longer_than_a_rates_range_does_not_resolve_its_alert(write, tmp_path):
    bench = Bench(write("r.yml", rule_file({"alert": "Busy", "expr": "rate(hpc_a[2m]) > 0"})))
    for index in range(3):
        await bench.tick(f"hpc_a {index}")
    (before,) = (alert for part in bench.engine.alerts.values() for alert in part.values())
    with open_store(tmp_path / "data") as store:
        store.save(bench.engine.alerts, bench.source.storage)
    bench.now += 180
    bench.engine.alerts, _ = restore(tmp_path / "data")
    for index in (10, 11):
        await bench.tick(f"hpc_a {index}")
        (after,) = (alert for part in bench.engine.alerts.values() for alert in part.values())
        assert (after.state, after.fired_at) == ("firing", before.fired_at)


async def test_a_full_disk_is_survived_and_caught_up_with(write, tmp_path):
    bench = Bench(write("r.yml", RULES))
    with open_store(tmp_path) as store:
        store.database.connection.execute("PRAGMA max_page_count = 1")
        for index in range(30):
            await bench.tick(scrape(index))
            store.save(bench.engine.alerts, bench.source.storage)
        assert "full" in store.error
        store.database.connection.execute("PRAGMA max_page_count = 100000")
        store.save(bench.engine.alerts, bench.source.storage)
        assert not store.error
    assert restore(tmp_path) == (as_restored(bench.engine.alerts), frames_of(bench.source.storage))


def test_a_second_process_is_refused(tmp_path):
    with open_store(tmp_path), pytest.raises(BadValueError, match="another forewarn is using"):
        restore(tmp_path)


def test_a_newer_format_is_refused_untouched(tmp_path):
    connection = sqlite3.connect(tmp_path / FILE_NAME)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    connection.close()
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(BadValueError, match=f"has format {FORMAT_VERSION + 1}"):
        restore(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_file_that_is_no_database_is_refused(write, tmp_path):
    write(FILE_NAME, "not a database" * 100)
    with pytest.raises(BadValueError, match="file is not a database"):
        restore(tmp_path)
