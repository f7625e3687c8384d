"""A job-series model's ONNX file, and how its output is combined with the failure risk."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field, FiniteFloat

from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.jobs.sampling.samples import Numbers, Samples
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.job_series.features import STEPS, Scale, channels_of, steps_of
from forewarn_common.problems import BadValueError

KIND = "job-series"
VERSION = 1
"""Of the prefixes and channels."""
BATCH = 500


class SeriesCard(BaseCard):
    version: int
    jobs: int
    trained_until: float
    scales: list[Scale]
    """For the age, and then each series."""
    usual_odds: FiniteFloat
    """The log-odds of failure over all the prefixes that it was trained on."""
    weight: float = Field(ge=0, le=1)
    """How much its evidence counts in the failure risk. 0 if it did not help on later jobs."""
    discount: float = Field(default=0, ge=0, le=1)
    """How much less the history's evidence then counts, since the two may say the same."""

    def evidence(self, odds: Floats, risks: Floats) -> Floats:
        """Return what the model's `odds` add to the log-odds of the failure `risks`."""
        own, others = odds - self.usual_odds, logit(risks) - self.usual_odds
        return np.nan_to_num(self.weight * own - self.discount * others)

    def combine(self, odds: Floats, risks: Floats) -> Floats:
        return add_evidence(risks, self.evidence(odds, risks))


class SeriesModel(TrainedModel[SeriesCard]):
    def __init__(self, raw: bytes) -> None:
        super().__init__(raw, KIND, SeriesCard)
        self.series = tuple(self.features)
        if self.card.version != VERSION or len(self.card.scales) != 1 + len(self.series):
            raise BadValueError("the model reads series in another way than this forewarn", self.remedy)
        blank = np.zeros((1, STEPS, len(self.card.scales)))
        self.check_outputs({FEATURES: channels_of(blank, self.card.scales)}, {"log_odds": (1,)})

    def odds(self, steps: Floats) -> Floats:
        """Return the log-odds of failure."""
        return self.run({FEATURES: channels_of(steps, self.card.scales)})["log_odds"][:, 0].astype(float)

    def odds_at(self, samples: Samples, cuts: Numbers) -> Floats:
        own = samples.of(self.series)
        return np.concatenate([self.odds(steps_of(own, part)) for part in batches(cuts)])


def batches(numbers: Numbers) -> Iterator[Numbers]:
    return (numbers[first : first + BATCH] for first in range(0, len(numbers), BATCH))


def expit(odds: Floats) -> Floats:
    """As in SciPy, which the alerter does not load."""
    return np.asarray(np.exp(-np.logaddexp(0, -odds)))


def logit(risk: Floats, margin: float = 1e-4) -> Floats:
    risk = np.clip(risk, margin, 1 - margin)
    return np.asarray(np.log(risk / (1 - risk)))


def add_evidence(risk: Floats, evidence: Floats) -> Floats:
    return np.where(evidence == 0, risk, expit(logit(risk) + evidence))
