"""Stand-ins for miners alert through a real Alertmanager, and innocent jobs do not, with no privileges on the node."""

import re
import time

import pytest

from tests.support.monitoring import alertmanager, http_server, webhook
from tests.support.processes import fetch, wait_for, with_constants
from tests.support.slurm import ANY_CPU_IS_BUSY
from tests.support.stand_ins import MAX_SECONDS, WALLET
from tests.support.stand_ins_in_lab import ALERT, PAGED, scene


@pytest.fixture
def steady_loads(site):
    """Give the URL of a copy of the exporter's metrics in which every job and stray keeps a CPU busy.

    A real load depends on what else the machine runs. Here the innocent jobs are as busy as the stand-ins, so the
    evidence alone must tell them apart.
    """

    def respond(path, _):
        if path != "/metrics":
            return 404, b""
        seconds, text = time.monotonic(), fetch(f"{site.exporter_url}/metrics").decode()
        text = re.sub(r"(?m)^(hpc_job_cpu_seconds_total{.*}) .*", rf"\1 {seconds}", text)
        return 200, re.sub(r"(?m)^(hpc_stray_process_cpus{.*}) .*", r"\1 1", text).encode()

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
    assert told["renamed"].startswith("Evidence: a lasting connection to a port that mining pools use; a sustained")
    assert "kernel thread" in told["kernel thread"]
    # The innocent jobs were out of the account's sight.
    flags = {(s.labels["job_id"], s.labels["evidence"]) for s in scrape.select("hpc_job_mining_evidence", user="bob")}
    assert flags == {(innocents["rebuilt"], "renamed"), (late, "pool_connection")}
    assert scrape.value("forewarn_hidden_data_info", data="job_io") == 1
    assert WALLET not in scrape.text + str(hook.alerts)


def test_a_renamed_stand_in_with_its_pool_on_port_443_alerts(lab, lab_ssh, site, steady_loads, tmp_path):
    """Its hour lasts 12 s here."""
    constants = {
        "collectors.mining.MIN_CPUS": 1e-6,
        "mining.watch.FULL_LOAD": 0,
        "mining.watch.LASTING": 12,
        "mining.traffic.UNASKED_AFTER": 0.5,
    }
    site.exporter |= {"slurm": "ssh://lab", "nodes": "n1", "ssh": lab_ssh, "interval": "1s", "slow_interval": "1s"}
    with scene(lab, MAX_SECONDS) as jobs, webhook() as hook, alertmanager(tmp_path, hook) as url:
        site.alerter |= {"interval": "1s", "data_dir": "data", "rules": "builtin", "alertmanagers": url}
        site.alerter["exporters"] = [steady_loads]
        site.start(
            "exporter", [*lab.inside, *with_constants({f"forewarn_exporter.{k}": v for k, v in constants.items()})]
        )
        site.start("alerter")
        ids = jobs.on_port_443(asks_every=2.3, work_every=1.4)
        alert = hook.wait_for("firing", ALERT, job_id=ids["alice"], user="alice", severity="warning")
        scrape = site.scrape()
    assert "unasked, as a mining pool does; next to no sign of reading or" in alert["annotations"]["description"]
    assert scrape.by("hpc_job_cpu_seconds_total", "job_id").keys() == set(ids.values())
    assert {sample.labels["user"] for sample in scrape.select("hpc_job_mining_evidence")} == {"alice"}
    assert scrape.value("forewarn_hidden_data_info", data="job_io") == 1
