"""Giving the alerter a store to work with, even if the file is damaged or the disk is full or fails."""

import asyncio
import errno
import logging
import math
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store import damage
from forewarn_alerting.store.database import FILE_NAME, GARBLED_SCHEMA, check_header, migrate, refusing
from forewarn_alerting.store.salvage import salvage
from forewarn_alerting.store.store import Store
from forewarn_common.problems import BadValueError, describe_error
from forewarn_common.text import counted

log = logging.getLogger(__name__)

ROOM = 512 << 10
"""Bytes that are enough for a new store."""
CHECK_EVERY, RECHECK_AFTER = 86400.0, 600.0
LOCK_WAIT = 1.0
"""For another program's write to end. Everything else waits meanwhile, and what is not saved is tried again."""


class Keeper:
    """Use it while holding the folder's lock."""

    def __init__(self, folder: Path, doubtful_lead: Callable[[], float]) -> None:
        self.trouble = ""
        """Why the store is a makeshift, which is to be opened again."""
        self._path, self._doubtful_lead = folder / FILE_NAME, doubtful_lead
        self._copy_failed_at, self._unmoved_damage = -math.inf, ""

    def damaged_files(self) -> int:
        return len(damage.kept_aside(self._path))

    @contextmanager
    def opened(self) -> Iterator[Store]:
        """Raises BadValueError. A store that is left with `damage` is set aside."""
        with refusing(self._path.parent):
            database = self._connect()
        with closing(database):
            yield (store := Store(database, self._doubtful_lead))
            if store.damage:
                self._unmoved_damage = store.damage
                with suppress(OSError, BadValueError):  # The next opening tries again, and tells why it cannot.
                    self._set_aside(store.damage)

    @contextmanager
    def reopened(self) -> Iterator[Store]:
        """Never raises: an alerter that has begun goes on from memory, whatever becomes of its folder."""
        before = self.trouble
        with ExitStack() as stack:
            try:
                store = stack.enter_context(self.opened())
                store.restore(Storage())  # It must know what it holds, to save the difference.
            except BadValueError as error:
                stack.close()
                self.trouble, store = error.cause, Store(stack.enter_context(closing(self._empty())))
                if self.trouble != before:
                    log.warning("Store: %s. Alerts go on, and are saved once that is over", self.trouble)
            if before and not self.trouble:
                log.warning("Store: it can be written again")
            yield store

    def uncopied(self) -> list[Path]:
        """Give the damaged stores whose history the new one still lacks."""
        with suppress(OSError):
            return [each for each in damage.kept_aside(self._path) if damage.uncopied_mark(each).exists()]
        return []

    def to_copy(self) -> list[Path]:
        """Give those of them that are to be copied now. A copy must not be what fills the disk."""
        if not self.trouble and time.monotonic() - self._copy_failed_at > RECHECK_AFTER:
            with suppress(OSError):
                room = shutil.disk_usage(self._path.parent).free + self._path.stat().st_size
                return [each for each in self.uncopied() if each.stat().st_size < room]
        return []

    async def copy(self, damaged: Path, store: Store) -> None:
        try:
            jobs = await salvage(damaged, store.database)
            damage.uncopied_mark(damaged).unlink(missing_ok=True)
        except (OSError, sqlite3.Error) as error:
            self._copy_failed_at = time.monotonic()
            log.warning("Store: cannot yet copy the history from %s: %s", damaged.name, describe_error(error))
        else:
            log.warning("Store: has %s, with those that could be copied from %s", counted(jobs, "job"), damaged.name)

    async def wait_for_reopening(self, store: Store, errors: Callable[[], Iterable[str]], interval: float) -> None:
        """Return once the store is known to be damaged, or there is cause to try again what has failed.

        `errors` are the latest of those who use the store.
        """
        checked_at, suspected_at = time.monotonic(), -math.inf
        while not store.damage:
            await asyncio.sleep(interval)
            if self.to_copy() or (self.trouble and not _write_error(self._path.parent)):
                return
            now = time.monotonic()
            # An error can quote another server, so only the file itself is believed.
            is_suspect = now - suspected_at > RECHECK_AFTER and any(map(damage.sounds_like_damage, errors()))
            if not self.trouble and (is_suspect or now - checked_at > CHECK_EVERY):
                checked_at = suspected_at = now
                store.damage = await self._lasting_damage(interval)

    async def _lasting_damage(self, interval: float) -> str:
        """SQLite reports some failed reads as damage, so the file gets a second chance."""
        if not await asyncio.to_thread(damage.find_damage, self._path):
            return ""
        await asyncio.sleep(interval)
        return await asyncio.to_thread(damage.find_damage, self._path)

    def _connect(self) -> sqlite3.Connection:
        try:
            database, self.trouble = self._sound_file(), ""
        except (OSError, sqlite3.Error):
            if _write_error(self._path.parent) not in (errno.ENOSPC, errno.EDQUOT):
                raise
        else:
            return database
        self.trouble = f"the disk of {self._path.parent} is full"
        log.warning("Store: %s. Alerts go on, and are saved once there is room", self.trouble)
        with suppress(OSError, sqlite3.Error):
            if not self._unmoved_damage:
                return self._file("EXCLUSIVE")  # This mode needs no -shm file, so what is stored can still be read.
        return self._empty()

    def _empty(self) -> sqlite3.Connection:
        empty = sqlite3.connect(":memory:", check_same_thread=False)
        migrate(empty, self._path)
        empty.execute("PRAGMA query_only = ON")
        return empty

    def _sound_file(self) -> sqlite3.Connection:
        self._path.touch(mode=0o600)
        if self._unmoved_damage:
            self._set_aside(self._unmoved_damage)
        wal = Path(f"{self._path}-wal")
        if not self._path.stat().st_size and wal.exists() and wal.stat().st_size:
            self._set_aside("it is empty")  # SQLite would delete the -wal.
        try:
            return self._file("NORMAL")
        except sqlite3.Error:
            if self._path.exists():
                raise
        return self._file("NORMAL")

    def _file(self, locking: str) -> sqlite3.Connection:
        self._path.touch(mode=0o600)
        database = sqlite3.connect(self._path, timeout=LOCK_WAIT, check_same_thread=False)
        try:
            database.execute(f"PRAGMA locking_mode = {locking}")
            migrate(database, self._path)
            with closing(self._empty()) as empty:
                if not _columns(empty) <= _columns(database):  # SQLite's own check passes a name that has changed.
                    raise sqlite3.DatabaseError(GARBLED_SCHEMA)
        except Exception as error:
            with closing(database):
                if isinstance(error, sqlite3.Error) and damage.is_damage(error):
                    self._set_aside(str(error))
            raise
        return database

    def _set_aside(self, cause: str) -> None:
        check_header(self._path)
        aside, self._unmoved_damage = damage.set_aside(self._path), ""
        log.error("Store: %s is damaged: %s. It is kept as %s", self._path, cause, aside.name)
        log.warning("Store: its history is copied into a new one as soon as the disk has room for both")


def _columns(database: sqlite3.Connection) -> set[tuple[str, str]]:
    query = "SELECT hex(t.name), hex(c.name) FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    return set(database.execute(query))


def _write_error(folder: Path) -> int | None:
    """Only writing shows a quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(ROOM))
    except OSError as error:
        return error.errno
    return None
