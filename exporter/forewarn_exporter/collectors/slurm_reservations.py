"""Reservations, from `scontrol`, and what is remembered of a maintenance while Slurm is away."""

from forewarn_common.slurm.values import parse_time
from forewarn_common.transport import Command, Reply
from forewarn_exporter.collectors.entity_base import EntityCollector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.slurm.maintenance import Window, nodes_covered, nodes_released, parse_window

ACTIVE = gauge("hpc_slurm_reservation_active", "1 if the reservation is in force.", "reservation")
MAINTENANCE = gauge("hpc_slurm_reservation_maintenance", "1 if it has the flag MAINT.", "reservation")
START = gauge("hpc_slurm_reservation_start_timestamp_seconds", "When it starts.", "reservation")
END = gauge("hpc_slurm_reservation_end_timestamp_seconds", "When it ends.", "reservation")
NODES = gauge("hpc_slurm_reservation_nodes", "Its nodes.", "reservation")
UNDER_MAINTENANCE = gauge(
    "hpc_slurm_node_maintenance_info",
    "The node's MAINT reservation is active or starts within an hour. Remembered while Slurm is away.",
    "node",
)
LAST_KNOWN = gauge(
    "hpc_slurm_node_last_known_info",
    "Only while Slurm is away: what it last said of the node. The reason lasts a day, or until its reservation ends.",
    "node",
    "state",
    "flags",
    "reason",
)
LISTED = gauge("hpc_slurm_listed_nodes", "How many nodes Slurm last listed, without those in the state `future`.")

# A reason has no end of its own, and must not excuse a dead controller for ever.
MEMORY = 86400


class SlurmReservationsCollector(EntityCollector):
    name = "slurm_reservations"
    command = Command(("scontrol", "-a", "show", "reservations"))
    name_key = "ReservationName"

    def collect(self, reply: Reply, samples: Samples) -> None:
        self._windows: list[Window] = []
        super().collect(reply, samples)
        self.context.cluster.maintenance_windows = self._windows

    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None:
        samples.add(ACTIVE, int(fields["State"] == "ACTIVE"), name)
        samples.add(MAINTENANCE, int("MAINT" in fields["Flags"].split(",")), name)
        samples.add(START, parse_time(fields["StartTime"]), name)
        samples.add(END, parse_time(fields["EndTime"]), name)
        samples.add(NODES, int(fields["NodeCnt"]), name)
        if window := parse_window(fields):
            self._windows.append(window)


def add_maintenance(cluster: Cluster, samples: Samples, now: float, *, is_slurm_down: bool) -> None:
    """Called at every poll of Slurm's nodes, answered or not: a maintenance is when slurmctld gets stopped."""
    nodes, windows = cluster.nodes.latest, cluster.maintenance_windows
    covered = nodes_covered(windows, now)
    if is_slurm_down:
        released = nodes_released(windows, cluster.nodes_read_at, now)
        for node in nodes:
            still_holds = now - cluster.nodes_read_at < MEMORY and node.name not in released
            samples.add(LAST_KNOWN, 1, node.name, node.state, ",".join(node.flags), node.reason if still_holds else "")
            # The reservation itself may be hidden from the account, or too new to have been read.
            if still_holds and "maintenance" in node.flags:
                covered.add(node.name)
    for name in sorted(covered):
        samples.add(UNDER_MAINTENANCE, 1, name)
    samples.add(LISTED, sum(node.state != "future" for node in nodes) or None)
