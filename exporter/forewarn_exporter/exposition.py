"""Joining every poll's samples into the one body that /metrics serves."""

from collections import defaultdict
from collections.abc import Iterable

from forewarn_exporter.metrics import Metric
from forewarn_exporter.rendering import Chunks


def assemble(polls: Iterable[Chunks]) -> bytes:
    # Two targets can report the same node's jobs, if they are one host. Keying by node keeps one copy.
    families: dict[Metric, dict[str, str]] = defaultdict(dict)
    for chunks in polls:
        for (metric, node), lines in chunks.items():
            families[metric][node] = lines
    ordered = sorted(families, key=lambda metric: metric.name)
    return b"".join((metric.header + "".join(families[metric].values())).encode() for metric in ordered)
