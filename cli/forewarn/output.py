"""Standard output, whose failures are told as its own and not as those of what was being read."""

import io
import os
import sys
from typing import Any

from forewarn_common.problems import InputError, Problem

_STDOUT = 1


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            discard_output()
            raise _failure(os.strerror(error.errno or 0).lower()) from None


def guard_output() -> None:
    """Raises InputError, now or at a later write."""
    if (old := sys.__stdout__) is None:
        raise _failure("it is closed")
    if sys.stdout is old:
        buffer, is_live = (
            io.BufferedWriter(_Output(_STDOUT, "w", closefd=False)),
            old.line_buffering or old.write_through,
        )
        sys.stdout = io.TextIOWrapper(buffer, old.encoding, line_buffering=bool(is_live))


def discard_output() -> None:
    """Keep Python from complaining at exit of what is still buffered."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)


def _failure(why: str) -> InputError:
    return InputError(Problem("standard output", None, f"cannot be written: {why}", "send it where there is room"))
