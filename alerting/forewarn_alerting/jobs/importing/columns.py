"""The columns of sacct that matter here, and what their cells look like."""

import re
from collections.abc import Collection

from forewarn_alerting.series.files.errors import LineError

SACCT = (
    "SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S now-365days -E now -o JobIDRaw,JobID,JobName,User,Account,"
    "Partition,QOS,Cluster,State,Submit,Eligible,Start,End,Elapsed,Timelimit,ReqTRES,AllocTRES,NodeList,"
    "ExitCode,TotalCPU,MaxRSS,NTasks"
)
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


def column_name(cell: str) -> str:
    """Spell a header's cell, or an item of --format, as sacct does. One that does not matter here stays as it is."""
    return _BY_LETTERS.get(re.sub(r"[\s_\"'-]", "", cell.partition("%")[0]).lower(), cell.strip())


def check_needed(names: Collection[str], line: int | None) -> None:
    missing = [] if "JobID" in names or "JobIDRaw" in names else ["JobIDRaw (or JobID)"]
    if missing := missing + [name for name in _NEEDED if name not in names]:
        raise LineError(line, f"lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}", RUN_SACCT)
