"""The kinds of evidence of crypto-mining: the values of the label `evidence`."""

from enum import StrEnum


class Evidence(StrEnum):
    MINER_NAME = "miner_name"
    POOL_ADDRESS = "pool_address"
    POOL_OPTION = "pool_option"
    """The address is given as a miner takes it, and is not merely mentioned."""
    SITE_PATTERN = "site_pattern"
    POOL_CONNECTION = "pool_connection"
    SHARED_POOL_CONNECTION = "shared_pool_connection"
    """The user has one, but it may be that of another of their jobs."""
    POOL_TRAFFIC = "pool_traffic"
    """It has long done nothing but compute, and a server on any port keeps sending it what may be work."""
    SHARED_POOL_TRAFFIC = "shared_pool_traffic"
    NO_FILE_IO = "no_file_io"
    """Comes with either of those two, if the account can tell."""
    KERNEL_THREAD_NAME = "kernel_thread_name"
    WALLET = "wallet"
    MEMORY_EXECUTABLE = "memory_executable"
    DELETED_EXECUTABLE = "deleted_executable"
    RENAMED = "renamed"


FULL_LOAD = 0.5
"""The CPUs, or the share of a GPU, that a job must keep busy for its traffic to count."""
