"""Every job attempt on the real cluster is stored once, whatever was down meanwhile."""

import os
import sqlite3
from contextlib import closing

import pm4py
import pytest

from forewarn_alerting.jobs.importing.node_events import SACCTMGR
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.slurm.node_events import NodeEventsQuery
from tests.support.processes import forewarn, wait_for
from tests.support.slurm import on_slurm
from tests.support.versions import current, old

pytestmark = on_slurm(old, current)


@pytest.fixture
def site(site, lab):
    site.exporter |= {"slurm": "local", "interval": "2s", "environment": {"SLURM_CONF": str(lab.folder / "slurm.conf")}}
    site.alerter["interval"] = "500ms"
    return site


def attempts(site, *job_ids):
    return [(row["job_id"], row["state"]) for row in site.jobs() if row["job_id"] in job_ids]


def wait_for_attempts(site, *expected):
    wait_for(lambda: sorted(attempts(site, *dict(expected))) == sorted(expected), f"the attempts {expected}")


def test_short_requeued_and_cancelled_jobs(lab, site):
    site.start("run", lab.inside)
    short = lab.submit("exit 3", "-w", "n2", "-J", "a|b\nc", user="bob")
    requeued = lab.submit("sleep 600", "--requeue", "-w", "n1")
    held = lab.submit("true", "--hold", "--array=0-5")
    wait_for_attempts(site, (short, "FAILED"), (requeued, "RUNNING"), (held, "PENDING"))
    wait_for(lambda: site.scrape().value("hpc_job_processes", job_id=requeued), "a poll of the job's node")
    lab.run("scontrol", "requeue", requeued)
    lab.run("scancel", held)
    wait_for_attempts(site, (requeued, "REQUEUED"), (requeued, "PENDING"), (held, "CANCELLED"))
    wait_for(lambda: all(row["cpu_seconds"] is not None for row in site.jobs() if row["end"]), "sacct's records")

    rows = {row["job_id"]: row for row in reversed(site.jobs())}
    assert [rows[short][key] for key in ("user", "name", "exit_code", "nodes")] == ["bob", "a|b\nc", 3, "n2"]
    assert "sleep" in rows[requeued]["executables"]
    assert (rows[held]["start"], rows[held]["array_tasks"]) == (None, "0-5")
    wait_for(lambda: site.scrape().value("hpc_slurm_jobs_finished_total", state="requeued") == 1, "the count")
    scrape = site.scrape()
    finished = {
        state: n for state, n in scrape.by("hpc_slurm_jobs_finished_total", "state", partition="batch").items() if n
    }
    assert finished == {"failed": 1, "requeued": 1, "cancelled": 6}
    assert scrape.by("hpc_slurm_node_jobs_failed_total", "node") == {"n1": 0, "n2": 1, "g1": 0}
    assert scrape.value("hpc_slurm_job_wait_seconds_count", partition="batch") == 2


def test_exit_codes_need_no_accounting(lab, site):
    site.exporter |= {"interval": "1s", "collectors": {"slurm_accounting": False}}
    site.exporter["environment"]["PATH"] = str(folder := lab.folder / "bin-no-sacct") + f":{os.defpath}"
    folder.mkdir()
    (folder / "sacct").symlink_to("/bin/false")
    site.start("run", lab.inside)
    failed, killed, fine = (lab.submit(script) for script in ("exit 3", "kill -KILL $$", "true"))
    wait_for_attempts(site, (failed, "FAILED"), (killed, "FAILED"), (fine, "COMPLETED"))
    rows = {row["job_id"]: (row["exit_code"], row["signal"], row["cpu_seconds"]) for row in site.jobs()}
    assert [rows[job] for job in (failed, killed, fine)] == [(3, 0, None), (0, 9, None), (0, 0, None)]


