"""From a file of sacct's or sacctmgr's output to rows: finding its columns, and cutting each record into them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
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
_LAUNCH = ("WorkDir", "SubmitLine")
"""The free texts that are read besides the name. A row is good even if it is unclear where one of them ends."""
LISTS = frozenset(("ReqTRES", "AllocTRES", "TRESUsageInTot", "TRESUsageOutTot", "NodeList", "Partition"))

_ABSENT = r"||N/A|\(null\)|Unknown|None|NONE|UNLIMITED|INFINITE|NOT_SET|INVALID|Partition_Limit"
# sacct prints at most two decimals, so the point of 225.280K is a spreadsheet's mark for thousands.
_SIZE = r"\d{1,20}(?:\.(?!\d{3}K?$)\d+)?[KMGTP]?"
_COUNT = r"\d{1,10}(?:(?:\.\d+)?[KM])?(?:-\w+)?"
_DURATION = r"(?:\d{1,9}-)?(?:\d{1,9}:)?\d{1,9}:\d\d?(?:\.\d+)?"
_USAGE = r"[^\s,=]+=[^\s,=]*(?:,[^\s,=]+=[^\s,=]*)*"
TIME_SHAPE = "a time", r"\d+|(?=.*\d:\d\d)[-+:,./\w ]{8,60}" + _ABSENT
NAME_SHAPE = "a name", r"[^\x00-\x1f]*"
_SHAPES = {
    ("JobID", "JobIDRaw"): ("a job id", r"\d{1,10}(?:_\d{1,7}|_\[\d[-\d,:%.]*\]?|\+\d{1,4})?(?:\.[\w+]+)?"),
    ("State",): ("a job state", r"(?i:[A-Z_]{4,30}(?: by [-\w.@]+)?|CANCELLED\+)"),
    TIMES: TIME_SHAPE,
    ("Timelimit", "TotalCPU", "Elapsed", "Suspended"): ("a duration", _DURATION + _ABSENT),
    ("TimelimitRaw",): ("a number of minutes", r"\d{1,10}" + _ABSENT),
    ("ElapsedRaw",): ("a number of seconds", r"\d{1,10}" + _ABSENT),
    ("ReqCPUS", "ReqNodes", "NCPUS", "AllocCPUS", "NNodes", "AllocNodes", "NTasks"): ("a count", _COUNT + _ABSENT),
    ("ReqMem", "MaxRSS"): ("a size", _SIZE + "[cn?]?" + _ABSENT),
    ("ReqTRES", "AllocTRES"): ("a list such as cpu=4,mem=8G", r"[^\s,=]+=[\w.]*(?:,[^\s,=]+=[\w.]*)*|"),
    ("TRESUsageInTot", "TRESUsageOutTot"): ("a list such as fs/disk=8G", _USAGE + _ABSENT),
    ("ExitCode",): ("an exit code such as 1:0", r"\d{1,10}(?::\d{1,10})?|"),
    ("User", "Group", "Account", "Partition", "QOS", "Cluster", "NodeList", "UID", "FailedNode"): NAME_SHAPE,
}

MAX_LINE_LENGTH = 2_000_000

SEARCHED_LINES = 100
MAX_RECORD_LINES = 1000

Reject = Callable[["Line", BadValueError], None]

MAX_EXTRA_DELIMITERS = 200


class FileFormat:
    """What a program's output may hold, and what to tell a user whose file does not."""

    def __init__(
        self,
        *,
        program: str,
        command: str,
        shapes: Mapping[tuple[str, ...], tuple[str, str]],
        text: str,
        free_text: Set[str],
        lists: Set[str],
        needed: Sequence[tuple[str, ...]],
        other_names: Mapping[str, str],
        example: str,
        other_delimiter: str,
    ) -> None:
        """`text` is the one free text that is read. Each of `needed` has the columns of which any one will do."""
        self.program, self.text, self.free_text, self.lists = program, text, free_text, lists
        self.example, self.other_delimiter = example, other_delimiter
        self.run_it = f"import the output of: {command}"
        self.shapes = {
            name: (kind, re.compile(shape, re.ASCII)) for names, (kind, shape) in shapes.items() for name in names
        }
        self.used = frozenset((*self.shapes, text))
        self._needed = needed
        self._by_letters = {name.lower(): name for name in (*self.used, *free_text, *lists)} | dict(other_names)

    def column_name(self, cell: str) -> str:
        """Spell a header's cell, or an item of --format, as Slurm does. One that does not matter stays as it is."""
        return self._by_letters.get(re.sub(r"[\s_\"'-]", "", cell.partition("%")[0]).lower(), cell.strip())

    def check_needed(self, names: Collection[str], line: int | None) -> None:
        lacking = [choice for choice in self._needed if not any(name in names for name in choice)]
        if missing := [first + "".join(f" (or {other})" for other in others) for first, *others in lacking]:
            noun = "columns" if len(missing) > 1 else "column"
            raise LineError(line, f"lacks the {noun} {', '.join(missing)}", self.run_it)

    def fits(self, name: str, cell: str) -> bool:
        if name in self.free_text:
            return True
        return "\n" not in cell and (name not in self.shapes or bool(self.shapes[name][1].fullmatch(cell.strip())))


