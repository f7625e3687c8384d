"""Reservations, from `scontrol`."""

from forewarn_common.slurm_values import parse_time
from forewarn_common.transport import Command
from forewarn_exporter.collectors.entity_base import EntityCollector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.samples import Samples

ACTIVE = gauge("hpc_slurm_reservation_active", "1 if the reservation is in force.", "reservation")
MAINTENANCE = gauge("hpc_slurm_reservation_maintenance", "1 if it has the flag MAINT.", "reservation")
START = gauge("hpc_slurm_reservation_start_timestamp_seconds", "When it starts.", "reservation")
END = gauge("hpc_slurm_reservation_end_timestamp_seconds", "When it ends.", "reservation")
NODES = gauge("hpc_slurm_reservation_nodes", "Its nodes.", "reservation")


class SlurmReservationsCollector(EntityCollector):
    name = "slurm_reservations"
    command = Command(("scontrol", "-a", "show", "reservations"))
    name_key = "ReservationName"

    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None:
        samples.add(ACTIVE, int(fields["State"] == "ACTIVE"), name)
        samples.add(MAINTENANCE, int("MAINT" in fields["Flags"].split(",")), name)
        samples.add(START, parse_time(fields["StartTime"]), name)
        samples.add(END, parse_time(fields["EndTime"]), name)
        samples.add(NODES, int(fields["NodeCnt"]), name)
