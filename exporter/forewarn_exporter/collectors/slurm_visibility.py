"""What Slurm's `PrivateData` hides from the account. It shows in `forewarn_hidden_data_info`."""

from collections.abc import Mapping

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
        'sacctmgr show config && user=$(id -un) && echo "User = $user"'
        ' && echo "AdminLevel = $(sacctmgr -nP show user "$user" format=adminlevel)"',
    ),
    timeout=3,
)


class SlurmVisibilityCollector(Collector):
    name = "slurm_visibility"
    scope = "slurm_slow"
    _is_operator = False

    def request(self) -> Request:
        return Request(commands=(SHOW_CONFIG, _WHO, SHOW_DATABASE_CONFIG))

    def collect(self, reply: Reply, samples: Samples) -> None:
        settings, user = parse_config(output_of(reply, SHOW_CONFIG)), reply.commands[_WHO].stdout.strip()
        private = settings.get("PrivateData", "").split(",")
        # An operator's rank is kept in slurmdbd, but shows in what they are allowed to see.
        cluster = self.context.cluster
        self._is_operator |= (
            user in ("root", settings.get("SlurmUser", "").partition("(")[0])
            or ("jobs" in private and any(group.user != user for group in cluster.demand))
            or ("nodes" in private and bool(cluster.nodes.latest))
        )
        for kind in private:
            if kind in _CONSEQUENCES and not self._is_operator:
                hidden = f"{_CONSEQUENCES[kind]} (PrivateData={kind}), unless it is a Slurm operator"
                samples.cannot_see(f"slurm_{kind}", hidden)
        database = reply.commands[SHOW_DATABASE_CONFIG]
        if database.status == 0 and database_hides_jobs(parse_config(database.stdout)):
            hidden = "what other users' jobs used (PrivateData=jobs in slurmdbd.conf), unless it is a Slurm operator"
            samples.cannot_see("slurm_accounting", hidden)


def database_hides_jobs(config: Mapping[str, str]) -> bool:
    """Check whether slurmdbd hides other users' jobs, given the output of `SHOW_DATABASE_CONFIG`."""
    is_owner = config.get("User") in ("root", config.get("SlurmUser", "").partition("(")[0])
    is_operator = config.get("AdminLevel") in ("Operator", "Administrator")
    return "jobs" in config.get("PrivateData", "").split(",") and not (is_owner or is_operator)
