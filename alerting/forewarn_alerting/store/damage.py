"""Recognising a damaged store, and keeping it aside."""

import sqlite3
import time
from contextlib import AbstractContextManager, closing, suppress
from itertools import count
from pathlib import Path

from forewarn_alerting.store.database import GARBLED_SCHEMA

_SIGNS = ("malformed", "file is not a database", "unsupported file format")
_UNCOPIED = ".uncopied"


def sounds_like_damage(message: str) -> bool:
    return any(sign in message for sign in _SIGNS)


def is_damage(error: sqlite3.Error) -> bool:
    """A full disk, a lock, a failed read or a refused statement is none: the file may be sound."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or sounds_like_damage(str(error))


def is_garbled(error: sqlite3.Error) -> bool:
    """For a statement that is right for the format. If it is refused, a name in the file has changed."""
    return is_damage(error) or error.sqlite_errorcode == sqlite3.SQLITE_ERROR


def find_damage(path: Path) -> str:
    """Read the whole file, and give the first fault in it."""
    try:
        with reading(path) as database:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    except UnicodeDecodeError:
        return GARBLED_SCHEMA
    except sqlite3.Error as error:
        return str(error) if is_damage(error) else ""
    return "" if verdict == "ok" else str(verdict).splitlines()[-1]


def set_aside(path: Path) -> Path:
    """Do this before closing the file. SQLite would otherwise merge the -wal into it, and delete that."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    names = (path.with_name(f"{path.name}.damaged-{stamp}-{number}.db") for number in count(1))
    aside = next(name for name in names if not name.exists())
    uncopied_mark(aside).touch()
    path.rename(aside)
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").rename(f"{aside}-wal")
    Path(f"{path}-shm").unlink(missing_ok=True)
    return aside


def kept_aside(path: Path) -> list[Path]:
    """Give the newest first."""
    with suppress(OSError):
        return sorted(path.parent.glob(f"{path.name}.damaged-*.db"), reverse=True)
    return []


def uncopied_mark(aside: Path) -> Path:
    """This file is there until the history has been copied, so that a crash or a full disk only delays that."""
    return Path(f"{aside}{_UNCOPIED}")


def reading(path: Path) -> AbstractContextManager[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))
