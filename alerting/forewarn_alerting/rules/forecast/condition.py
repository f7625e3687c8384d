"""The condition of a forecast rule: a series is likely to reach a limit in time, or has reached it."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from forewarn_alerting.rules.condition import Condition, Finding, Prediction
from forewarn_alerting.rules.forecast.history import BATCH, History
from forewarn_alerting.rules.forecast.outlook import NO_OUTLOOK, Outlook
from forewarn_alerting.rules.forecast.predict import MAX_JOB_HORIZON, Predictions, predict
from forewarn_alerting.rules.state import Breach
from forewarn_alerting.series.columns import Mask, Rows, positions
from forewarn_alerting.series.embedded.storage import LabelFilter
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import Labels, unnamed
from forewarn_alerting.series.source import Source, Vector
from forewarn_alerting.series.table import Floats, Table
from forewarn_alerting.turns import Turns
from forewarn_common.exposition import format_value

PROBABILITY = Gauge("forewarn_forecast_probability", "The probability that the series reaches the limit in time.")
TIME_LEFT = Gauge(
    "forewarn_forecast_time_left_seconds",
    "Estimated time until the series reaches the limit, or 0 once it has. Absent if it is not heading there.",
)
VALUE = Gauge("forewarn_forecast_value", "The value of the series. Present only near an alert.")
RATE = Gauge("forewarn_forecast_rate", "Estimated change of the series per second. Present only near an alert.")
ACCELERATION = Gauge(
    "forewarn_forecast_acceleration", "Estimated change of that rate per second. Present only near an alert."
)
FORECAST_VARIABLES = {"eta": TIME_LEFT, "probability": PROBABILITY, "rate": RATE, "acceleration": ACCELERATION}

DEFAULT_CONFIDENCE = 0.7
MIN_WINDOW_EVALUATIONS = 16
# The hysteresis: an alert goes on while the probability is over this share of the confidence,
# or the time left is under this many horizons.
CLEAR_SHARE = 0.5
CLEAR_HORIZONS = 1.5
# How much new data it takes to overturn a forecast. See `needs_more_samples`.
WAIT_EVALUATIONS, WAIT_STEPS = 12, 2
WAIT_HORIZONS = 1 / 10
WAIT_HORIZONS_WITHOUT_HISTORY = 1 / 2

# The past is fetched in parts. Each has this many steps to its start, and ends at half of that age.
FETCH_STEPS = 16
FINEST_FETCH = 1 / 2000
"""As a share of the horizon. No forecast needs samples closer than that."""


class Forecast(Condition):
    gauges: tuple[Gauge, ...] = (PROBABILITY, TIME_LEFT, VALUE, RATE, ACCELERATION)
    served_variables = FORECAST_VARIABLES

    def __init__(
        self, expr: str, *, limit: float, rising: bool, within: float, window: float, confidence: float, interval: float
    ) -> None:
        self.expressions = (expr,)
        self.history = window
        self.limit, self.rising, self.within, self.confidence = limit, rising, within, confidence
        self._forget_after = min(within, window)
        """A series that has been gone for this long has ended, as a finished job's has. A short gap is an outage."""
        self._outlook = NO_OUTLOOK
        self.near: dict[Labels, Prediction] = {}
        self._last_near: dict[Labels, Prediction] = {}
        self._settings = (expr, limit, rising, within, window, confidence)
        self._interval = interval
        self._past = History(window)
        self._known_until = -math.inf

    @property
    def latest(self) -> Mapping[Labels, Prediction]:
        return self._outlook.every

    async def find(self, source: Source, now: float, wanted: LabelFilter | None = None) -> list[Finding]:
        try:
            current = _finite(await source.instant(self.expressions[0], now))
            await self._catch_up(source, now)
            is_wanted = np.array(list(map(wanted, current)), bool) if wanted else np.ones(len(current), bool)
            look_ahead = partial(self._look_ahead, current, is_wanted, now)
            outlook = await Turns().run(look_ahead, is_long=len(current) > BATCH)
            if outlook.table:
                await self._correct(outlook, now)
            self._outlook = outlook
        except BaseException:
            self._outlook, self.near = NO_OUTLOOK, {}
            raise
        self.near = self._outlook.predictions(self._is_near(self._outlook.found))
        self._last_near = {labels: seen for labels, seen in self._last_near.items() if labels in self._past} | self.near
        return [self._finding(labels, seen) for labels, seen in self.near.items()]

    async def _correct(self, outlook: Outlook, now: float) -> None:
        """Change the forecasts in place, where more is known than the series themselves show."""

    def _look_ahead(self, current: Table, is_wanted: Mask, now: float) -> Outlook:
        self._past.forget(now - self._forget_after)
        # It keeps the past of the unwanted too, since one may come under its override later.
        rows, self._known_until = self._past.add(now, current)[is_wanted], now
        if not len(rows):
            return NO_OUTLOOK
        table, sign = current.where(is_wanted), 1 if self.rising else -1

        def predicted(due: Rows) -> Predictions:
            windows = (self._past.of(rows[due[first : first + BATCH]], now) for first in range(0, len(due), BATCH))
            parts = [predict(t, sign * values, sign * self.limit, self.within, self.history) for t, values in windows]
            probability, time_left, rate, acceleration = np.concatenate(parts, axis=1)
            return Predictions(probability, time_left, sign * rate + 0, sign * acceleration + 0)  # 0 in place of -0.

        return self._outlook.following(table, sign * (self.limit - table.numbers), self.within, predicted)

    async def values(self, source: Source, now: float) -> Vector:
        return self._outlook.table

    def samples(self) -> Iterator[tuple[Gauge, Vector]]:
        """A series that is near an alert may have its last forecast in place of the present one."""
        near, series, found = self.near.items(), self._outlook.table.series, self._outlook.found
        yield PROBABILITY, {labels: round(seen.probability, 4) for labels, seen in near}
        yield TIME_LEFT, {labels: seen.eta for labels, seen in near if seen.time_left < math.inf}
        yield VALUE, {labels: seen.value for labels, seen in near}
        yield RATE, {labels: seen.rate for labels, seen in near}
        yield ACCELERATION, {labels: seen.acceleration for labels, seen in near}
        is_far = positions(Table.of(dict.fromkeys(self.near, 0)).series.keys(), series.keys()) < 0
        yield PROBABILITY, Table(series, found.probability.round(4)).where(is_far)
        yield TIME_LEFT, Table(series, found.time_left.round()).where(is_far & (found.time_left < math.inf))

    def to_promql(self, served: Callable[[Gauge], str], is_active: str) -> str:
        return f"""\
{served(VALUE)}
and (
  {served(PROBABILITY)} >= {format_value(self.confidence)}
  or (
    {served(PROBABILITY)} >= {format_value(CLEAR_SHARE * self.confidence)}
    or {served(TIME_LEFT)} < {format_value(CLEAR_HORIZONS * self.within)}
  ) and {is_active}
)
"""

    def past_of(self, labels: Labels) -> tuple[Floats, Floats]:
        return self._past.series(labels)

    def _is_near(self, seen: Prediction | Predictions) -> Mask:
        is_likely = seen.probability >= CLEAR_SHARE * self.confidence
        return np.asarray(is_likely | (seen.time_left < CLEAR_HORIZONS * self.within))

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
        times, values = self.past_of(series)
        if _span(times) < round(seconds_since, 3):
            return _span(times) < WAIT_HORIZONS_WITHOUT_HISTORY * self.within
        if self._has_waited(times, values, round(seconds_since, 3)) or series not in self._last_near:
            return False
        # The pages and exported rules go by `near`, and must agree with the alert.
        self.near[series] = self._last_near[series]._replace(value=seen.value)
        return True

    def _has_waited(self, times: Floats, values: Floats, waited: float) -> bool:
        """A series that moves in steps, as one from a cron job's report does, has not stopped until it misses some."""
        changes, evaluations = times[1:][np.diff(values) != 0], _span(times[-WAIT_EVALUATIONS - 1 :])
        steps = np.append(0, np.diff(changes[-WAIT_EVALUATIONS:])).round(3)
        if self.within < MAX_JOB_HORIZON and len(changes):
            # A job's forecast outlasts its growth by some samples, which count as waited for.
            waited, wait = max(waited, _span(times[times >= changes[-1]])), min(WAIT_STEPS * steps.max(), evaluations)
        else:
            wait = max(WAIT_STEPS * steps[-1], evaluations)
        return bool(waited > min(wait, round(WAIT_HORIZONS * self.within, 3)))

    def _series_of(self, alert: Labels) -> Labels:
        """Find the series of an alert that was restored from the store, which keeps only the alert's labels."""
        labels = set(alert)
        return next((series for series in self.latest if labels.issuperset(unnamed(series))), ())

    def take_over(self, old: Condition) -> None:
        if isinstance(old, Forecast) and (old.expressions, old.history) == (self.expressions, self.history):
            self._past, self._known_until = old._past.copy(), old._known_until
            if old._settings == self._settings:
                self._last_near = old._last_near

    def forget(self) -> None:
        self._past, self._known_until, self._outlook = History(self.history), -math.inf, NO_OUTLOOK

    def tolerate_gaps(self) -> None:
        self._forget_after = self.history

    def _finding(self, labels: Labels, seen: Prediction) -> Finding:
        variables = {name: getattr(seen, name) for name in FORECAST_VARIABLES}
        can_start = seen.probability >= self.confidence
        return Finding(labels, seen.value, variables, can_start=can_start)

    async def _catch_up(self, source: Source, now: float) -> None:
        """Fetch what evaluations have not seen: the whole window at the first, and later only an outage."""
        if now <= self._known_until:  # The clock was set back.
            self.forget()
        turns = Turns()
        for start, end, step in self._parts(min(now - self._known_until, self.history)):
            for time, vector in (await source.range(self.expressions[0], now - start, now - end, step)).items():
                if self._known_until < time < now:
                    await turns.run(partial(self._past.add, time, _finite(vector)), is_long=len(vector) > BATCH)
                    self._past.forget(time - self._forget_after)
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


def _finite(vector: Vector) -> Table:
    table = Table.of(vector)
    return table.where(np.isfinite(table.numbers))
