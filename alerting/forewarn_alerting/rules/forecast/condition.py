"""The forecast rule: a series is a finding when it is likely to reach a limit in time, or has."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forewarn_alerting.rules.forecast.history import History
from forewarn_alerting.rules.forecast.outlook import look_ahead
from forewarn_alerting.rules.forecast.past import Floats
from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.rules.state import Breach
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.series.source import Source, Vector

FORECAST_VARIABLES = ("eta", "probability", "rate", "acceleration")

DEFAULT_CONFIDENCE = 0.7
FEWEST_EVALUATIONS = 16
"""In a window."""
# So that it does not flap, an alert goes on while the probability is over this share of the confidence,
# or the time left is under this many horizons.
CLEAR_SHARE = 0.5
CLEAR_HORIZONS = 1.5
# Polls, scrapes and evaluations keep their own times, so a steady ramp is read as repeats and double steps,
# which can hide its trend. A firing alert waits for the shorter of these two, unless the series turns back.
LULL_EVALUATIONS = 12
LULL_HORIZONS = 1 / 10
RELEARNING_HORIZONS = 1 / 2

# The past is fetched in parts. Each has this many steps to its start, and ends at half of that age.
FETCH_STEPS = 16
FINEST_FETCH = 1 / 2000
"""Of the horizon. No forecast needs samples closer than that."""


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


class _Basis(NamedTuple):
    terms: tuple[object, ...]
    """The rule's settings. After a reload that changes them, the prediction is another rule's."""
    prediction: Prediction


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
        """Those of `latest` that keep an alert going, and for an alert in a lull the last one that did."""
        self._terms = (expr, limit, rising, within, window, confidence)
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
        outlook = look_ahead(times, sign * values, sign * self.limit, self.within, self.history)
        columns = (outlook.probability, outlook.time_left, sign * outlook.rate + 0, sign * outlook.acceleration + 0)
        self.latest = dict(zip(current, map(Prediction, current.values(), *np.array(columns).tolist()), strict=True))
        self.near = {labels: seen for labels, seen in self.latest.items() if self.keeps_alert(seen)}
        return [self._finding(labels, seen) for labels, seen in self.near.items()]

    def past_of(self, labels: Labels) -> tuple[Floats, Floats]:
        return self._past.series(labels)

    def keeps_alert(self, seen: Prediction) -> bool:
        return seen.probability >= CLEAR_SHARE * self.confidence or seen.time_left < CLEAR_HORIZONS * self.within

    def wait_out_lull(self, breach: Breach, seconds_since: float) -> bool:
        """Say whether the alert is in a lull. If so its last forecast stands, for the pages and for exported rules."""
        if self._is_relearning(breach, seconds_since):
            return True
        basis = breach.basis
        if not (isinstance(basis, _Basis) and basis.terms == self._terms and self._is_lull(breach, seconds_since)):
            return False
        self.near[breach.series] = basis.prediction._replace(value=self.latest[breach.series].value)
        return True

    def _is_relearning(self, breach: Breach, seconds_since: float) -> bool:
        """After a long outage a series has no past, and so no trend. That is no recovery, unless it has turned back."""
        if seconds_since <= self.forget_after:
            return False
        # A restored alert has only its own labels.
        known = set(breach.labels)
        series = breach.series or next((each for each in self.latest if known.issuperset(unnamed(each))), ())
        if (seen := self.latest.get(series)) is None or self._has_turned_back(seen, breach):
            return False
        times = self.past_of(series)[0]
        return float(times[-1] - times[0]) < min(seconds_since - self.forget_after, RELEARNING_HORIZONS * self.within)

    def _has_turned_back(self, seen: Prediction, breach: Breach) -> bool:
        return seen.value < breach.value if self.rising else seen.value > breach.value

    def _is_lull(self, breach: Breach, seconds_since: float) -> bool:
        seen = self.latest.get(breach.series)
        # A series that is still near has lost this alert only since a templated label changed.
        if seen is None or self.keeps_alert(seen) or self._has_turned_back(seen, breach):
            return False
        # By the series' own times, since a backtest's steps are not the configured interval.
        times = self.past_of(breach.series)[0][-LULL_EVALUATIONS - 1 :]
        return round(seconds_since, 3) <= round(min(float(times[-1] - times[0]), LULL_HORIZONS * self.within), 3)

    def take_over(self, older: "Forecast") -> None:
        """Spare a reloaded rule from fetching the past again."""
        if (older.expressions, older.history) == (self.expressions, self.history):
            self._past, self._known_until = older._past, older._known_until

    def forget(self) -> None:
        """Have the past fetched again."""
        self._past, self._known_until = History(self.history), -math.inf

    def _finding(self, labels: Labels, seen: Prediction) -> Finding:
        variables = {name: getattr(seen, name) for name in FORECAST_VARIABLES}
        can_start = seen.probability >= self.confidence
        return Finding(labels, seen.value, variables, can_start=can_start, basis=_Basis(self._terms, seen))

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
        """Give the ages at which each part starts and ends, and its step."""
        if age <= 3 * self._interval:
            return
        finest = max(self._interval, FINEST_FETCH * self.within)
        while age > 2 * FETCH_STEPS * finest:
            step = age / FETCH_STEPS
            yield age - step, age / 2 - step / 2, step
            age /= 2
        if (steps := math.ceil(age / finest - 0.5) - 1) > 0:
            yield steps * finest, finest / 2, finest


def _finite(vector: Vector) -> Vector:
    return {labels: value for labels, value in vector.items() if math.isfinite(value)}
