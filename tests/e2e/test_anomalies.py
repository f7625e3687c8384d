"""The alerter learns a node unaided. Real jobs come and go in silence, and a leak outside them is named.

The node's /proc/meminfo is a file that the test writes, so the host's own memory plays no part.
"""

import re

import numpy as np
import pytest

from forewarn_alerting.store.store import FILE_NAME, read_store
from tests.support.exposition import Scrape
from tests.support.processes import fetch, wait_for
from tests.support.slurm import slurm_lab

ALERT = "NodeBehavingStrangely"
# The rest of the node is the host that runs the tests, which other work may use as it likes.
OF_THE_HOST = [
    "hpc_node_cpu*",
    "hpc_node_load*",
    "hpc_node_disk_*",
    "hpc_node_network_*",
    "hpc_node_*_celsius",
    "hpc_node_power_watts",
]
NODE_MIB, SYSTEM_MIB, JOB_MIB, LEAK_MIB = 2000, 2, 200, 400
HOLD = f"import time; held = b'x' * ({JOB_MIB} << 20); time.sleep(3600)"


def set_used_memory(lab, mib):
    """The file is written in place and keeps its length, since it is mounted and may be read at any moment."""
    available = NODE_MIB - SYSTEM_MIB - mib
    with (lab.folder / "meminfo").open("r+") as file:
        file.write(f"MemTotal: {NODE_MIB << 10:12} kB\nMemAvailable: {available << 10:12} kB\n")


@pytest.fixture(scope="module")
def running_lab():
    with slurm_lab() as lab:
        (lab.folder / "meminfo").touch()
        set_used_memory(lab, 0)
        lab.run("mount", "--bind", lab.folder / "meminfo", "/proc/meminfo")
        yield lab


def test_jobs_raise_nothing_and_a_leak_is_named(lab, lab_ssh, site, tmp_path):
    def scores():
        return Scrape(fetch(f"{site.alerter_url}/metrics"))

    def memory_outside_jobs(since=0):
        with read_store(tmp_path / "data" / FILE_NAME) as store:
            samples = [sample for sample in store.node_samples.since(since) if sample.nodes]
        return [float(values[0, 0]) for _, _, values in samples if not np.isnan(values[0, 0])]

    def quietly_until(condition, what):
        def watch():
            assert ALERT not in site.alerts()
            return condition()

        wait_for(watch, what)

    def use_memory_quietly(mib):
        set_used_memory(lab, mib)
        available = (NODE_MIB - SYSTEM_MIB - mib) << 20
        quietly_until(lambda: site.scrape().value("hpc_node_memory_available_bytes") == available, "a poll")
        since = scores().value("forewarn_evaluation_timestamp_seconds") + 1
        quietly_until(lambda: len(memory_outside_jobs(since)) >= 5, "the node to settle and be sampled")

    def has_named_the_leak():
        description = site.alerts().get(ALERT, {}).get("annotations", {}).get("description", "")
        found = re.search(r"memory outside jobs reached ([\d.]+)%, and is usually ([\d.]+)%", description)
        return found and float(found[1]) - float(found[2]) > 100 * LEAK_MIB / NODE_MIB / 2

    site.exporter |= {"slurm": "ssh://lab", "nodes": ["n1"], "ssh": lab_ssh, "interval": "400ms", "drop": OF_THE_HOST}
    # Time runs 750 times as fast as by default, and a few seconds of held-out samples set the threshold.
    settings = {"learn_for": "13s", "false_alerts_per_node_month": 500_000}
    site.alerter |= {"rules": ["builtin"], "interval": "400ms", "data_dir": "data", "node_anomaly": settings}
    site.start("exporter", lab.inside)
    alerter = site.start("alerter")
    wait_for(lambda: "Node anomalies: collecting" in alerter.output, "the learning to begin")
    quietly_until(lambda: scores().value("forewarn_model_score", rule=ALERT, node="n1") is not None, "a model")

    # The node counts the job's memory only while the job is seen to hold it, so none of it is ever outside jobs.
    job = lab.submit(f'/usr/bin/python3 -c "{HOLD}"', "--mem=400", "-w", "n1")
    quietly_until(lambda: (site.scrape().value("hpc_job_memory_bytes", job_id=job) or 0) > JOB_MIB << 20, "the job")
    use_memory_quietly(JOB_MIB)
    use_memory_quietly(0)
    lab.run("scancel", job)
    lab.wait_for_state(lab.submit("true", "-w", "n1"), "COMPLETED")
    use_memory_quietly(0)
    assert max(memory_outside_jobs()) < 2 * SYSTEM_MIB / NODE_MIB

    set_used_memory(lab, LEAK_MIB)
    wait_for(has_named_the_leak, "the leak to be named")
    assert site.alerts()[ALERT]["labels"] == {"alertname": ALERT, "node": "n1", "severity": "info"}
