"""Reading and writing the files that a user names."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from forewarn_common.problems import InputError, Problem, describe_error

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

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
        raise InputError(Problem(str(path), None, cause, "check the path and its permissions")) from None
    if len(raw) > max_bytes:
        cause = f"is larger than the limit of {max_bytes >> 20} MiB"
        raise InputError(Problem(str(path), None, cause, "check that this is the right file, or split it"))
    return raw


def read_text(path: Path, max_bytes: int) -> str:
    return decode_text(read_bytes(path, max_bytes), path)


def decode_text(raw: bytes, path: Path) -> str:
    encoding = _encoding_of(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        cause = f"byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}"
        raise InputError(Problem(str(path), line, cause, "save the file as UTF-8")) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if raw[1:4:2] == b"\0\0":
        return "utf-16-le"
    if raw[0:3:2] == b"\0\0":
        return "utf-16-be"
    return "utf-8-sig"


def check_writable(path: Path, source: Path) -> None:
    """Before minutes of work, not after."""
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
    """A running alerter may reload at any moment, and must never find half a file."""
    with replacing(path) as partial:
        partial.write_bytes(raw)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give an empty file to fill. Once it is whole, it takes the place of `path`."""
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
