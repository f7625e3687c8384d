"""The forecast rule: a series is a finding when it is likely to reach a limit in time, or has."""

import numpy as np

from forewarn_alerting.rules.history import History
from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.rules.trend import estimate_trend
from forewarn_alerting.sources.source import Source

VARIABLES = ("eta", "probability", "rate", "acceleration")

DEFAULT_CONFIDENCE = 0.7
WINDOW_IN_HORIZONS = 8
# An alert goes on until the probability is under this share of the confidence, so that it does not flap.
CLEAR_SHARE = 0.5


class Forecast:
    def __init__(
        self,
        expr: str,
        *,
        limit: float,
        rising: bool,
        within: float,
        window: float,
        confidence: float,
        interval: float,
    ) -> None:
        self.expressions = (expr,)
        self.history = window
        self._past = History(expr, window, interval)
        self._limit = limit
        self._sign = 1 if rising else -1
        self._within = within
        self._confidence = confidence

    async def find(self, source: Source, now: float) -> list[Finding]:
        current = await self._past.extend(source, now)
        if not current:
            return []
        series = list(current)
        times, values = self._past.of(series)
        gap = self._sign * (self._limit - values[:, -1])
        trend = estimate_trend(times, self._sign * values, gap, self._within)
        probability = np.where(gap <= 0, 1.0, trend.probability)
        # Growth that has stopped still shows in the long trend for a while, and must not start an alert.
        starts = (gap <= 0) | ((probability >= self._confidence) & ~(trend.recent_rate <= 0))
        return [
            Finding(
                series[row],
                current[series[row]],
                {
                    "eta": float(round(gap[row] / trend.rate[row])) if gap[row] > 0 else 0.0,
                    "probability": float(probability[row]),
                    "rate": self._sign * float(trend.rate[row]),
                    "acceleration": self._sign * float(trend.acceleration[row]),
                },
                can_start=bool(starts[row]),
            )
            for row in np.flatnonzero(probability >= self._confidence * CLEAR_SHARE)
        ]
