"""The recorded lab jobs as the store that held them."""

import csv
import gzip
from pathlib import Path

import numpy as np

from benchmarks.traces.failures import FIELDS, JOBS_FILE, SERIES_FILE
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.job_series.features import samples_of
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_alerting.store.usage import Progress
from forewarn_common.slurm.jobs import Job
from tests.support.histories import as_of, record


def recorded_jobs():
    """Give each job's record, kind and samples, in the order of their ids."""
    jobs = read_jobs(SERIES_FILE)
    samples = {int(job_id): samples_of(tracks) for job_id, tracks in zip(jobs.ids, jobs.tracks, strict=True)}
    with gzip.open(JOBS_FILE, "rt") as file:
        rows = list(csv.DictReader(file))
    return [(job := _job(row), row["kind"], samples[job.job_id].of(SERIES)) for row in rows]


def _job(row):
    fields = {name: row[name] if name in ("state", "user") else int(float(row[name])) for name in FIELDS}
    asked = {"requested_cpus": fields["cpus"], "requested_memory_bytes": fields["memory_bytes"], "requested_nodes": 1}
    return Job(**fields, **asked, partition="batch", name="wrap", node_count=1)


def fill_store(folder: Path, jobs, now=np.inf):
    """Write the store as it was at `now`, and give its path."""
    with open_store(folder) as store:
        store.database.connection.execute("PRAGMA synchronous = OFF")
        record(store, as_of([job for job, _, _ in jobs], now))
        tables, summaries = store.usage, Summaries()
        for job, _, samples in jobs:
            attempt, so_far = ("", job.job_id, job.submit), samples.part(samples.times <= now)
            for time, values in zip(so_far.times.astype(int).tolist(), so_far.values.T[:, :, None], strict=True):
                summaries.add([attempt], time, dict(zip(SERIES, values, strict=True), network_share=np.zeros(1)))
                usage = summaries.usage([attempt])[0].tolist()
                tables.advance(time, [Progress(attempt, usage, time, time, summaries.to_bytes(attempt))])
            if job.end <= now:
                tables.keep_samples([(attempt, so_far.to_bytes())])
                tables.finish([attempt], [])
    return folder / FILE_NAME