def test_jobs_that_end_while_either_process_is_down(lab, site):
    exporter, alerter = site.start("exporter", lab.inside), site.start("alerter")
    first = lab.submit("true")
    wait_for_attempts(site, (first, "COMPLETED"))

    alerter.stop()
    without_alerter = lab.submit("true")
    lab.wait_for_state(without_alerter, "COMPLETED")
    site.start("alerter")
    wait_for_attempts(site, (without_alerter, "COMPLETED"))

    exporter.stop()
    without_exporter = lab.submit("false")
    lab.wait_for_state(without_exporter, "FAILED")
    lab.wait_for_accounting()
    # The new exporter neither compares polls nor reads recent ends, so only a back-fill can find the job.
    site.exporter["collectors"] = {"slurm_events": False}
    sacct = lab.folder / "bin-late/sacct"
    sacct.parent.mkdir()
    sacct.write_text(
        '#!/bin/sh\n[ "${6#uts}" -gt $(($(date +%s) - 5)) ] && exec >/dev/null\nexec /usr/bin/sacct "$@"\n'
    )
    sacct.chmod(0o755)
    site.exporter["environment"]["PATH"] = f"{sacct.parent}:{os.defpath}"
    site.start("exporter", lab.inside)
    wait_for_attempts(site, (first, "COMPLETED"), (without_alerter, "COMPLETED"), (without_exporter, "FAILED"))


def test_everything_else_works_while_slurmdbd_is_frozen(lab, site):
    site.exporter["timeout"] = "3s"
    site.start("run", lab.inside)
    slurmdbd = (lab.folder / "run/slurmdbd.pid").read_text().strip()
    lab.run("kill", "-STOP", slurmdbd)
    try:
        wait_for(
            lambda: site.scrape().value("forewarn_collector_up", collector="slurm_accounting") == 0, "sacct to fail"
        )
        job = lab.submit("exit 1")
        wait_for_attempts(site, (job, "FAILED"))
        wait_for(lambda: site.scrape().value("hpc_slurm_up") == 1, "Slurm to count as up meanwhile")
    finally:
        lab.run("kill", "-CONT", slurmdbd)
    wait_for(
        lambda: [row for row in site.jobs() if row["job_id"] == job and row["cpu_seconds"] is not None], "its record"
    )
    assert attempts(site, job) == [(job, "FAILED")]


def test_a_job_from_an_outage_of_both_forewarn_and_slurmdbd(lab, site):
    running = site.start("run", lab.inside)
    wait_for_attempts(site, (lab.submit("true"), "COMPLETED"))
    running.stop()
    slurmdbd = (lab.folder / "run/slurmdbd.pid").read_text().strip()
    lab.run("kill", "-STOP", slurmdbd)
    try:
        job = lab.submit("false")
        lab.wait_for_state(job, "FAILED")
        site.exporter |= {"timeout": "2s", "collectors": {"slurm_events": False}}
        site.start("run", lab.inside)
        wait_for(
            lambda: site.scrape().value("forewarn_collector_up", collector="slurm_accounting") == 0, "sacct to fail"
        )
    finally:
        lab.run("kill", "-CONT", slurmdbd)
    wait_for_attempts(site, (job, "FAILED"))


