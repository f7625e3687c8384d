"""What Slurm's `PrivateData` hides from the account. It shows in `forewarn_hidden_data_info`."""

import re

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.replies import output_of
from forewarn_exporter.samples import Samples

_CONFIG = Command(("scontrol", "show", "config"))
_WHO = Command(("id", "-un"))
_SETTING = re.compile(r"^(PrivateData|SlurmUser) *= *([^\s(]*)", re.MULTILINE)
_CONSEQUENCES = {
    "jobs": "other users' jobs",
    "nodes": "nodes",
    "partitions": "partitions",
    "reservations": "other users' reservations",
    "usage": "other users' fair share",
}


class SlurmVisibilityCollector(Collector):
    name = "slurm_visibility"
    scope = "slurm_slow"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_operator = False

    def request(self) -> Request:
        return Request(commands=(_CONFIG, _WHO))

    def collect(self, reply: Reply, samples: Samples) -> None:
        settings, user = dict(_SETTING.findall(output_of(reply, _CONFIG))), reply.commands[_WHO].stdout.strip()
        private = settings.get("PrivateData", "").split(",")
        # An operator's rank is kept in slurmdbd, but shows in the jobs that they are allowed to see.
        sees_others = any(group.user != user for group in self.context.cluster.demand)
        self._is_operator |= user in ("root", settings.get("SlurmUser")) or ("jobs" in private and sees_others)
        for kind in [] if self._is_operator else filter(_CONSEQUENCES.__contains__, private):
            samples.cannot_see(
                f"slurm_{kind}", f"{_CONSEQUENCES[kind]} (PrivateData={kind}), unless it is a Slurm operator"
            )
