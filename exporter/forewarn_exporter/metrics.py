"""Declaring metrics, and gathering one collector's samples as exposition text."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from forewarn_common.exposition import escape_label, format_value
from forewarn_common.text import shorten

MAX_LABEL_LENGTH = 256


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["gauge", "counter"]
    help: str
    labels: tuple[str, ...]

    @cached_property
    def header(self) -> str:
        return f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.kind}\n"

    @cached_property
    def label_template(self) -> str:
        return "".join(f',{label}="%s"' for label in self.labels)


def gauge(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "gauge", help, labels)


def counter(name: str, help: str, *labels: str) -> Metric:
    return Metric(name, "counter", help, labels)


Chunks = dict[tuple[Metric, str], str]
"""Sample lines by metric and by the node they were measured on."""


@lru_cache(maxsize=1 << 16)
def _label_text(value: str) -> str:
    return escape_label(shorten(value, MAX_LABEL_LENGTH))


class Samples:
    """What one collector found in one poll. A series added twice keeps its last value."""

    def __init__(self, cluster: str, node: str | None = None) -> None:
        """Every series gets the label `cluster` unless that is empty, and `node` unless that is None."""
        self._cluster = f',cluster="{_label_text(cluster)}"' if cluster else ""
        self._node = node
        self._values: dict[tuple[Metric, str | None], dict[tuple[str, ...], float]] = defaultdict(dict)
        self.bad_lines: list[str] = []

    def add(self, metric: Metric, value: float | None, *labels: str, node: str | None = None) -> None:
        """Add a sample. A value of None is unknown, and adds nothing."""
        if value is not None:
            self._values[metric, node or self._node][labels] = value

    def bad_line(self, line: str) -> None:
        """Note a line that could not be read and was passed over."""
        self.bad_lines.append(shorten(line))

    def render(self) -> Chunks:
        chunks = {}
        for (metric, node), values in self._values.items():
            common = self._cluster if node is None else f'{self._cluster},node="{_label_text(node)}"'
            template = common.replace("%", "%%") + metric.label_template
            template = f"{metric.name}{{{template[1:]}}}" if template else metric.name
            series = {template % tuple(map(_label_text, labels)): value for labels, value in values.items()}
            chunks[metric, node or ""] = "".join([f"{s} {format_value(v)}\n" for s, v in series.items()])
        return chunks
