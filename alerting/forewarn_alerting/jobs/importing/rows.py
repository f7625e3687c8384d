"""From a file of sacct's output to rows: finding its columns, and cutting each record into them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from forewarn_common.files import stream_lines
from forewarn_common.problems import BadValueError, LineError
from forewarn_common.slurm.sacct import FIELDS, MEND_LINE, Row
from forewarn_common.text import counted, shorten

SACCT = f"SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S now-365days -E now -o {','.join(FIELDS)}"
RUN_SACCT = f"import the output of: {SACCT}"

TIMES = ("Submit", "Eligible", "Start", "End")
# Slurm escapes nothing in these, so they can hold the delimiter and newlines.
FREE_TEXT = {
    *("JobName", "WorkDir", "SubmitLine", "Comment", "AdminComment", "SystemComment", "Constraints"),
    *("Container", "Extra", "Licenses", "StdIn", "StdOut", "StdErr", "WCKey"),
}
LISTS = frozenset(("ReqTRES", "AllocTRES", "TRESUsageInTot", "TRESUsageOutTot", "NodeList", "Partition"))

_ABSENT = r"||N/A|\(null\)|Unknown|None|NONE|UNLIMITED|INFINITE|NOT_SET|INVALID|Partition_Limit"
# sacct prints at most two decimals, so the point of 225.280K is a spreadsheet's mark for thousands.
_SIZE = r"\d{1,20}(?:\.(?!\d{3}K?$)\d+)?[KMGTP]?"
_COUNT = r"\d{1,10}(?:(?:\.\d+)?[KM])?(?:-\w+)?"
_DURATION = r"(?:\d{1,9}-)?(?:\d{1,9}:)?\d{1,9}:\d\d?(?:\.\d+)?"
_USAGE = r"[^\s,=]+=[^\s,=]*(?:,[^\s,=]+=[^\s,=]*)*"
_SHAPES = {
    ("JobID", "JobIDRaw"): ("a job id", r"\d{1,10}(?:_\d{1,7}|_\[\d[-\d,:%.]*\]?|\+\d{1,4})?(?:\.[\w+]+)?"),
    ("State",): ("a job state", r"(?i:[A-Z_]{4,30}(?: by [-\w.@]+)?|CANCELLED\+)"),
    TIMES: ("a time", r"\d+|(?=.*\d:\d\d)[-+:,./\w ]{8,60}" + _ABSENT),
    ("Timelimit", "TotalCPU", "Elapsed", "Suspended"): ("a duration", _DURATION + _ABSENT),
    ("TimelimitRaw",): ("a number of minutes", r"\d{1,10}" + _ABSENT),
    ("ElapsedRaw",): ("a number of seconds", r"\d{1,10}" + _ABSENT),
    ("ReqCPUS", "ReqNodes", "NCPUS", "AllocCPUS", "NNodes", "AllocNodes", "NTasks"): ("a count", _COUNT + _ABSENT),
    ("ReqMem", "MaxRSS"): ("a size", _SIZE + "[cn?]?" + _ABSENT),
    ("ReqTRES", "AllocTRES"): ("a list such as cpu=4,mem=8G", r"[^\s,=]+=[\w.]*(?:,[^\s,=]+=[\w.]*)*|"),
    ("TRESUsageInTot", "TRESUsageOutTot"): ("a list such as fs/disk=8G", _USAGE + _ABSENT),
    ("ExitCode",): ("an exit code such as 1:0", r"\d{1,10}(?::\d{1,10})?|"),
    ("User", "Account", "Partition", "QOS", "Cluster", "NodeList"): ("a name", r"[^\x00-\x1f]*"),
}
SHAPES = {name: (kind, re.compile(shape, re.ASCII)) for names, (kind, shape) in _SHAPES.items() for name in names}
USED = frozenset((*SHAPES, "JobName"))

_BY_LETTERS = {name.lower(): name for name in USED | FREE_TEXT}
_NEEDED = ("User", "Submit", "Start", "End", "State")

MAX_LINE_LENGTH = 2_000_000

SEARCHED_LINES = 100
MAX_RECORD_LINES = 1000

Reject = Callable[["Line", BadValueError], None]

MAX_EXTRA_DELIMITERS = 200

_OTHER_DELIMITER = "run sacct with a delimiter that no job uses, such as --delimiter='^|^'"


def column_name(cell: str) -> str:
    """Spell a header's cell, or an item of --format, as sacct does. One that does not matter here stays as it is."""
    return _BY_LETTERS.get(re.sub(r"[\s_\"'-]", "", cell.partition("%")[0]).lower(), cell.strip())


def check_needed(names: Collection[str], line: int | None) -> None:
    missing = [] if "JobID" in names or "JobIDRaw" in names else ["JobIDRaw (or JobID)"]
    missing += [name for name in _NEEDED if name not in names]
    if missing:
        noun = "columns" if len(missing) > 1 else "column"
        raise LineError(line, f"lacks the {noun} {', '.join(missing)}", RUN_SACCT)


