"""What is asked of the source.

Nothing is aggregated or joined here: the embedded source would remember every label set that it made on the way.
"""

import math
from enum import StrEnum

from forewarn_common.config.settings import Config

WINDOW_INTERVALS = 4


class Query(StrEnum):
    # `rate` would spread a young job's work over the whole window, and so make it look idle.
    CPUS = "deriv(hpc_job_cpu_seconds_total[WINDOW])"
    MEMORY = "hpc_job_memory_bytes"
    MEMORY_LIMIT = "hpc_job_memory_limit_bytes"
    PROCESSES = "hpc_job_processes"
    THREADS = "hpc_job_threads"
    IO = "deriv(hpc_job_io_bytes_total[WINDOW])"
    STORING = "deriv(hpc_job_stored_bytes_total[WINDOW])"
    STORED = "hpc_job_stored_bytes_total"
    INSTRUCTIONS = "hpc_job_instructions_per_cycle"
    START = "hpc_slurm_job_start_timestamp_seconds"
    NODE_UP = "hpc_node_up"
    NODE_CPUS = "hpc_node_cpus"
    NODE_IO_WAIT = 'deriv(hpc_node_cpu_seconds_total{mode="iowait"}[WINDOW])'
    NODE_SWAPPING = "deriv(hpc_node_swapped_pages_total[WINDOW])"
    NODE_SENSORS = "hpc_node_power_watts"
    # The other zones are parts of a package, or overlap with all of them.
    NODE_RAPL = 'deriv(hpc_node_energy_joules_total{zone=~"package[^/]*(/dram)?"}[WINDOW])'
    GPU_HOLDERS = "hpc_gpu_job_info"
    GPU_UTILIZATION = "hpc_gpu_utilization_ratio"
    GPU_MEMORY = "hpc_gpu_memory_used_bytes"
    GPU_POWER = "hpc_gpu_power_watts"

    def over(self, window: int) -> str:
        return self.value.replace("WINDOW", f"{window}s")


def window_of(config: Config) -> int:
    """Return the seconds that rates are taken over: enough to even out polls and scrapes that are out of step."""
    return math.ceil(WINDOW_INTERVALS * max(config.alerter.interval, config.exporter.interval))
