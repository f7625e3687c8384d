"""The mining model."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.mining import live
from forewarn_alerting.models.mining.features import CPUS, GPU, MIN_SAMPLES, jobs_of, sample_count
from forewarn_alerting.models.mining.model import ALIKE, KIND, MiningModel, load
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

log = logging.getLogger(__name__)


def score_file(model: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`. It judges behaviour alone, which is no proof."""
    loaded, file = read_model(model, MiningModel), read_jobs(series)
    jobs = jobs_of(file)
    heading, *clusters = file.cluster_column()
    needed = [CPUS, GPU] if CPUS in loaded.series else loaded.series
    if not any(name in job.tracks for job in jobs for name in needed):
        cause = f"has none of the metrics that the model needs: {shorten(', '.join(needed), 200)}"
        raise InputError(Problem(str(series), None, cause, "rename its columns, or train on a file that has the same"))
    scores = loaded.likeness([job.samples() for job in jobs]).tolist()
    if unknown := sum(map(math.isnan, scores)):
        knows = shorten(", ".join(loaded.series), 200)
        text = "%d of %d jobs are `unknown`: too short, or unlike all that the model was trained on. It knows %s."
        log.warning(text, unknown, len(jobs), knows)
    yield "job_id", "label", "score", *heading
    for job, score, cluster in zip(jobs, scores, clusters, strict=True):
        if math.isnan(score):
            # What is unlike all the training data is unlike the miners in it.
            yield job.id, "unknown", 0.0 if sample_count(job.samples(), needed) >= MIN_SAMPLES else "", *cluster
        else:
            yield job.id, "mining" if score >= ALIKE else "other", round(score, 4), *cluster


MINING = ModelKind(
    name=KIND,
    load=load,
    trainer=f"{__package__}.train",
    score_file=score_file,
    live=live.LiveMining,
    labels=("exported_cluster", "node", "job_id", "user", "pid", "uid"),
    expressions=live.expressions,
    history=live.history,
    needs="`hpc_job_mining_evidence` or `hpc_stray_process_mining_evidence`",
    may_score_nothing=True,
)
