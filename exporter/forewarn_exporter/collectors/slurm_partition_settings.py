"""Whether each partition takes jobs, and for how long, from `scontrol`."""

from forewarn_common.slurm_values import parse_duration
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.replies import output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.entities import parse_entities

STATE = gauge("hpc_slurm_partition_state", "The partition is up, down, drain or inactive.", "partition", "state")
MAX_TIME = gauge("hpc_slurm_partition_max_time_seconds", "The longest that a job may ask for, if limited.", "partition")

_COMMAND = Command(("scontrol", "-a", "show", "partitions"))


class SlurmPartitionSettingsCollector(Collector):
    name = "slurm_partition_settings"
    scope = "slurm_slow"

    def request(self) -> Request:
        return Request(commands=(_COMMAND,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for name, fields in parse_entities(output_of(reply, _COMMAND), "PartitionName").items():
            try:
                samples.add(STATE, 1, name, fields["State"].lower())
                samples.add(MAX_TIME, parse_duration(fields["MaxTime"]), name)
            except (KeyError, ValueError):
                samples.bad_line(f"PartitionName={name}")
