"""Reading the sample lines of the exposition format."""

import re
import sys
from collections import defaultdict
from collections.abc import Container, Mapping

from prometheus_client.parser import text_string_to_metric_families

from forewarn_alerting.series.labels import NAME, Labels, to_labels
from forewarn_alerting.series.source import Vector
from forewarn_common.text import shorten

_PAIR = re.compile(r'(\w+)="([^"]*)"')
_PLAIN = re.compile(rf"[\w:]+\{{(?:{_PAIR.pattern},?)*\}}")
_START = re.compile(r"\s*(?:#|$|[\w:]+(?:\s*\{|\s+(?:[-+.\d]|NaN|Inf)))")


class SampleParser:
    """Parses one target's scrapes. Nearly every series recurs, so its labels are parsed only once."""

    def __init__(self, target_labels: Mapping[str, str]) -> None:
        self.target_labels = target_labels
        self._known: dict[str, tuple[str, Labels]] = {}

    def parse(self, text: str, wanted: Container[str]) -> dict[str, Vector]:
        """Return the wanted metrics, which must be the same each time. Raises ValueError for a wrong format."""
        # Whatever else answers on the port must not pass for an exporter that has nothing to report.
        if not _START.match(text):
            raise ValueError(f"the reply is {'a web page' if text.lstrip()[0] == '<' else 'other text'}, not metrics")
        vectors: dict[str, Vector] = defaultdict(dict)
        lines, known = text.split("\n"), self._known
        try:
            for line in lines:
                series, _, value = line.rpartition(" ")
                if series not in known:
                    metric = line.partition("{")[0].partition(" ")[0]
                    if metric not in wanted:
                        continue
                    end = line.rfind("}") + 1 or len(metric)
                    series, value = line[:end], line[end:].split()[0]
                    known[series] = known.get(series) or (sys.intern(metric), self._labels(series, metric))
                metric, labels = known[series]
                vectors[metric].setdefault(labels, float(value))
        except (ValueError, IndexError):
            raise ValueError(f"not a sample line: {shorten(line)!r}") from None
        if len(known) > 1.25 * sum(map(len, vectors.values())):
            current = {id(labels) for vector in vectors.values() for labels in vector}
            self._known = {series: entry for series, entry in known.items() if id(entry[1]) in current}
        return vectors

    def _labels(self, series: str, metric: str) -> Labels:
        if "\\" not in series and _PLAIN.fullmatch(series):
            pairs = _PAIR.findall(series)
        else:  # The library is ten times slower.
            (family,) = text_string_to_metric_families(f"{series} 0")
            pairs = list(family.samples[0].labels.items())
        own = {f"exported_{name}" if name in self.target_labels else name: value for name, value in pairs}
        return to_labels({**own, **self.target_labels, NAME: metric})
