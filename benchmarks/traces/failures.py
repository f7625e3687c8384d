"""Record lab jobs that leak, stall, crash and succeed: `python -m benchmarks.traces.failures`, as root, in 10 minutes.

The samples and the jobs' records are those that a real alerter put in its store.
"""

import csv
import gzip
import io
import random
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measuring import scratch_folder
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.store.store import FILE_NAME, read_store
from tests.support.breakage import query
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for
from tests.support.slurm import slurm_lab

SERIES_FILE = Path(__file__).with_name("failures.csv.gz")
JOBS_FILE = Path(__file__).with_name("failures-jobs.csv.gz")
FIELDS = ("job_id", "submit", "start", "end", "time_limit", "cpus", "memory_bytes", "state", "user")
KINDS = {
    "leak": 15,
    "stall": 7,
    "watchdog": 8,
    "crash": 4,
    "steady": 18,
    "levelling": 20,
    "sawtooth": 10,
    "pausing": 18,
}
JOBS, SECONDS_APART, INTERVAL = 480, 1.1, "3s"


@contextmanager
def watched_lab(folder, **alerter):
    """Yield a lab that runs 96 jobs at once, and the URL of an alerter whose data is in `folder`."""
    with slurm_lab() as lab:
        lab.run("scontrol", "update", "PartitionName=batch", "OverSubscribe=FORCE:4")
        shutil.copy(Path(__file__).with_name("failures_job.py"), lab.folder / "work")
        address, config = f"127.0.0.1:{free_port()}", folder / "config.yml"
        settings = {
            "exporter": {"listen": f"127.0.0.1:{free_port()}", "slurm": "local", "interval": INTERVAL},
            "alerter": {"listen": address, "interval": INTERVAL, "data_dir": str(folder), **alerter},
        }
        config.write_text(yaml.safe_dump(settings))
        with running([*lab.inside, FOREWARN, "run", "--config", config], folder / "log"):
            wait_for(lambda: fetch(f"http://{address}/-/ready"), "the alerter")
            yield lab, f"http://{address}"


def submit(lab, kind, seed, user):
    """Nothing in the request tells the kind."""
    megabytes = random.Random(f"memory {seed}").randrange(50, 160, 10)
    script = f"exec /usr/bin/python3 failures_job.py {kind} {megabytes} {seed}"
    return int(lab.submit(script, f"--mem={megabytes}", "--time=2", user=user))


def record():
    rng, kinds = random.Random(0), {}
    with scratch_folder() as folder:
        (folder / "none.yml").write_text("groups: [{name: none, rules: [{alert: Never, expr: hpc_slurm_up < 0}]}]")
        with watched_lab(folder, rules=["none.yml"]) as (lab, _):
            for seed, kind in enumerate(rng.choices(list(KINDS), list(KINDS.values()), k=JOBS)):
                kinds[submit(lab, kind, seed, rng.choice(["alice", "bob", "carol"]))] = kind
                time.sleep(SECONDS_APART - time.time() % SECONDS_APART)
            unsettled = "SELECT 1 FROM jobs WHERE end IS NULL OR state = 'COMPLETING' UNION SELECT 1 FROM job_summaries"
            wait_for(lambda: not query(folder / FILE_NAME, unsettled), "the jobs to end", 600)
        with read_store(folder / FILE_NAME) as store:
            jobs = [[*(getattr(job, name) for name in FIELDS), kinds[job.job_id]] for _, job in store.jobs.by_submit()]
            _write(JOBS_FILE, [[*FIELDS, "kind"], *jobs])
            _write(SERIES_FILE, _series_rows(sorted(store.usage.finished())))


def _series_rows(finished):
    jobs = [(job_id, end, state, Samples.from_bytes(raw)) for (_, job_id, _), end, state, raw in finished]
    names = tuple(sorted({name for *_, samples in jobs for name in samples.names}))
    yield ["timestamp", "job_id", "label", *names]
    for job_id, end, state, samples in jobs:
        ran = samples.of(names).part(samples.times < end)
        for at, values in zip(ran.times, ran.values.T, strict=True):
            yield [int(at), job_id, state, *("" if np.isnan(value) else f"{value:.4g}" for value in values)]


def _write(path, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    path.write_bytes(gzip.compress(text.getvalue().encode(), mtime=0))


if __name__ == "__main__":
    record()
