"""Standard output, standard error and exit statuses.

A reader that leaves early, as `head` does, stops no command and changes no exit status.
"""

import io
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable

CHECK_FAILED = 1
BAD_INPUT = 2

T = TypeVar("T")

_WIDTH = 100
_STDOUT = 1


class _Stream(io.FileIO):
    """Once a write has failed, the rest is dropped. Python would otherwise fail again at exit, with its own status."""

    has_failed = False

    def write(self, data: Any) -> int:
        if not self.has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self.has_failed = True
                # There is nowhere to report a failure of standard error.
                if self.fileno() == _STDOUT and not isinstance(error, BrokenPipeError):
                    raise _failure(os.strerror(error.errno or 0).lower()) from None
        return len(data)


def guard_output() -> None:
    """Make a failed write to standard output raise InputError, so that it is not blamed on a file being read."""
    if sys.__stdout__ is None:
        raise _failure("it is closed")
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.__stdout__)


def guard_errors() -> None:
    if sys.__stderr__ and sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.__stderr__)


def while_read(items: Iterable[T]) -> Iterator[T]:
    """Cut a long listing short once nobody reads it."""
    stream = getattr(sys.stdout.buffer, "raw", None)
    return takewhile(lambda _: not (isinstance(stream, _Stream) and stream.has_failed), items)


def print_written(path: Path) -> None:
    if path.is_file():  # It may be /dev/stdout.
        print(printable(f"Wrote {path}"))


def _guarded(old: io.TextIOWrapper) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(_Stream(old.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=old.line_buffering or old.write_through)


def _failure(why: str) -> InputError:
    return InputError(Problem("standard output", None, f"cannot be written: {why}", "send it where there is room"))


def print_wrapped(text: str, first: str = "", rest: str | None = None) -> None:
    """Print a paragraph after the prefix `first`. Later lines start with `rest`, or with as many spaces."""
    rest = " " * len(first) if rest is None else rest
    print(textwrap.fill(printable(text), _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False))
