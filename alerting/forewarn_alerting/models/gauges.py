"""The alerter's gauges are declared in tables, from which docs/metrics.md is written too."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Gauge


def gauges_in(registry: CollectorRegistry, table: Mapping[str, tuple[str, Sequence[str]]]) -> dict[str, Gauge]:
    """`table` has, by name, the help text and the labels."""
    return {name: Gauge(name, help, labels, registry=registry) for name, (help, labels) in table.items()}
