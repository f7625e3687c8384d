"""slurmctld and slurmdbd fail and come back, under alerts that must outlast it all."""

import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.breakage import OwnClock
from tests.support.outages import expecting_log
from tests.support.processes import wait_for
from tests.support.slurm import slurm_lab

RULES = [
    {"alert": "Drained", "expr": 'hpc_slurm_node_flag{flag="drain"}'},
    {"alert": "Running", "expr": "hpc_job_info"},
]


@pytest.fixture
def lab():
    with slurm_lab(cgroups=False) as lab:
        yield lab


def pid_of(lab, daemon):
    return (lab.folder / f"run/{daemon}.pid").read_text().strip()


@contextmanager
def frozen(lab, daemon):
    lab.run("kill", "-STOP", pid_of(lab, daemon))
    yield
    lab.run("kill", "-CONT", pid_of(lab, daemon))


@contextmanager
def stopped(lab, daemon):
    pid = pid_of(lab, daemon)
    lab.run("kill", pid)
    wait_for(lambda: subprocess.run([*lab.inside, "test", "-e", f"/proc/{pid}"]).returncode, f"{daemon} to end")
    yield
    lab.run(daemon)


def test_no_fault_of_slurm_resolves_an_alert_or_loses_a_job(lab, site):
    def health():
        found = site.scrape()
        return found.value("hpc_slurm_up"), found.value("forewarn_collector_up", collector="slurm_accounting")

    def assert_alerts_last():
        site.wait_for_evaluations(3)
        assert {name: alert["activeAt"] for name, alert in site.alerts().items()} == began

    def stored():
        return sorted((row["job_id"], row["state"]) for row in site.jobs())

    long_job = lab.submit("sleep 600", "-w", "n1")
    lab.run("scontrol", "update", "node=n2", "state=drain", "reason=fan")
    site.exporter |= {"slurm": "local", "nodes": [], "interval": "500ms", "timeout": "1500ms"}
    site.exporter["collectors"] = {"slurm_scheduler": False}  # One command fewer to wait for.
    site.rules = RULES
    process = site.start("run", lab.inside)
    wait_for(lambda: len(site.alerts()) == len(RULES) and health() == (1, 1), "the alerts")
    began = {name: alert["activeAt"] for name, alert in site.alerts().items()}

    for fault in (frozen, stopped):
        with expecting_log(process, "Slurm: cannot collect slurm_", "Slurm: collecting"), fault(lab, "slurmctld"):
            wait_for(lambda: health()[0] == 0 and not site.scrape().select("hpc_slurm_node_flag"), "Slurm to be down")
            assert_alerts_last()
        wait_for(lambda: health() == (1, 1), "Slurm to be back")
        assert_alerts_last()

    # tests/e2e/test_history.py freezes slurmdbd.
    said = ("Slurm: cannot collect slurm_accounting: ", "Slurm: collecting slurm_accounting")
    with expecting_log(process, *said), stopped(lab, "slurmdbd"):
        wait_for(lambda: health() == (1, 0), "only accounting to be down")
        short_job = lab.submit("exit 1", "-w", "g1")
        lab.wait_for_state(short_job, "FAILED")
    wait_for(lambda: health() == (1, 1), "accounting to be back")

    expected = sorted([(long_job, "RUNNING"), (short_job, "FAILED")])
    wait_for(lambda: stored() == expected, f"the attempts {expected}")
    resolved = [line for line in process.output.splitlines() if "RESOLVED" in line]
    assert [line for line in resolved if "Drained" in line or f'job_id="{long_job}"' in line] == []
    assert "Traceback" not in process.output


def test_a_clock_that_is_stepped_under_the_exporter_too_loses_no_job(lab, site, tmp_path):
    def lag():
        return time.time() - (site.scrape().value("hpc_slurm_accounting_timestamp_seconds") or 0)

    def finished():
        return sum(sample.value for sample in site.scrape().select("hpc_slurm_jobs_finished_total"))

    lab.run("scontrol", "update", "node=n2", "state=drain", "reason=fan")
    site.exporter |= {"slurm": "local", "nodes": [], "interval": "500ms"}
    site.rules, clock, jobs = RULES[:1], OwnClock(tmp_path), []
    process = site.start("run", [*lab.inside, *clock.prefix])
    started = time.time()
    wait_for(lambda: lag() < time.time() - started, "accounting to be read")
    for offset in (400 * 86400, 0, -7200, 0):
        clock.set(offset)
        jobs.append(lab.submit("exit 1", "-w", "g1"))
        wait_for(lambda: finished() == len(jobs), "the job to be counted")
        if offset > 0:
            wait_for(lambda: lag() < -3600, "accounting to run ahead")
    wait_for(lambda: abs(lag()) < 5, "accounting to be current")
    wait_for(lambda: [row["job_id"] for row in site.jobs() if row["cpu_seconds"] is not None] == jobs, "their records")
    assert finished() == len(jobs)
    assert not any(word in process.output for word in ("RESOLVED", "cannot collect", "Traceback"))
