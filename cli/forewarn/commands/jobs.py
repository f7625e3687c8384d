"""`forewarn jobs`: list the job attempts in the store."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from forewarn import options
from forewarn.output import while_read
from forewarn_alerting.store.store import read_store, store_path
from forewarn_common.config.settings import load_config
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import printable, shorten

# Fixed widths, so that a long history can be printed as it is read.
_ROW = "{:<10} {:>9} {:<12} {:<10} {:<13} {:<19} {:<19} {:<19} {}"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_db(parser)
    options.add_output(parser)


def run(arguments: Namespace) -> None:
    with read_store(store_path(arguments.db, load_config(arguments.config))) as store:
        _print_jobs(while_read(store.jobs.with_executables()), arguments.output)


def _print_jobs(jobs: Iterable[tuple[str, Job]], output: str) -> None:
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
