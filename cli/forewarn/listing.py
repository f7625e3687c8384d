"""Printing job attempts for people or for programs."""

import json
import time
from collections.abc import Iterable

from forewarn_common.slurm.jobs import Job
from forewarn_common.text import printable, shorten

# Fixed widths, so that a long history streams.
_ROW = "{:<10} {:>9} {:<12} {:<10} {:<13} {:<19} {:<19} {:<19} {}"


def print_jobs(jobs: Iterable[tuple[str, Job]], output: str) -> None:
    if output == "table":
        print(_ROW.format("CLUSTER", "JOB_ID", "USER", "PARTITION", "STATE", "SUBMIT", "START", "END", "NAME"))
    for cluster, job in jobs:
        if output == "jsonl":
            print(json.dumps({"cluster": cluster, **job._asdict(), "job_id": str(job.job_id)}))
            continue
        times = (
            when and time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
            for when in (job.submit, job.start, job.end)
        )
        cells = (cluster, str(job.job_id), job.user, job.partition, job.state, *times, shorten(job.name, 40))
        print(_ROW.format(*(printable(cell or "-") for cell in cells)))
