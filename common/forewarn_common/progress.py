"""A command's progress and warnings, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from forewarn_common.text import printable

T = TypeVar("T")


def show_progress(text: str = "") -> None:
    """Replace the last such text. No text clears it."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{printable(text)}", end="", file=sys.stderr, flush=True)


def with_progress(items: Iterable[T], what: str) -> Iterator[T]:
    try:
        for count, item in enumerate(items):
            if count % 10_000 == 0:
                show_progress(f"{what}: {count:,}")
            yield item
    finally:
        show_progress()


def warn(message: object) -> None:
    show_progress()
    print(message, file=sys.stderr)
