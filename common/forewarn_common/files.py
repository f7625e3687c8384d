"""Reading and writing the files that a user names.

Bytes become text only in `_as_text`, and files are decompressed only in `_decompressed`.
"""

import codecs
import io
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from forewarn_common.problems import InputError, LineError, Problem, describe_error, in_file

STDIN = "-"

_OR_LATIN_1 = "forewarn-latin-1"
"""The name of a codec error handler. Slurm passes on whatever bytes each user typed, so one file can mix encodings."""
_COPY_AGAIN = "copy or compress it again"
_SPLIT_IT = "check that this is the right file, or split it"
_CHECK_PATH = "check the path and its permissions"

_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A read reserves all the memory that it asks for. A pipe has no size, and a file may have grown.
            expected = min(os.fstat(file.fileno()).st_size or max_bytes, max_bytes)
            if len(raw := file.read(expected + 1)) > expected:
                raw += file.read(max_bytes - expected)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise InputError(Problem(str(path), None, cause, _CHECK_PATH)) from None
    if len(raw) > max_bytes:
        cause = f"is larger than the limit of {max_bytes >> 20} MiB"
        raise InputError(Problem(str(path), None, cause, _SPLIT_IT))
    return raw


def read_text(path: Path, max_bytes: int, *, or_latin_1: bool = False) -> str:
    """Read a whole text file. With `or_latin_1`, invalid bytes are read as Latin-1, and are no error."""
    with in_file(path):
        return decode_text(read_bytes(path, max_bytes), or_latin_1=or_latin_1)


def decode_text(raw: bytes, *, or_latin_1: bool = False) -> str:
    """Decode a whole file, such as one that was read on another host. Raises LineError."""
    return _decode(raw, _OR_LATIN_1 if or_latin_1 else "strict")


def read_compressed_text(path: Path, max_bytes: int) -> str:
    """Read a whole text file that may be compressed. The limit applies both before and after decompression."""
    with in_file(path):
        with _decompressed(io.BytesIO(read_bytes(path, max_bytes))) as file:
            raw = file.read(max_bytes + 1)
        if len(raw) > max_bytes:
            raise LineError(None, f"unpacks to more than the limit of {max_bytes >> 20} MiB", _SPLIT_IT)
        return _decode(raw, "strict")


def stream_lines(name: str, max_length: int) -> Iterator[str]:
    """Yield the lines of a file or of `STDIN`, which may be compressed and of any size. Raises LineError.

    Invalid bytes are read as Latin-1. A line longer than `max_length` comes in pieces.
    """
    try:
        descriptor = os.dup(0) if name == STDIN else os.open(name, os.O_RDONLY)
        # Opened by descriptor it has no name, so xopen goes by its content. A second buffer makes peeking at a pipe
        # wait for enough bytes.
        with os.fdopen(descriptor, "rb") as file, _decompressed(io.BufferedReader(file)) as plain:
            text = _as_text(plain, _OR_LATIN_1)
            while line := text.readline(max_length):
                yield line
    except OSError as error:
        raise LineError(None, f"cannot be read: {describe_error(error)}", _CHECK_PATH) from None


@contextmanager
def _decompressed(file: BinaryIO) -> Iterator[BinaryIO]:
    """Decompress gzip, bzip2, xz or zstd, and pass anything else through. The block must only read."""
    from xopen import xopen  # Slow to load, and `forewarn hint` must start fast.

    try:
        with xopen(file, "rb", threads=0) as plain:
            yield plain
    except EOFError:
        raise LineError(None, "is a compressed file that is cut short", _COPY_AGAIN) from None
    except Exception as error:  # Each decompressor has an exception class of its own.
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise
        raise LineError(None, f"is a damaged compressed file: {error}", _COPY_AGAIN) from None


def _as_text(file: BinaryIO, errors: str) -> io.TextIOWrapper:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and turn every line ending into `\\n`."""
    buffered = io.BufferedReader(cast(io.RawIOBase, file))  # Any binary file will do.
    # This is exact for any text that starts with ASCII. A statistical guesser can misread a short file.
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), errors)


def _decode(raw: bytes, errors: str) -> str:
    try:
        return _as_text(io.BytesIO(raw), errors).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        cause = f"byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}"
        raise LineError(line, cause, "save the file as UTF-8 text, not as a workbook or an archive") from None


def _invalid_bytes_as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error(_OR_LATIN_1, _invalid_bytes_as_latin_1)


def check_writable(path: Path, source: Path) -> None:
    """Refuse an output path that cannot work, before minutes of work are spent."""
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(Problem(str(path), None, "is also what is being read", "name another file to write"))
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise InputError(Problem(str(path), None, cause, "name a file to write"))


def write_output(path: Path, raw: bytes) -> None:
    try:
        # /dev/stdout must not be replaced, and nor must a file that it leads to.
        if path.parent in _DEVICE_FOLDERS or (path.exists() and not path.is_file()):
            with path.open("ab") as file:
                file.write(raw)
        else:
            write_whole(path.resolve(), raw)
    except OSError as error:
        cause = f"cannot be written: {describe_error(error)}"
        raise InputError(Problem(str(path), None, cause, "name a file in a folder that you may write")) from None


def write_whole(path: Path, raw: bytes) -> None:
    """Replace a file atomically. A running alerter may reload at any moment, and must never find half a file."""
    with replacing(path) as partial:
        partial.write_bytes(raw)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty file to fill, which replaces `path` if the block succeeds."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        partial.write_bytes(b"")
        with suppress(OSError):  # The same people may read it as before, as far as this account can see to that.
            old = path.stat()
            partial.chmod(old.st_mode | stat.S_IRUSR | stat.S_IWUSR)
            if os.geteuid() == 0:
                os.chown(partial, old.st_uid, old.st_gid)
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
