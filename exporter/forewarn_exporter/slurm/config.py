"""Reading `scontrol show config` and `sacctmgr show config`."""

import re
from collections.abc import Mapping

from forewarn_common.transport import Command

SHOW_CONFIG = Command(("scontrol", "show", "config"))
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

_SETTING = re.compile(r"^(\S+) *= *(.*?) *$", re.MULTILINE)
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})")
_THREADS = re.compile(r"(?:^|,)conmgr_threads=([1-9]\d{0,5})\b", re.IGNORECASE)


def parse_config(output: str) -> dict[str, str]:
    return dict(_SETTING.findall(output))


def database_hides_jobs(config: Mapping[str, str]) -> bool:
    """Check whether slurmdbd hides other users' jobs, given the output of `SHOW_DATABASE_CONFIG`."""
    is_owner = config.get("User") in ("root", config.get("SlurmUser", "").partition("(")[0])
    is_operator = config.get("AdminLevel") in ("Operator", "Administrator")
    return "jobs" in config.get("PrivateData", "").split(",") and not (is_owner or is_operator)


def controller_host(config: Mapping[str, str]) -> str:
    return re.split(r"[.(]", config.get("SlurmctldHost[0]", ""))[0]


def thread_limit(config: Mapping[str, str], controller_cpus: int | None) -> int | None:
    """Return the most requests that slurmctld serves at once. No command of Slurm's prints it."""
    if not (match := _VERSION.match(config.get("SLURM_VERSION", ""))):
        return None
    version = int(match[1]), int(match[2])
    if version < (24, 11):
        return 256
    if chosen := _THREADS.search(config.get("SlurmctldParameters", "")):
        return int(chosen[1])
    if version < (25, 11):
        return 64
    return min(2 * controller_cpus, 32) if controller_cpus else 32
