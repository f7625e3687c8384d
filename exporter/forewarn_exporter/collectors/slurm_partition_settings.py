"""Whether each partition takes jobs, and for how long, from `scontrol`."""

from forewarn_common.slurm.values import parse_duration
from forewarn_common.transport import Command
from forewarn_exporter.collectors.entity_base import EntityCollector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.samples import Samples

STATE = gauge("hpc_slurm_partition_state", "The partition is up, down, drain or inactive.", "partition", "state")
MAX_TIME = gauge("hpc_slurm_partition_max_time_seconds", "The longest that a job may ask for, if limited.", "partition")


class SlurmPartitionSettingsCollector(EntityCollector):
    name = "slurm_partition_settings"
    command = Command(("scontrol", "-a", "show", "partitions"))
    name_key = "PartitionName"

    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None:
        samples.add(STATE, 1, name, fields["State"].lower())
        samples.add(MAX_TIME, parse_duration(fields["MaxTime"]), name)
