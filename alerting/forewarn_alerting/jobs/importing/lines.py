"""From a file or a pipe to its lines, a few at a time."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from forewarn_alerting.series.files.errors import LineError
from forewarn_alerting.series.files.unpacking import OTHER_FORMATS
from forewarn_common.problems import describe_error

STDIN = "-"
MAX_LINE_LENGTH = 2_000_000

_SAVE_AS_TEXT = "give the text that `sacct -P` prints, plain or gzipped"
_OR_LATIN_1 = "forewarn-latin-1"


class Line(NamedTuple):
    number: int
    text: str


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    # Slurm passes on whatever bytes each user typed, so one file can mix encodings.
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error(_OR_LATIN_1, _as_latin_1)


def read_lines(name: str) -> Iterator[Line]:
    """Raises LineError where the rest of the file cannot be read."""
    number = 0
    try:
        with ExitStack() as stack:
            text = _decoded(sys.stdin.buffer if name == STDIN else stack.enter_context(Path(name).open("rb")))
            while line := text.readline(MAX_LINE_LENGTH + 1):
                number += 1
                if len(line) > MAX_LINE_LENGTH:
                    cause = f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                    raise LineError(number, cause, _SAVE_AS_TEXT)
                # Files that were joined have a byte order mark each.
                yield Line(number, line.removesuffix("\n").removeprefix("\ufeff"))
    except EOFError:
        raise LineError(number or None, "the gzip file is cut short", "copy or compress it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise LineError(number or None, f"the gzip file is damaged: {error}", "copy or compress it again") from None
    except OSError as error:
        cause = f"cannot be read: {describe_error(error)}"
        raise LineError(None, cause, "check the path and its permissions") from None


def _decoded(file: BinaryIO | gzip.GzipFile, *, may_be_packed: bool = True) -> io.TextIOWrapper:
    head = file.read(4)
    whole = io.BufferedReader(_Rewound(head, file))
    if may_be_packed and head.startswith(b"\x1f\x8b"):
        return _decoded(gzip.GzipFile(fileobj=whole), may_be_packed=False)
    for mark, kind in OTHER_FORMATS.items():
        if head.startswith(mark):
            raise LineError(None, f"is {kind}", _SAVE_AS_TEXT)
    # This tells UTF-8, 16 and 32 apart, with or without a mark, in any text that starts with ASCII.
    return io.TextIOWrapper(whole, json.detect_encoding(head), _OR_LATIN_1)


class _Rewound(io.RawIOBase):
    """A file with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO | gzip.GzipFile) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data, self._head = self._head or self._rest.read(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)
