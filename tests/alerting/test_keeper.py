"""What the alerter takes for a damaged store, and what it saves from one."""

import asyncio
import os

import pytest

from forewarn_alerting.rules.state import Alert, Breach
from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store import keeper as keeper_module
from forewarn_alerting.store import repair, schema
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.keeper import Keeper
from forewarn_alerting.store.store import FILE_NAME, read_store, write_store
from forewarn_common.problems import BadValueError, InputError
from tests.support.breakage import PAGE, damage_table, overwrite_page, query, small_disk
from tests.support.histories import record, store_of, synthetic_jobs


def count_jobs(folder):
    return query(folder / FILE_NAME, "SELECT count(*) FROM jobs")[0][0]


def damaged_store(folder, jobs):
    damage_table(path := store_of(folder, synthetic_jobs(jobs)), "ledgers")
    return path


def test_a_faulty_migration_leaves_a_sound_store_in_place(tmp_path, monkeypatch):
    path = store_of(tmp_path, synthetic_jobs(5))
    monkeypatch.setattr(schema, "_MIGRATIONS", (*schema._MIGRATIONS, "DROP TABLE missing;"))
    with pytest.raises(BadValueError, match="no such table"), Keeper(tmp_path).opened():
        pass
    assert (repair.damaged_files(path), count_jobs(tmp_path)) == ([], 5)


@pytest.mark.parametrize(("start", "end"), [(16, 64), (44, 48), (60, 64)])
async def test_a_garbled_header_is_damage_and_no_newer_format(tmp_path, start, end):
    path = store_of(tmp_path, [])
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"U" * (end - start))
    with (keeper := Keeper(tmp_path)).opened():
        await keeper.maintain(0)
        assert query(path, "PRAGMA user_version") == [(schema.FORMAT_VERSION,)]
    assert (keeper.damaged_files(), keeper.error) == (1, "")


def test_the_wal_of_an_emptied_file_is_kept(tmp_path):
    (tmp_path / FILE_NAME).touch()
    (tmp_path / f"{FILE_NAME}-wal").write_text("the last writes")
    with Keeper(tmp_path).opened():
        assert [wal.read_text() for wal in tmp_path.glob("*.damaged-*-wal")] == ["the last writes"]


async def test_a_rebuilt_store_reads_each_feed_again_and_remembers_from_when_to_back_fill(tmp_path):
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.history.add_live("exporter", "", [], Position(900, 800), (100, 200))
        store.damage = "a bad page"
        await keeper.maintain(0)
        assert store.history.position("exporter") == Position(0, 800)
        assert store.history.gap_seconds("exporter") == (100, 0)


async def test_what_is_in_memory_is_saved_whole_to_a_rebuilt_store(tmp_path):
    labels, storage = (("alertname", "Hot"),), Storage()
    alerts = {"rule": {labels: Alert(Breach(labels, 1, {}), 5, 5, fired_at=5, held_at=5)}}
    storage.append("hpc_a", "exporter", 5, {labels: 1.0})
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.save(alerts, storage)
        store.damage = "a bad page"
        await keeper.maintain(0)
        with read_store(store.path) as after_a_crash:
            assert after_a_crash.restore_alerts() == alerts
        store.save(alerts, storage)
        assert (store.error, query(store.path, "SELECT count(*) FROM frames")) == ("", [(1,)])


async def test_nobody_sees_half_a_copy_and_one_that_is_cut_off_is_done_at_the_next_start(tmp_path):
    damaged_store(tmp_path, 1000)
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.restore_alerts()
        copying = asyncio.create_task(keeper.maintain(0))
        await asyncio.sleep(0)
        with pytest.raises(StoreError):
            store.jobs.clusters()
        with pytest.raises(StoreError), store.snapshot():
            pass
        copying.cancel()
        await asyncio.wait([copying])
        assert (count_jobs(tmp_path), keeper.damaged_files()) == (1000, 0)
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.restore_alerts()
        await keeper.maintain(0)
        assert (count_jobs(tmp_path), keeper.damaged_files(), repair.find_damage(store.path)) == (1000, 1, "")


async def test_a_crash_just_before_the_copy_takes_its_place_loses_nothing(tmp_path):
    path = damaged_store(tmp_path, 10)
    await repair.copy_readable_rows(path)
    repair.set_aside(path)
    with Keeper(tmp_path).opened():
        assert count_jobs(tmp_path) == 10


