"""Licences, from `scontrol`."""

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import gauge
from forewarn_exporter.replies import output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.entities import parse_entities

TOTAL = gauge("hpc_slurm_licenses", "Licences that Slurm manages.", "license")
USED = gauge("hpc_slurm_licenses_used", "Licences that jobs hold.", "license")
FREE = gauge("hpc_slurm_licenses_free", "Licences that a job could get.", "license")

_COMMAND = Command(("scontrol", "show", "licenses"))


class SlurmLicensesCollector(Collector):
    name = "slurm_licenses"
    scope = "slurm_slow"

    def request(self) -> Request:
        return Request(commands=(_COMMAND,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        for name, fields in parse_entities(output_of(reply, _COMMAND), "LicenseName").items():
            try:
                for metric, key in ((TOTAL, "Total"), (USED, "Used"), (FREE, "Free")):
                    samples.add(metric, int(fields[key]), name)
            except (KeyError, ValueError):
                samples.bad_line(f"LicenseName={name}")
