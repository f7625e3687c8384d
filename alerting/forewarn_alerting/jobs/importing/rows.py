"""From a file to rows: finding the header, and joining the lines of a record that has newlines in it."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from forewarn_alerting.jobs.importing.layout import (
    MAX_EXTRA_DELIMITERS,
    RUN_SACCT,
    USED,
    Layout,
    Row,
    check_needed,
    column_name,
    header_layout,
)
from forewarn_common.files import stream_lines
from forewarn_common.problems import BadValueError, LineError
from forewarn_common.text import shorten

MAX_LINE_LENGTH = 2_000_000

SEARCHED_LINES = 100
MAX_RECORD_LINES = 1000

Reject = Callable[["Line", BadValueError], None]


class Line(NamedTuple):
    number: int
    text: str


def read_lines(name: str) -> Iterator[Line]:
    """Yield a file's numbered lines. Raises LineError where the rest of it cannot be read."""
    number = 0
    try:
        for number, line in enumerate(stream_lines(name, MAX_LINE_LENGTH + 1), 1):
            if len(line) > MAX_LINE_LENGTH:
                cause = f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                raise LineError(number, cause, RUN_SACCT)
            # Files that were joined have a byte order mark each.
            yield Line(number, line.removesuffix("\n").removeprefix("\ufeff"))
    except LineError as error:
        raise LineError(number or None, error.cause, error.fix) from None


def read_rows(lines: Iterator[Line], names: list[str] | None, reject: Reject) -> Iterator[tuple[Line, Row]]:
    """Return each record's first line and its cells. `names` are for a file with no header. Raises LineError."""
    head = list(islice(lines, SEARCHED_LINES))
    layout, titles = _first_layout(head, names)
    ahead = deque(head[titles:])
    while line := ahead.popleft() if ahead else next(lines, None):
        try:
            row = layout.row(line.text)
        except BadValueError as error:
            if not re.search(r"[^-\s|;,=+\"]", line.text):
                continue
            if header := header_layout(line.text):  # Files that were joined need not have the same columns.
                check_needed(header.names, line.number)
                layout = header
                continue
            if not (joined := _joined(line, layout, ahead, lines)):
                reject(line, error)
                continue
            row = joined
        yield line, row


def _joined(first: Line, layout: Layout, ahead: deque[Line], lines: Iterator[Line]) -> Row | None:
    """Complete a record from the lines that follow. If that fails, leave them in `ahead` to be read on their own."""
    width, text = len(layout.names), first.text
    if not layout.may_continue(text):
        return None
    taken = []
    for line in islice(chain(_drained(ahead), lines), MAX_RECORD_LINES):
        taken.append(line)
        text += "\n" + line.text
        # A line that is cut short must not swallow the next job.
        is_next = len(layout.cells(line.text)) >= width and layout.may_continue(line.text)
        if is_next or text.count(layout.delimiter) > width + MAX_EXTRA_DELIMITERS:
            break
        with suppress(BadValueError):
            return layout.row(text)
    ahead.extendleft(reversed(taken))
    return None


def _drained(lines: deque[Line]) -> Iterator[Line]:
    while lines:
        yield lines.popleft()


def _first_layout(head: list[Line], names: list[str] | None) -> tuple[Layout, int]:
    """Return the layout, and the number of lines to pass over as titles."""
    nearest = None
    given = _given_layout(head, names) if names else None
    for index, line in enumerate(head):
        if given and _is_row(line, given):
            break
        if layout := header_layout(line.text):
            try:
                check_needed(layout.names, line.number)
            except LineError as error:  # A title can name columns, so look further.
                nearest = error
                continue
            return layout, next((at for at in range(index) if _is_row(head[at], layout)), index + 1)
    if given and not nearest:
        return given, 0
    raise nearest or _no_header(head)


def _given_layout(head: list[Line], names: list[str]) -> Layout:
    layouts = [Layout([*names, *end], delimiter) for delimiter in ("^|^", "|", "\t", ";", ",") for end in ([""], [])]
    # Of equally good ones the first wins, since `sacct -p` ends a last JobName with the delimiter too.
    best = max(layouts, key=lambda layout: sum(_is_row(line, layout) for line in head))
    return best if any(_is_row(line, best) for line in head) else Layout(names, "|")


def _is_row(line: Line, layout: Layout) -> bool:
    try:
        layout.row(line.text)
    except BadValueError:
        return False
    return True


def _no_header(head: list[Line]) -> LineError:
    first = next((line for line in head if line.text.strip()), None)
    if first is None:
        return LineError(None, "is empty", RUN_SACCT)
    for line in head:
        if "\0" in line.text:
            return LineError(line.number, "is not text; it may be a workbook or an archive", RUN_SACCT)
        if len(USED.intersection(map(column_name, line.text.split()))) > 2:
            return LineError(line.number, "has columns set apart by spaces, as sacct prints without -P", RUN_SACCT)
    fix = f"name its columns with --format JobIDRaw,User,... as they were given to sacct, or {RUN_SACCT}"
    return LineError(first.number, f"has no header; it starts `{shorten(first.text.strip())}`", fix)
