"""The columns of sacct that matter, which of them a file has, and cutting a record into them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from forewarn_common.problems import BadValueError, LineError
from forewarn_common.slurm.sacct import FIELDS
from forewarn_common.text import counted, shorten

SACCT = f"SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S now-365days -E now -o {','.join(FIELDS)}"
RUN_SACCT = f"import the output of: {SACCT}"

TIMES = ("Submit", "Eligible", "Start", "End")
# Slurm escapes nothing in these, so they can hold the delimiter and newlines.
FREE_TEXT = frozenset(
    (
        *("JobName", "WorkDir", "SubmitLine", "Comment", "AdminComment", "SystemComment", "Constraints"),
        *("Container", "Extra", "Licenses", "StdIn", "StdOut", "StdErr", "WCKey"),
    )
)
LISTS = frozenset(("ReqTRES", "AllocTRES", "NodeList", "Partition"))

_ABSENT = r"||N/A|\(null\)|Unknown|None|NONE|UNLIMITED|INFINITE|NOT_SET|INVALID|Partition_Limit"
# sacct prints at most two decimals, so the point of 225.280K is a spreadsheet's mark for thousands.
_SIZE = r"\d{1,20}(?:\.(?!\d{3}K?$)\d+)?[KMGTP]?"
_COUNT = r"\d{1,10}(?:(?:\.\d+)?[KM])?(?:-\w+)?"
_DURATION = r"(?:\d{1,9}-)?(?:\d{1,9}:)?\d{1,9}:\d\d?(?:\.\d+)?"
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
    ("ExitCode",): ("an exit code such as 1:0", r"\d{1,10}(?::\d{1,10})?|"),
    ("User", "Account", "Partition", "QOS", "Cluster", "NodeList"): ("a name", r"[^\x00-\x1f]*"),
}
SHAPES = {name: (kind, re.compile(shape, re.ASCII)) for names, (kind, shape) in _SHAPES.items() for name in names}
USED = frozenset((*SHAPES, "JobName"))

_BY_LETTERS = {name.lower(): name for name in USED | FREE_TEXT}
_NEEDED = ("User", "Submit", "Start", "End", "State")

MAX_EXTRA_DELIMITERS = 200

Row = dict[str, str]
_OTHER_DELIMITER = "run sacct with a delimiter that no job uses, such as --delimiter='^|^'"


def column_name(cell: str) -> str:
    """Spell a header's cell, or an item of --format, as sacct does. One that does not matter here stays as it is."""
    return _BY_LETTERS.get(re.sub(r"[\s_\"'-]", "", cell.partition("%")[0]).lower(), cell.strip())


def check_needed(names: Collection[str], line: int | None) -> None:
    missing = [] if "JobID" in names or "JobIDRaw" in names else ["JobIDRaw (or JobID)"]
    missing += [name for name in _NEEDED if name not in names]
    if missing:
        raise LineError(
            line, f"lacks the {'columns' if len(missing) > 1 else 'column'} {', '.join(missing)}", RUN_SACCT
        )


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
            raise BadValueError(f"does not end with `{self.delimiter}` as the others do", "mend or remove the line")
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
            raise BadValueError(cause, "mend or remove the line, or run sacct with JobName neither first nor last")
        raise BadValueError(cause, "mend or remove the line, and check that the columns are named as they are")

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


def header_layout(text: str) -> Layout | None:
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
