"""The alerter learns applications from real jobs by itself, tells what running ones are, and flags an impostor."""

import re

import yaml

from forewarn_alerting.store.store import FILE_NAME, read_store
from tests.support.processes import REPOSITORY, fetch, wait_for

SHIPPED_RULE = next(
    rule
    for path in (REPOSITORY / "rules").glob("*.yml")
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
    if rule["alert"] == "JobUnlikeItsName"
)
WAIT = "sleep 600"


def hold(megabytes):
    return f"/usr/bin/python3 -c \"import time; held = b'x' * ({megabytes} << 20); time.sleep(600)\""


def test_from_patterns_to_an_alert_that_outlasts_a_restart(lab, site, tmp_path):
    def sampled():
        with read_store(tmp_path / "data" / FILE_NAME) as store:
            return store.database.connection.execute("SELECT count(*) FROM job_summaries").fetchone()[0]

    def holding():
        return sum(sample.value > 40 << 20 for sample in site.scrape().select("hpc_job_memory_bytes"))

    def applications():
        text = fetch(f"{site.alerter_url}/metrics").decode()
        found = re.findall(r'^forewarn_job_application_info\{application="(\w+)",.*job_id="(\d+)"\} 1', text, re.M)
        return {job_id: label for label, job_id in found}

    site.exporter |= {"slurm": "local", "interval": "1s", "environment": {"SLURM_CONF": str(lab.folder / "slurm.conf")}}
    site.alerter |= {"interval": "1s", "data_dir": "data", "applications": {"solver": "solve*", "waiter": "wait*"}}
    site.rules = [SHIPPED_RULE | {"for": "0s", "keep_firing_for": "0s"}]
    site.start("exporter", lab.inside)
    for number in range(10):
        lab.submit(hold(40 + 5 * number), "-J", f"solve-{number}")
        lab.submit(WAIT, "-J", f"wait-{number}")
    wait_for(lambda: holding() == 10, "the solvers to take their memory")
    alerter = site.start("alerter")
    wait_for(lambda: sampled() == 20, "a sample of each job")
    site.wait_for_evaluations(9)
    lab.reset()
    honest, unnamed, impostor = (
        lab.submit(script, "-J", name) for script, name in ((hold(62), "solve-x"), (hold(57), "a"), (WAIT, "solve-y"))
    )
    expected = {honest: "solver", unnamed: "solver", impostor: "waiter"}
    wait_for(lambda: applications() == expected, "the model, and what it makes of the jobs")

    site.wait_for_evaluations(1)
    alert = wait_for(lambda: site.alerts().get("JobUnlikeItsName"), "the alert")
    assert (alert["labels"]["job_id"], alert["labels"]["application"]) == (impostor, "solver")
    assert re.search("memory_(bytes|share) averages .*; it behaves like waiter", alert["annotations"]["description"])
    alerter.stop()
    site.start("alerter")
    site.wait_for_evaluations(2)
    assert site.alerts()["JobUnlikeItsName"]["activeAt"] == alert["activeAt"]
