"""What one poll of the real cluster gives, locally and over SSH."""

import pytest

from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, wait_for

MIB = 1 << 20


@pytest.mark.parametrize("transport", ["local", "ssh"])
def test_the_metrics_agree_with_what_was_submitted(lab, lab_ssh, write, transport):
    over_ssh = {"slurm": "ssh://lab", "nodes": ["n[1-2]", "g1"], "ssh": lab_ssh}
    config = write("c.yml", {"exporter": over_ssh if transport == "ssh" else {}})
    cache_then_hold = (
        "head -c 150M /dev/zero >/var/tmp/$$.cache; exec 3</var/tmp/$$.cache; rm /var/tmp/$$.cache;"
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
