"""A script that has failed try after try gets a high risk, which one bad array does not earn."""

import numpy as np
import pytest

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.job_risk.features import FAILED_TRIES, FeatureBatch, feature_names
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD, load_model, risks
from forewarn_alerting.models.job_risk.train.repeats import RepeatedFailures
from forewarn_common.durations import DAY
from tests.support.histories import START
from tests.support.job_features import dataset_of, finished, last_at_start, past_of


def one_by_one(*states, first=1, **fields):
    return [finished(job_id, state, **fields) for job_id, state in enumerate(states, first)]


def array(day, state="FAILED", tasks=60):
    first, submit = 1000 * (day + 1), (START // DAY + day) * DAY
    times = ({"start": submit + 10 + task, "end": submit + 100 + task} for task in range(tasks))
    return [
        finished(first + task, state, array_job_id=first)._replace(submit=submit, **own)
        for task, own in enumerate(times)
    ]


@pytest.mark.parametrize(
    ("earlier", "tries"),
    [
        pytest.param(one_by_one(*["FAILED"] * 5), 5, id="each resubmission"),
        pytest.param(one_by_one("FAILED", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"), 2, id="since a success"),
        pytest.param(one_by_one(*["FAILED"] * 5, time_limit=60.0), 0, id="none after a change of request"),
        pytest.param(array(0), 1, id="an array is one"),
        pytest.param(array(0) + array(1, "COMPLETED") + array(2) + array(4) + array(5), 3, id="large arrays by day"),
    ],
)
def test_failed_tries_are_counted(earlier, tries):
    assert last_at_start([*earlier, finished(500, "COMPLETED")]).columns[FAILED_TRIES] == tries


@pytest.mark.parametrize(("running", "tries"), [(0, 6), (50, 1)])
def test_the_waves_of_a_job_s_own_array_are_tries_unless_most_tasks_live_on(running, tries):
    tasks = [task._replace(submit=START) for task in one_by_one(*["FAILED"] * 7, first=3, array_job_id=1)]
    alive = [tasks[0]._replace(job_id=100 + task, state="RUNNING", end=None) for task in range(running)]
    assert last_at_start([*alive, *tasks]).columns[FAILED_TRIES] == tries


@pytest.mark.parametrize("state", ["FAILED", "OUT_OF_MEMORY"])
def test_the_shipped_model_warns_a_sound_user_of_a_script_that_keeps_failing(state):
    sound, tries = one_by_one(*["COMPLETED"] * 150, name="old"), one_by_one(*[state] * 13, first=151)
    past, model = past_of(sound + tries), load_model(shipped_path("job-failure"), "job-failure")
    for moments in (past.table.at_submit, past.table.at_start):
        after_one, after_twelve = risks(model, FeatureBatch(past, moments(np.array([151, 162])), 0.7))
        assert after_one < 0.5 < DEFAULT_THRESHOLD < after_twelve


@pytest.mark.parametrize("power", [0, 1.5], ids=["failures at random", "failures that last"])
def test_a_site_s_model_learns_how_much_failed_tries_say(power):
    random, pooled = np.random.default_rng(0), np.full((5000, 1), 0.4)
    tries = random.integers(0, 9, len(pooled))
    true = 1 - 0.6 * np.maximum(tries / 2, 1) ** -float(power)
    data = dataset_of(random.random(len(true)) < true)
    data.inputs[FEATURES][:, feature_names().index(FAILED_TRIES)] = tries
    np.testing.assert_allclose(
        RepeatedFailures(pooled, data, data.folds(3)).predict(pooled, data)[:, 0], true, atol=0.04
    )