class Layout:
    """A file's columns and delimiter."""

    def __init__(self, names: Sequence[str], delimiter: str, *, quoted: bool = False, padded: bool = False) -> None:
        """The delimiter that `sacct -p` puts last counts as a column with no name."""
        self.names = list(names)
        self.delimiter = delimiter
        self._quoted = len(delimiter) == 1 and (quoted or delimiter != "|")
        self._verbatim = "" if padded else "JobName"
        self._used = [(index, name) for index, name in enumerate(names) if name in USED]
        self._may_hold_delimiter = FREE_TEXT | LISTS if delimiter == "," else FREE_TEXT
        self._first_free = next((index for index, name in enumerate(names) if name in FREE_TEXT), len(names))

    def cells(self, text: str) -> list[str]:
        if self._quoted and '"' in text:  # A spreadsheet has saved the file.
            with suppress(csv.Error):
                return next(csv.reader([text], delimiter=self.delimiter, strict=True, skipinitialspace=True))
        return text.split(self.delimiter)

    def may_continue(self, text: str) -> bool:
        """Return whether this can be the start of a record that has a newline in it."""
        cells = self.cells(text)
        return self._first_free < len(cells) and all(map(_fits, self.names[: self._first_free], cells))

    def row(self, text: str) -> Row:
        """Return the cells that matter, or raise BadValueError."""
        cells = self.cells(text)
        if not self.names[-1] and cells[-1].strip():
            raise BadValueError(f"does not end with `{self.delimiter}` as the others do", MEND_LINE)
        if len(cells) != len(self.names) or "\n" in text:
            return self._only_reading(cells)
        row = {name: self._trimmed(name, cells[index]) for index, name in self._used}
        for name, cell in row.items():
            if name in SHAPES and not SHAPES[name][1].fullmatch(cell):
                # pandas saves a column of whole numbers like this if it has an empty cell, as NTasks always has.
                if re.fullmatch(r"[0-9]+\.0", cell) and SHAPES[name][1].fullmatch(cell[:-2]):
                    row[name] = cell[:-2]
                    continue
                cause = f"{name} `{shorten(cell)}` is not {SHAPES[name][0]}" if cell else f"{name} is empty"
                raise BadValueError(cause, "write it as sacct does, and check that the columns are named in order")
        return row

    def _only_reading(self, cells: list[str]) -> Row:
        spare = len(cells) - len(self.names)
        readings = self._readings(cells) if 0 <= spare <= MAX_EXTRA_DELIMITERS else set()
        if len(readings) == 1:
            return dict(readings.pop())
        if readings:
            names = " or ".join(name for name in self.names if name in self._may_hold_delimiter)
            raise BadValueError(f"a `{self.delimiter}` could be part of {names}", _OTHER_DELIMITER)
        unnamed = not self.names[-1]
        cause = f"has {counted(max(len(cells) - unnamed, 1), 'cell')} for {len(self.names) - unnamed} columns"
        if spare > 0:
            raise BadValueError(cause, f"name every column, or {_OTHER_DELIMITER}")
        if self.names[0] in FREE_TEXT or self.names[-1] in FREE_TEXT:
            cause += ": it is cut short, or is part of a neighbour's name or other text that has a newline in it"
            raise BadValueError(cause, f"{MEND_LINE}, or run sacct with JobName neither first nor last")
        raise BadValueError(cause, f"{MEND_LINE}, and check that the columns are named as they are")

    def _readings(self, cells: list[str]) -> set[tuple[tuple[str, str], ...]]:
        """Share out the spare cells among the free texts so that every other cell fits. Two ways are enough to know."""

        @cache
        def rest(column: int, spent: int) -> set[tuple[tuple[str, str], ...]]:
            fixed = []
            while column < len(self.names) and (name := self.names[column]) not in self._may_hold_delimiter:
                if not _fits(name, cell := cells[column + spent]):
                    return set()
                if name in USED:
                    fixed.append((name, cell.strip()))
                column += 1
            if column == len(self.names):
                return {tuple(fixed)} if spent == spare else set()
            found = set()
            for total in range(spent, spare + 1):
                if not (tails := rest(column + 1, total)):
                    continue
                if _fits(name, cell := self.delimiter.join(cells[column + spent : column + total + 1])):
                    own = [(name, self._trimmed(name, cell))] if name in USED else []
                    found |= {(*fixed, *own, *tail) for tail in tails}
                if len(found) > 1:
                    break
            return found

        spare = len(cells) - len(self.names)
        return rest(0, 0)

    def _trimmed(self, name: str, cell: str) -> str:
        return cell if name == self._verbatim else cell.strip()


def _fits(name: str, cell: str) -> bool:
    if name in FREE_TEXT:
        return True
    return "\n" not in cell and (name not in SHAPES or bool(SHAPES[name][1].fullmatch(cell.strip())))


def _header_layout(text: str) -> Layout | None:
    """Read a line as a header, with whatever delimiter it has."""
    # A row of data has digits, so no job's name can make it pass for a header.
    if len(text) > 10_000 or re.search(r"\d[:\d]\d", re.sub(r"%-?\d+", "", text)):
        return None
    marks = Counter(re.findall(r"[^\w\"' %]+", text))
    for delimiter, _ in marks.most_common(3):
        names = [column_name(cell) for cell in text.split(delimiter)]
        if len(USED.intersection(names)) > 1:
            return Layout(names, delimiter, quoted='"' in text, padded=f"{delimiter} " in text)
    return None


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
            if header := _header_layout(line.text):  # Files that were joined need not have the same columns.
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
        if layout := _header_layout(line.text):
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
