"""Which nodes this one should be like, and the versions in which it may differ. Rules do the comparing."""

import re

from forewarn_exporter.api import Collector, Reply, Request, Samples, file_in, gauge
from forewarn_exporter.collectors.base import Context

FELLOWS = gauge("hpc_node_fellows_info", "Nodes with the same `fellows` are expected to be alike.", "fellows")
VERSION = gauge("hpc_node_version_info", "The version of the node's kernel or BIOS.", "fellows", "component", "version")

_MODEL = "/sys/class/dmi/id/product_name"
_VERSIONS = {"kernel": "/proc/sys/kernel/osrelease", "BIOS": "/sys/class/dmi/id/bios_version"}
FILES_FOR_FELLOWS = ("/proc/stat", _MODEL)


class FellowsCollector(Collector):
    name = "fellows"
    is_slow = True

    def request(self) -> Request:
        return Request(files=(*FILES_FOR_FELLOWS, *_VERSIONS.values()))

    def collect(self, reply: Reply, samples: Samples) -> None:
        fellows = fellows_of(self.context, reply)
        samples.add(FELLOWS, 1, fellows)
        for component, path in _VERSIONS.items():
            if version := reply.files.get(path, "").strip():
                samples.add(VERSION, 1, fellows, component, version)


def fellows_of(context: Context, reply: Reply) -> str:
    """Describe a node by what it is meant to be. The mapping from node_exporter builds the same text."""
    if (listed := context.cluster.nodes_by_name.get(context.node)) and listed.definition:
        kind = listed.definition
    else:
        stem, cpus = re.split("[0-9]", context.node)[0], file_in(reply, "/proc/stat").count("\ncpu")
        kind = f"{stem}*, {cpus} CPUs"
    model = reply.files.get(_MODEL, "").strip()
    return f"{model}, {kind}" if model else kind
