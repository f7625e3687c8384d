"""The store as the alerter uses it: restore at start, save after each evaluation."""

import logging
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store.alerts import AlertTable
from forewarn_alerting.store.damage import is_garbled
from forewarn_alerting.store.database import FILE_NAME
from forewarn_alerting.store.frames import FrameTable
from forewarn_alerting.store.history import HistoryTables
from forewarn_alerting.store.ledgers import LedgerTable
from forewarn_alerting.store.usage import UsageTables
from forewarn_common.problems import BadValueError

log = logging.getLogger(__name__)


class Store:
    def __init__(self, database: sqlite3.Connection, doubtful_lead: Callable[[], float] = float) -> None:
        """`doubtful_lead` gives the seconds by which the clock may be ahead, for those who prune."""
        self.database, self.error = database, ""
        self.damage, self.doubtful_lead = "", doubtful_lead
        self.history = HistoryTables(database, doubtful_lead)
        self.ledgers = LedgerTable(database)
        self.usage = UsageTables(database)
        self._alerts, self._frames = AlertTable(database), FrameTable(database)

    def restore(self, storage: Storage) -> dict[str, Alerts]:
        """A damaged table costs only itself, and sets `damage`."""
        with self._noting_damage():
            self._frames.load(storage)
        return self.restore_alerts()

    def restore_alerts(self) -> dict[str, Alerts]:
        with self._noting_damage():
            self.ledgers.load()
        with self._noting_damage():
            return self._alerts.load()
        return {}

    def restoring_samples(self, storage: Storage) -> Iterator[None]:
        """Yields often, as on a large cluster this takes minutes."""
        with self._noting_damage():
            yield from self._frames.loading(storage)

    def save(self, alerts: Mapping[str, Alerts], storage: Storage) -> None:
        """A full disk must not stop the alert that says so. What could not be saved is tried again."""
        before, self.error = self.error, ""
        try:
            self._alerts.save(alerts)
            self._frames.save(storage)
        except sqlite3.Error as error:
            self.error = str(error)
        if self.error != before:
            log.warning("Store: %s", f"cannot save: {self.error}" if self.error else "saving again")

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if not is_garbled(error):
                raise BadValueError(f"cannot read {FILE_NAME}: {error}", "check the disk") from None
            self.damage = str(error)
        except (struct.error, zlib.error, AttributeError, KeyError, TypeError, ValueError) as error:
            self.damage = str(error)
