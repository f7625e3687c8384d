"""Judging a case. Each function gives the lines that show what differs, and none if the case passes."""

import math
from collections.abc import Mapping

from forewarn_alerting.offline.rule_tests.schema import AlertCase, ExpressionCase
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.series.labels import Labels, format_labels, without
from forewarn_alerting.series.source import Vector
from forewarn_common.durations import format_duration
from forewarn_common.exposition import escape_label, format_value

MAX_SHOWN = 20

Entry = tuple[Labels, Labels]
"""An alert's labels and annotations."""


def compare_alerts(case: AlertCase, alerts: list[Alert], start: float) -> list[str]:
    expected = sorted(
        (_pairs(alert.exp_labels | {"alertname": case.alertname}), _pairs(alert.exp_annotations))
        for alert in case.exp_alerts
    )
    got = sorted((alert.breach.labels, _pairs(alert.breach.annotations)) for alert in alerts if alert.state == "firing")
    if expected == got:
        return []
    lines = _side("expected", list(map(_alert, expected)), "no alerts") + _side(
        "got", list(map(_alert, got)), "no alerts"
    )
    if len(expected) == len(got) == 1:
        lines += _differences(expected[0], got[0])
    for alert in alerts[:MAX_SHOWN]:
        labels = _unnamed(alert.breach.labels)
        if alert.state == "pending":
            lines.append(f"note: {labels} is only pending, since {format_duration(alert.active_at - start)}")
        if alert.held_at is not None:
            lines.append(
                f"note: {labels} is held: its node, Slurm or its exporter does not answer, which is not recovery"
            )
    return lines


def compare_samples(case: ExpressionCase, vector: Vector, *, fuzzy: bool) -> list[str]:
    expected, got = sorted((_pairs(sample.labels), sample.value) for sample in case.exp_samples), sorted(vector.items())
    if len(expected) == len(got) and all(
        labels == other and (a == b or (fuzzy and math.nextafter(a, b) == b))
        for (labels, a), (other, b) in zip(expected, got, strict=True)
    ):
        return []
    lines = []
    for title, samples in (("expected", expected), ("got", got)):
        lines += _side(title, [[f"{format_labels(labels)} {format_value(v)}"] for labels, v in samples], "no samples")
    if any(math.isnan(value) for _, value in expected):
        lines.append("note: as in promtool, NaN equals nothing; test `x != bool x` for the value 1")
    return lines


def _pairs(mapping: Mapping[str, str]) -> Labels:
    """Unlike `to_labels`, keep empty values, as promtool's comparison does."""
    return tuple(sorted(mapping.items()))


def _unnamed(labels: Labels) -> str:
    return format_labels(without(labels, ("alertname",)))


def _alert(entry: Entry) -> list[str]:
    return [_unnamed(entry[0]), *(f'  {name}: "{escape_label(text)}"' for name, text in entry[1])]


def _side(title: str, items: list[list[str]], empty: str) -> list[str]:
    if not items:
        return [f"{title}: {empty}"]
    more = [f"  and {len(items) - MAX_SHOWN:,} more"] if len(items) > MAX_SHOWN else []
    return [f"{title}:", *(f"  {line}" for item in items[:MAX_SHOWN] for line in item), *more]


def _differences(expected: Entry, got: Entry) -> list[str]:
    names = [
        f"{kind} `{name}`"
        for kind, ours, theirs in zip(("label", "annotation"), expected, got, strict=True)
        for name in sorted(dict(set(ours) ^ set(theirs)))
    ]
    return [f"differs in: {', '.join(names)}"]
