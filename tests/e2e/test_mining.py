"""Stand-ins for miners alert through a real Alertmanager, and innocent jobs do not, with no privileges on the node."""

import re
import time

import pytest

from tests.support.monitoring import alertmanager, http_server, webhook
from tests.support.processes import fetch, wait_for
from tests.support.slurm import ANY_CPU_IS_BUSY
from tests.support.stand_ins import MAX_SECONDS, WALLET
from tests.support.stand_ins_in_lab import ALERT, PAGED, scene


@pytest.fixture
def steady_loads(site):
    """Give the URL of a copy of the exporter's metrics in which every job and stray has a steady third of a CPU.

    How steady a real load is depends on what else the machine runs. Here the innocent jobs look as steady as the
    stand-ins, so the evidence alone must tell them apart. tests/alerting/test_mining.py has recorded real loads.
    """

    def respond(path, _):
        if path != "/metrics":
            return 404, b""
        seconds, text = time.monotonic() / 3, fetch(f"{site.exporter_url}/metrics").decode()
        text = re.sub(r"(?m)^(hpc_job_cpu_seconds_total{.*}) .*", rf"\1 {seconds}", text)
        return 200, re.sub(r"(?m)^(hpc_stray_process_cpus{.*}) .*", r"\1 0.33", text).encode()

    with http_server(respond) as url:
        yield url


def test_stand_ins_alert_and_innocent_jobs_do_not(lab, lab_ssh, site, steady_loads, tmp_path):
    site.exporter |= {"slurm": "ssh://lab", "nodes": "n1", "ssh": lab_ssh, "interval": "1s", "slow_interval": "4s"}
    with scene(lab, MAX_SECONDS) as jobs, webhook() as hook, alertmanager(tmp_path, hook) as url:
        site.alerter |= {"interval": "1s", "data_dir": "data", "rules": "builtin", "alertmanagers": url}
        site.alerter["exporters"] = [steady_loads]
        site.start("exporter", [*lab.inside, *ANY_CPU_IS_BUSY])
        site.start("alerter")
        innocents = jobs.innocents()
        for job_id in innocents.values():
            lab.wait_for_state(job_id, "RUNNING")
        miners = jobs.miners()
        jobs.stray(tmp_path / "stray.log")
        for name, job_id in miners.items():
            severity = "critical" if name in PAGED else "warning"
            hook.wait_for("firing", ALERT, job_id=job_id, user="alice", severity=severity)
        stray = hook.wait_for("firing", ALERT, uid="61003", node="n1")
        late = jobs.late_miner()
        hook.wait_for("firing", ALERT, job_id=late, user="bob")

        def have_worked():
            used = site.scrape().by("hpc_job_cpu_seconds_total", "job_id")
            return all(used[job_id] > 0.5 for job_id in innocents.values())

        wait_for(have_worked, "the innocent jobs to be really at work")
        scrape = site.scrape()

    pages = {alert["labels"].get("job_id"): alert for alert in hook.seen("firing", ALERT)}
    assert pages.keys() == {*miners.values(), late, None}
    assert all("job_id" in a["labels"] or a["labels"] == stray["labels"] for a in hook.seen("firing", ALERT))
    critical = {alert["labels"].get("job_id") for alert in hook.seen("firing", ALERT, severity="critical")}
    assert critical == {miners[name] for name in PAGED}
    told = {name: pages[job_id]["annotations"]["description"] for name, job_id in miners.items()}
    assert "miner's name; a mining pool's address" in told["undisguised"]
    assert told["renamed"].startswith("Evidence: a lasting connection to a port that mining pools use; a load as")
    assert "kernel thread" in told["kernel thread"]
    # The innocent jobs were out of the account's sight.
    flags = {(s.labels["job_id"], s.labels["evidence"]) for s in scrape.select("hpc_job_mining_evidence", user="bob")}
    assert flags == {(innocents["rebuilt"], "renamed"), (late, "pool_connection")}
    assert scrape.value("forewarn_hidden_data_info", data="job_io") == 1
    assert WALLET not in scrape.text + str(hook.alerts)
