"""Which of the exporter's collectors a metric comes from."""

# How the names start, after `hpc_`. The first that fits counts. `hpc_slurm_up` speaks for Slurm's other collectors.
_PREFIXES = {
    "mining": ("job_mining_", "stray_process_mining_"),
    "strays": ("stray_process_",),
    "perf": ("job_instructions_",),
    "slurm_events": (
        "slurm_job_wait_",
        "slurm_jobs_finished_",
        "slurm_node_jobs_",
        "slurm_node_tasks_",
        "slurm_user_jobs_f",
    ),
    "slurm_running_jobs": ("job_info", "slurm_job_"),
    "jobs": ("job_",),
    "gpus": ("gpu_",),
    "filesystems": ("filesystem_",),
    "cpu": ("node_cpu",),
    "load": ("node_load",),
    "memory": ("node_memory_", "node_swap", "node_oom_"),
    "pressure": ("node_pressure_",),
    "clock": ("node_boot_", "node_clock_"),
    "edac": ("node_ecc_",),
    "sensors": ("node_temperature_", "node_power_"),
    "rapl": ("node_energy_",),
    "infiniband": ("node_infiniband_",),
    "network": ("node_network_",),
    "nfs": ("node_nfs_",),
    "disks": ("node_disk_",),
    "slurm_accounting": ("slurm_accounting_",),
    "slurm_partition_settings": ("slurm_partition_state", "slurm_partition_max_"),
    "slurm_partitions": ("slurm_partition_",),
    "slurm_reservations": ("slurm_reservation_", "slurm_node_maintenance_", "slurm_node_last_known_", "slurm_listed_"),
    "slurm_licenses": ("slurm_licenses",),
    "slurm_fair_share": ("slurm_fair_share_",),
    "slurm_limits": ("slurm_controller_threads_limit",),
    "slurm_scheduler": (
        "slurm_agent_",
        "slurm_backfill",
        "slurm_controller_",
        "slurm_dbd_",
        "slurm_rpc",
        "slurm_scheduler_",
        "slurm_statistics_",
        "slurm_user_rpc",
    ),
}


def collector_of(metric: str) -> str | None:
    family, _, rest = metric.partition("_")
    fitting = (name for name, prefixes in _PREFIXES.items() if family == "hpc" and rest.startswith(prefixes))
    return next(fitting, None)


def is_site_collector(name: str) -> bool:
    return name not in (*_PREFIXES, "slurm_nodes", "slurm_queue", "slurm_visibility", "vpenso")
