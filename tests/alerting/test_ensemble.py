"""Weighting the job-failure ensemble, and the figures that `evaluate` reports for groups of jobs."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.job_risk.model import load_model
from forewarn_alerting.models.job_risk.train.evaluation import Evaluation
from forewarn_alerting.models.job_risk.train.groups import group_figures, groups_in
from forewarn_alerting.models.job_risk.train.stacking import stack
from forewarn_common.config.settings import JobRiskConfig
from tests.support.job_features import dataset_of, finished, past_of


@pytest.mark.parametrize("best", range(4))
def test_members_that_are_only_noise_do_not_drown_a_weak_signal(best):
    random, count = np.random.default_rng(best), 10_000
    odds = random.normal(-1.5, 1, (count, 4))
    odds[:, best] = random.normal(-1.5, 0.3, count)
    data = dataset_of(failed := random.random(count) < expit(odds[:, best]))
    weights = stack(odds, data, data.folds(3), np.array([True, True, True, False])).weights
    assert roc_auc_score(failed, odds @ weights[0]) > roc_auc_score(failed, odds[:, best]) - 0.005


def test_high_risks_that_the_members_understate_are_raised():
    random = np.random.default_rng(0)
    true = random.normal(-1.5, 2, 10_000)
    data, odds = dataset_of(random.random(len(true)) < expit(true)), np.minimum(true, true / 2)[:, None]
    pool = stack(odds, data, data.folds(3), np.array([True]))
    risks = pool.predict(expit(odds), data.stage)[:, 0]
    assert risks[true > 1.5].mean() == pytest.approx(expit(true[true > 1.5]).mean(), abs=0.03)


def test_only_a_burst_s_first_failure_is_after_a_success():
    states = "COMPLETED", "FAILED", "FAILED", "COMPLETED", "CANCELLED", "TIMEOUT"
    jobs = [finished(n, state) for n, state in enumerate(states)]
    jobs += [finished(n, "COMPLETED", f"user{n}", account="large") for n in range(10, 111)]
    groups = groups_in(past_of(jobs).table)
    assert np.flatnonzero(groups["after_success"]).tolist() == [1, 5]
    assert np.flatnonzero(groups["small_accounts"]).tolist() == [0, 1, 2, 3, 4, 5]


def test_copies_of_a_user_s_jobs_do_not_narrow_the_intervals():
    random = np.random.default_rng(0)
    failed, users = random.random(200) < 0.3, np.arange(200) % 40
    scores = expit(failed + random.normal(size=200)).round(1)
    once, copied = (group_figures(*(np.tile(each, n) for each in (failed, scores, users)), 0.6) for n in (1, 50))
    assert once.auc.low < once.auc.value == pytest.approx(roc_auc_score(failed, scores))
    assert (once.precision.value, once.recall.value) == (failed[scores > 0.6].mean(), (scores[failed] > 0.6).mean())
    np.testing.assert_allclose(copied[3:], once[3:])
    assert group_figures(failed, scores, users % 2, 0.6).auc.low is None


def test_the_report_counts_each_end_state_and_has_no_figure_that_the_jobs_cannot_show():
    past = past_of([finished(n, "COMPLETED" if n == 20 else "TIMEOUT", minutes=60) for n in range(1, 21)])
    model = load_model(shipped_path("job-failure"), "job-failure")
    evaluation = Evaluation(model, past, JobRiskConfig(), np.arange(15, 20), "start", 0.8)
    counts = {real: {said: n for said, n in row.items() if n} for real, row in evaluation.confusion().items()}
    assert counts == {"COMPLETED": {"TIMEOUT": 1}, "TIMEOUT": {"TIMEOUT": 4}}
    groups = evaluation.by_group("ensemble")
    assert (groups["all"].recall, groups["after_success"].auc) == ((1, None, None), (None, None, None))
    assert "NaN" not in "".join(evaluation.json_lines())
    assert "after a success" in "".join(evaluation.tables())
