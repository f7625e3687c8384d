"""A command's progress and warnings, on standard error. Progress is shown only on a terminal."""

import sys
from collections.abc import Iterable
from typing import NoReturn, TypeVar

from tqdm import tqdm

from forewarn_common.text import printable

T = TypeVar("T")


def with_progress(items: Iterable[T], what: str) -> Iterable[T]:
    return tqdm(items, desc=printable(what), unit="", leave=False, disable=None)


def progress_bar(what: str, total: int | None = None) -> "tqdm[NoReturn]":
    """Return a bar to use in a `with` block, and to advance with `update`."""
    return tqdm(desc=printable(what), total=total, unit="", leave=False, disable=None)


def warn(message: object) -> None:
    """Print a message without garbling a progress bar."""
    tqdm.write(str(message), file=sys.stderr)
