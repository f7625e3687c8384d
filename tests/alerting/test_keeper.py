"""What the alerter takes for a damaged store, and what it saves from one."""

import asyncio
import os

import pytest

from forewarn_alerting.store import damage, database
from forewarn_alerting.store import keeper as keeper_module
from forewarn_alerting.store.history import HistoryTables, Position
from forewarn_alerting.store.keeper import Keeper
from forewarn_alerting.store.salvage import salvage
from forewarn_common.problems import BadValueError
from tests.support.breakage import PAGE, overwrite_page, small_disk
from tests.support.histories import store_of, synthetic_jobs


def test_a_faulty_migration_leaves_a_sound_store_in_place(tmp_path, monkeypatch):
    path = store_of(tmp_path, synthetic_jobs(5))
    monkeypatch.setattr(database, "_MIGRATIONS", (*database._MIGRATIONS, "DROP TABLE missing;"))
    with pytest.raises(BadValueError, match="no such table"), Keeper(tmp_path, float).opened():
        pass
    assert damage.kept_aside(path) == []
    with database.read_database(path) as kept:
        assert kept.execute("SELECT count(*) FROM jobs").fetchone() == (5,)


@pytest.mark.parametrize("start", [16, 60])
def test_a_garbled_header_is_damage_and_no_newer_format(tmp_path, start):
    path = store_of(tmp_path, [])
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"U" * (64 - start))
    with Keeper(tmp_path, float).opened() as store:
        assert store.database.execute("PRAGMA user_version").fetchone() == (database.FORMAT_VERSION,)
    assert len(damage.kept_aside(path)) == 1


async def test_a_late_or_repeated_copy_remembers_from_when_to_back_fill(tmp_path):
    with database.open_database(tmp_path / "old") as old:
        HistoryTables(old).add_live("exporter", "", [], Position(900, 800), (100, 200))
    with database.open_database(tmp_path / "new") as new:
        HistoryTables(new).add_live("exporter", "", [], Position(2000, 2000), None)
        for _ in range(2):
            await salvage(tmp_path / "old" / database.FILE_NAME, new)
        assert HistoryTables(new).position("exporter") == Position(0, 800)
        assert HistoryTables(new).gap_seconds("exporter") == (100, 0)


async def test_a_copy_that_is_cut_off_is_done_at_the_next_start(tmp_path):
    def jobs():
        return store.database.execute("SELECT count(*) FROM jobs").fetchone()[0]

    aside = damage.set_aside(store_of(tmp_path, synthetic_jobs(1000)))
    with (keeper := Keeper(tmp_path, float)).opened() as store:
        copying = asyncio.create_task(keeper.copy(*keeper.to_copy(), store))
        await asyncio.sleep(0)
        copying.cancel()
        await asyncio.wait([copying])
        assert 0 < jobs() < 1000
    with (keeper := Keeper(tmp_path, float)).opened() as store:
        assert keeper.to_copy() == [aside]
        await keeper.copy(aside, store)
        assert (jobs(), keeper.to_copy(), aside.exists()) == (1000, [], True)


async def test_a_copy_waits_for_room(tmp_path):
    with small_disk(tmp_path / "disk", "8m") as disk:
        aside = damage.set_aside(store_of(disk.folder, synthetic_jobs(3000)))
        with (keeper := Keeper(disk.folder, float)).opened() as store:
            disk.fill()
            assert keeper.to_copy() == []
            disk.free()
            await keeper.wait_for_reopening(store, list, 0)
            assert keeper.to_copy() == [aside]


async def test_damage_that_is_gone_at_the_second_look_is_none(tmp_path, monkeypatch):
    verdicts = ["a failed read", "", "a bad page", "a bad page"]
    monkeypatch.setattr(damage, "find_damage", lambda _: verdicts.pop(0))
    monkeypatch.setattr(keeper_module, "CHECK_EVERY", 0)
    with (keeper := Keeper(tmp_path, float)).opened() as store:
        await keeper.wait_for_reopening(store, list, 0)
        assert (store.damage, verdicts) == ("a bad page", [])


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
    with (keeper := Keeper(tmp_path, float)).opened() as store:
        store.damage = damage.find_damage(path)
    with keeper.reopened() as store:
        await keeper.copy(*keeper.to_copy(), store)
        assert fewest <= store.database.execute("SELECT count(*) FROM jobs").fetchone()[0] <= 3000
        assert keeper.uncopied() == []
