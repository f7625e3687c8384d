"""What the model is held against: a forest on the signature of the same prefix, and the job-failure model."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forewarn_alerting.jobs.sampling.samples import KEPT_SAMPLES, Numbers, Samples, stride_at
from forewarn_alerting.jobs.sampling.signature import Floats, statistics_of
from forewarn_alerting.models.job_risk.estimating import risks
from forewarn_alerting.models.job_risk.features import views
from forewarn_alerting.models.job_risk.history import whole_past
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_series.train.lessons import Lessons
from forewarn_alerting.models.job_series.train.runs import Run
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import JobRiskConfig

_LARGEST = 1e30
"""The forest adds up its inputs in 32 bits."""


def signature_risks(lessons: Lessons, later: Sequence[Run]) -> Floats:
    forest = RandomForestClassifier(60, min_samples_leaf=5, max_samples=len(lessons.failed) // 2, random_state=0)
    taught = [_signatures(samples.of(lessons.series), cuts) for samples, cuts in lessons.prefixes]
    forest.fit(np.concatenate(taught), lessons.failed)
    asked = [_signatures(run.samples.of(lessons.series), run.cuts) for run in later]
    return np.asarray(forest.predict_proba(np.concatenate(asked))[:, 1])


def _signatures(samples: Samples, cuts: Numbers) -> Floats:
    last = samples.numbers[cuts, None]
    held = np.arange(KEPT_SAMPLES) * stride_at(last)
    values = np.where(held <= last, samples.values[:, samples.numbers.searchsorted(np.minimum(held, last))], np.nan)
    statistics = statistics_of(values.transpose(1, 0, 2)).reshape(len(cuts), -1)
    ages = samples.times[cuts] - samples.times[0]
    return np.asarray(np.column_stack([statistics, ages]).clip(-_LARGEST, _LARGEST), np.float32)


def failure_risks(store: Store, model: JobModel, settings: JobRiskConfig, runs: Sequence[Run]) -> Floats:
    """Give the job-failure model's risk at each cut. `store` must be a snapshot, as it is read twice."""
    wanted, past = {run.attempt for run in runs}, whole_past(store, settings.failure_states)
    attempts = ((cluster, job.job_id, job.submit) for cluster, job in store.jobs.by_submit())
    row_of = {attempt: row for row, attempt in enumerate(attempts) if attempt in wanted}
    rows = np.repeat([row_of[run.attempt] for run in runs if run.attempt], [len(run.cuts) for run in runs])
    moments = past.table.at(rows, np.concatenate([run.samples.times[run.cuts] for run in runs]))
    return np.concatenate([risks(model, view) for view in views(past, moments, settings.similarity)])
