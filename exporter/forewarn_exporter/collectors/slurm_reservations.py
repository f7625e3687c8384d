"""Reservations, from `scontrol`."""

from forewarn_common.slurm_values import parse_time
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.replies import output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.entities import parse_entities

ACTIVE = gauge("hpc_slurm_reservation_active", "1 if the reservation is in force.", "reservation")
MAINTENANCE = gauge("hpc_slurm_reservation_maintenance", "1 if it has the flag MAINT.", "reservation")
START = gauge("hpc_slurm_reservation_start_timestamp_seconds", "When it starts.", "reservation")
END = gauge("hpc_slurm_reservation_end_timestamp_seconds", "When it ends.", "reservation")
NODES = gauge("hpc_slurm_reservation_nodes", "Its nodes.", "reservation")

_COMMAND = Command(("scontrol", "-a", "show", "reservations"))


class SlurmReservationsCollector(Collector):
    name = "slurm_reservations"
    scope = "slurm_slow"

    def request(self) -> Request:
        return Request(commands=(_COMMAND,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for name, fields in parse_entities(output_of(reply, _COMMAND), "ReservationName").items():
            try:
                samples.add(ACTIVE, int(fields["State"] == "ACTIVE"), name)
                samples.add(MAINTENANCE, int("MAINT" in fields["Flags"].split(",")), name)
                samples.add(START, parse_time(fields["StartTime"]), name)
                samples.add(END, parse_time(fields["EndTime"]), name)
                samples.add(NODES, int(fields["NodeCnt"]), name)
            except (KeyError, ValueError):
                samples.bad_line(f"ReservationName={name}")
