"""Writing a command's result to a file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from forewarn_common.os_errors import describe_error
from forewarn_common.problems import InputError, Problem

_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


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
