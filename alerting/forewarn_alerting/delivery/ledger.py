"""Deciding what to send to one notify URL, and when. These functions have no clock and do no I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from forewarn_alerting.delivery.notification import Notification
from forewarn_alerting.series.labels import Labels, only
from forewarn_alerting.store.ledgers import Entry, Ledger, Pause
from forewarn_common.config.settings import NotifyConfig

FIRST_RETRY_DELAY = 10.0
MAX_RETRY_DELAY = 900.0
GIVE_UP_AFTER = 86400.0


@dataclass(frozen=True)
class Digest:
    """The content of one message."""

    group: Labels
    news: Mapping[Labels, Entry]
    """The alerts that have fired or resolved since the last message."""
    still_firing: int


def observe(ledger: Ledger, notifications: Iterable[Notification], settings: NotifyConfig, now: float) -> Ledger:
    """Update a ledger with an evaluation. An alert that resolves and fires again between two messages is not sent."""
    firing = {n.labels: n for n in notifications if n.ends_at is None}
    entries = {}
    for labels, old in ledger.entries.items():
        if labels not in firing:
            entries[labels] = replace(old, firing=False, changed_at=old.changed_at if old.is_news else now)
    for labels, alert in firing.items():
        entry = ledger.entries.get(labels) or Entry(alert.starts_at, now, {})
        # Scores change at every evaluation. Once an alert is sent, that is no reason to write to the store.
        annotations = entry.annotations if entry.told else alert.annotations
        entries[labels] = replace(entry, starts_at=alert.starts_at, annotations=annotations, firing=True)
    skipped = {"none", *(severity.lower() for severity in settings.skip_severities)}
    entries = {labels: e for labels, e in entries.items() if dict(labels).get("severity", "").lower() not in skipped}
    waiting = {only(labels, settings.group_by) for labels, entry in entries.items() if entry.is_news}
    pauses = {group: p for group, p in ledger.pauses.items() if group in waiting or not _is_over(p, settings, now)}
    return Ledger(entries, pauses)


def next_due(ledger: Ledger, settings: NotifyConfig, now: float) -> Digest | None:
    """Return the message to send now. One that keeps failing goes last, so that it cannot hold up the others."""
    news: dict[Labels, dict[Labels, Entry]] = defaultdict(dict)
    for labels, entry in ledger.entries.items():
        if entry.is_news:
            news[only(labels, settings.group_by)][labels] = entry
    due = [
        group
        for group, entries in news.items()
        if any(_has_passed(entry.changed_at, settings.group_wait, now) for entry in entries.values())
        and (group not in ledger.pauses or _is_over(ledger.pauses[group], settings, now))
    ]
    if not due:
        return None
    group = min(due, key=lambda group: ledger.pauses.get(group, Pause(now)).failures)
    still_firing = Counter(
        only(labels, settings.group_by) for labels, entry in ledger.entries.items() if not entry.is_news
    )
    return Digest(group, news[group], still_firing[group])


def after_success(ledger: Ledger, digest: Digest, now: float) -> Ledger:
    return Ledger(_marked_as_sent(ledger.entries, digest.news, now), {**ledger.pauses, digest.group: Pause(now)})


def after_failure(ledger: Ledger, digest: Digest, now: float) -> tuple[Ledger, int]:
    """Record a failed send, and count the alerts that are dropped. One that still fires is queued again later."""
    stale = {labels: entry for labels, entry in digest.news.items() if now - entry.changed_at >= GIVE_UP_AFTER}
    pause = Pause(now, ledger.pauses.get(digest.group, Pause(now)).failures + 1)
    unsent = {labels for labels, entry in stale.items() if entry.firing}
    entries = {
        labels: entry for labels, entry in _marked_as_sent(ledger.entries, stale, now).items() if labels not in unsent
    }
    return Ledger(entries, {**ledger.pauses, digest.group: pause}), len(stale)


def _marked_as_sent(entries: Mapping[Labels, Entry], sent: Mapping[Labels, Entry], now: float) -> dict[Labels, Entry]:
    """Return the entries after a message. An alert that changed while it was on the way must be sent again."""
    updated = dict(entries)
    for labels, as_sent in sent.items():
        entry = updated.get(labels)
        if entry is None:
            continue
        if as_sent.firing or entry.firing or entry.starts_at != as_sent.starts_at:
            updated[labels] = replace(entry, told=as_sent.firing, changed_at=now)
        else:
            del updated[labels]
    return updated


def _is_over(pause: Pause, settings: NotifyConfig, now: float) -> bool:
    if not pause.failures:
        return _has_passed(pause.since, settings.cooldown, now)
    return _has_passed(pause.since, min(FIRST_RETRY_DELAY * 2 ** min(pause.failures - 1, 20), MAX_RETRY_DELAY), now)


def _has_passed(since: float, seconds: float, now: float) -> bool:
    # A clock that is set back must not hold an alert for as long as the step.
    return not 0 <= now - since < seconds