def test_outages_from_before_and_after_the_start_and_how_jobs_ended(lab, site, own_home):
    def as_carol(*argv):
        return lab.run("setpriv", "--reuid=carol", "--regid=carol", "--clear-groups", "env", *argv)

    def listed():
        query = NodeEventsQuery(0, 2**31)
        output = as_carol("SLURM_TIME_FORMAT=%s", *query.command.argv)
        return sorted(query.read(Reply(commands={query.command: CommandResult(0, output)})))

    def stored():
        with read_store(db) as store:
            return sorted(each[1:] for each in store.outages.between())

    lab.run("scontrol", "update", "node=g1", "state=drain", "reason=fan | noisy")
    wait_for(listed, "the drain to be accounted")
    lab.run("scontrol", "update", "node=g1", "state=resume")
    lost = lab.submit("sleep 600", "--no-requeue", "-w", "n1,n2", "--mem=20M")
    own, roots = (lab.submit("true", "--dependency", f"after:{lost}+99", user="carol") for _ in "ab")
    lab.wait_for_state(lost, "RUNNING")
    site.alerter["retention"] = "40d"
    site.start("run", lab.inside)
    wait_for_attempts(site, (lost, "RUNNING"), (own, "PENDING"), (roots, "PENDING"))
    (db,) = own_home.rglob("forewarn.db")
    as_carol("scancel", own)
    lab.run("scancel", roots)
    lab.run("scontrol", "update", "node=n2", "state=down", "reason=dead")
    wait_for(lambda: [(each[0], each[4]) for each in stored()] == [("g1", "fan | noisy"), ("n2", "dead")], "both")
    wait_for(
        lambda: [(each.state, not each.end) for each in listed()] == [("drain", False), ("down", True)], "the list"
    )

    def endings():
        rows = {row["job_id"]: row for row in site.jobs()}
        return rows[lost]["elapsed"] is not None, rows[own]["canceller"], rows[roots]["canceller"]

    wait_for(lambda: endings() == (True, "owner", "root"), "sacct's records")
    failed_nodes = [row["failed_node"] for row in site.jobs() if row["job_id"] == lost]
    assert failed_nodes == ["n2" if lab.version is current else None]
    for command in (SACCTMGR, "sacctmgr -p show event"):
        done = forewarn("import", "-", "--db", db, input=as_carol("sh", "-c", command))
        assert (done.returncode, done.stderr, ": 0 new" in done.stdout) == (0, "", True)
        assert [each[:3] for each in stored()] == [each[:3] for each in listed()]


@pytest.fixture
def release(lab):
    """A job stays completing until this file exists."""
    release, epilog = lab.folder / "release", lab.folder / "epilog"
    epilog.write_text(f"#!/bin/sh\nuntil [ -e {release} ]; do /bin/sleep 0.1; done\n")
    epilog.chmod(0o755)
    with lab.configured(f"Epilog={epilog}"):
        yield release
        release.touch()
        lab.run("sh", "-c", "squeue -h -t suspended -o %i | xargs -r scontrol resume")  # A frozen job cannot be killed.


def test_the_event_log_has_a_suspension_and_a_requeue(lab, site, release, tmp_path):
    site.exporter["interval"], site.alerter["data_dir"] = "1s", "data"
    site.start("run", lab.inside)
    db = tmp_path / "data" / FILE_NAME
    job = lab.submit("sleep 600", "--requeue", "-w", "n1")

    def seen():
        with read_store(db) as store:
            return [state for _, each, _, state in store.transitions.seen(0) if each.job_id == int(job)]

    def groups():
        return [(row["state"], row["unix_group"]) for row in site.jobs() if row["job_id"] == job]

    wait_for(lambda: site.scrape().value("hpc_job_processes", job_id=job) and groups(), "the job's start")
    for command, state in (("suspend", "SUSPENDED"), ("resume", "RUNNING"), ("requeue", "COMPLETING")):
        lab.run("scontrol", command, job)
        wait_for(lambda state=state: seen()[-1:] == [state], state)
    release.touch()
    wait_for(lambda: groups() == [("REQUEUED", "alice"), ("PENDING", None)], "both attempts")
    lab.run("scancel", job)

    done = forewarn("export", "ocel", "--db", db, "--out", tmp_path / "log.sqlite")
    assert (done.returncode, done.stderr) == (0, "")
    log = pm4py.read_ocel2_sqlite(str(tmp_path / "log.sqlite"))
    first = min(log.objects[log.objects["job_id"] == int(job)]["ocel:oid"])
    steps = log.relations[log.relations["ocel:oid"] == first]["ocel:activity"].tolist()
    # Slurm's own times are rounded down to the second, so they may come before what a poll saw just earlier.
    assert sorted(steps) == sorted(["submit", "start", "suspend", "resume", "end", "completing", "requeue"])
    assert [step for step in steps if step in ("suspend", "resume", "completing")] == [
        "suspend",
        "resume",
        "completing",
    ]
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database:  # pm4py drops the host, which has no event.
        (free,) = database.execute("SELECT min(free_memory_bytes) FROM object_Node").fetchone()
    assert 0 < free < site.scrape().value("hpc_node_memory_bytes")
