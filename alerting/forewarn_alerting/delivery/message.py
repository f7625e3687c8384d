"""Writing the changes in one group of alerts as a short plain-text message."""

import re
from typing import Literal, NamedTuple

from forewarn_alerting.delivery.ledger import Digest
from forewarn_alerting.series.labels import Labels, without
from forewarn_alerting.store.ledgers import Entry
from forewarn_common.text import printable, shorten

MAX_LISTED = 5
MAX_NOTES = 3


class Message(NamedTuple):
    title: str
    body: str
    kind: Literal["failure", "warning", "success"]
    """As apprise names them. Chat services make a colour of it."""


def compose(digest: Digest) -> Message:
    news = sorted(digest.news.items(), key=lambda item: (not _is_critical(item[0]), item[0]))
    firing = [(labels, entry) for labels, entry in news if entry.firing]
    sections = {
        "firing": firing,
        "resolved": [(labels, entry) for labels, entry in news if not entry.firing and entry.told],
        "fired and resolved": [(labels, entry) for labels, entry in news if not entry.firing and not entry.told],
    }
    counts, paragraphs = [], []
    for name, alerts in sections.items():
        if alerts:
            counts.append(f"{len(alerts):,} {name}")
            rest = [f"and {len(alerts) - MAX_LISTED:,} more"] if len(alerts) > MAX_LISTED else []
            lines = [_line(labels, entry, digest.group) for labels, entry in alerts[:MAX_LISTED]]
            paragraphs.append("\n- ".join([f"{name.capitalize()}:", *lines, *rest]))
        if alerts and alerts is firing:
            paragraphs.append(_notes(firing[0][1], is_alone=len(firing) == 1))
    if digest.still_firing:
        counts.append(f"{digest.still_firing:,} still firing")
    subject = " ".join(value for _, value in sorted(digest.group, key=lambda pair: pair[0] != "cluster"))
    title = f"[forewarn] {_sanitize(subject or 'Alerts', 100)}: {', '.join(counts)}"
    body = "\n\n".join(filter(None, paragraphs))
    if not firing and not digest.still_firing:
        return Message(title, body, "success")
    return Message(title, body, "failure" if firing and _is_critical(firing[0][0]) else "warning")


def _is_critical(labels: Labels) -> bool:
    return ("severity", "critical") in labels


def _line(labels: Labels, entry: Entry, group: Labels) -> str:
    own = without(labels, dict(group))
    # The scrape's labels are noise, unless nothing else tells two alerts apart.
    if any(name in ("node", "job_id") for name, _ in labels):
        own = without(own, ("job", "instance"))
    pairs = _sanitize(", ".join(f"{name}={shorten(value, 60)}" for name, value in own), 200)
    summary = _sanitize(entry.annotations.get("summary", ""), 200)
    return (
        f"{summary} ({pairs})" if summary and pairs else summary or pairs or _sanitize(dict(labels)["alertname"], 200)
    )


def _notes(entry: Entry, *, is_alone: bool) -> str:
    """Return the annotations that say what to do. They are alike throughout a group, so one alert's will serve."""
    notes = [
        _sanitize(f"{name}: {text}", 500) for name, text in entry.annotations.items() if text and name != "summary"
    ]
    return "\n".join(notes[:MAX_NOTES] if is_alone or not notes else ["Of the first:", *notes[:MAX_NOTES]])


def _sanitize(text: str, limit: int) -> str:
    """Make a cluster user's text one line that no mail or chat program reads as a tag, link or mention.

    Escaping will not do: apprise hands plain text to Slack as it is, and a webhook may lead anywhere.
    """
    line = shorten(printable(" ".join(text.split())), limit)
    line = line.replace("<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}").replace("](", "] (")
    return re.sub(r"(?<![A-Za-z0-9])@|@(?=all|channel|everyone|here)", "@\N{ZERO WIDTH SPACE}", line)
