"""Licences, from `scontrol`."""

from forewarn_common.transport import Command
from forewarn_exporter.collectors.entity_base import EntityCollector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.samples import Samples

TOTAL = gauge("hpc_slurm_licenses", "Licences that Slurm manages.", "license")
USED = gauge("hpc_slurm_licenses_used", "Licences that jobs hold.", "license")
FREE = gauge("hpc_slurm_licenses_free", "Licences that a job could get.", "license")


class SlurmLicensesCollector(EntityCollector):
    name = "slurm_licenses"
    command = Command(("scontrol", "show", "licenses"))
    name_key = "LicenseName"

    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None:
        for metric, key in ((TOTAL, "Total"), (USED, "Used"), (FREE, "Free")):
            samples.add(metric, int(fields[key]), name)
