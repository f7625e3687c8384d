"""Explaining real jobs, from a live store, an imported one and a user's own sacct."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

from forewarn_alerting.store.store import read_store
from forewarn_common.slurm.values import parse_bytes, parse_duration
from forewarn_insights.efficiency.explanation import explain_stored
from forewarn_insights.efficiency.lookup import parse_job
from tests.support.mail import smtp_server
from tests.support.processes import fetch, forewarn, wait_for
from tests.support.slurm import as_user

WORK = "/usr/bin/perl -e '$_ = q(x) x $ARGV[0]; 1 while (times)[0] < .2; sleep 3'"
ENDINGS = {
    "no-such-command": "not found",
    "sh -c 'kill -SEGV $$'; exit $?": "segmentation fault",
    "sh -c 'kill -KILL $$'; exit $?": "SIGKILL",
    "srun tail /dev/zero": "steps ran out of memory",
    "tail /dev/zero": "It ran out of memory",
}


def all_explained(db, job):
    with read_store(db) as store:
        return explain_stored(store, *store.jobs.clusters(), parse_job(job), None, None)


def explained(db, job):
    (explanation,) = all_explained(db, job)
    return explanation


def sacct_efficiencies(lab, job):
    """Work out CPU and memory efficiency as seff does."""
    columns = "TotalCPU,CPUTimeRAW,ReqMem,MaxRSS,NTasks"
    whole, *steps = (line.split("|") for line in lab.run("sacct", "-nP", "-j", job, "-o", columns).splitlines())
    peak, tasks = max((parse_bytes(step[3]) or 0, int(step[4])) for step in steps)
    return parse_duration(whole[0]) / int(whole[1]), peak * tasks / parse_bytes(whole[2])


def test_real_jobs_are_explained_alike_from_each_source(lab, site, own_home, tmp_path):
    environment = {"SLURM_CONF": str(lab.folder / "slurm.conf"), "PATH": os.defpath}
    site.exporter |= {"slurm": "local", "interval": "2s", "environment": environment}
    site.start("run", lab.inside)
    plain = lab.submit(f"{WORK} 20000000", "-c4", "--mem=1G", "-t60", "-J", "a|b\nc")
    steps = lab.submit(f"srun -n1 -N1 true; srun {WORK} 20000000", "-N2", "-n4", "--mem=1G", "-t60")
    array = lab.submit(f"{WORK} 2${{SLURM_ARRAY_TASK_ID}}000000", "--array=0-1", "--mem=500M")
    failed = {lab.submit(script, "--mem=50M"): words for script, words in ENDINGS.items()}
    failed[lab.submit("true", "-o", "/nonexistent/out")] = "output file cannot be written"
    side = lab.submit(f"for n in 1 2; do srun --exact -n1 --mem=400M {WORK} 20000000 & done; wait", "-n2", "--mem=1G")
    component = "-n1", "--mem=500M", "-t60"
    parts = lab.submit(f"srun {WORK} 20000000 : {WORK} 30000000", *component, ":", *component)
    paused = lab.submit("until [ -e resumed ]; do sleep .2; done", "--mem=50M")
    lab.wait_for_state(paused, "RUNNING")
    wait_for(lambda: lab.run("sacct", "-nj", f"{paused}.batch").count("batch"), "its script to start")
    lab.run("scontrol", "suspend", paused)
    wait_for(lambda: parse_duration(lab.run("sacct", "-nXj", paused, "-o", "Suspended").strip()) >= 3, "a pause")
    lab.run("sh", "-c", f"scontrol resume {paused} && touch resumed")
    held = lab.submit("true", "--hold", "--array=3-9:2")
    wait_for(lambda: lab.run("squeue", "-h", "-o", "%F").split() == [held], "the jobs to end")
    wait_for(lambda: sum(job["cpu_seconds"] is not None for job in site.jobs()) == 14, "the accounting")
    (live,), imported = own_home.rglob("forewarn.db"), tmp_path / "imported.db"
    assert forewarn("import", "-", "--db", imported, input=lab.history()).returncode == 0

    for db in (live, imported):
        for job in (plain, steps, f"{array}_0", f"{array}_1"):
            cpu, memory, *_ = explained(db, job).scores
            expected = sacct_efficiencies(lab, job)
            assert abs(cpu.efficiency - expected[0]) + abs(memory.efficiency - expected[1]) < 1e-3
            assert memory.basis == ("at most" if job == steps else "sacct")
        assert explained(db, array).ending == ["It is an array of 2 tasks: 2 completed."]
        together = explained(db, side)
        assert together.scores[1].efficiency > 2 * 0.9 * sacct_efficiencies(lab, side)[1]
        assert [item.line for item in together.advice if "--time" not in item.line] == []
        assert [each.label for each in all_explained(db, parts)] == [f"{parts}+0", f"{parts}+1"]
        job = explained(db, paused).job
        assert job.end - job.start - 3 >= job.run_time == int(lab.run("sacct", "-nXj", paused, "-o", "ElapsedRaw"))
        for job, words in failed.items():
            explanation = explained(db, job)
            assert words in explanation.ending[0]
            assert [item.line for item in explanation.advice] == ["#SBATCH --mem=100M"] * ("out of memory" in words)
    assert "It is held" in explained(live, f"{held}_5").ending[0]

    for job in (plain, steps, array):
        lines = [item.line for item in explained(live, job).advice]
        assert any("--mem" in line for line in lines), explained(live, job)
        (script := lab.folder / "work/next.sh").write_text("\n".join(["#!/bin/sh", *lines, "true\n"]))
        lab.run("sbatch", "--test-only", script)

    def hint(*options):
        asked = "--wrap=true", "-c4", "-t60", "-J", "a|b\nc", *options
        done = forewarn("hint", "--url", site.alerter_url, "--user=alice", "--output=jsonl", "--", *asked)
        return done.stdout and json.loads(done.stdout)

    starved = wait_for(lambda: hint("--mem-per-cpu=1M"), "a hint")
    assert starved["peak_memory_bytes"] == explained(live, plain).job.max_rss_bytes
    assert "--mem-per-cpu is only 1 MiB" in starved["warning"]
    (line,) = starved["lines"]
    assert wait_for(lambda: hint(line.removeprefix("#SBATCH ")), "a hint")["warning"] == ""

    def by_own_sacct(job):
        argv = [*as_user(lab, "alice"), "explain", job, "--output", "jsonl"]
        done = subprocess.run(list(map(str, argv)), stdout=subprocess.PIPE, stderr=sys.stderr, check=True)
        return json.loads(done.stdout)

    assert by_own_sacct(f"{parts}+1")["ending"] == " ".join(explained(imported, f"{parts}+1").ending)
    said, stored = by_own_sacct(plain), explained(imported, plain)
    assert (said["name"], said["advice"]) == ("a|b\nc", [item._asdict() for item in stored.advice])
    assert said["recent"] == asdict(stored.recent)
    assert said["recent"]["jobs"] >= 10
    assert [score["efficiency"] for score in said["scores"].values()] == [score.efficiency for score in stored.scores]


def test_real_waiting_jobs_are_explained_and_their_owner_can_run_the_remedies(lab, site, own_home):
    """It comes last, as Slurm enforces limits only after a restart, and goes on doing so."""
    with (lab.folder / "slurm.conf").open("a") as conf:
        conf.write("AccountingStorageEnforce=limits\nPartitionName=short Nodes=n[1-2] MaxTime=60\n")
    lab.run("sacctmgr", "-iQ", "modify", "qos", "normal", "set", "MaxTRESPerUser=cpu=4")
    lab.run("scontrol", "shutdown", "slurmctld")
    wait_for(lambda: "slurmctld" not in lab.run("ps", "-e"), "slurmctld to stop")
    lab.run("slurmctld")
    lab.run(
        "scontrol", "create", "res=work", "start=now+3hours", "duration=60", "nodes=ALL", "flags=maint", "user=root"
    )
    lab.wait_for_state(lab.submit("sleep 900", "-c3", "-t30"), "RUNNING")
    lab.wait_for_state(failed := lab.submit("false", "-t30"), "FAILED")
    orphan = lab.submit("true", "-t30", f"--dependency=afterok:{failed}")
    behind = lab.submit("true", "-t30", f"--dependency=afterok:{orphan}")
    too_long = lab.submit("true", "-pshort", "-t61", "--array=1-2")
    limited, late = lab.submit("true", "-c2", "-t30"), lab.submit("true", "-t480")
    lab.submit("true", "-t480", user="bob")
    expected = {
        orphan: ("DependencyNeverSatisfied", f"needs job {failed} (failed) to complete"),
        behind: ("Dependency", f"Job {orphan} can never start"),
        too_long: ("PartitionTimeLimit", "the partition short allows a job at most 1 hour"),
        limited: ("QOSMaxCpuPerUserLimit", "allows you 4 CPUs at a time. Your running jobs take 3 of that"),
        late: ("ReqNodeNotAvail", "taken for maintenance (work) from"),
    }

    def reasons():
        return dict(line.split()[:2] for line in lab.run("squeue", "-h", "-o", "%F %r").replace(",", " ").splitlines())

    wait_for(lambda: {job: reason for job, (reason, _) in expected.items()}.items() <= reasons().items(), "the reasons")
    environment = {"SLURM_CONF": str(lab.folder / "slurm.conf"), "PATH": os.defpath}
    site.exporter |= {
        "slurm": "local",
        "nodes": [],
        "interval": "1s",
        "slow_interval": "2s",
        "environment": environment,
    }
    with smtp_server() as inbox:
        site.alerter |= {"interval": "1s", "owners": inbox.owners()}
        site.start("run", lab.inside)
        wait_for(lambda: inbox.mails, "the mail")
        (db,) = own_home.rglob("forewarn.db")
        for job, (_, words) in expected.items():
            wait_for(lambda job=job, words=words: words in explained(db, job).ending[0], words)
        assert b"TimeLimit=02:30:00" in fetch(f"{site.alerter_url}/job?id={late}")
        site.wait_for_evaluations(2)
    assert (inbox.recipients(), inbox.mails[0]["Subject"]) == (["alice@example.org"], "2 of your jobs can never start")
    assert f"scancel --state=PENDING {orphan} {behind}" in inbox.mails[0].text

    def by_own_squeue(job):
        argv = [*as_user(lab, "alice"), "explain", job, "--output", "jsonl"]
        return json.loads(subprocess.run(list(map(str, argv)), stdout=subprocess.PIPE, check=True).stdout)

    assert expected[limited][1] in by_own_squeue(limited)["ending"]
    remedies = [by_own_squeue(late)["waiting"][0]["remedies"][0]["line"]]
    remedies += [explained(db, job).remedies[0].line for job in (orphan, too_long)]
    lab.run("setpriv", "--reuid=alice", "--regid=alice", "--clear-groups", "sh", "-ec", "\n".join(remedies))
    wait_for(lambda: not {late, orphan, behind, too_long} & reasons().keys(), "the jobs to run")
