"""The two shapes of node data: all nodes at one time, and one node at all times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.store.node_samples import Sample

KIND = "node-anomaly"

Node = tuple[str, str]
"""Its cluster, which may be empty, and its name."""
Values = NDArray[np.floating[Any]]
"""With a column for each metric. NaN is unknown."""

FEWEST_SAMPLES = 16
"""That a node needs, to be learnt from."""


class History(NamedTuple):
    times: NDArray[np.float64]
    values: Values

    def known(self) -> "History":
        """Leave out the times at which nothing is known."""
        rows = ~np.isnan(self.values).all(axis=1)
        return History(self.times[rows], self.values[rows].astype(np.float32))

    def part(self, start: int, end: int | None = None) -> "History":
        return History(self.times[start:end], self.values[start:end])


def histories_of(samples: Sequence[Sample]) -> dict[Node, History]:
    times = np.unique([sample.time for sample in samples])
    rows = {node: row for row, node in enumerate(sorted({node for sample in samples for node in sample.nodes}))}
    values = np.full((len(rows), len(times), samples[0].values.shape[1] if samples else 0), np.nan, np.float16)
    for sample in samples:
        values[[rows[node] for node in sample.nodes], np.searchsorted(times, sample.time)] = sample.values
    return {node: History(times, values[row]) for node, row in rows.items()}
