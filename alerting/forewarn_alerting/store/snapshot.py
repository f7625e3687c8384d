"""Reading the store as it was at one moment."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forewarn_alerting.store.database import read_database


@contextmanager
def read_snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Every query sees the same jobs, though an alerter ends or prunes some meanwhile. Raises InputError."""
    with read_database(path) as database:
        database.execute("BEGIN")
        yield database
