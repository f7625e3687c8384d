"""Alert state on disk, so that a restart neither resolves an alert nor starts it again."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from forewarn_alerting.rules.state import Alert, Alerts, Breach
from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.store.database import Database

_TIMES = ("active_at", "seen_at", "fired_at", "clear_at", "resolved_at", "held_at", "blind_for")


class AlertTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.saved: dict[tuple[str, Labels], Alert] | None = None
        """What the table holds. If that is not known, the next save replaces it all."""

    def load(self) -> dict[str, Alerts]:
        alerts: dict[str, Alerts] = defaultdict(dict)
        saved = {}
        for rule, labels_text, state in self._database.rows("SELECT rule, labels, state FROM alerts"):
            labels = to_labels(json.loads(labels_text))
            alert = saved[rule, labels] = _decode(labels, state)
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
            (rule, json.dumps(dict(labels)), _encode(alert))
            for (rule, labels), alert in current.items()
            if saved.get((rule, labels)) != alert
        ]
        with self._database.transaction() as connection:
            if self.saved is None:
                connection.execute("DELETE FROM alerts")
            connection.executemany("DELETE FROM alerts WHERE rule = ? AND labels = ?", gone)
            connection.executemany("REPLACE INTO alerts VALUES (?, ?, ?)", changed)
        self.saved = current


def _encode(alert: Alert) -> str:
    breach = alert.breach
    return json.dumps(
        {name: getattr(alert, name) for name in _TIMES}
        | {
            "value": breach.value,
            "annotations": breach.annotations,
            "witnesses": [dict(witness) for witness in breach.witnesses],
        }
    )


def _decode(labels: Labels, text: str) -> Alert:
    state = json.loads(text)
    breach = Breach(labels, state["value"], state["annotations"], tuple(map(to_labels, state["witnesses"])))
    return Alert(breach, **{name: state[name] for name in _TIMES})
