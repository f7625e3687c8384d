"""What only a current Slurm has."""

import os

from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, running, wait_for
from tests.support.slurm import on_slurm
from tests.support.versions import current

pytestmark = on_slurm(current)

SLOW_SUBMISSION = """
function slurm_job_submit() os.execute("sleep 0.05") return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""
FLOOD = "for _ in $(seq 40); do while :; do sbatch --test-only --wrap true; done & done; wait"


def test_reserved_and_external_nodes_are_not_free(lab):
    nodes = "NodeName=x1 NodeAddr=127.0.0.1 Port=17999 CPUs=4 State=EXTERNAL", "PartitionName=outside Nodes=x1"
    with lab.configured(*nodes):
        lab.run("scontrol", "create", "reservation=r", "start=now", "duration=60", "nodes=n1", "users=bob")
        wait_for(lambda: "RESERVED" in lab.run("scontrol", "show", "node", "n1"), "Slurm to mark the node")
        scrape = Scrape(lab.run(FOREWARN, "collect"))
        lab.run("scontrol", "delete", "reservation=r")
    assert scrape.by("hpc_slurm_partition_cpus", "partition") == {"batch": 24, "gpu": 8, "outside": 4}
    assert scrape.by("hpc_slurm_partition_cpus_free", "partition") == {"batch": 16, "gpu": 8, "outside": 0}
    assert not scrape.select("forewarn_collector_bad_lines")


def test_a_flood_of_requests_takes_the_threads_to_their_limit(lab, site, tmp_path):
    """Slurm counts only the CPUs that it may run on, which in a container can be fewer than the host's."""
    (lab.folder / "job_submit.lua").write_text(SLOW_SUBMISSION)
    site.exporter |= {"slurm": "local", "interval": "1s", "nodes": []}
    site.start("exporter", lab.inside)
    limit = wait_for(lambda: site.scrape().value("hpc_slurm_controller_threads_limit"), "the limit")
    assert limit == min(2 * os.cpu_count(), 32)
    reachable = min(2 * len(os.sched_getaffinity(0)), limit)
    with lab.configured("JobSubmitPlugins=lua"), running([*lab.inside, "sh", "-c", FLOOD], tmp_path / "flood.log"):
        wait_for(lambda: site.scrape().value("hpc_slurm_controller_threads") == reachable, "every thread to be busy")
