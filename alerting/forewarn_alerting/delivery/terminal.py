"""Alerts on standard output, for when they have nowhere else to go."""

import time
from contextlib import suppress

from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.series.labels import Labels, format_labels, without
from forewarn_common.text import printable


class Terminal:
    """Prints each alert once when it fires, and once when it resolves."""

    def __init__(self) -> None:
        self._shown: set[Labels] = set()

    def publish(self, notifications: list[Notification]) -> None:
        firing = {n.labels for n in notifications if n.ends_at is None}
        for notification in notifications:
            if (notification.labels in firing) != (notification.labels in self._shown):
                with suppress(OSError):  # A closed pipe is no reason to stop watching.
                    print(*map(printable, _lines(notification)), sep="\n    ", flush=True)
        self._shown = firing


def _lines(notification: Notification) -> list[str]:
    ends_at, labels = notification.ends_at, notification.labels
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ends_at or notification.starts_at))
    name = dict(labels)["alertname"] + format_labels(without(labels, ("alertname", "job", "instance")))
    if ends_at is not None:
        return [f"{when} RESOLVED {name}"]
    return [f"{when} FIRING {name}", *filter(None, notification.annotations.values())]
