"""What Slurm's `PrivateData` hides from the account. It shows in `forewarn_hidden_data_info`."""

from collections.abc import Mapping
from types import MappingProxyType

from forewarn_exporter.api import Collector, Command, Reply, Request, Samples, output_of
from forewarn_exporter.slurm.scontrol import SHOW_CONFIG, parse_config

_WHO = Command(("id", "-un"))
# Nodes and partitions are not left out but refused, so the collectors that ask for them report that.
_CONSEQUENCES = {
    "jobs": "other users' jobs",
    "reservations": "other users' reservations",
    "usage": "other users' fair share",
}

# slurmdbd's own settings come after slurm.conf's, and so replace them.
SHOW_DATABASE_CONFIG = Command(
    (
        "sh",
        "-c",
        'sacctmgr show config && level=$(sacctmgr -nP show user "$(id -un)" format=adminlevel)'
        ' && echo "AdminLevel = $level"',
    ),
    timeout=3,
)


class SlurmVisibilityCollector(Collector):
    name = "slurm_visibility"
    scope = "slurm_slow"
    # slurmdbd's last answer, which is kept while it is down. With no slurmdbd, nobody is an operator.
    _database: Mapping[str, str] = MappingProxyType({})

    def request(self) -> Request:
        return Request(commands=(SHOW_CONFIG, _WHO, SHOW_DATABASE_CONFIG))

    def collect(self, reply: Reply, samples: Samples) -> None:
        settings, user = parse_config(output_of(reply, SHOW_CONFIG)), reply.commands[_WHO].stdout.strip()
        if (database := reply.commands[SHOW_DATABASE_CONFIG]).status == 0:
            self._database = parse_config(database.stdout)
        if self._database.get("AdminLevel") in ("Operator", "Administrator"):
            return
        for kind in _hidden_from(user, settings):
            if kind in _CONSEQUENCES:
                hidden = f"{_CONSEQUENCES[kind]} (PrivateData={kind}), unless it is a Slurm operator"
                samples.cannot_see(f"slurm_{kind}", hidden)
        if "jobs" in _hidden_from(user, self._database):
            hidden = "what other users' jobs used (PrivateData=jobs in slurmdbd.conf), unless it is a Slurm operator"
            samples.cannot_see("slurm_accounting", hidden)


def _hidden_from(user: str, settings: Mapping[str, str]) -> list[str]:
    """Return what slurmctld or slurmdbd, with these settings, hides from a user who is no operator."""
    is_owner = user in ("root", settings.get("SlurmUser", "").partition("(")[0])
    return [] if is_owner else settings.get("PrivateData", "").split(",")
