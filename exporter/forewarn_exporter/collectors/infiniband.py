"""State, traffic and errors of each InfiniBand, Omni-Path or RoCE port, from /sys/class/infiniband."""

import re

from forewarn_exporter.api import Collector, Reply, Request, Samples, counter, gauge
from forewarn_exporter.replies import files_under

_LABELS = ("device", "port")
ACTIVE = gauge("hpc_node_infiniband_active", "1 if the InfiniBand port's link is active.", *_LABELS)
RATE = gauge("hpc_node_infiniband_rate_bytes_per_second", "The link's rate. Absent unless it is active.", *_LABELS)
BYTES = counter(
    "hpc_node_infiniband_bytes_total", "Bytes that the port received or transmitted.", *_LABELS, "direction"
)
ERRORS = counter("hpc_node_infiniband_errors_total", "Port errors, by the kernel's counter name.", *_LABELS, "kind")

_FOLDER = "/sys/class/infiniband"
_DIRECTIONS = {"port_rcv_data": "receive", "port_xmit_data": "transmit"}
_ERRORS = (
    "symbol_error",
    "link_downed",
    "link_error_recovery",
    "port_rcv_errors",
    "port_xmit_discards",
    "local_link_integrity_errors",
)
_FILES = ("state", "rate", *(f"counters/{name}" for name in (*_DIRECTIONS, *_ERRORS)))
_PATHS = tuple(f"{_FOLDER}/*/ports/*/{name}" for name in _FILES)
_BYTES_PER_WORD = 4
_GIGABITS = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,3})?) Gb/sec")


class InfinibandCollector(Collector):
    name = "infiniband"

    def request(self) -> Request:
        return Request(device_files=_PATHS)

    def collect(self, reply: Reply, samples: Samples) -> None:
        files = files_under(reply, _FOLDER)
        for path, text in files.items():
            device, _, port, *_, name = path.split("/")
            if name == "state":
                samples.add(ACTIVE, int(text.endswith("ACTIVE")), device, port)
            elif name == "rate":
                # A port that is down names a rate too.
                if (rate := _GIGABITS.match(text)) and files.get(f"{device}/ports/{port}/state", "").endswith("ACTIVE"):
                    samples.add(RATE, float(rate[1]) * 1e9 / 8, device, port)
            elif not text.isdigit():  # A port with no counters says "N/A (no PMA)".
                continue
            elif name in _DIRECTIONS:
                samples.add(BYTES, int(text) * _BYTES_PER_WORD, device, port, _DIRECTIONS[name])
            else:
                samples.add(ERRORS, int(text), device, port, name)
