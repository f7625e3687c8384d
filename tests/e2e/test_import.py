"""Importing what the real sacct prints."""

import json
import os

import pytest

from tests.support.processes import forewarn, wait_for
from tests.support.slurm import on_slurm
from tests.support.versions import current, old

pytestmark = on_slurm(old, current)

NAME = "a|b\nc"


@pytest.fixture(scope="module")
def printed(running_lab):
    """Run jobs of each kind, and give a function that runs sacct."""
    lab = running_lab
    lab.submit("exit 3", "-J", NAME, "--mem=20M", "-c", "2", user="bob")
    lab.submit("srun true", "--array=0-2", "--mem=20M")
    lab.submit("true", "--mem=20M", "-w", "n1", ":", "--mem=20M", "-w", "n2")
    wait_for(lambda: not lab.run("squeue", "-h", "-o", "%i"), "an empty queue")
    lab.wait_for_accounting()
    assert sorted(lab.run("sacct", "-anXP", "-o", "State").split()) == ["COMPLETED"] * 5 + ["FAILED"]
    return lambda command: lab.run("sh", "-c", command)


def imported(text, db, *options):
    done = forewarn("import", "-", "--db", db, *options, input=text)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in forewarn("jobs", "--db", db, "--output", "jsonl").stdout.splitlines()]


def test_every_way_to_run_sacct_gives_the_same_jobs(printed, running_lab, tmp_path):
    db = tmp_path / "jobs.db"
    jobs = imported(running_lab.history(), db)
    assert [job["array_tasks"] for job in jobs if job["array_job_id"]] == ["2", "0", "1"]
    keys = "name", "user", "exit_code", "requested_cpus", "requested_memory_bytes", "requested_nodes"
    assert [jobs[0][key] for key in keys] == [NAME, "bob", 3, 2, 20 << 20, 1]
    assert len(jobs) == 6

    everything = imported(printed("sacct -a -p --noconvert -o ALL"), tmp_path / "all.db")
    assert everything == jobs
    few = "jobid,jobname%30,user,submit,start,end,state,cluster"
    assert imported(printed(f"sacct -a -n -P -o {few}"), db, "--format", few) == jobs
    assert len(imported(printed(f"sacct -a -P -X -o {few}"), tmp_path / "few.db")) == 6


def test_imported_jobs_join_those_of_a_running_alerter(printed, running_lab, site, own_home):
    environment = {"SLURM_CONF": str(running_lab.folder / "slurm.conf"), "PATH": os.defpath}
    site.exporter |= {"slurm": "local", "interval": "2s", "environment": environment}
    site.alerter["interval"] = "500ms"
    site.start("run", running_lab.inside)
    wait_for(lambda: len(site.jobs()) == 6, "the jobs from the feed")
    (db,) = own_home.rglob("forewarn.db")
    jobs = imported(printed("sacct -a -P -o JobID,Cluster,User,Submit,Start,End,State,ReqCPUS"), db)
    assert [(job["cluster"], job["job_id"]) for job in jobs] == [(row["cluster"], row["job_id"]) for row in site.jobs()]
    assert (len(jobs), jobs[0]["name"], jobs[0]["requested_cpus"]) == (6, NAME, 2)


def test_the_feed_and_an_import_agree_on_how_jobs_were_launched(running_lab, site, tmp_path):
    lab, folder = running_lab, running_lab.folder / "work/private plans"
    folder.mkdir()
    (folder / "run.slurm").write_text("#!/bin/sh\n")
    first = lab.submit("true | true", "--hold")
    sbatch = f"cd '{folder}' && sbatch --parsable"
    second = lab.run("sh", "-c", f"{sbatch} -J 'my job' -d afterok:{first} run.slurm x/y.py").strip()
    third = lab.run("sh", "-c", f"{sbatch} --hold '{folder}/run.slurm'").strip()

    def launches(jobs):
        keys = "folder", "command", "extension", "dependency"
        return [[job[key] for key in keys] for job in jobs if job["job_id"] in (first, second, third)]

    site.exporter |= {"slurm": "local", "interval": "2s", "environment": {"SLURM_CONF": str(lab.folder / "slurm.conf")}}
    site.alerter["interval"] = "500ms"
    site.start("run", lab.inside)
    wait_for(lambda: len(launches(site.jobs())) == 3, "the waiting jobs from the feed")
    live = launches(site.jobs())
    assert [launch[2:] for launch in live] == [["none", ""], ["slurm", "afterok"], ["slurm", ""]]
    assert live[0][0] != live[1][0]
    assert live[1][:2] == live[2][:2]
    lab.run("scontrol", "release", f"{first},{third}")
    for job_id in (first, second, third):
        lab.wait_for_state(job_id, "COMPLETED")
    assert launches(imported(lab.history(), tmp_path / "jobs.db")) == live
