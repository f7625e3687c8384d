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
    KERNEL_THREAD_NAME = "kernel_thread_name"
    WALLET = "wallet"
    MEMORY_EXECUTABLE = "memory_executable"
    DELETED_EXECUTABLE = "deleted_executable"
    RENAMED = "renamed"
