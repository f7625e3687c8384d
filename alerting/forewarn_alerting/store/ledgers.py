"""What each notify URL has heard, on disk, so that a restart neither repeats nor loses a message."""

import json
import logging
import sqlite3
from collections.abc import Mapping

from forewarn_alerting.delivery.ledger import Entry, Ledger, Pause
from forewarn_alerting.series.labels import to_labels

log = logging.getLogger(__name__)


class LedgerTable:
    """`receiver` is a hash of the URL, which itself holds secrets."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.saved: Mapping[str, Ledger] = {}
        self.error = ""
        self._database = database

    def load(self) -> None:
        self.saved = {key: _decode(text) for key, text in self._database.execute("SELECT receiver, state FROM ledgers")}

    def save(self, ledgers: Mapping[str, Ledger]) -> None:
        """A full disk must not stop the message that says so. What could not be saved is tried again."""
        gone = [(key,) for key in self.saved.keys() - ledgers.keys()]
        changed = [(key, _encode(ledger)) for key, ledger in ledgers.items() if self.saved.get(key) != ledger]
        try:
            with self._database:
                self._database.executemany("DELETE FROM ledgers WHERE receiver = ?", gone)
                self._database.executemany("REPLACE INTO ledgers VALUES (?, ?)", changed)
        except sqlite3.Error as error:
            if not self.error:
                log.warning("Store: cannot save which messages were sent: %s", error)
            self.error = str(error)
        else:
            self.saved, self.error = ledgers, ""


def _encode(ledger: Ledger) -> str:
    return json.dumps(
        {
            "entries": [(dict(labels), vars(entry)) for labels, entry in ledger.entries.items()],
            "pauses": [(dict(group), vars(pause)) for group, pause in ledger.pauses.items()],
        }
    )


def _decode(text: str) -> Ledger:
    state = json.loads(text)
    return Ledger(
        {to_labels(labels): Entry(**entry) for labels, entry in state["entries"]},
        {to_labels(group): Pause(**pause) for group, pause in state["pauses"]},
    )
