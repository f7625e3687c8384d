"""What a collector needs, whether it is built in or in another package. docs/collectors.md has an example."""

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.replies import CollectorError, NotApplicableError, file_in, output_of

__all__ = [
    "Collector",
    "CollectorError",
    "Command",
    "NotApplicableError",
    "Reply",
    "Request",
    "Samples",
    "counter",
    "file_in",
    "gauge",
    "output_of",
]