async def test_a_rebuild_that_an_earlier_release_left_unfinished_is_completed_once(tmp_path):
    labels = (("alertname", "Ended since"),)
    with write_store(path := store_of(tmp_path, synthetic_jobs(100))) as old:
        old.history.add_live("exporter", "", [], Position(900, 800), None)
        old.alerts.save({"rule": {labels: Alert(Breach(labels, 1, {}), 5, 5, fired_at=5)}})
    damage_table(path, "ledgers")
    kept = path.rename(tmp_path / f"{FILE_NAME}.damaged-20260101T000000Z-1.db")
    (mark := tmp_path / f"{kept.name}.uncopied").touch()
    with write_store(path) as new:
        record(new, synthetic_jobs(1), "other")
        new.history.add_live("exporter", "", [], Position(2000, 1900), None)
    for _ in range(2):
        with (keeper := Keeper(tmp_path)).opened() as store:
            await keeper.maintain(0)
            assert (count_jobs(tmp_path), store.history.position("exporter")) == (101, Position(0, 800))
            assert (keeper.error, store.damage, store.restore_alerts()) == ("", "", {})
        assert (kept.exists(), mark.exists(), keeper.damaged_files()) == (True, False, 2)


async def test_jobs_that_are_imported_during_a_copy_are_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper_module, "RETRY_AFTER", 0)
    damaged_store(tmp_path, 100)
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.restore_alerts()
        copying = asyncio.create_task(keeper.maintain(0))
        await asyncio.sleep(0)
        with write_store(store.path) as importing:
            record(importing, synthetic_jobs(1), "other")
        await copying
        await keeper.maintain(0)
        assert (count_jobs(tmp_path), keeper.damaged_files()) == (101, 1)


async def test_an_import_that_outlasts_a_rebuild_says_to_run_it_again(tmp_path):
    damaged_store(tmp_path, 100)
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.restore_alerts()
        with pytest.raises(InputError, match="run the same import again"), write_store(store.path) as importing:  # noqa: PT012
            await keeper.maintain(0)
            record(importing, synthetic_jobs(1), "other")
        assert (count_jobs(tmp_path), repair.find_damage(store.path)) == (100, "")


async def test_a_copy_waits_for_room_and_jobs_are_recorded_meanwhile(tmp_path):
    with small_disk(tmp_path / "disk", "8m") as disk:
        damaged_store(disk.folder, 5000)
        with (keeper := Keeper(disk.folder)).opened() as store:
            store.restore_alerts()
            disk.fill(leaving=600 << 10)
            await keeper.maintain(0)
            assert ("no room" in keeper.error, keeper.damaged_files()) == (True, 0)
            record(store, synthetic_jobs(1), "other")
            disk.free()
            await keeper.maintain(0)
            assert (keeper.error, keeper.damaged_files(), count_jobs(disk.folder)) == ("", 1, 5001)


async def test_damage_that_is_gone_at_the_second_look_is_none(tmp_path, monkeypatch):
    verdicts = ["a failed read", "", "a bad page", "a bad page"]
    monkeypatch.setattr(repair, "find_damage", lambda _: verdicts.pop(0))
    monkeypatch.setattr(keeper_module, "CHECK_EVERY", 0)
    with (keeper := Keeper(tmp_path)).opened():
        for damaged_files in (0, 1):
            await keeper.maintain(0)
            assert keeper.damaged_files() == damaged_files


def garbled(name, byte):
    def garble(path):
        raw = bytearray(path.read_bytes())
        raw[raw.index(name) + 2] = byte
        path.write_bytes(raw)

    return garble


def two_bad_pages(path):
    raw = path.read_bytes()
    for name in (b"job 00300", b"job 02700"):
        overwrite_page(path, raw.rindex(name) // PAGE + 1)


@pytest.mark.parametrize(
    ("spoil", "fewest"),
    [
        pytest.param(lambda path: os.truncate(path, path.stat().st_size - PAGE), 2900, id="cut short"),
        pytest.param(two_bad_pages, 2850, id="two bad pages"),
        pytest.param(garbled(b"CREATE TABLE job_risks", ord("x")), 3000, id="another table's schema"),
        pytest.param(garbled(b"CREATE TABLE job_risks", 0xA5), 3000, id="a schema that is not UTF-8"),
        pytest.param(garbled(b"requested_cpus INTEGER", ord("x")), 3000, id="a column's name"),
    ],
)
async def test_damage_costs_only_the_jobs_that_it_touches(tmp_path, spoil, fewest):
    spoil(path := store_of(tmp_path, [job._replace(name=f"job {n:05}") for n, job in enumerate(synthetic_jobs(3000))]))
    with (keeper := Keeper(tmp_path)).opened() as store:
        store.damage = store.damage or repair.find_damage(path)
        await keeper.maintain(0)
        assert fewest <= count_jobs(tmp_path) <= 3000
        assert (keeper.damaged_files(), repair.find_damage(path)) == (1, "")
