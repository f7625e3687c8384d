"""The job-series model on later lab jobs, beside a forest on the signature, and then live on three new ones.

It needs torch. `python -m benchmarks.traces.failures` records the jobs again.
"""

import time

import numpy as np

from benchmarks.measuring import report, scratch_folder
from benchmarks.traces.failures import KINDS, submit, watched_lab
from benchmarks.traces.failures_store import fill_store, recorded_jobs
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD, ModelFolder
from forewarn_alerting.models.job_risk.train.series import fit_on_store
from forewarn_alerting.models.job_series.model import KIND
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.files import write_whole
from forewarn_common.text import aligned
from tests.support.processes import fetch_json

LIVE = {"alice": "leak", "bob": "stall", "carol": "levelling"}
UNSEEN_SEED = 10_000


def run():
    fitted, is_met = on_recorded_jobs()
    return live(fitted.raw) and is_met


def on_recorded_jobs():
    jobs = recorded_jobs()
    with scratch_folder() as folder:
        fitted = fit_on_store(fill_store(folder, jobs), ModelFolder(folder).current().failure, JobRiskConfig())
    later, kind_of = fitted.validation, {job.job_id: kind for job, kind, _ in jobs}
    kinds = np.array([kind_of[run.attempt[1]] for run in later.runs])
    risks = {
        "LSTM": fitted.lstm_risks,
        "signature": fitted.forest_risks,
        "job-failure": fitted.base_risks,
        "joined": fitted.combined_risks,
    }
    print(f"Trained on {len(fitted.training)} jobs, validated on {len(kinds)}.")
    print(f"The weight is {fitted.model.card.weight}, and the history's discount {fitted.model.card.discount}.")
    print(*later.table(risks, DEFAULT_THRESHOLD), sep="\n")
    notices = [later.notice(each, DEFAULT_THRESHOLD) for each in risks.values()]
    rows = [(kind, *(_warned(notice[kinds == kind]) for notice in notices)) for kind in KINDS]
    # One threshold favours the model that is the surer of itself.
    quiet = [later.notice(each, each[~later.failed].max())[later.job_failed] for each in risks.values()]
    rows.append(("failures, at a threshold with no false warning", *map(_warned, quiet)))
    print(*aligned(("Warned of, and the median notice", *risks), rows), sep="\n")
    losses = {name: later.losses(each).mean() for name, each in risks.items()}
    return fitted, all(
        [
            report("LSTM's log loss over the signature's", losses["LSTM"] / losses["signature"], at_most=1),
            report("Joined log loss over job-failure's", losses["joined"] / losses["job-failure"], at_most=1),
        ]
    )


def _warned(notice):
    warned = notice[~np.isnan(notice)]
    return f"{len(warned)} of {len(notice)}" + (f", {np.median(warned):.0f} s" if len(warned) else "")


def live(model):
    """With no history, so that every warning is from the series."""
    first, ends = {}, {}
    with scratch_folder() as folder:
        (path := site_model_path(folder, KIND)).parent.mkdir()
        write_whole(path, model)
        with watched_lab(folder) as (lab, url):
            jobs = {user: submit(lab, kind, UNSEEN_SEED + n, user) for n, (user, kind) in enumerate(LIVE.items())}
            while len(ends) < len(jobs):
                time.sleep(1)
                for user in jobs.keys() - ends.keys():
                    if (state := lab.state(jobs[user])) not in ("PENDING", "RUNNING", "COMPLETING"):
                        ends[user] = state, time.time()
                for alert in fetch_json(f"{url}/api/v1/alerts")["data"]["alerts"]:
                    if alert["labels"]["alertname"] == "JobLikelyToFail" and alert["labels"]["user"] not in ends:
                        first.setdefault(alert["labels"]["user"], (time.time(), alert["annotations"]["description"]))
    for user, (state, end) in ends.items():
        told = f"warned {end - first[user][0]:.0f} s before: {first[user][1]}" if user in first else "no warning"
        print(f"Live, {LIVE[user]}: {state}, {told}")
    wrong = sum((user in first) == (state == "COMPLETED") for user, (state, _) in ends.items())
    return report("Live jobs missed or warned of falsely", wrong, at_most=0)
