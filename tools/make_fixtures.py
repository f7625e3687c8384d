"""Make a store and a model of each kind, all from synthetic data, for every later version to open.

.venv/bin/python -m tools.make_fixtures tests/release/fixtures/format-2

Run it once for each new format, with torch installed. A folder that has been committed is never made again.
"""

import asyncio
import gzip
import json
import math
import random
import sqlite3
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.jobs import GivenRisk
from forewarn_alerting.store.levels import Level
from forewarn_alerting.store.mail import Told
from forewarn_alerting.store.node_loads import NodeLoad
from forewarn_alerting.store.node_samples import Sample
from forewarn_alerting.store.outages import Outage
from forewarn_alerting.store.saved_state import Entry, Ledger, Pause
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_alerting.store.usage import Progress
from forewarn_common.slurm.events import Event, KernelEvent, NodeState
from forewarn_common.slurm.steps import Step, with_steps
from forewarn_common.slurm.waits import Cause, Limit, Wait
from tests.release.readings import EXPORTER, NOW, contents, scores, unpack
from tests.support.alerting import Bench, rule_file
from tests.support.histories import DAY, as_of, synthetic_jobs
from tests.support.processes import forewarn

CLUSTER = "lab"
RULES = rule_file(
    {"alert": "Now", "expr": "hpc_node_load1 > 1", "annotations": {"summary": "{{ $labels.node }} is busy"}},
    {"alert": "Later", "expr": "avg_over_time(hpc_node_load1[5m]) > 1", "for": "1d"},
)


def job_series(labels, seed, count=32, wobble=0.0):
    """Jobs of the first label are steady. The others' memory grows, and their CPU use wavers."""
    rng, lines = random.Random(seed), ["timestamp,job_id,label,cpus_busy,memory_bytes"]
    for job in range(count):
        kind, size = job % 2, rng.uniform(1, 2)
        for step in range(16):
            cpus, memory = rng.gauss(4 - 2 * kind, 0.05 + 0.4 * kind), 1e8 * size * (1 + kind * step / 8)
            memory *= 1 + wobble * math.sin(job * step + step)
            lines.append(f"{NOW + 600 * job + 30 * step},{job + 1},{labels[kind]},{cpus:.3f},{memory:.0f}")
    return "\n".join(lines) + "\n"


def node_series(steps, seed):
    rng, lines = random.Random(seed), ["timestamp,node,load,heat"]
    for step in steps:
        for node in ("n1", "n2"):
            load = rng.uniform(0, 8)
            lines.append(f"{NOW + 300 * step},{node},{load:.2f},{rng.gauss(40 + 5 * load, 0.5):.2f}")
    return "\n".join(lines) + "\n"


def accounted(job):
    steps = [Step(name, "COMPLETED", job.start, job.end, 64 << 20, 1, 1, 1) for name in ("batch", "0", "1")]
    steps = [step._replace(read=3 << 20, written=2 << 20, gpu_percent=40, gpu_memory=1 << 30) for step in steps]
    return with_steps(job._replace(elapsed=job.run_time), steps[: 1 + job.job_id % 3])


def add_history(store):
    everything = list(synthetic_jobs(240, users=3, jobs_a_day=90, start=NOW - 4 * DAY, seed=22))
    now = everything[-1].start
    jobs = [job._replace(executables=("solver",)) for job in as_of(everything, now)]
    jobs = [accounted(job) if job.start and job.end else job for job in jobs]
    jobs[1] = jobs[1]._replace(het_job_id=jobs[1].job_id, het_job_offset=0)
    jobs[2] = jobs[2]._replace(clocks_back_at=jobs[2].submit + 60)
    jobs[3] = jobs[3]._replace(suspended=30, unix_group="staff")
    jobs[4] = jobs[4]._replace(state="NODE_FAIL", failed_node=jobs[4].nodes)
    jobs[5] = jobs[5]._replace(state="CANCELLED", cancelled_by="1001", canceller="owner")
    jobs[6] = jobs[6]._replace(
        folder="0a1b" + "c" * 12, command="0a1b" + "d" * 12, extension="sh", dependency="afterok"
    )
    events = [Event("update", now, job, accounted=True) for job in jobs]
    events.append(Event("update", jobs[3].start + 5, jobs[3]._replace(state="SUSPENDED", end=None)))
    events.append(Event("node_state", now - DAY, node=NodeState("n13", "down", ("drain",), "Lüfter")))
    xid = KernelEvent("n13", "b" * 32, 5_000_000, "xid", "Xid", "restart", "0000:3b:00.0", 79, 7, "NVRM: Xid")
    events.append(Event("kernel", now - DAY, kernel=xid))
    store.history.add_live(EXPORTER, CLUSTER, events, Position(now, now - 60), (now - 900, now - 600))
    store.outages.add([Outage(CLUSTER, "n2", now - 2 * DAY, now - 2 * DAY + 600, "down+not_responding", "No answer")])
    store.history.set_outages_until(EXPORTER, now)
    store.jobs.blame([(CLUSTER, job, job.end + 30) for job in jobs if job.state == "FAILED"][:2])
    store.jobs.note_search(CLUSTER, now)
    store.risks.save([GivenRisk(CLUSTER, job.job_id, job.submit, 0.25, 0.5) for job in jobs[-5:]])
    store.mail.note_on({"memory-limit": False}, now - DAY)
    told = ("lab/7", "<1@example.org>", now, "sent", "user1", "solve", "user1@example.org", "Job 7 needs memory", "")
    store.mail.save([Told("memory-limit", False, *told)])
    limit = Limit("partition", "batch", "time", 60, 120)
    store.waits.add(CLUSTER, [Wait(*jobs[-1].key, Cause("PartitionTimeLimit", True, limit), now - 60, now)])
    store.node_loads.add([NodeLoad(int(now), CLUSTER, "n1", 1.5, 2**30)])
    store.levels.add([Level(CLUSTER, "cpus", "batch", now, 64)])
    store.history.add_imported_clusters({"linux": CLUSTER})
    return jobs


