"""The bundled rules on a real cluster, with their waits shortened. `benchmarks/maintenance.py` has the defaults."""

from tests.support.lab_maintenance import maintenance_then_outage
from tests.support.slurm import slurm_lab


def test_a_maintenance_tells_nobody_and_the_same_nodes_lost_page_once():
    with slurm_lab(cgroups=False) as lab:
        during_maintenance, by_the_end = maintenance_then_outage(lab, speed=20)
    assert during_maintenance == []
    assert by_the_end == [("pager", "firing", "ManyNodesLost", "3 nodes have been lost")]
