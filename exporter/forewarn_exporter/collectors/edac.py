"""Memory errors, from /sys/devices/system/edac."""

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter
from forewarn_exporter.replies import files_under

ERRORS = counter("hpc_node_ecc_errors_total", "Memory ECC errors, summed over all memory controllers.", "kind")

_FOLDER = "/sys/devices/system/edac/mc"
_KINDS = {"ce_count": "corrected", "ue_count": "uncorrected"}
_PATHS = tuple(f"{_FOLDER}/mc*/{name}" for name in _KINDS)


class EdacCollector(Collector):
    name = "edac"

    def request(self) -> Request:
        return Request(files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        for name, kind in _KINDS.items():
            samples.add(ERRORS, sum([int(text) for path, text in files.items() if path.endswith(name)]), kind)
