"""Dotted charts: time runs across, each account or node has a row, and each event is a dot.

Events of one kind that are too close to tell apart share a larger dot, so a chart does not grow with the jobs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from forewarn_alerting.store.outages import Outage
from forewarn_insights.factors.rates import Chosen, Name
from forewarn_insights.factors.statistics import Floats, Mask
from forewarn_insights.factors.table import FactorTable

SLOTS = 100
SIZES = 3
_EARLIEST = 0.001
"""The axis leaves out this share of the submissions, as a few jobs wait for months."""


class Dots(NamedTuple):
    """A row's dots of one kind and size."""

    lane: int
    kind: str
    size: int
    slots: list[int]


class DotRow(NamedTuple):
    label: str
    jobs: int
    failures: int
    dots: list[Dots]


class DottedChart(NamedTuple):
    rows: list[DotRow]
    total: int
    """How many accounts or nodes there are."""
    kinds: list[str]
    start: float
    end: float
    step: int
    """Each size of dot begins at this many times the events of the size below."""


def by_owner(table: FactorTable, owners: Chosen) -> DottedChart | None:
    events = {
        name: {"submitted": table.numbers["submit"][mask], **_runs(table, mask)} for name, mask in owners.masks.items()
    }
    return _chart(table, owners, events)


def by_node(table: FactorTable, nodes: Chosen, outages: Iterable[Outage]) -> DottedChart | None:
    starts = defaultdict(list)
    for outage in outages:
        starts[outage.cluster, outage.node].append(outage.start)
    events = {
        name: _runs(table, mask) | ({"outage": np.array(starts.get(name, ()))} if starts else {})
        for name, mask in nodes.masks.items()
    }
    return _chart(table, nodes, events)


def _runs(table: FactorTable, mask: Mask) -> dict[str, Floats]:
    start, end = table.numbers["start"], table.numbers["end"]
    return {"started": start[mask], "completed": end[mask & ~table.failed], "failed": end[mask & table.failed]}


def _chart(table: FactorTable, chosen: Chosen, events: Mapping[Name, Mapping[str, Floats]]) -> DottedChart | None:
    if not events:
        return None
    submits = table.numbers["submit"]
    start = float(np.quantile(submits, _EARLIEST, method="lower"))
    end = max(float(np.fmax(submits, table.numbers["end"]).max()), start + 1)
    counts = {
        name: {kind: np.histogram(times[np.isfinite(times)], SLOTS, (start, end))[0] for kind, times in own.items()}
        for name, own in events.items()
    }
    most = max(int(each.max()) for own in counts.values() for each in own.values())
    step = max(2, math.ceil(most ** (1 / SIZES)))
    rows = []
    for name, own in counts.items():
        dots = [
            Dots(lane, kind, size, slots)
            for lane, (kind, each) in enumerate(own.items())
            for size in range(1, SIZES + 1)
            if (slots := np.flatnonzero(np.digitize(each, step ** np.arange(SIZES)) == size).tolist())
        ]
        mask = chosen.masks[name]
        rows.append(DotRow(table.label(*name), int(mask.sum()), int(table.failed[mask].sum()), dots))
    return DottedChart(rows, chosen.total, list(next(iter(events.values()))), start, end, step)
