"""Parsing the quota reports of repquota, `lfs quota` and mmrepquota. Lines that are no part of a table are ignored."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from forewarn_exporter.storage.quota import Quota, Usage

_KINDS = {"user": "user", "usr": "user", "group": "group", "grp": "group"}
_KINDS |= dict.fromkeys(("project", "prj", "fileset"), "project")
# Only a number with a unit can have a fraction.
_NUMBER = re.compile(r"(-?\d{1,20}(?:\.\d{1,9}(?=[a-z]))?)([kmgtpe]?)\*?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"\d{1,3}(?:[,.\s]\d{3})+")

_CSV_HEADER = re.compile(
    r"(?=.*?\b(user|group|project)\b)(?=.*?([,;\t|])).*?(?:block|space)used", re.IGNORECASE | re.ASCII
)
_CSV_COLUMNS = ("blockused", "blocksoftlimit", "blockhardlimit", "fileused", "filesoftlimit", "filehardlimit")
_PLAIN_TITLE = re.compile(r"\*\*\* Report for (user|group|project) quotas on device (.+)")
_PLAIN_HEADER = re.compile(r"(User|Group|Project)\s+used\s+soft\s")
_PLAIN_FLAGS = re.compile(r"\s[-+]{2}(?:\s|$)")
_GRACE = re.compile(r"\d+days|\d+:\d+|none")
_LFS_TITLE = re.compile(r"Disk quotas for (usr|user|grp|group|prj|project) (.+?)(?: \(.id \d+\))?:")
_LFS_TITLE_OF_ALL = re.compile(r"(?:Filesystem (\S+), )?Disk (usr|grp|prj) quotas")
_GPFS_COLUMNS = ("blockUsage", "blockQuota", "blockLimit", "filesUsage", "filesQuota", "filesLimit")


class BadLine(NamedTuple):
    number: int


Rows = Iterator[Quota | BadLine]


class Report(NamedTuple):
    quotas: list[Quota]
    bad_lines: list[int]


def parse_report(text: str, filesystem: str) -> Report | None:
    """Return None for text in no known format. `filesystem` is for the tables that do not name theirs."""
    lines = [line.strip(" ") for line in text.split("\n")]
    parsers = {
        _CSV_HEADER: _repquota_csv,
        _PLAIN_HEADER: _repquota_plain,
        _LFS_TITLE: _lfs_quota,
        _LFS_TITLE_OF_ALL: _lfs_quota,
        re.compile("mmrepquota:.*:filesystemName:"): _mmrepquota,
    }
    found = dict.fromkeys(parse for start, parse in parsers.items() if any(map(start.match, lines)))
    rows = [row for parse in found for row in parse(lines, filesystem)]
    # repquota ends each plain row with a space, so this one has lost some digits.
    if _repquota_plain in found and text[-1].isdigit() and _PLAIN_FLAGS.search(lines[-1]):
        rows = [row for parse in found for row in parse(lines[:-1], filesystem)] + [BadLine(len(lines))]
    # Project 0 is all that is in no project.
    quotas = {row.key: row for row in rows if isinstance(row, Quota) and row.key[:2] != ("project", "0")}
    return Report(list(quotas.values()), [row.number for row in rows if isinstance(row, BadLine)]) if found else None


def _amount(text: str, base: int, unit: int) -> int:
    text = text.strip()
    match = _NUMBER.fullmatch(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
    if match is None:
        raise ValueError(text)
    factor: int = base ** ("kmgtpe".index(match[2].lower()) + 1) if match[2] else unit
    return max(round(float(match[1]) * factor), 0)


def _quota(number: int, kind: str, name: str, filesystem: str, cells: Sequence[str]) -> Quota | BadLine:
    """`cells` are the use and the two limits in KiB, and then in files. Lustre puts a use that it doubts in []."""
    usages = []
    try:
        for (used, soft, hard), base, unit in ((cells[:3], 1024, 1024), (cells[3:], 1000, 1)):
            amount = None if used.startswith("[") else _amount(used, base, unit)
            usages.append(Usage(amount, *(_amount(limit.strip("[]"), base, unit) for limit in (soft, hard))))
    except ValueError:
        return BadLine(number)
    # repquota puts # before an id that has no name.
    name = re.sub(r"^#(?=\d+$)", "", name.strip())
    return Quota(_KINDS[kind.lower()], name, filesystem, *usages) if name else BadLine(number)


def _repquota_csv(lines: Sequence[str], filesystem: str) -> Rows:
    kind = delimiter = ""
    columns: list[str] = []
    tables = Counter[str]()
    for number, line in enumerate(lines, 1):
        if header := _CSV_HEADER.match(line):
            kind, delimiter = header[1].lower(), header[2]
            columns = [name.strip('" ').replace("space", "block") for name in line.lower().split(delimiter)]
            tables[kind] += 1
        elif kind and line.strip(delimiter + '" \t'):
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                cells = []
            row = dict(zip(columns, cells, strict=False))
            # `repquota -a` does not say which table is of which file system.
            place = filesystem if tables[kind] == 1 else f"{filesystem} #{tables[kind]}"
            if row.get(kind, "").lower() == "total" and not row.get("blockstatus"):
                continue
            if len(cells) >= len(columns) or (columns[-1] == "" and "filegrace" in row):
                yield _quota(number, kind, row.get(kind, ""), place, [row.get(name, "") for name in _CSV_COLUMNS])
            elif len(cells) != 1:
                yield BadLine(number)


def _repquota_plain(lines: Sequence[str], filesystem: str) -> Rows:
    kind = ""
    for number, line in enumerate(lines, 1):
        if title := _PLAIN_TITLE.match(line):
            filesystem = title[2]
        elif header := _PLAIN_HEADER.match(line):
            kind = header[1]
        elif kind and (flags := _PLAIN_FLAGS.search(line)):
            cells = [cell for cell in line[flags.end() :].split() if not _GRACE.fullmatch(cell)]
            # With -p, both graces are numbers.
            cells = cells[:3] + cells[4:7] if len(cells) == 8 else cells
            yield _quota(number, kind, line[: flags.start()], filesystem, cells)


def _lfs_quota(lines: Sequence[str], _: str) -> Rows:
    kind = name = mount = ""
    wrapped: list[str] = []
    awaited = None  # The number of a title that has had no row yet.
    for number, line in enumerate(lines, 1):
        cells = wrapped + line.replace(",", " ").split()
        if title := _LFS_TITLE.match(line):
            if awaited:
                yield BadLine(awaited)
            kind, name, wrapped, awaited = title[1], title[2], [], number
        elif title := _LFS_TITLE_OF_ALL.match(line):
            mount, kind, name, wrapped = title[1] or "", title[2], "", []
        elif line.startswith("Quotas for pool"):
            kind = ""
        elif not (kind and cells):
            continue
        elif cells[0].startswith(("/", ".")) and len(cells) <= 2:  # A long path has a line to itself.
            wrapped = cells
        elif cells[0].startswith(("/", ".")) or (not name and len(cells) == 9 and cells[0] != "quota_id"):
            *subject, used, soft, hard, _, files, soft_files, hard_files, _ = [""] * (9 - len(cells)) + cells
            place = subject.pop(0) if subject[0].startswith(("/", ".")) else mount
            numbers = used, soft, hard, files, soft_files, hard_files
            yield _quota(number, kind, name or " ".join(subject), place, numbers) if place else BadLine(number)
            wrapped, awaited = [], None
    if awaited or wrapped:
        yield BadLine(awaited or len(lines))


def _mmrepquota(lines: Sequence[str], _: str) -> Rows:
    columns: list[str] = []
    for number, line in enumerate(lines, 1):
        cells = line.split(":")
        if cells[0] != "mmrepquota":
            continue
        if cells[2:3] == ["HEADER"]:
            columns = cells
            continue
        row = dict(zip(columns, map(unquote, cells), strict=False))
        kind = _KINDS.get(row.get("quotaType", "").lower())
        if kind is None or len(cells) < len(columns):
            yield BadLine(number)
            continue
        # A user or group may have a quota in each fileset.
        parts = row.get("filesystemName"), kind != "project" and row.get("filesetname")
        numbers = [row.get(name, "") for name in _GPFS_COLUMNS]
        yield _quota(number, kind, row.get("name", ""), ":".join(part for part in parts if part), numbers)
