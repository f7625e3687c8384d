"""One evaluation's forecasts of all of a rule's series, and which of them are worth working out again at the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forewarn_alerting.rules.condition import Prediction
from forewarn_alerting.rules.forecast.predict import Predictions
from forewarn_alerting.series.columns import Mask, Rows, positions
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.table import EMPTY, Floats, Table

ALWAYS_FORECAST = 1000
"""Up to this many series of a rule are all forecast at each evaluation."""
TURNS = 10
"""Of more, a calm one is forecast at one in this many evaluations."""
CALM_PROBABILITY = 0.01
CALM_HORIZONS = 3
CALM_RISE = 0.01
"""A series is no longer calm once it has covered this share of the way to the limit since its last forecast."""


@dataclass(frozen=True)
class Outlook:
    table: Table
    found: Predictions
    gaps: Floats
    """How far each series was from the limit when its forecast was made."""
    turn: int

    def predictions(self, chosen: Mask) -> dict[Labels, Prediction]:
        table, columns = self.table.where(chosen), np.array(self.found)[:, chosen].tolist()
        return dict(zip(table, map(Prediction, table.values(), *columns), strict=True))

    @cached_property
    def every(self) -> dict[Labels, Prediction]:
        return self.predictions(np.ones(len(self.table), bool))

    def following(
        self, table: Table, gaps: Floats, horizon: float, predict: Callable[[Rows], Predictions]
    ) -> "Outlook":
        """Forecast the new values. On a large cluster nearly all series are calm, and keep their forecast a while."""
        if len(table) <= ALWAYS_FORECAST or not self.table:
            return Outlook(table, predict(np.arange(len(table))), gaps, self.turn + 1)
        before = positions(self.table.series.keys(), keys := table.series.keys())
        found, old_gaps = Predictions(*np.array(self.found)[:, before]), self.gaps[before]
        is_calm = (before >= 0) & (found.probability < CALM_PROBABILITY) & (found.time_left > CALM_HORIZONS * horizon)
        waits = is_calm & (gaps > (1 - CALM_RISE) * old_gaps) & (keys % TURNS != self.turn % TURNS)
        if len(due := (~waits).nonzero()[0]):
            for column, anew in zip(found, predict(due), strict=True):
                column[due] = anew
        return Outlook(table, found, np.where(waits, old_gaps, gaps), self.turn + 1)


NO_OUTLOOK = Outlook(EMPTY, Predictions(*np.zeros((4, 0))), np.zeros(0), 0)
