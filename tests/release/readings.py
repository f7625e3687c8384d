"""What this version makes of a folder of fixtures. tools/make_fixtures.py records it, and the tests compare."""

import dataclasses
import gzip
import json
import math
from array import array
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.job_risk.features import feature_batches
from forewarn_alerting.models.job_risk.history import load_history
from forewarn_alerting.models.job_risk.model import load_model
from forewarn_alerting.models.job_risk.table import Moments
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.store.usage import NODE_STATE, STALLS
from tests.support.alerting import frames_of

FIXTURES = Path(__file__).with_name("fixtures")
EXPORTER = "http://127.0.0.1:10190"

NOW = 1_700_000_600


def unpack(fixtures, folder):
    """Opening a store migrates it, so the tests work on a copy."""
    folder.mkdir(exist_ok=True)
    for packed in fixtures.glob("*.gz"):
        (folder / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    return folder


def contents(store):
    """Read every table, through the product's own reader where the table has one."""
    storage, summaries = Storage(), Summaries()
    list(store.frames.loading(storage))
    alerts, jobs = store.restore_alerts(), list(store.jobs.with_executables())
    for attempt, _, record in store.usage.summaries():
        summaries.restore({attempt: record})
    signatures = store.database.connection.execute("SELECT job_id, signature FROM job_signatures ORDER BY 1")
    return plain(
        {
            "alerts": alerts,
            "ledgers": store.ledgers.saved,
            "frames": frames_of(storage),
            "jobs": jobs,
            "job_usage": [row[: -len(STALLS + NODE_STATE)] for row in store.usage.all_rows()],
            "job_stalls": [row[-len(STALLS + NODE_STATE) :] for row in store.usage.all_rows()],
            "job_summaries": summaries.signatures(summaries.attempts()),
            "job_signatures": {job: json.loads(text) for job, text in signatures},
            "job_samples": [Samples.from_bytes(raw) for *_, raw in store.usage.finished()],
            "node_samples": store.node_samples.since(0),
            "job_risks": [store.risks.given((cluster, *job.key)) for cluster, job in jobs],
            "imported_clusters": list(store.history.imported_clusters().items()),
            "node_states": [row[:3] for row in store.history.node_states(0)],
            "kernel_events": store.history.kernel_events(),
            "episodes": store.episodes.between(),
            "outages": store.outages.between(),
            "outages_until": store.history.outages_until(EXPORTER),
            "mails": store.mail.since(0),
            "mail_kinds": store.mail.on_since("memory-limit", False),
            "waits": [wait for cluster, job in jobs if (wait := store.waits.of(cluster, job))],
            "levels": store.levels.between(0, 2 * NOW),
            "node_loads": store.node_loads.by_node(0),
            "job_transitions": [(job.job_id, time, state) for _, job, time, state in store.transitions.seen(0)],
            "searches": store.jobs.searched_until("lab"),
            "feeds": store.history.position(EXPORTER),
            "gaps": store.history.gap_seconds(EXPORTER),
        }
    )


def scores(kind, fixtures, store):
    model = fixtures / f"{kind}.onnx"
    if score_file := KINDS[kind].score_file:
        series = fixtures / ("nodes.csv" if kind == "node-anomaly" else "jobs.csv")
        return plain(score_file(model, series))
    loaded, past = load_model(model, kind), load_history(store, ("FAILED", "OUT_OF_MEMORY", "TIMEOUT"))
    rows, table = past.ended[-30:], past.table
    at_submit = Moments(rows, table.submit[rows], np.zeros(len(rows), bool))
    moments = Moments.joined(at_submit, table.at(rows, table.start[rows]), table.at(rows, table.end[rows] - 1))
    return plain(loaded.run(loaded.inputs(view)) for view in feature_batches(past, moments, 0.7))


def plain(value):
    """Turn records and arrays into what JSON holds."""
    if dataclasses.is_dataclass(value):
        return plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, np.ndarray | np.generic | array):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
