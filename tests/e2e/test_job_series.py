"""Real jobs get the summaries that one would expect, from either source, though the alerter is killed."""

import json
import re
import shlex
from contextlib import ExitStack

import pytest

from forewarn_alerting.store.store import FILE_NAME, read_store
from tests.support.monitoring import prometheus
from tests.support.processes import wait_for

HUNGRY = "/usr/bin/python3 -c \"import time; held = b'x' * (300 << 20); time.sleep(600)\""
# It prints the share of a CPU that it got, every two seconds.
BUSY = """
import time
while True:
    started, used = time.monotonic(), time.process_time()
    while time.monotonic() < started + 2:
        pass
    print((time.process_time() - used) / (time.monotonic() - started), flush=True)
"""


@pytest.mark.parametrize("source", ["embedded", "prometheus"])
def test_a_busy_a_sleeping_and_a_hungry_job(lab, lab_ssh, site, tmp_path, source):
    def stored(query):
        with read_store(tmp_path / "data" / FILE_NAME) as store:
            return {str(job_id): values for job_id, *values in store.database.connection.execute(query)}

    site.exporter |= {"slurm": "ssh://lab", "nodes": "slurm", "ssh": lab_ssh, "interval": "1s"}
    site.alerter |= {"interval": "1s", "data_dir": "data"}
    with ExitStack() as stack:
        if source == "prometheus":
            site.alerter["prometheus"] = stack.enter_context(prometheus(tmp_path, site.exporter["listen"]))
        site.start("exporter", lab.inside)
        busy = lab.submit(f"/usr/bin/python3 -c {shlex.quote(BUSY)}", "--mem=400", "-w", "g1")
        sleeping = lab.submit("sleep 600", "--mem=400", "-w", "n1")
        hungry = lab.submit(HUNGRY, "--mem=400", "-w", "n2")
        wait_for(lambda: (site.scrape().value("hpc_job_memory_bytes", job_id=hungry) or 0) > 300 << 20, "its memory")
        shares = lab.folder / f"work/slurm-{busy}.out"
        wait_for(shares.read_text, "the busy job to be at work")
        alerter = site.start("alerter")
        watched = "SELECT job_id FROM job_usage GROUP BY 1 HAVING max(time) - min(time) >= 12"
        wait_for(lambda: stored(watched).keys() >= {busy, sleeping, hungry}, "samples of each job")
        alerter.stop()
        lab.reset()
        site.start("alerter")
        wait_for(lambda: len(stored("SELECT job_id FROM job_signatures")) == 3, "the signatures")

    usage = stored("SELECT job_id, cpu_efficiency, memory_efficiency, io_wait, swapping FROM job_usage ORDER BY time")
    cpu, memory, io_wait, swapping = ({job: row[column] for job, row in usage.items()} for column in range(4))
    got = [float(share) for share in re.findall(r"(?m)^\d\.\d+$", shares.read_text())]
    assert 0.6 * min(got) < cpu[busy] < 1.3 * max(got)
    assert cpu[sleeping] < 0.02
    assert max(memory[busy], memory[sleeping]) < 0.1
    assert memory[hungry] == pytest.approx(0.77, abs=0.05)
    assert 0 <= io_wait[busy] <= 1
    assert swapping[busy] >= 0
    signature = json.loads(stored("SELECT job_id, signature FROM job_signatures")[hungry][0])
    assert signature["memory_bytes"]["median"] == pytest.approx(305 << 20, rel=0.05)
    assert signature["cpus_busy"]["median"] < 0.02
    assert "gpu_utilization" not in signature
