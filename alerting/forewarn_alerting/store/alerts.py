"""Alert state on disk, so that a restart neither resolves an alert nor starts it again."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from forewarn_alerting.rules.state import Alert, Alerts, Breach
from forewarn_alerting.series.labels import Labels, to_labels

_TIMES = ("active_at", "seen_at", "fired_at", "clear_at", "resolved_at", "held_at", "blind_for")


class AlertTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._saved: dict[tuple[str, Labels], Alert] = {}

    def load(self) -> dict[str, Alerts]:
        alerts: dict[str, Alerts] = defaultdict(dict)
        for rule, labels_text, state in self._database.execute("SELECT rule, labels, state FROM alerts"):
            labels = to_labels(json.loads(labels_text))
            alert = self._saved[rule, labels] = _decode(labels, state)
            if alert.state == "resolved":
                alerts[rule][labels] = alert
            else:
                # The stop was time without data: it does not count towards `for`, and it leaves a rate one sample.
                alerts[rule][labels] = replace(alert, held_at=alert.held_at or alert.seen_at)
        return dict(alerts)

    def save(self, alerts: Mapping[str, Alerts]) -> None:
        current = {(rule, labels): alert for rule, part in alerts.items() for labels, alert in part.items()}
        gone = [(rule, json.dumps(dict(labels))) for rule, labels in self._saved.keys() - current.keys()]
        changed = [
            (rule, json.dumps(dict(labels)), _encode(alert))
            for (rule, labels), alert in current.items()
            if self._saved.get((rule, labels)) != alert
        ]
        with self._database:
            self._database.executemany("DELETE FROM alerts WHERE rule = ? AND labels = ?", gone)
            self._database.executemany("REPLACE INTO alerts VALUES (?, ?, ?)", changed)
        self._saved = current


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
