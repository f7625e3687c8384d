"""The limits that series are heading for, and the drawing of each."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.condition import Prediction
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.server.view import Forecasts
from forewarn_insights.web.rendering import amount, percent

# The plot's edges, in the units of the drawing's viewBox.
LEFT, RIGHT, TOP, BOTTOM = 44, 312, 12, 96
# Some sensors say "no reading" with the largest float.
_LARGEST = 1e300


class Coming(NamedTuple):
    rule: Forecasts
    series: Labels
    prediction: Prediction
    alert: Alert | None

    @property
    def labels(self) -> dict[str, str]:
        return dict(unnamed(self.series))

    def spell(self, value: float) -> str:
        """A series whose limit is 1 is a share of it."""
        return percent(value) if self.rule.limit == 1 and abs(value) < 100 else amount(value)


class Chart(NamedTuple):
    past: str
    """SVG points."""
    now: tuple[float, float]
    limit: tuple[float, float]
    looks_back: float
    far: tuple[float, float]
    """The value that is furthest from the limit, and its height."""


def soonest(forecasts: Iterable[Forecasts]) -> list[Coming]:
    """A limit that has been reached is no longer coming, and has its alert."""
    coming = []
    for rule in forecasts:
        alerts = {alert.breach.series: alert for alert in rule.alerts if alert.state != "resolved"}
        coming += [
            Coming(rule, series, prediction, alerts.get(series))
            for series, prediction in rule.predictions.items()
            if 0 < prediction.time_left < math.inf
        ]
    return sorted(coming, key=lambda each: each.prediction.time_left)


def chart_of(coming: Coming, now: float) -> Chart:
    """Time is to scale. The past goes back three times as far as the limit lies ahead, if it is known that far."""
    limit, value, ahead = coming.rule.limit, coming.prediction.value, coming.prediction.time_left
    times, values = coming.rule.past_of(coming.series)
    kept = (times < now) & (times >= now - max(3 * ahead, coming.rule.within / 4))
    times, values = np.append(times[kept], now) - now, np.append(values[kept], value).clip(-_LARGEST, _LARGEST)
    low, high = min(values.min(), limit), max(values.max(), limit)
    xs = np.interp(np.append(times, ahead), (times[0], ahead), (LEFT, RIGHT)).round(1).tolist()
    ys = np.interp(np.append(values, limit), (low, high), (BOTTOM, TOP)).round(1).tolist()
    *past, end = zip(xs, ys, strict=True)
    far = (low, BOTTOM) if value < limit else (high, TOP)
    return Chart(" ".join(f"{x},{y}" for x, y in past), past[-1], end, -times[0], far)
