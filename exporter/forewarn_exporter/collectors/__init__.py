"""The collectors, one to a file."""

from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.collectors.cpu import CpuCollector
from forewarn_exporter.collectors.filesystems import FilesystemsCollector
from forewarn_exporter.collectors.jobs import JobsCollector
from forewarn_exporter.collectors.load import LoadCollector
from forewarn_exporter.collectors.memory import MemoryCollector
from forewarn_exporter.collectors.slurm_nodes import SlurmNodesCollector
from forewarn_exporter.collectors.slurm_queue import SlurmQueueCollector

NODE_COLLECTORS: tuple[type[Collector], ...] = (
    CpuCollector,
    LoadCollector,
    MemoryCollector,
    FilesystemsCollector,
    JobsCollector,
)

# Nodes come first: the queue's collector takes the list of partitions from theirs.
SLURM_COLLECTORS: tuple[type[Collector], ...] = (SlurmNodesCollector, SlurmQueueCollector)
