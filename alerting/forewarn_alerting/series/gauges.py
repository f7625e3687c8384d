"""Declaring and serving the alerter's own metrics. docs/metrics.md is written from the declarations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str
    labels: tuple[str, ...] = ()

    def value(self, value: float) -> GaugeMetricFamily:
        """Return the metric with one sample, which has no labels."""
        return self.values({(): value})

    def values(self, by_labels: Mapping[Any, float]) -> GaugeMetricFamily:
        """Return the metric with a sample for each key: a tuple of label values, or the only label's value."""
        family = GaugeMetricFamily(self.name, self.help, labels=self.labels)
        for key, value in by_labels.items():
            family.add_metric(key if isinstance(key, tuple) else (key,), value)
        return family


@dataclass(frozen=True)
class _Collector:
    families: Iterable[GaugeMetricFamily]

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return (family for family in self.families if family.samples)


def render(families: Iterable[GaugeMetricFamily]) -> bytes:
    """Write metrics in Prometheus' text format."""
    return generate_latest(_Collector(families))