def add_usage(store, job):
    attempt, summaries, rng = (CLUSTER, job.job_id, job.submit), Summaries(), np.random.default_rng(job.job_id)
    for time in range(job.start, job.start + 6):
        summaries.add([attempt], time, {name: rng.random(1) for name in (*SERIES, "network_share")})
        usage = summaries.usage([attempt])[0].tolist()
        store.usage.advance(time, [Progress(attempt, usage, time, time, summaries.to_bytes(attempt))])
    if job.end:
        store.usage.keep_samples([(attempt, summaries.held(attempt).to_bytes())])
        store.usage.finish([attempt], zip([attempt], summaries.signatures([attempt]), strict=True))


async def add_alerts(store, scratch):
    (scratch / "rules.yml").write_text(yaml.safe_dump(RULES))
    bench = Bench(scratch / "rules.yml")
    for load in (5, 4, 0):
        await bench.tick(f'hpc_node_load1{{node="n1"}} {load}\nhpc_node_load1{{node="n2"}} 7')
    store.save(bench.engine.alerts, bench.source.storage, CLUSTER)
    group = (("alertname", "Now"),)
    entries = {(*group, ("node", "n2")): Entry(NOW - 540, NOW - 500, {"summary": "n2 is busy"}, told=True)}
    store.ledgers.save({"0123456789abcdef": Ledger(entries, {group: Pause(NOW - 500, 1)})})


def make_store(folder, scratch):
    with open_store(scratch / "data") as store:
        jobs = add_history(store)
        for job in (jobs[0], next(job for job in jobs if job.state == "RUNNING")):
            add_usage(store, job)
        asyncio.run(add_alerts(store, scratch))
        values = np.arange(2.0 * len(SIGNALS)).reshape(2, -1)
        values[0, 0] = math.nan
        store.node_samples.add([Sample(NOW, [(CLUSTER, "n1"), (CLUSTER, "n2")], values)])
        for (table,) in store.database.connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            if not store.database.connection.execute(f"SELECT 1 FROM {table}").fetchone():
                raise sqlite3.DataError(f"{table} is empty: give it rows here")
        store.database.connection.execute("VACUUM INTO ?", (str(folder / FILE_NAME),))


def make_models(folder, scratch):
    lessons = {
        "job-series": job_series(("COMPLETED", "OUT_OF_MEMORY"), 0),
        "application": job_series(("steady", "growing"), 0),
        "mining": job_series(("mining", "solver"), 0, wobble=0.01),
        "node-anomaly": node_series(range(400), 0),
    }
    for kind in KINDS:
        source = ("--db", scratch / "data" / FILE_NAME)
        if "series" in KINDS[kind].train_options:
            source = ("--series", scratch / "lesson.csv")
            source[1].write_text(lessons[kind])
        done = forewarn("train", kind, *source, "--out", folder / f"{kind}.onnx")
        if done.returncode:
            sys.exit(done.stderr)
    (folder / "jobs.csv").write_text(job_series(("", ""), 1, count=6))
    (folder / "nodes.csv").write_text(node_series(range(400, 430), 1))


def pack(made, target):
    for path in made.iterdir():
        (target / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def record_readings(target, scratch):
    folder = unpack(target, scratch / "copy")
    with open_store(folder) as store:
        expected = {"store": contents(store)} | {kind: scores(kind, folder, store) for kind in KINDS}
    (target / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected, indent=1).encode(), mtime=0))


def main(target):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch, made = Path(name), Path(name, "made")
        made.mkdir()
        make_store(made, scratch)
        make_models(made, scratch)
        pack(made, target)
        record_readings(target, scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
