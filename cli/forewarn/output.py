"""Standard output, standard error and exit statuses.

A reader that leaves early, as `head` does, stops no command and changes no exit status.
"""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable

CHECK_FAILED = 1
BAD_INPUT = 2

T = TypeVar("T")


class _Stream(io.FileIO):
    """Once a write has failed, the rest is dropped. Python would otherwise fail again at exit, with its own status."""

    has_failed = False

    def write(self, data: Any) -> int:
        if not self.has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self.has_failed = True
                self._report(error)
        return len(data)

    def _report(self, error: OSError) -> None:
        """There is nowhere to report a failure of standard error."""


class _Output(_Stream):
    def _report(self, error: OSError) -> None:
        if not isinstance(error, BrokenPipeError):
            raise _failure(os.strerror(error.errno or 0).lower()) from None


def guard_output() -> None:
    """Make a failed write to standard output raise InputError, so that it is not blamed on a file being read."""
    if sys.__stdout__ is None:
        raise _failure("it is closed")
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.__stdout__, _Output)


def guard_errors() -> None:
    if sys.__stderr__ and sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.__stderr__, _Stream)


def while_read(items: Iterable[T]) -> Iterator[T]:
    """Cut a long listing short once nobody reads it."""
    stream = getattr(sys.stdout.buffer, "raw", None)
    return takewhile(lambda _: not (isinstance(stream, _Stream) and stream.has_failed), items)


def print_written(path: Path) -> None:
    if path.is_file():  # It may be /dev/stdout.
        print(printable(f"Wrote {path}"))


def _guarded(old: io.TextIOWrapper, kind: type[_Stream]) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(kind(old.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=old.line_buffering or old.write_through)


def _failure(why: str) -> InputError:
    return InputError(Problem("standard output", None, f"cannot be written: {why}", "send it where there is room"))
