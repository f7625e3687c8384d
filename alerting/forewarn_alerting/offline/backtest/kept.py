"""The embedded source's stored past, in which each metric reaches back only as far as the running rules needed."""

import math
from collections.abc import Container

from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.source import Vector


class KeptPast(EmbeddedSource):
    def __init__(self) -> None:
        super().__init__()
        self._kept_since: dict[str, float] = {}

    def note_what_is_kept(self, recorded_anew: Container[str]) -> None:
        for (metric, _, time), _ in self.storage.frames():
            if metric not in recorded_anew:
                self._kept_since[metric] = min(time, self._kept_since.get(metric, math.inf))

    async def instant(self, expr: str, at: float) -> Vector:
        """A metric that has been forgotten was not absent, as `absent` and `unless` would take it to be."""
        is_known = all(self._kept_since.get(metric, at) <= at for metric in metric_names(expr))
        return await super().instant(expr, at) if is_known else {}
