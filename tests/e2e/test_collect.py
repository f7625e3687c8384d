"""What one poll of the real cluster gives, locally and over SSH."""

import os
import subprocess

import pytest

from forewarn_common.config.settings import load_config
from forewarn_exporter.feed.feed import Feed
from forewarn_exporter.poller import Poller
from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, lacking, wait_for
from tests.support.slurm import as_user, on_slurm
from tests.support.versions import current, old

pytestmark = on_slurm(old, current)

MIB = 1 << 20


@pytest.mark.parametrize("transport", ["local", "ssh"])
def test_the_metrics_agree_with_what_was_submitted(lab, lab_ssh, write, transport):
    if lab.run("stat", "-f", "-c", "%T", ".").strip() == "tmpfs":
        lacking("needs $TMPDIR on a disk, where a file takes page cache")
    over_ssh = {"slurm": "ssh://lab", "nodes": ["n[1-2]", "g1"], "ssh": lab_ssh}
    config = write("c.yml", {"exporter": over_ssh if transport == "ssh" else {}})
    cache_then_hold = (
        "head -c 150M /dev/zero >cache; exec 3<cache; rm cache;"
        "exec /usr/bin/python3 -c \"import time; held = b'x' * (100 << 20); time.sleep(600)\""
    )
    job = lab.submit(cache_then_hold, "--mem=400", "--gres=gpu:1", "-c2", "-J", 'a|b\n"c"', user="bob")
    wide = lab.submit("srun sleep 600", "-w", "n1,n2", "-N2")
    lab.submit("true", "--hold", "--partition=batch,gpu", "--array=1-100:3%2")

    def settled():
        scrape = Scrape(lab.run(FOREWARN, "collect", "--config", config))
        started = len(scrape.select("hpc_job_memory_bytes", job_id=wide)) == 2
        return started and (scrape.value("hpc_job_memory_bytes", job_id=job) or 0) > 100 * MIB and scrape

    scrape = wait_for(settled, "both jobs to start")
    assert scrape.value("hpc_slurm_up") == 1
    assert scrape.by("hpc_slurm_jobs", "partition", state="pending") == {"batch": 34, "gpu": 34}
    assert scrape.by("hpc_slurm_jobs", "partition", state="running") == {"batch": 2, "gpu": 0}
    assert scrape.by("hpc_slurm_node_cpus_allocated", "node") == {"g1": 2, "n1": 1, "n2": 1}
    assert scrape.value("hpc_slurm_node_gpus_allocated", node="g1", model="a100") == 1
    assert scrape.value("hpc_job_info", job_id=job, user="bob", account="physics", partition="batch") == 1
    assert scrape.value("hpc_job_memory_limit_bytes", job_id=job, node="g1") == 400 * MIB
    assert scrape.value("hpc_job_memory_bytes", job_id=job) < 120 * MIB, "page cache must not count"
    assert scrape.value("hpc_job_cpu_seconds_total", job_id=job) > 0


def test_vpensos_metrics_agree_with_sinfo(lab, write):
    lab.wait_for_state(lab.submit("sleep 600", "-c3", "-w", "n1"), "RUNNING")
    lab.wait_for_state(lab.submit("sleep 600", "--gres=gpu:1", user="bob"), "RUNNING")
    lab.submit("true", "--hold", "--array=1-4")
    lab.run("scontrol", "update", "node=n[1-2]", "state=drain", "reason=test")
    config = write("c.yml", {"exporter": {"collectors": {"vpenso": True}}})
    scrape = Scrape(lab.run(FOREWARN, "collect", "--config", config))
    cpus = [scrape.value(f"slurm_cpus_{state}") for state in ("alloc", "idle", "other", "total")]
    assert cpus == list(map(int, lab.run("sinfo", "-h", "-o", "%C").split("/")))
    statuses = {s.labels["node"]: s.labels["status"] for s in scrape.select("slurm_node_cpu_total")}
    assert statuses == dict(map(str.split, lab.run("sinfo", "-h", "-N", "-o", "%N %T").splitlines()))
    names = ("nodes_drain", "nodes_mix", "queue_pending", "queue_running", "gpus_utilization")
    assert [scrape.value(f"slurm_{name}") for name in names] == [2, 1, 4, 2, 0.5]
    assert scrape.by("slurm_user_cpus_running", "user") == {"alice": 3, "bob": 1}


@pytest.mark.parametrize("private", ["nodes", "partitions"])
def test_a_controller_that_keeps_something_private_is_up(lab, private):
    with lab.configured(f"PrivateData={private}"):
        scrape = Scrape(subprocess.run([*as_user(lab, "carol"), "collect"], capture_output=True).stdout)
    assert (scrape.value("hpc_slurm_up"), scrape.value("forewarn_hidden_data_info", data=f"slurm_{private}")) == (1, 1)


def test_a_hidden_partition_is_counted_and_private_data_is_reported(lab):
    lab.wait_for_state(lab.submit("sleep 600", "-p", "gpu"), "RUNNING")
    carol = as_user(lab, "carol")
    lab.run("scontrol", "update", "partitionname=gpu", "hidden=yes")
    scrape = Scrape(subprocess.run([*carol, "collect"], capture_output=True).stdout)
    assert scrape.value("hpc_slurm_jobs", partition="gpu", state="running") == 1
    with lab.configured("PrivateData=jobs"):
        checked = subprocess.run([*carol, "check", "--connect"], capture_output=True, text=True)
    assert checked.returncode == 0
    assert "Slurm: this account cannot see other users' jobs (PrivateData=jobs)" in checked.stdout
    assert "Node lab: this account cannot see the I/O and open files of other users' processes" in checked.stdout


def test_odd_requests_are_read_as_slurm_grants_them(lab):
    parts = ("-w", "n1", "-c2", "--mem-per-cpu=1500M"), ("-w", "n2", "--mem=0", "-J", "caf\udce9")
    first = lab.submit("sleep 600", *parts[0], ":", *parts[1])
    second, on_gpu = str(int(first) + 1), lab.submit("sleep 600", "--gpus=1")
    for job_id in (second, on_gpu):
        lab.wait_for_state(job_id, "RUNNING")
    scrape = Scrape(lab.run(FOREWARN, "collect"))
    memory = scrape.by("hpc_slurm_job_memory_bytes", "job_id")
    assert (memory[first], memory[second]) == (3000 * MIB, 8000 * MIB)
    assert scrape.by("hpc_slurm_job_gpus", "job_id") == {on_gpu: 1}
    assert not scrape.select("forewarn_collector_bad_lines")
    assert not [sample.labels for sample in scrape.select("forewarn_collector_up") if not sample.value]


async def test_a_back_fill_counts_the_steps_that_ended_before_its_span(lab, write):
    job = lab.submit("srun /usr/bin/python3 -c 'import time\nwhile time.process_time() < 0.5: pass'; sleep 2")
    lab.wait_for_state(job, "COMPLETED")
    lab.wait_for_accounting()
    end = int(lab.run("env", "SLURM_TIME_FORMAT=%s", "sacct", "-nXP", "-j", job, "-o", "End"))
    settings = {"nodes": [], "environment": {"PATH": f"{lab.folder}/bin:{os.defpath}"}}
    poller = Poller(load_config(write("c.yml", {"exporter": settings})))
    try:
        events, _ = await Feed(poller).backfill(end, end)
    finally:
        await poller.backfill_transport().close()
    (found,) = [event.job for event in events if event.job.job_id == int(job)]
    assert found.cpu_seconds >= 0.5
