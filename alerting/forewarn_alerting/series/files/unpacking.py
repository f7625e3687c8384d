"""From a file's bytes to its lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.series.files.errors import LineError
from forewarn_common.files import decode_text, read_bytes

MAX_BYTES = 256 << 20
MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 1_000_000

SPLIT_IT = "check that this is the right file, or cut it down to fewer series or a shorter time"
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PAR1": "a Parquet file",
}


def read_lines(path: Path) -> Iterator[str]:
    raw = read_bytes(path, MAX_BYTES)
    if raw.startswith(b"\x1f\x8b"):
        raw = _unpacked(raw)
    for mark, kind in OTHER_FORMATS.items():
        if raw.startswith(mark):
            raise LineError(None, f"is {kind}", "save it as CSV, plain or gzipped")
    text = decode_text(raw, path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(line, "has a NUL byte, so it is damaged or is not text", "save it as CSV, plain or gzipped")
    if text.count("\n") > MAX_LINES:
        raise LineError(None, f"has more than the limit of {MAX_LINES:,} lines", SPLIT_IT)
    raw = text.encode()
    if max(map(len, io.BytesIO(raw)), default=0) > MAX_LINE_LENGTH:
        raise LineError(None, f"has a line of more than the limit of {MAX_LINE_LENGTH:,} bytes", SPLIT_IT)
    return io.TextIOWrapper(io.BytesIO(raw), "utf-8")  # A StringIO would take four bytes a character.


def _unpacked(raw: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as file:
            unpacked = file.read(MAX_BYTES + 1)
    except EOFError:
        raise LineError(None, "is a gzip file that is cut short", "copy or compress it again") from None
    except (OSError, zlib.error) as error:
        raise LineError(None, f"is a damaged gzip file: {error}", "copy or compress it again") from None
    if len(unpacked) > MAX_BYTES:
        raise LineError(None, f"unpacks to more than the limit of {MAX_BYTES >> 20} MiB", SPLIT_IT)
    return unpacked
