"""What forecast and model rules last worked out, as metrics."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat

import numpy as np

from forewarn_alerting.rules.forecast.job_memory import JobMemoryForecast
from forewarn_alerting.rules.model import ModelCondition
from forewarn_alerting.rules.rule import AlertRule, Group, alert_rules
from forewarn_alerting.series.columns import SeriesSet
from forewarn_alerting.series.columns import groups as distinct
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import NAME
from forewarn_alerting.series.table import Table
from forewarn_common.exposition import escape_label, format_value

GAUGES = (*JobMemoryForecast.gauges, *ModelCondition.gauges)
SCRAPE_LABELS = ("job", "instance", "rule")
"""Labels that say where these metrics came from. A series' own of such a name gets Prometheus' prefix `exported_`."""


def rule_labels(groups: Iterable[Group]) -> Iterator[tuple[str, AlertRule]]:
    """Return each forecast and model rule with its label `rule`: its name, numbered if an earlier one has that."""
    seen = Counter[str]()
    for rule in alert_rules(groups):
        if rule.condition.gauges:
            seen[rule.name] += 1
            yield rule.name if seen[rule.name] == 1 else f"{rule.name} #{seen[rule.name]}", rule


def render_predictions(groups: Iterable[Group]) -> bytes:
    """A large cluster has 100,000 of these lines, which prometheus_client would take a second to write."""
    texts: dict[Gauge, list[str]] = defaultdict(list)
    for label, rule in rule_labels(groups):
        tables: dict[Gauge, list[Table]] = defaultdict(list)
        for gauge, vector in (sample for condition in rule.conditions for sample in condition.samples()):
            tables[gauge].append(Table.of(vector))
        for gauge, parts in tables.items():
            if table := Table.joined(parts):
                texts[gauge].append(_lines(gauge, label, table))
    families = (f"# HELP {g.name} {g.help}\n# TYPE {g.name} gauge\n{''.join(lines)}" for g, lines in texts.items())
    return "".join(families).encode(errors="replace")


def _lines(gauge: Gauge, rule: str, table: Table) -> str:
    # Two series that differ only in their metric's name must not be served twice.
    series = SeriesSet({name: each for name, each in table.series.columns.items() if name != NAME}, len(table))
    first, _ = distinct(series.keys())
    pieces: dict[str, list[str]] = {"rule": [f'{gauge.name}{{rule="{escape_label(rule)}"'] * len(first)}
    for label, column in sorted(series.columns.items()):
        name = _served_name(label)
        while name in pieces:
            name = f"{name.rstrip('_')}_2"
        pairs = [f',{name}="{escape_label(text)}"' if text else "" for text in column.texts.tolist()]
        pieces[name] = np.array(pairs, object)[column.codes[first]].tolist()
    values = map(format_value, table.numbers[first].tolist())
    return "".join(["".join(line) for line in zip(*pieces.values(), repeat("} "), values, repeat("\n"), strict=False)])


@lru_cache(maxsize=1024)
def _served_name(label: str) -> str:
    """Prometheus 3 allows any text as a label's name, but the exposition format and older scrapers do not."""
    if label in SCRAPE_LABELS:
        return f"exported_{label}"
    # A name that starts with two underscores is reserved.
    return re.sub("^__+|^$", "_", re.sub(r"^\d|\W", "_", label, flags=re.ASCII))
