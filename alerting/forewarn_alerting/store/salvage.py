"""Copying from a damaged store what can still be read."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from forewarn_alerting.store.damage import is_garbled, reading

ROWS_AT_ONCE = 200
REST = 0.002
"""Between batches, for alerts to be evaluated and sent."""
LONGEST_LEAP = 1 << 40

# The alerter saves these from memory.
_NOT_COPIED = ("alerts", "frames", "ledgers")


async def salvage(damaged: Path, new: sqlite3.Connection) -> int:
    """Copy the history, and give the number of jobs that the new store then has. It does no harm to do it twice.

    Raises sqlite3.Error if the disk fails, or the new store cannot take it.
    """
    with reading(damaged) as old:
        old.text_factory = lambda raw: raw.decode(errors="replace")
        old.execute("PRAGMA writable_schema = ON")  # Or a short file, or one bad table, would hide all the others.
        for (table,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table not in _NOT_COPIED:
                await _copy(table, old, new)
    with new:  # Each exporter then tells again all that it holds, and what it has forgotten is back-filled.
        new.execute("UPDATE feeds SET cursor = 0")
        new.execute("DELETE FROM gaps WHERE rowid NOT IN (SELECT min(rowid) FROM gaps GROUP BY exporter, start, end)")
    return int(new.execute("SELECT count(*) FROM jobs").fetchone()[0])


async def _copy(table: str, old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    width = len(new.execute(f"PRAGMA table_info({table})").fetchall())
    # A store of an earlier format lacks the last columns. A row that lacks a needed one is refused, and so ignored.
    rows = (row + (None,) * (width - len(row)) for row in _readable_rows(old, table) if len(row) <= width)
    # If the copy comes late, the new store has a position of its own, which skips the time between the two.
    conflicts = "REPLACE" if table == "feeds" else "IGNORE"
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        with new:
            new.executemany(f"INSERT OR {conflicts} INTO {table} VALUES ({', '.join('?' * width)})", batch)
        await asyncio.sleep(REST)


def _readable_rows(database: sqlite3.Connection, table: str) -> Iterator[tuple[object, ...]]:
    """Read from both ends up to the damage, and what lies between bad pages by its row ids. A row can come twice."""
    for backwards in (0, 1):
        with _passing_over_damage():
            database.execute(f"PRAGMA reverse_unordered_selects = {backwards}")
            yield from database.execute(f"SELECT * FROM {table}")
            return
    last, leap = 0, 0
    while leap < LONGEST_LEAP:
        with _passing_over_damage():
            query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid"
            for rowid, *row in database.execute(query, (last + leap,)):
                if last + leap < rowid < LONGEST_LEAP:
                    last, leap = rowid, 0
                yield tuple(row)
            return
        leap += 1 + leap // 8


@contextmanager
def _passing_over_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:  # From SQLite's own message, which quotes a garbled name.
        pass
    except sqlite3.Error as error:
        if not is_garbled(error):
            raise
