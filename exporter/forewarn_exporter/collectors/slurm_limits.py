"""The limit on slurmctld's threads, from `scontrol show config`."""

import re
from collections.abc import Mapping

from forewarn_exporter.api import Collector, CollectorError, Reply, Request, Samples, gauge, output_of
from forewarn_exporter.slurm.scontrol import SHOW_CONFIG, parse_config

THREADS = gauge(
    "hpc_slurm_controller_threads_limit",
    "The most requests that slurmctld serves at once, worked out from its version and settings.",
)

_HOST_NAME, _STAT = "/proc/sys/kernel/hostname", "/proc/stat"

_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})")
_THREADS = re.compile(r"(?:^|,)conmgr_threads=([1-9]\d{0,5})\b", re.IGNORECASE)


class SlurmLimitsCollector(Collector):
    name = "slurm_limits"
    scope = "slurm_slow"
    _threads: int | None = None

    def request(self) -> Request:
        return Request(files=(_HOST_NAME, _STAT), commands=(SHOW_CONFIG,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        try:
            config = parse_config(output_of(reply, SHOW_CONFIG))
        except CollectorError as error:
            if self._threads is None:
                raise
            samples.fault = str(error)  # The limit is kept, as a controller that has reached it may not answer.
        else:
            controller = re.split(r"[.(]", config.get("SlurmctldHost[0]", ""))[0]
            is_here = reply.files.get(_HOST_NAME, "").strip().partition(".")[0] == controller
            self._threads = thread_limit(config, reply.files.get(_STAT, "").count("\ncpu") if is_here else None)
        samples.add(THREADS, self._threads)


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
