"""Fitting the LSTM, comparing it with a baseline, and weighting it against the risks that it will add to."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from forewarn_alerting.jobs.sampling.samples import KEPT_SAMPLES, Numbers, Samples, stride_at
from forewarn_alerting.jobs.sampling.signature import Floats, statistics_of
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.models.job_series.model import KIND, VERSION, SeriesCard, SeriesModel, logit
from forewarn_alerting.models.job_series.train import dataset
from forewarn_alerting.models.job_series.train.dataset import LabelledRun, TrainingPrefixes, ValidationSet

MAX_FOREST_INPUT = 1e30
"""The forest adds up its inputs in 32 bits."""


@dataclass(frozen=True)
class SeriesFit:
    """A new model, and several risks for the validation set."""

    raw: bytes
    model: SeriesModel
    training: list[LabelledRun]
    validation: ValidationSet
    lstm_risks: Floats
    forest_risks: Floats
    base_risks: Floats
    """The job-failure model's, or with none the usual failure rate."""
    combined_risks: Floats


def fit(runs: Sequence[LabelledRun], base_risks_of: Callable[[Sequence[LabelledRun]], Floats] | None) -> SeriesFit:
    """Raises InsufficientDataError and ExportError."""
    from forewarn_alerting.models.job_series.train.network import Network  # It needs torch.

    earlier, later = dataset.split(runs)
    training, validation = TrainingPrefixes(earlier), ValidationSet(later)
    with threadpool_limits(1):
        network, forest = Network(training), _forest_risks(training, validation)
    card = SeriesCard(
        kind=KIND,
        version=VERSION,
        jobs=len(earlier),
        trained_until=min(max(run.end for run in earlier), time.time()),
        scales=network.scales,
        usual_odds=float(logit(training.failed.mean())),
        weight=0,
    )
    odds = validation.odds(SeriesModel(network.export(card)))
    base = base_risks_of(validation.runs) if base_risks_of else np.full(len(odds), training.failed.mean())
    if set(training.series) <= set(SERIES):
        card = validation.tune(card, odds, base)
    raw = network.export(card)
    return SeriesFit(raw, SeriesModel(raw), earlier, validation, expit(odds), forest, base, card.combine(odds, base))


def _forest_risks(training: TrainingPrefixes, validation: ValidationSet) -> Floats:
    """Predict with the baseline: a random forest on the signature of each prefix."""
    forest = RandomForestClassifier(60, min_samples_leaf=5, max_samples=len(training.failed) // 2, random_state=0)
    inputs = [_signatures(run.samples.of(training.series), cuts) for run, cuts in training.prefixes]
    forest.fit(np.concatenate(inputs), training.failed)
    inputs = [_signatures(run.samples.of(training.series), run.cuts) for run in validation.runs]
    return np.asarray(forest.predict_proba(np.concatenate(inputs))[:, 1])


def _signatures(samples: Samples, cuts: Numbers) -> Floats:
    last = samples.numbers[cuts, None]
    held = np.arange(KEPT_SAMPLES) * stride_at(last)
    values = np.where(held <= last, samples.values[:, samples.numbers.searchsorted(np.minimum(held, last))], np.nan)
    statistics = statistics_of(values.transpose(1, 0, 2)).reshape(len(cuts), -1)
    ages = samples.times[cuts] - samples.times[0]
    return np.asarray(np.column_stack([statistics, ages]).clip(-MAX_FOREST_INPUT, MAX_FOREST_INPUT), np.float32)
