"""The limit on slurmctld's threads, from `scontrol show config`."""

from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.replies import CollectorError, output_of
from forewarn_exporter.slurm.config import SHOW_CONFIG, controller_host, parse_config, thread_limit

THREADS = gauge(
    "hpc_slurm_controller_threads_limit",
    "The most requests that slurmctld serves at once, worked out from its version and settings.",
)

_HOST_NAME, _STAT = "/proc/sys/kernel/hostname", "/proc/stat"


class SlurmLimitsCollector(Collector):
    name = "slurm_limits"
    scope = "slurm_slow"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._threads: int | None = None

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
            is_here = reply.files.get(_HOST_NAME, "").strip().partition(".")[0] == controller_host(config)
            self._threads = thread_limit(config, reply.files.get(_STAT, "").count("\ncpu") if is_here else None)
        samples.add(THREADS, self._threads)
