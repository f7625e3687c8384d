"""The condition of a forecast rule: a series is likely to reach a limit in time, or has reached it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.forecast.history import Floats, History
from forewarn_alerting.rules.forecast.predict import predict
from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.rules.state import Breach
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.series.source import Source, Vector

FORECAST_VARIABLES = ("eta", "probability", "rate", "acceleration")

DEFAULT_CONFIDENCE = 0.7
MIN_WINDOW_EVALUATIONS = 16
# The hysteresis: an alert goes on while the probability is over this share of the confidence,
# or the time left is under this many horizons.
CLEAR_SHARE = 0.5
CLEAR_HORIZONS = 1.5
# How much new data it takes to overturn a forecast. See `needs_more_samples`.
WAIT_EVALUATIONS = 12
WAIT_HORIZONS = 1 / 10
WAIT_HORIZONS_WITHOUT_HISTORY = 1 / 2

# The past is fetched in parts. Each has this many steps to its start, and ends at half of that age.
FETCH_STEPS = 16
FINEST_FETCH = 1 / 2000
"""As a share of the horizon. No forecast needs samples closer than that."""


class Prediction(NamedTuple):
    value: float
    probability: float
    time_left: float
    rate: float
    acceleration: float

    @property
    def eta(self) -> float:
        """The time left in whole seconds. 0 says that the limit is reached."""
        return max(round(self.time_left, 0), 1.0) if self.time_left else 0.0


class Forecast:
    def __init__(
        self, expr: str, *, limit: float, rising: bool, within: float, window: float, confidence: float, interval: float
    ) -> None:
        self.expressions = (expr,)
        self.history = window
        self.limit, self.rising, self.within, self.confidence = limit, rising, within, confidence
        self.forget_after = min(within, window)
        """A series that has been gone for this long has ended, as a finished job's has. A short gap is an outage."""
        self.latest: dict[Labels, Prediction] = {}
        self.near: dict[Labels, Prediction] = {}
        """The predictions that are near enough to the limit to keep an alert going."""
        self._last_near: dict[Labels, Prediction] = {}
        self._settings = (expr, limit, rising, within, window, confidence)
        self._interval = interval
        self._past = History(window)
        self._known_until = -math.inf

    async def find(self, source: Source, now: float) -> list[Finding]:
        self.latest, self.near = {}, {}
        current = _finite(await source.instant(self.expressions[0], now))
        await self._catch_up(source, now)
        self._past.forget(now - self.forget_after)
        rows, self._known_until = self._past.add(now, current), now
        if not current:
            return []
        times, values = self._past.of(rows, now)
        sign = 1 if self.rising else -1
        found = predict(times, sign * values, sign * self.limit, self.within, self.history)
        # Adding 0 turns -0 into 0.
        columns = (found.probability, found.time_left, sign * found.rate + 0, sign * found.acceleration + 0)
        self.latest = dict(zip(current, map(Prediction, current.values(), *np.array(columns).tolist()), strict=True))
        self.near = {labels: seen for labels, seen in self.latest.items() if self._is_near(seen)}
        self._last_near = {labels: seen for labels, seen in self._last_near.items() if labels in self._past} | self.near
        return [self._finding(labels, seen) for labels, seen in self.near.items()]

    def past_of(self, labels: Labels) -> tuple[Floats, Floats]:
        return self._past.series(labels)

    def _is_near(self, seen: Prediction) -> bool:
        return seen.probability >= CLEAR_SHARE * self.confidence or seen.time_left < CLEAR_HORIZONS * self.within

    def needs_more_samples(self, breach: Breach, seconds_since: float) -> bool:
        """Say whether it is too soon to resolve a firing alert that was last found `seconds_since` ago.

        A series that has moved away from the limit has recovered. One that has not may only have lost its trend:
        unaligned polls, scrapes and evaluations repeat samples, and a long outage takes the series' history.
        """
        series = breach.series or self._series_of(breach.labels)
        seen = self.latest.get(series)
        # A series that is still near has lost this alert only because a templated label changed.
        if seen is None or self._is_near(seen):
            return False
        has_moved_away = seen.value < breach.value if self.rising else seen.value > breach.value
        if has_moved_away:
            return False
        # The wait goes by the series' own times, since a backtest's steps are not the configured interval.
        times = self.past_of(series)[0]
        if _span(times) < round(seconds_since, 3):
            return _span(times) < WAIT_HORIZONS_WITHOUT_HISTORY * self.within
        wait = min(_span(times[-WAIT_EVALUATIONS - 1 :]), round(WAIT_HORIZONS * self.within, 3))
        if round(seconds_since, 3) > wait or series not in self._last_near:
            return False
        # The pages and exported rules go by `near`, and must agree with the alert.
        self.near[series] = self._last_near[series]._replace(value=seen.value)
        return True

    def _series_of(self, alert: Labels) -> Labels:
        """Find the series of an alert that was restored from the store, which keeps only the alert's labels."""
        labels = set(alert)
        return next((series for series in self.latest if labels.issuperset(unnamed(series))), ())

    def take_over(self, older: "Forecast") -> None:
        """Keep what the rule knew before a reload, so that its history is not fetched again."""
        if (older.expressions, older.history) == (self.expressions, self.history):
            self._past, self._known_until = older._past, older._known_until
        if older._settings == self._settings:
            self._last_near = older._last_near

    def forget(self) -> None:
        """Drop the history, so that the next evaluation fetches it again."""
        self._past, self._known_until = History(self.history), -math.inf

    def _finding(self, labels: Labels, seen: Prediction) -> Finding:
        variables = {name: getattr(seen, name) for name in FORECAST_VARIABLES}
        can_start = seen.probability >= self.confidence
        return Finding(labels, seen.value, variables, can_start=can_start)

    async def _catch_up(self, source: Source, now: float) -> None:
        """Fetch what evaluations have not seen: the whole window at the first, and later only an outage."""
        if now <= self._known_until:  # The clock was set back.
            self.forget()
        for start, end, step in self._parts(min(now - self._known_until, self.history)):
            for time, vector in (await source.range(self.expressions[0], now - start, now - end, step)).items():
                if self._known_until < time < now:
                    self._past.add(time, _finite(vector))
                    self._past.forget(time - self.forget_after)
                    self._known_until = time

    def _parts(self, age: float) -> Iterator[tuple[float, float, float]]:
        """Yield the ages at which each part starts and ends, and its step."""
        if age <= 3 * self._interval:
            return
        finest = max(self._interval, FINEST_FETCH * self.within)
        while age > 2 * FETCH_STEPS * finest:
            step = age / FETCH_STEPS
            yield age - step, age / 2 - step / 2, step
            age /= 2
        if (steps := math.ceil(age / finest - 0.5) - 1) > 0:
            yield steps * finest, finest / 2, finest


def _span(times: Floats) -> float:
    return round(float(times[-1] - times[0]), 3)


def _finite(vector: Vector) -> Vector:
    return {labels: value for labels, value in vector.items() if math.isfinite(value)}
