"""Taking a simulated cluster through a drill's events."""

from collections.abc import Iterator

from drills.clock import START
from drills.cluster import Cluster, Mount
from drills.drill import Drill, Layout
from drills.workload import Workload

STEP = 10
"""Seconds between the cluster's changes."""


def build(layout: Layout) -> Cluster:
    mounts = {point: Mount(text.split()[1], text.split()[0]) for point, text in layout.mounts.items()}
    return Cluster(layout.partitions, layout.logins, mounts, saves_power=layout.power_saving)


def follow(drill: Drill, cluster: Cluster) -> Iterator[int]:
    """After each step, give the seconds since the start."""
    coming = list(drill.timeline)
    workload = Workload(cluster, cluster.named(drill.cluster.busy) if drill.cluster.busy else [])
    for elapsed in range(0, int(drill.lasts) + 1, STEP):
        cluster.advance(START + elapsed)
        if "slurmctld" not in cluster.stopped:
            workload.submit(STEP)
        while coming and coming[0].at <= elapsed:
            coming.pop(0).happen(cluster)
        yield elapsed
