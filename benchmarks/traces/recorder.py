"""Running real jobs in the Slurm lab, and writing their series as the alerter would have sampled them."""

import asyncio
import csv
import gzip
import io
import itertools
import math
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import scratch_folder
from forewarn_alerting.jobs.sampling.queries import WINDOW_INTERVALS, JobQuery, JobReader, match_attempts
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.series.embedded.source import EmbeddedSource, Need
from forewarn_alerting.store.jobs import Running
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for
from tests.support.slurm import as_user, slurm_lab

_UNFINISHED = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")


class Run(NamedTuple):
    label: str
    script: str
    """It starts in the lab's work folder, as alice, and must end by itself. `$PYTHON` there has numpy."""
    options: tuple[str, ...] = ()
    """For sbatch."""


class Ended(NamedTuple):
    job_id: str
    state: str
    output: str


def record(runs, path, *, at_once=2, interval=0.25, prepare=""):
    """Write a wide series file, gzipped if its name says so, and give an Ended for each run, in their order.

    `runs` are Runs or plain tuples, started in order. `prepare` is a script that makes their inputs.
    """
    runs, jobs = [Run(*run) for run in runs], {}
    with slurm_lab() as lab, scratch_folder() as folder, ThreadPoolExecutor(at_once) as pool:
        python = f"export PYTHON={_python_for_jobs(lab)}"
        lab.run("sh", "-ec", f"{python}; umask 0; {prepare or ':'}")
        address = f"127.0.0.1:{free_port()}"
        config = folder / "config.yml"
        config.write_text(f"exporter: {{listen: '{address}', slurm: none, interval: {round(interval * 1000)}ms}}")
        with running([*lab.inside, FOREWARN, "exporter", "--config", config], folder / "exporter.log"):
            wait_for(lambda: fetch(f"http://{address}/-/ready"), "the exporter")
            ends = [pool.submit(_run, lab, run._replace(script=f"{python}\n{run.script}"), jobs) for run in runs]
            try:
                rows = asyncio.run(_sample(f"http://{address}/metrics", interval, jobs, ends))
            finally:
                pool.shutdown(cancel_futures=True)
    _write(Path(path), rows)
    return [end.result() for end in ends]


def _python_for_jobs(lab):
    """Write a script that runs this Python, with its packages, for users who may not enter its folder."""
    words = itertools.dropwhile(lambda word: not str(word).startswith("PYTHONHOME="), as_user(lab, "alice")[:-2])
    script = lab.folder / "python"
    script.write_text(f'#!/bin/sh\nexec env {shlex.join(map(str, words))} "$@"\n')
    script.chmod(0o755)
    return script


def _run(lab, run, jobs):
    """Run one job to its end. Meanwhile `jobs` has it, with its label."""
    job_id = lab.submit(run.script, *run.options)
    cpus = int(lab.run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%C"))
    job = Running("", int(job_id), submit=0, start=0, cpus=cpus, node_count=1, nodes="", requeued_at=0)
    jobs[job] = run.label
    while (state := lab.state(job_id)) in _UNFINISHED:
        time.sleep(0.5)
    del jobs[job]
    output = lab.folder / "work" / f"slurm-{job_id}.out"
    return Ended(job_id, state, output.read_text(errors="replace") if output.exists() else "")


async def _sample(url, interval, jobs, ends):
    window, source, rows = math.ceil(WINDOW_INTERVALS * interval), EmbeddedSource(), []
    source.configure({"lab": lambda: asyncio.to_thread(fetch, url)}, [Need(query.over(window)) for query in JobQuery])
    while not all(end.done() for end in ends):
        await asyncio.sleep(interval - time.time() % interval)
        now, labels = time.time(), jobs.copy()
        await source.scrape(now)
        found, values = match_attempts(await JobReader(source, window, now).read(), list(labels), {})
        rows += [
            (now, job.job_id, labels[job], {name: values[name][index] for name in SERIES})
            for index, job in enumerate(found)
        ]
    return rows


def _write(path, rows):
    names = [name for name in SERIES if any(not math.isnan(values[name]) for *_, values in rows)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["timestamp", "job_id", "label", *names])
    for now, job_id, label, values in sorted(rows, key=lambda row: (row[1], row[0])):
        cells = ("" if math.isnan(values[name]) else f"{values[name]:.5g}" for name in names)
        writer.writerow([f"{now:.2f}", job_id, label, *cells])
    content = text.getvalue().encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
