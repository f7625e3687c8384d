"""What the alerter has in memory, saved so that a restart changes nothing: alerts and sent messages."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from forewarn_alerting.rules.state import Alert, Alerts, Breach
from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.store.database import StoreError, Table
from forewarn_common.logs import log_error_change

log = logging.getLogger(__name__)

_ALERT_TIMES = ("active_at", "seen_at", "fired_at", "clear_at", "resolved_at", "held_at", "blind_for")


class AlertTable(Table):
    saved: dict[tuple[str, Labels], Alert] | None = None
    """What the table holds. If that is not known, the next save replaces it all."""

    def load(self) -> dict[str, Alerts]:
        alerts: dict[str, Alerts] = defaultdict(dict)
        saved = {}
        for rule, labels_text, state in self._database.rows("SELECT rule, labels, state FROM alerts"):
            labels = to_labels(json.loads(labels_text))
            alert = saved[rule, labels] = _decode_alert(labels, state)
            if alert.state == "resolved":
                alerts[rule][labels] = alert
            else:
                # The stop was time without data: it does not count towards `for`, and it leaves a rate one sample.
                alerts[rule][labels] = replace(alert, held_at=alert.held_at or alert.seen_at)
        self.saved = saved
        return dict(alerts)

    def save(self, alerts: Mapping[str, Alerts]) -> None:
        saved = self.saved or {}
        current = {(rule, labels): alert for rule, part in alerts.items() for labels, alert in part.items()}
        gone = [(rule, json.dumps(dict(labels))) for rule, labels in saved.keys() - current.keys()]
        changed = [
            (rule, json.dumps(dict(labels)), _encode_alert(alert))
            for (rule, labels), alert in current.items()
            if saved.get((rule, labels)) != alert
        ]
        with self._database.transaction() as connection:
            if self.saved is None:
                connection.execute("DELETE FROM alerts")
            connection.executemany("DELETE FROM alerts WHERE rule = ? AND labels = ?", gone)
            connection.executemany("REPLACE INTO alerts VALUES (?, ?, ?)", changed)
        self.saved = current


def _encode_alert(alert: Alert) -> str:
    breach, times = alert.breach, {name: getattr(alert, name) for name in _ALERT_TIMES}
    up_series = list(map(dict, breach.up_series))
    state = times | {"value": breach.value, "annotations": breach.annotations, "witnesses": up_series}
    state |= {"variables": breach.variables} if breach.variables else {}
    return json.dumps(state | ({"override_labels": dict(breach.override_labels)} if breach.override_labels else {}))


def _decode_alert(labels: Labels, text: str) -> Alert:
    state = json.loads(text)
    breach = Breach(labels, state["value"], state["annotations"], tuple(map(to_labels, state["witnesses"])))
    breach = replace(breach, override_labels=tuple(sorted(state.get("override_labels", {}).items())))
    return Alert(replace(breach, variables=state.get("variables", {})), **{name: state[name] for name in _ALERT_TIMES})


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


class LedgerTable(Table):
    """What each notify URL has been sent. The column `receiver` is a hash of the URL, which holds secrets."""

    saved: Mapping[str, Ledger] | None = None
    """What the table holds, if that is known."""
    error = ""

    def load(self) -> None:
        rows = self._database.rows("SELECT receiver, state FROM ledgers")
        self.saved = {key: _decode_ledger(text) for key, text in rows}

    def save(self, ledgers: Mapping[str, Ledger]) -> None:
        """Never raises: a full disk must not stop the message that says so."""
        before, self.error = self.error, ""
        try:
            if ledgers != self.saved:
                rows = [(key, _encode_ledger(ledger)) for key, ledger in ledgers.items()]
                with self._database.transaction() as connection:
                    connection.execute("DELETE FROM ledgers")
                    connection.executemany("INSERT INTO ledgers VALUES (?, ?)", rows)
                self.saved = ledgers
        except StoreError as error:
            self.error = str(error)
        failed, recovered = "Store: cannot save which messages were sent", "Store: saving sent messages again"
        log_error_change(log, before, self.error, failed=failed, recovered=recovered)


def _encode_ledger(ledger: Ledger) -> str:
    entries = [(dict(labels), vars(entry)) for labels, entry in ledger.entries.items()]
    pauses = [(dict(group), vars(pause)) for group, pause in ledger.pauses.items()]
    return json.dumps({"entries": entries, "pauses": pauses})


def _decode_ledger(text: str) -> Ledger:
    state = json.loads(text)
    return Ledger(
        {to_labels(labels): Entry(**entry) for labels, entry in state["entries"]},
        {to_labels(group): Pause(**pause) for group, pause in state["pauses"]},
    )
