"""A maintenance and then an outage in the real lab, with every interval and wait at its default. Takes 45 minutes."""

from tests.support.lab_maintenance import maintenance_then_outage
from tests.support.slurm import slurm_lab


def run():
    with slurm_lab(cgroups=False) as lab:
        during_maintenance, by_the_end = maintenance_then_outage(lab, speed=1)
    print(f"Told during the maintenance: {during_maintenance}\nTold by the end of the outage: {by_the_end}")
    return not during_maintenance and [told[:3] for told in by_the_end] == [("pager", "firing", "ManyNodesLost")]
