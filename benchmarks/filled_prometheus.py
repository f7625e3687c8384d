"""A real Prometheus that holds a stretch of a synthetic cluster's life, as if it had scraped the exporter."""

import re
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from tests.support.processes import fetch, free_port, running, wait_for
from tests.support.versions import old

TARGET = {b"job": b"forewarn", b"instance": b"exporter:9341"}
STALE = np.array(0x7FF0000000000002, "<u8").view("<f8")
POLLS_AT_ONCE, SERIES_AT_ONCE = 32, 5000
# A sample in a remote write. Every time since 1971 takes six bytes.
_SAMPLE = np.dtype([("start", "S3"), ("value", "<f8"), ("tag", "S1"), ("time", "u1", 6)])


@contextmanager
def empty_prometheus(folder):
    """Yield its process id and URL."""
    address = f"127.0.0.1:{free_port()}"
    (folder / "prometheus.yml").write_text("{}")
    argv = [
        *old("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        # All stays in the head block, so that no compaction runs beside the queries.
        "--storage.tsdb.min-block-duration=4d",
        "--storage.tsdb.max-block-duration=4d",
        "--web.enable-remote-write-receiver",
        f"--web.listen-address={address}",
    ]
    with running(argv, folder / "prometheus.log") as process:
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "Prometheus")
        yield process.popen.pid, f"http://{address}"


def fill(url, scrapes):
    """`scrapes` yields times and expositions. A series that the next one lacks goes stale."""
    rows, batch, listed = defaultdict(lambda: len(rows)), [], np.empty(0, int)
    for time, text in scrapes:
        words = text.replace(b"} ", b"}\n").split(b"\n")
        before, listed = listed, np.fromiter(map(rows.__getitem__, words[::2]), int)
        values = np.full(len(rows), np.nan)
        values[before], values[listed] = STALE, np.array(words[1::2], float)
        batch.append((time, values))
        if len(batch) == POLLS_AT_ONCE:
            _write(url, list(rows), batch)
            batch = []
    _write(url, list(rows), batch)


def _write(url, names, batch):
    for first in range(0, len(names) if batch else 0, SERIES_AT_ONCE):
        part = names[first : first + SERIES_AT_ONCE]
        samples = np.zeros((len(part), len(batch)), _SAMPLE)
        samples["start"], samples["tag"], samples["value"] = b"\x12\x10\x09", b"\x10", np.nan
        for column, (time, values) in enumerate(batch):
            known = values[first : first + SERIES_AT_ONCE]
            samples["time"][:, column], samples["value"][: len(known), column] = list(_varint(time * 1000)), known
        is_sample = ~np.isnan(samples["value"]) | (samples["value"].view("<u8") == STALE.view("<u8"))
        message = b"".join(
            _field(1, _labels(part[row]) + samples[row][is_sample[row]].tobytes())
            for row in np.flatnonzero(is_sample.any(axis=1))
        )
        if message:  # It is sent as Snappy, in one literal.
            body = _varint(len(message)) + b"\xfc" + (len(message) - 1).to_bytes(4, "little") + message
            fetch(f"{url}/api/v1/write", {"Content-Encoding": "snappy"}, body=body)


def _labels(series):
    labels = dict(re.findall(rb'(\w+)="([^"]+)"', series)) | TARGET | {b"__name__": series.partition(b"{")[0]}
    return b"".join(_field(1, _field(1, name) + _field(2, value)) for name, value in sorted(labels.items()))


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
