"""Reading the sample lines of the exposition format."""

from collections import defaultdict
from collections.abc import Container, Mapping

from prometheus_client.parser import text_string_to_metric_families

from forewarn_alerting.labels import NAME, Labels, to_labels
from forewarn_alerting.sources.source import Vector
from forewarn_common.text import shorten


class SampleParser:
    """Parses one target's scrapes. Nearly every series recurs, so its labels are parsed only once."""

    def __init__(self, target_labels: Mapping[str, str]) -> None:
        self._target_labels = target_labels
        self._known: dict[str, Labels] = {}

    def parse(self, text: str, wanted: Container[str]) -> dict[str, Vector]:
        """Give the wanted metrics. Raises ValueError for text that is not in the format."""
        vectors: dict[str, Vector] = defaultdict(dict)
        seen = {}
        for line in text.split("\n"):
            metric = line.partition("{")[0].partition(" ")[0]
            if metric not in wanted:
                if metric.startswith("<"):
                    raise ValueError("the reply is a web page, not metrics")
                continue
            end = line.rfind("}") + 1 or len(metric)
            series = line[:end]
            try:
                labels = seen[series] = self._known.get(series) or self._labels(series, metric)
                vectors[metric].setdefault(labels, float(line[end:].split()[0]))
            except (ValueError, IndexError):
                raise ValueError(f"not a sample line: {shorten(line)!r}") from None
        self._known = seen
        return vectors

    def _labels(self, series: str, metric: str) -> Labels:
        (family,) = text_string_to_metric_families(f"{series} 0")
        own = {
            f"exported_{name}" if name in self._target_labels else name: value
            for name, value in family.samples[0].labels.items()
        }
        return to_labels({**own, **self._target_labels, NAME: metric})
