"""What each notify URL has been sent, so that a restart neither repeats nor loses a message."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.store.database import Database, StoreError
from forewarn_common.logs import log_error_change

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One alert, as one receiver knows it. The names of the fields are a stored format."""

    starts_at: float
    changed_at: float
    """When it last fired or resolved without the receiver knowing."""
    annotations: Mapping[str, str]
    firing: bool = True
    told: bool = False
    """Whether the receiver's last message said that it is firing."""

    @property
    def is_news(self) -> bool:
        return not (self.firing and self.told)


@dataclass(frozen=True)
class Pause:
    """A group's last attempt. Its cooldown follows a success, and a growing delay follows a failure."""

    since: float
    failures: int = 0


@dataclass(frozen=True)
class Ledger:
    """The state of one receiver."""

    entries: Mapping[Labels, Entry] = field(default_factory=dict)
    pauses: Mapping[Labels, Pause] = field(default_factory=dict)
    """By group."""


class LedgerTable:
    """The column `receiver` is a hash of the URL, which itself holds secrets."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.saved: Mapping[str, Ledger] | None = None
        """What the table holds, if that is known."""
        self.error = ""

    def load(self) -> None:
        self.saved = {key: _decode(text) for key, text in self._database.rows("SELECT receiver, state FROM ledgers")}

    def save(self, ledgers: Mapping[str, Ledger]) -> None:
        """Never raises: a full disk must not stop the message that says so."""
        before, self.error = self.error, ""
        try:
            if ledgers != self.saved:
                rows = [(key, _encode(ledger)) for key, ledger in ledgers.items()]
                with self._database.transaction() as connection:
                    connection.execute("DELETE FROM ledgers")
                    connection.executemany("INSERT INTO ledgers VALUES (?, ?)", rows)
                self.saved = ledgers
        except StoreError as error:
            self.error = str(error)
        failed, recovered = "Store: cannot save which messages were sent", "Store: saving sent messages again"
        log_error_change(log, before, self.error, failed=failed, recovered=recovered)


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
