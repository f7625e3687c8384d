"""On a real cluster with no history, the shipped model tells a user whose jobs keep failing from one whose do not."""

from tests.support.monitoring import alertmanager, webhook
from tests.support.processes import wait_for


def test_a_user_whose_jobs_keep_failing_is_one_alert(lab, site, tmp_path):
    site.exporter |= {"slurm": "local", "interval": "1s", "environment": {"SLURM_CONF": str(lab.folder / "slurm.conf")}}
    with webhook() as hook, alertmanager(tmp_path, hook) as url:
        site.alerter |= {"interval": "1s", "rules": ["builtin"], "alertmanagers": [url]}
        site.start("run", lab.inside)
        for user, script in (("alice", "sleep 1"), ("bob", "sleep 1; exit 1")):
            lab.submit(script, "--array=1-12%2", "--time=10", "--mem=50M", "-J", "sweep", user=user)
        wait_for(lambda: sum(bool(job["end"]) for job in site.jobs()) == 24, "both arrays to end")
        for user in ("alice", "bob"):
            lab.submit("sleep 600", "--array=1-200%1", "--time=10", "--mem=50M", "-J", "sweep", user=user)

        def doomed():
            return [alert for alert in hook.alerts if alert["labels"]["alertname"] == "JobLikelyToFail"]

        wait_for(doomed, "the alert")
        wait_for(lambda: sum(job["state"] == "RUNNING" for job in site.jobs()) == 2, "both users' next jobs")
        site.wait_for_evaluations(4)
    assert {(alert["labels"]["user"], alert["labels"]["severity"]) for alert in doomed()} == {("bob", "info")}
    assert len({alert["fingerprint"] for alert in doomed()}) == 1
    description = doomed()[0]["annotations"]["description"]
    assert " of the " in description
    assert "failed" in description
    assert "most likely to exit with an error" in description
