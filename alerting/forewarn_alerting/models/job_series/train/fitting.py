"""Training on the earlier jobs, and weighing on the later."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.job_series.model import KIND, VERSION, Card, SeriesModel, chance, log_odds
from forewarn_alerting.models.job_series.train.baselines import signature_risks
from forewarn_alerting.models.job_series.train.lessons import lessons_of
from forewarn_alerting.models.job_series.train.network import Network
from forewarn_alerting.models.job_series.train.runs import Run, split
from forewarn_alerting.models.job_series.train.validation import Later


@dataclass(frozen=True)
class Fitted:
    raw: bytes
    model: SeriesModel
    earlier: list[Run]
    later: Later
    alone: Floats
    """The model's own risks for `later`."""
    signature: Floats
    without: Floats
    """The risks that it would join."""
    joined: Floats


def fit(runs: Sequence[Run], risks_of: Callable[[Sequence[Run]], Floats] | None) -> Fitted:
    """With no `risks_of`, the risk to improve on is the usual one. Raises TooFewJobsError and ExportError."""
    earlier, newest = split(runs)
    lessons, later = lessons_of(earlier), Later(newest)
    with threadpool_limits(1):
        network, signature = Network(lessons), signature_risks(lessons, later.runs)
    card = Card(
        kind=KIND,
        version=VERSION,
        jobs=len(earlier),
        trained_until=min(max(run.end for run in earlier), time.time()),
        scales=network.scales,
        usual_odds=float(log_odds(lessons.failed.mean())),
        weight=0,
    )
    odds = later.odds(SeriesModel(network.export(card)))
    without = risks_of(later.runs) if risks_of else np.full(len(odds), lessons.failed.mean())
    if set(lessons.series) <= set(SERIES):
        card = later.weighed(card, odds, without)
    model = SeriesModel(raw := network.export(card))
    return Fitted(raw, model, earlier, later, chance(odds), signature, without, card.join(odds, without))
