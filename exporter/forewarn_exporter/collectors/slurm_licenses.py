"""Licences, from `scontrol`."""

from forewarn_exporter.api import Command, Samples, gauge
from forewarn_exporter.collectors.base import EntityCollector

TOTAL = gauge("hpc_slurm_licenses", "Licences that Slurm manages.", "license")
USED = gauge("hpc_slurm_licenses_used", "Licences in use by jobs.", "license")
FREE = gauge("hpc_slurm_licenses_free", "Licences available to new jobs.", "license")


class SlurmLicensesCollector(EntityCollector):
    name = "slurm_licenses"
    command = Command(("scontrol", "show", "licenses"))
    name_key = "LicenseName"

    def add_entity(self, name: str, fields: dict[str, str], samples: Samples) -> None:
        for metric, key in ((TOTAL, "Total"), (USED, "Used"), (FREE, "Free")):
            samples.add(metric, int(fields[key]), name)
