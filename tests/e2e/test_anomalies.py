"""The alerter learns a real node unaided. Jobs come and go in silence, and a leak outside them is named."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from forewarn_alerting.store.store import FILE_NAME, read_store
from tests.support.exposition import Scrape
from tests.support.processes import fetch, lacking, running, wait_for

ALERT, ALICE = "NodeBehavingStrangely", 61001
# The node is the host that runs the tests, whose CPUs, disks and network other work may use as it likes.
OF_THE_HOST = ["hpc_node_cpu*", "hpc_node_load*", "hpc_node_disk_*", "hpc_node_network_*", "hpc_node_*_celsius"]
HOLD = "import time; held = b'x' * {}; print('held', flush=True); time.sleep(600)"
LEAK = "import time\nheld = []\nfor _ in range(20): held.append(b'x' * {}); time.sleep(0.1)\ntime.sleep(600)"


def bytes_in(text, key):
    return 1024 * sum(map(int, re.findall(rf"{key}:\s+(\d+) kB", text)))


def memory_of_others():
    """Give what all processes but alice's hold. It is read apart from anything that the exporter reads."""
    total = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            status = path.read_text(errors="replace")
            total += 0 if f"Uid:\t{ALICE}" in status else bytes_in(status, "RssAnon")
    return total


@pytest.mark.alone
def test_jobs_raise_nothing_and_a_leak_is_named(lab, lab_ssh, site, tmp_path):
    meminfo, others, alerts = Path("/proc/meminfo").read_text(), [], []
    size = bytes_in(meminfo, "MemTotal")
    job_share, leak_share = 0.1, 0.2
    if size > 64 << 30 or bytes_in(meminfo, "MemAvailable") < 2 * leak_share * size:
        lacking("needs a host of up to 64 GiB with much of it free, for a leak that shows")

    def scores():
        return Scrape(fetch(f"{site.alerter_url}/metrics"))

    def memory_outside_jobs(since=0):
        with read_store(tmp_path / "data" / FILE_NAME) as store:
            samples = [sample for sample in store.node_samples.since(since) if sample.nodes]
        return [(time, float(values[0, 0])) for time, _, values in samples if not np.isnan(values[0, 0])]

    def watch_until(condition, what):
        def watch():
            others.append(memory_of_others())
            alerts.extend(filter(None, [site.alerts().get(ALERT)]))
            return condition()

        wait_for(watch, what, 120)

    def watch_samples(count):
        since = scores().value("forewarn_evaluation_timestamp_seconds") + 1
        watch_until(lambda: len(memory_outside_jobs(since)) >= count, "the node to settle and be sampled")

    site.exporter |= {"slurm": "ssh://lab", "nodes": ["n1"], "ssh": lab_ssh, "interval": "400ms", "drop": OF_THE_HOST}
    # Time runs 750 times as fast as by default, and a few seconds of held-out samples set the threshold.
    settings = {"learn_for": "13s", "false_alerts_per_node_month": 500_000}
    site.alerter |= {"rules": ["builtin"], "interval": "400ms", "data_dir": "data", "node_anomaly": settings}
    site.start("exporter", lab.inside)
    alerter = site.start("alerter")
    assert scores().value("forewarn_node_anomaly_learned_ratio") < 1
    watch_until(lambda: scores().value("forewarn_model_score", rule=ALERT, node="n1") is not None, "a model")
    assert "Node anomalies: learning" in alerter.output
    # The child that trained has gone by now.
    learnt_at = len(others) - 1

    hold = HOLD.format(int(job_share * size))
    job = lab.submit(f'/usr/bin/python3 -c "{hold}"', "--mem=7500", "-w", "n1")
    output = lab.folder / f"work/slurm-{job}.out"
    watch_until(lambda: "held" in output.read_text(), "the job to take its memory")
    watch_samples(5)
    lab.run("scancel", job)
    lab.wait_for_state(lab.submit("true", "-w", "n1"), "COMPLETED")
    watch_samples(5)
    # Other work on the host may really have moved its memory. Beyond that, the jobs must have moved nothing.
    assert np.ptp([share for _, share in memory_outside_jobs()]) < np.ptp(others) / size + job_share / 3
    assert alerts == [] or (max(others[learnt_at:]) - min(others)) / size > 0.01

    with running([sys.executable, "-c", LEAK.format(int(leak_share * size / 20))], tmp_path / "leak.log"):

        def has_named_the_leak():
            description = site.alerts().get(ALERT, {}).get("annotations", {}).get("description", "")
            found = re.search(r": memory outside jobs reached ([\d.]+)%, and is usually ([\d.]+)%", description)
            return found and float(found[1]) - float(found[2]) > 100 * leak_share / 2

        wait_for(has_named_the_leak, "the leak to be named")
    assert site.alerts()[ALERT]["labels"] == {"alertname": ALERT, "node": "n1", "severity": "info"}
