"""Judging risks on the later jobs, and weighing the model's evidence there."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.job_risk.outlook import USUAL_THRESHOLD
from forewarn_alerting.models.job_risk.train.examples import FEWEST_OF_A_KIND
from forewarn_alerting.models.job_series.model import Card, SeriesModel, log_odds
from forewarn_alerting.models.job_series.train.runs import Run, kinds_of
from forewarn_common.durations import format_rounded
from forewarn_common.text import aligned

MOST_JOBS = 1500
SHARES = [tenths / 10 for tenths in range(11)]
STANDARD_ERRORS = 2


class Later:
    """Risks have a value for each cut of each job, in their order."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs[:: (len(runs) - 1) // MOST_JOBS + 1]
        self.job = np.repeat(np.arange(len(self.runs)), [len(run.cuts) for run in self.runs])
        self.has_failed = np.array([run.failed for run in self.runs])
        self.failed = self.has_failed[self.job]
        self._left = np.concatenate([run.end - run.samples.times[run.cuts] for run in self.runs])

    def odds(self, model: SeriesModel) -> Floats:
        return np.concatenate([model.odds_at(run.samples, run.cuts) for run in self.runs])

    def losses(self, risks: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, np.where(self.failed, -1, 1) * log_odds(risks)))

    def auc(self, risks: Floats) -> float:
        return float(roc_auc_score(self.failed, risks)) if min(kinds_of(self.runs)) else np.nan

    def warnings(self, risks: Floats, threshold: float) -> Floats:
        """Give how long before its end each job's risk first passed the threshold, or NaN."""
        first = np.full(len(self.runs), np.nan)
        np.fmax.at(first, self.job[risks > threshold], self._left[risks > threshold])
        return first

    def weighed(self, card: Card, odds: Floats, risks: Floats) -> Card:
        """Give the card with the weight at which `odds` improve `risks` most, unless that gain could be luck."""

        def best(weights: Sequence[float]) -> Card:
            # Of risks that are all the same, no discount can be judged.
            pairs = product(weights, SHARES if np.ptp(risks) else SHARES[:1])
            cards = (card.model_copy(update={"weight": weight, "discount": discount}) for weight, discount in pairs)
            return min(cards, key=lambda each: self.losses(each.join(odds, risks)).mean())

        # What a discount gains alone is no merit of the series.
        without, with_series = best(SHARES[:1]), best(SHARES)
        # A job's prefixes stand or fall together, so the jobs are what is counted.
        gains = np.bincount(
            self.job, self.losses(without.join(odds, risks)) - self.losses(with_series.join(odds, risks))
        )
        is_clear = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
        return with_series if is_clear and min(kinds_of(self.runs)) >= FEWEST_OF_A_KIND else card

    def table(self, risks: Mapping[str, Floats]) -> Iterator[str]:
        header = ("", "AUC", "Log loss", f"Failures warned of at {USUAL_THRESHOLD}", "Median notice", "False warnings")
        return aligned(header, [(name, *self._figures(each)) for name, each in risks.items()])

    def _figures(self, risks: Floats) -> tuple[str, ...]:
        notice, auc = self.warnings(risks, USUAL_THRESHOLD), self.auc(risks)
        caught, false = (notice[(notice >= 0) & (self.has_failed == failed)] for failed in (True, False))
        failures, successes = kinds_of(self.runs)
        return (
            "-" if np.isnan(auc) else f"{auc:.3f}",
            f"{self.losses(risks).mean():.3f}",
            f"{len(caught):,} of {failures:,}",
            format_rounded(float(np.median(caught))) if len(caught) else "-",
            f"{len(false):,} of {successes:,}",
        )