SACCT_FORMAT = FileFormat(
    program="sacct",
    command=SACCT,
    shapes=_SHAPES,
    text="JobName",
    free_text=FREE_TEXT,
    lists=LISTS,
    needed=[("JobIDRaw", "JobID"), ("User",), ("Submit",), ("Start",), ("End",), ("State",)],
    other_names={},
    example="JobIDRaw,User,...",
    other_delimiter="run sacct with a delimiter that no job uses, such as --delimiter='^|^'",
)


class Layout:
    """A file's columns and delimiter."""

    def __init__(
        self, form: FileFormat, names: Sequence[str], delimiter: str, *, quoted: bool = False, padded: bool = False
    ) -> None:
        """The delimiter that `sacct -p` puts last counts as a column with no name."""
        self.format = form
        self.names = list(names)
        self.delimiter = delimiter
        self._quoted = len(delimiter) == 1 and (quoted or delimiter != "|")
        self._verbatim = "" if padded else form.text
        self._used = [(index, name) for index, name in enumerate(names) if name in {*form.used, *_LAUNCH}]
        self._may_hold_delimiter = (
            self.format.free_text | self.format.lists if delimiter == "," else self.format.free_text
        )
        self._first_free = next(
            (index for index, name in enumerate(names) if name in self.format.free_text), len(names)
        )

    def cells(self, text: str) -> list[str]:
        if self._quoted and '"' in text:  # A spreadsheet has saved the file.
            with suppress(csv.Error):
                return next(csv.reader([text], delimiter=self.delimiter, strict=True, skipinitialspace=True))
        return text.split(self.delimiter)

    def may_continue(self, text: str) -> bool:
        """Return whether this can be the start of a record that has a newline in it."""
        cells = self.cells(text)
        return self._first_free < len(cells) and all(map(self.format.fits, self.names[: self._first_free], cells))

    def row(self, text: str) -> Row:
        """Return the cells that matter, or raise BadValueError."""
        cells = self.cells(text)
        if not self.names[-1] and cells[-1].strip():
            raise BadValueError(f"does not end with `{self.delimiter}` as the others do", MEND_LINE)
        if len(cells) != len(self.names) or "\n" in text:
            return self._only_reading(cells)
        row = {name: self._trimmed(name, cells[index]) for index, name in self._used}
        shapes = self.format.shapes
        for name, cell in row.items():
            if name in shapes and not shapes[name][1].fullmatch(cell):
                # pandas saves a column of whole numbers like this if it has an empty cell, as NTasks always has.
                if re.fullmatch(r"[0-9]+\.0", cell) and shapes[name][1].fullmatch(cell[:-2]):
                    row[name] = cell[:-2]
                    continue
                cause = f"{name} `{shorten(cell)}` is not {shapes[name][0]}" if cell else f"{name} is empty"
                raise BadValueError(
                    cause, f"write it as {self.format.program} does, and check that the columns are named in order"
                )
        return row

    def _only_reading(self, cells: list[str]) -> Row:
        spare = len(cells) - len(self.names)
        readings = set()
        if 0 <= spare <= MAX_EXTRA_DELIMITERS:
            readings = self._readings(cells, self.format.used, self._may_hold_delimiter)
        if len(readings) == 1:
            # Commands often have a pipe in them, and folders hardly ever.
            launch = self._readings(cells, set(_LAUNCH), self._may_hold_delimiter - {"WorkDir"})
            return dict(readings.pop()) | (dict(launch.pop()) if len(launch) == 1 else {})
        if readings:
            names = " or ".join(name for name in self.names if name in self._may_hold_delimiter)
            raise BadValueError(f"a `{self.delimiter}` could be part of {names}", self.format.other_delimiter)
        unnamed = not self.names[-1]
        cause = f"has {counted(max(len(cells) - unnamed, 1), 'cell')} for {len(self.names) - unnamed} columns"
        if spare > 0:
            raise BadValueError(cause, f"name every column, or {self.format.other_delimiter}")
        if self.names[0] in self.format.free_text or self.names[-1] in self.format.free_text:
            cause += ": it is cut short, or is part of a neighbour's name or other text that has a newline in it"
            raise BadValueError(
                cause, f"{MEND_LINE}, or run {self.format.program} with {self.format.text} neither first nor last"
            )
        raise BadValueError(cause, f"{MEND_LINE}, and check that the columns are named as they are")

    def _readings(self, cells: list[str], wanted: Set[str], free: Set[str]) -> set[tuple[tuple[str, str], ...]]:
        """Share out the spare cells among the free texts so that every other cell fits. Two ways are enough to know."""

        @cache
        def rest(column: int, spent: int) -> set[tuple[tuple[str, str], ...]]:
            fixed = []
            while column < len(self.names) and (name := self.names[column]) not in free:
                if not self.format.fits(name, cell := cells[column + spent]):
                    return set()
                if name in wanted:
                    fixed.append((name, cell.strip()))
                column += 1
            if column == len(self.names):
                return {tuple(fixed)} if spent == spare else set()
            found = set()
            for total in range(spent, spare + 1):
                if not (tails := rest(column + 1, total)):
                    continue
                if self.format.fits(name, cell := self.delimiter.join(cells[column + spent : column + total + 1])):
                    own = [(name, self._trimmed(name, cell))] if name in wanted else []
                    found |= {(*fixed, *own, *tail) for tail in tails}
                if len(found) > 1:
                    break
            return found

        spare = len(cells) - len(self.names)
        return rest(0, 0)

    def _trimmed(self, name: str, cell: str) -> str:
        return cell if name == self._verbatim else cell.strip()


