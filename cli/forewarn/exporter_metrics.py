"""The metrics that the exporter can give, whether or not it has any series of them now."""

import sys
from collections.abc import Iterable

from forewarn_exporter import poller, target
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import Metric


def exporter_metrics(collectors: Iterable[type[Collector]]) -> dict[str, str]:
    """Give each name with its collector's. That is empty for what the exporter says of itself."""
    places = [(place, kind.name) for kind in collectors for place in (sys.modules[kind.__module__], kind)]
    places += [(poller, ""), (target, "")]
    return {name: collector for place, collector in places for name in _declared_in(place)}


def _declared_in(place: object) -> list[str]:
    values = list(vars(place).values())
    values += [item for table in values if isinstance(table, dict) for item in table.values()]
    return [
        value.name + suffix
        for value in values
        if isinstance(value, Metric)
        for suffix in (("_bucket", "_count", "_sum") if value.kind == "histogram" else ("",))
    ]
