"""The evidence in the running jobs' samples, as the store has them."""

from collections.abc import Sequence

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import samples_in
from forewarn_alerting.models.job_series.features import steps_of
from forewarn_alerting.models.job_series.model import SeriesModel, batches
from forewarn_alerting.models.job_series.signs import Sign, signs_of
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.usage import UsageTables

LONGEST_SILENCE = 900
"""Past the time at which a job's next sample is due. After that, its samples no longer tell how it is doing."""


class LiveSeries:
    def __init__(self, tables: UsageTables, model: SeriesModel | None, now: float) -> None:
        self._tables, self._model, self._now = tables, model if model and model.card.weight else None, now

    def evidence(self, attempts: Sequence[Attempt], risks: Floats) -> Floats:
        """Give what to add to the log-odds of each one's risk: 0 with no model or no samples."""
        evidence = np.zeros(len(attempts))
        if model := self._model:
            for places in batches(np.arange(len(attempts))):
                steps = {
                    place: steps_of(samples.of(model.series), np.array([-1]))[0]
                    for place in places.tolist()
                    if (samples := self._samples(model, attempts[place]))
                }
                if steps:
                    odds = model.odds(np.array(list(steps.values())))
                    evidence[list(steps)] = model.card.evidence(odds, risks[list(steps)])
        return evidence

    def signs(self, attempt: Attempt) -> list[Sign]:
        samples = self._model and self._samples(self._model, attempt)
        return signs_of(self._model, samples) if self._model and samples else []

    def _samples(self, model: SeriesModel, attempt: Attempt) -> Samples | None:
        samples = samples_in(self._tables.summary(attempt))
        if not samples or np.isnan(samples.of(model.series).values[:, -1]).all():
            return None
        due = samples.times[-1] + np.diff(samples.times).max(initial=0)
        return samples if self._now <= due + LONGEST_SILENCE else None
