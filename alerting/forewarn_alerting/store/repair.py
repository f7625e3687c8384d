"""Finding damage in a store, and copying what can still be read into a new file.

The damaged file stays in place until the copy is whole, so a crash or a full disk only delays the repair.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count, islice
from pathlib import Path

from forewarn_alerting.store.database import StoreError, connect_read_only, may_be_damage
from forewarn_alerting.store.outage_merging import OUTAGES_IN_NODE_STATES
from forewarn_alerting.store.schema import migrate

log = logging.getLogger(__name__)

BATCH_ROWS = 200
PAUSE = 0.002
"""Seconds between batches, in which alerts are evaluated and sent."""
MAX_ROWID = 1 << 40

_AFTER_COPY = f"""
    -- Each exporter sends again all that it holds, and the rest is back-filled.
    UPDATE feeds SET cursor = 0, outages_until = NULL;
    DELETE FROM searches;  -- The jobs that come again have lost their blame.
    INSERT OR IGNORE INTO outages SELECT * FROM ({OUTAGES_IN_NODE_STATES}) WHERE NOT EXISTS (SELECT 1 FROM outages);
    DELETE FROM gaps WHERE rowid NOT IN (SELECT min(rowid) FROM gaps GROUP BY exporter, start, end);
    PRAGMA journal_mode = DELETE;  -- This leaves one file to rename.
"""


def find_damage(path: Path) -> str:
    """Read the whole file, and return the first fault in it."""
    try:
        with closing(connect_read_only(path)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except UnicodeDecodeError:  # From SQLite's own message, which quotes a garbled name.
        return "a name in it is garbled"
    except sqlite3.Error as error:
        return str(error) if may_be_damage(error) else ""
    return "" if verdict == "ok" else str(verdict).splitlines()[-1]


def prepare(path: Path) -> None:
    """Before a store is opened, put a finished copy in its place, or else see that it exists."""
    if path.exists():
        _delete_copy(path)  # It was interrupted.
    elif _copy_of(path).exists():
        _copy_of(path).rename(path)
    path.touch(mode=0o600)
    if not path.stat().st_size and _wal_of(path).exists() and _wal_of(path).stat().st_size:
        # SQLite would delete the -wal.
        log.error("Store: %s is damaged: it is empty. It is kept as %s", path, set_aside(path).name)
        path.touch(mode=0o600)


def set_aside(path: Path) -> Path:
    """Rename a damaged store with its -wal, and return the new name."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    names = (path.with_name(f"{path.name}.damaged-{stamp}-{number}.db") for number in count(1))
    aside = next(name for name in names if not name.exists())
    # The file itself goes last. A -wal that a crash had left behind would be applied to the new store.
    with suppress(FileNotFoundError):
        _wal_of(path).rename(_wal_of(aside))
    Path(f"{path}-shm").unlink(missing_ok=True)
    return path.rename(aside)


def damaged_files(path: Path) -> list[Path]:
    """List the stores that have been set aside."""
    with suppress(OSError):
        return list(path.parent.glob(f"{path.name}.damaged-*.db"))
    return []


def uncopied_files(path: Path) -> list[Path]:
    """List those that an earlier release marked as not yet copied, the newest first. It copied after the renaming."""
    return sorted((file for file in damaged_files(path) if uncopied_mark(file).exists()), reverse=True)


def uncopied_mark(damaged: Path) -> Path:
    return Path(f"{damaged}.uncopied")


async def copy_readable_rows(path: Path) -> int:
    """Write a new store beside a damaged one, and return how many jobs it has."""
    written_at, copy = _last_write(path), _copy_of(path)
    _delete_copy(path)
    copy.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(copy)) as new:
            migrate(new, copy)
            samples = "frames", "frame_series"  # The alerter has those in memory, and saves them again.
            await _copy_tables(path, new, skipped=samples)
            for earlier in uncopied_files(path):
                await _copy_tables(earlier, new, skipped=(*samples, "alerts", "ledgers"))
            new.executescript(_AFTER_COPY)
            jobs: int = new.execute("SELECT count(*) FROM jobs").fetchone()[0]
        if _last_write(path) != written_at:
            raise StoreError("another program wrote to the damaged store while it was being copied")
    except BaseException:
        _delete_copy(path)
        raise
    return jobs


async def _copy_tables(damaged: Path, new: sqlite3.Connection, skipped: tuple[str, ...]) -> None:
    tables = [name for (name,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    with closing(connect_read_only(damaged)) as old:
        old.text_factory = lambda raw: raw.decode(errors="replace")
        old.execute("PRAGMA writable_schema = ON")  # Or a short file, or one bad table, would hide all the others.
        for table in (name for name in tables if name not in skipped):
            width = len(new.execute(f"PRAGMA table_info({table})").fetchall())
            # An earlier format lacks the last columns. A row that lacks a needed one is refused, and so ignored.
            rows = (row + (None,) * (width - len(row)) for row in _readable_rows(old, table) if len(row) <= width)
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * width)})"
            if table == "feeds":  # Back-fill from the oldest file's position, to cover the time between two files.
                insert += " ON CONFLICT (exporter) DO UPDATE SET complete_until = excluded.complete_until"
            while batch := list(islice(rows, BATCH_ROWS)):
                with new:
                    new.executemany(insert, batch)
                await asyncio.sleep(PAUSE)


def _readable_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[object, ...]]:
    """Read from both ends up to the damage, and what lies between bad pages by its row ids. A row can come twice."""
    for backwards in (0, 1):
        with _skipping_damage():
            connection.execute(f"PRAGMA reverse_unordered_selects = {backwards}")
            yield from connection.execute(f"SELECT * FROM {table}")
            return
    last, leap = 0, 0
    while leap < MAX_ROWID:
        with _skipping_damage():
            query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid"
            for rowid, *row in connection.execute(query, (last + leap,)):
                if last + leap < rowid < MAX_ROWID:
                    last, leap = rowid, 0
                yield tuple(row)
            return
        leap += 1 + leap // 8


@contextmanager
def _skipping_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:  # From SQLite's own message, which quotes a garbled name.
        pass
    except sqlite3.Error as error:
        if not may_be_damage(error):
            raise


def _last_write(path: Path) -> list[int]:
    # A reader may leave an empty -wal where there was none.
    return [file.stat().st_mtime_ns for file in (path, _wal_of(path)) if file.exists() and file.stat().st_size]


def _delete_copy(path: Path) -> None:
    for leftover in path.parent.glob(f"{_copy_of(path).name}*"):
        leftover.unlink()


def _copy_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.rebuilt")


def _wal_of(path: Path) -> Path:
    return Path(f"{path}-wal")
