"""Small job histories, and the job models' features of them."""

import numpy as np

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import FeatureBatch, feature_names
from forewarn_alerting.models.job_risk.history import JobHistoryIndex
from forewarn_alerting.models.job_risk.table import to_table
from forewarn_alerting.models.job_risk.train.dataset import JobDataset
from forewarn_common.slurm.jobs import Job
from tests.support.histories import START


def past_of(jobs, **more):
    return JobHistoryIndex(to_table([("", job) for job in jobs], **more))


def finished(job_id, state, user="bob", minutes=10, **fields):
    start = START + 4000 * job_id
    fields = {"name": "sim", "time_limit": 3600.0, "requested_cpus": 4} | fields
    return Job(job_id, start - 60, state, user, start=start, end=start + 60 * minutes, **fields)


def dataset_of(failed):
    rows, ones = np.arange(len(failed)), np.ones(len(failed))
    inputs = {FEATURES: np.zeros((len(rows), len(feature_names())), np.float32)}
    return JobDataset(inputs, rows, 0 * rows, rows, rows, 1.0 * failed, 0 * rows, ones, ones, ones)


def last_at_start(jobs, similarity=0.7, **more):
    past = past_of(jobs, **more)
    return FeatureBatch(past, past.table.at_start(np.array([len(jobs) - 1])), similarity)