def _header_layout(text: str, form: FileFormat) -> Layout | None:
    """Read a line as a header, with whatever delimiter it has."""
    # A row of data has digits, so no job's name can make it pass for a header.
    if len(text) > 10_000 or re.search(r"\d[:\d]\d", re.sub(r"%-?\d+", "", text)):
        return None
    marks = Counter(re.findall(r"[^\w\"' %]+", text))
    for delimiter, _ in marks.most_common(3):
        names = [form.column_name(cell) for cell in text.split(delimiter)]
        if len(form.used.intersection(names)) > 1:
            return Layout(form, names, delimiter, quoted='"' in text, padded=f"{delimiter} " in text)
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


def read_rows(
    lines: Iterator[Line], names: list[str] | None, reject: Reject, form: FileFormat = SACCT_FORMAT
) -> Iterator[tuple[Line, Row]]:
    """Return each record's first line and its cells. `names` are for a file with no header. Raises LineError."""
    head = list(islice(lines, SEARCHED_LINES))
    layout, titles = _first_layout(head, names and [form.column_name(name) for name in names], form)
    ahead = deque(head[titles:])
    while line := ahead.popleft() if ahead else next(lines, None):
        try:
            row = layout.row(line.text)
        except BadValueError as error:
            if not re.search(r"[^-\s|;,=+\"]", line.text):
                continue
            if header := _header_layout(line.text, form):  # Files that were joined need not have the same columns.
                form.check_needed(header.names, line.number)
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


def _first_layout(head: list[Line], names: list[str] | None, form: FileFormat) -> tuple[Layout, int]:
    """Return the layout, and the number of lines to pass over as titles."""
    nearest = None
    given = _given_layout(head, names, form) if names else None
    for index, line in enumerate(head):
        if given and _is_row(line, given):
            break
        if layout := _header_layout(line.text, form):
            try:
                form.check_needed(layout.names, line.number)
            except LineError as error:  # A title can name columns, so look further.
                nearest = error
                continue
            return layout, next((at for at in range(index) if _is_row(head[at], layout)), index + 1)
    if given and not nearest:
        return given, 0
    raise nearest or _no_header(head, form)


def _given_layout(head: list[Line], names: list[str], form: FileFormat) -> Layout:
    layouts = [
        Layout(form, [*names, *end], delimiter) for delimiter in ("^|^", "|", "\t", ";", ",") for end in ([""], [])
    ]
    # Of equally good ones the first wins, since `sacct -p` ends a last JobName with the delimiter too.
    best = max(layouts, key=lambda layout: sum(_is_row(line, layout) for line in head))
    return best if any(_is_row(line, best) for line in head) else Layout(form, names, "|")


def _is_row(line: Line, layout: Layout) -> bool:
    try:
        layout.row(line.text)
    except BadValueError:
        return False
    return True


def _no_header(head: list[Line], form: FileFormat) -> LineError:
    first = next((line for line in head if line.text.strip()), None)
    if first is None:
        return LineError(None, "is empty", form.run_it)
    for line in head:
        if "\0" in line.text:
            return LineError(line.number, "is not text; it may be a workbook or an archive", form.run_it)
        if len(form.used.intersection(map(form.column_name, line.text.split()))) > 2:
            return LineError(
                line.number, f"has columns set apart by spaces, as {form.program} prints without -P", form.run_it
            )
    fix = f"name its columns with --format {form.example} as they were given to {form.program}, or {form.run_it}"
    return LineError(first.number, f"has no header; it starts `{shorten(first.text.strip())}`", fix)
