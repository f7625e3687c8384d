"""Importing the output of `sacctmgr show event`: reading its rows, and choosing the cluster that they belong to."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from forewarn_alerting.jobs.importing.attempts import clocks_back_at, epoch_seconds
from forewarn_alerting.jobs.importing.rows import NAME_SHAPE, SACCT_FORMAT, TIME_SHAPE, FileFormat, Line, Reject
from forewarn_alerting.store.store import Store
from forewarn_common.durations import HOUR
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.slurm.outages import NodeOutage, outage_from_sacctmgr
from forewarn_common.slurm.sacct import MEND_LINE, Row
from forewarn_common.text import listed

SACCTMGR = "SLURM_TIME_FORMAT=%s sacctmgr -P show event Start=now-365days"
EVENTS_FORMAT = FileFormat(
    program="sacctmgr",
    command=SACCTMGR,
    shapes={
        ("NodeName",): ("a node's name", r"[^\s,|\[\]]*"),
        ("TimeStart",): ("a time", rf"(?=.*\d)(?:{TIME_SHAPE[1]})"),  # So that an empty row is none.
        ("TimeEnd",): TIME_SHAPE,
        ("State",): ("a node's state", r"(?:[A-Za-z][A-Za-z_]{1,30}[-*~#%!$@^]{0,3}\+?)*"),
        ("StateRaw",): ("a number", r"\d{0,20}"),
        ("Cluster", "User"): NAME_SHAPE,
    },
    text="Reason",
    free_text={"Reason"},
    lists={"TRES", "ClusterNodes"},
    needed=[("NodeName",), ("TimeStart",), ("TimeEnd",)],
    other_names={"start": "TimeStart", "end": "TimeEnd", "node": "NodeName"},
    example="NodeName,Start,...",
    other_delimiter="leave out the columns after Reason",
)


def format_of(head: Iterable[Line], columns: list[str] | None) -> FileFormat:
    """Tell sacctmgr's output from sacct's by its header, or else by the columns that the user has named."""
    lines = [line.text for line in head if len(line.text) < 10_000 and not re.search(r"\d[:\d]\d", line.text)]
    for texts in (lines, [",".join(columns or ())]):
        if any(re.search(r"(?i)job[\s_-]?id", text) and re.search("(?i)submit", text) for text in texts):
            return SACCT_FORMAT
        if any(re.search(r"(?i)node[\s_-]?name|time[\s_-]?start", text) for text in texts):
            return EVENTS_FORMAT
    return SACCT_FORMAT


def read_events(rows: Iterable[tuple[Line, Row]], reject: Reject) -> Iterator[tuple[str, NodeOutage | None]]:
    """Yield each good row's Cluster cell, and its outage if it is one."""
    for line, row in rows:
        try:
            start, end = epoch_seconds(row["TimeStart"]), epoch_seconds(row["TimeEnd"])
            if start is None:
                raise BadValueError("has no TimeStart", MEND_LINE)
            if end is not None and end < start and clocks_back_at(row["TimeEnd"]):
                end += HOUR
            if end is not None and end < start:
                raise BadValueError(f"TimeEnd `{row['TimeEnd']}` is before TimeStart `{row['TimeStart']}`", MEND_LINE)
            yield row.get("Cluster", ""), outage_from_sacctmgr(row, start, end)
        except BadValueError as error:
            reject(line, error)


def beside_jobs(
    names: Mapping[str, str], with_jobs: Collection[str], live: Collection[str], default: str
) -> dict[str, str]:
    """Put events with the jobs of their cluster, although the one or the other came with no Cluster column.

    `names` maps each Cluster cell to the name that jobs with it would be stored under.
    """
    chosen = dict(names)
    if "" in names and with_jobs and names[""] not in (*with_jobs, *live):
        if len(with_jobs) > 1:
            cause = f"name no cluster, and there are jobs of {listed(sorted(with_jobs), 5)}; nothing was imported"
            raise InputError(Problem("the node events", None, cause, "import them on their own, with --cluster"))
        chosen[""] = min(with_jobs)
    elif len(names) == 1 and set(with_jobs) == {default} and not live:
        chosen = dict.fromkeys(names, default)
    return chosen


def move_to_first_jobs(store: Store, with_jobs: Collection[str], default: str) -> None:
    """Do the same for the events of a store that is about to get its first jobs."""
    if len(with_jobs) == 1 and not store.jobs.clusters() and len(known := store.clusters()) == 1:
        (old,), (new,) = known, with_jobs
        if default in (old, new):
            store.outages.rename_cluster(old, new)
