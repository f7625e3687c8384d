"""Training the mining model on short windows of labelled jobs, as the alerter sees them."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES, BaseCard
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import (
    CPUS,
    LEVEL,
    MEMORY,
    MIN_SAMPLES,
    READ,
    SHAPES,
    WINDOW_SAMPLES,
    WRITTEN,
    JobWindow,
    LabelledJob,
    feature,
    features_of,
    jobs_of,
    known,
)
from forewarn_alerting.models.mining.model import ALIKE, KIND, LIKENESS, MiningModel
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_alerting.training.split import held_out_jobs, split_by_time
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import aligned, counted

MIN_JOBS = 2
PORTABLE = (
    *(feature(series, shape) for series in (CPUS, MEMORY) for shape in SHAPES),
    *(feature(series, LEVEL) for series in (READ, WRITTEN)),
)
"""The shipped model's features. A lower value of any of them can only make a job more like a miner."""
RECALL = 0.99
"""The model is asked only where there is evidence, so it errs towards yes."""
STEADY = 0.2
"""The baseline takes a job for a miner if the deviation of its load is under this share of the mean."""

_WINDOWS = 12_000
_MAX_WINDOWS_PER_JOB = 100
_MINING = re.compile(r"(?:crypto[-_ ]?)?min(?:er|ing)(?:[-_:/ ].*)?|crypto|1|true|yes", re.IGNORECASE)
# The series that a window keeps: all, those that an account with no privileges sees, or those of a stray process.
_VIEWS = (None, None, {CPUS, MEMORY}, {CPUS})


async def train(request: TrainRequest) -> Trained:
    if request.series is None:
        fix = "give --series a file whose `label` is `mining` for the miners"
        raise InputError(Problem("train mining", None, "needs jobs that are known to be miners", fix))
    everything = jobs_of(read_jobs(request.series))
    jobs = [job for job in everything if job.label and _series_of([job])]
    miners, others = [job for job in jobs if is_miner(job)], [job for job in jobs if not is_miner(job)]
    counts = f"{counted(len(miners), 'miner')} and {counted(len(others), 'other job')}"
    if min(len(miners), len(others)) < MIN_JOBS:
        cause = f"has {counts} with a label and {MIN_SAMPLES} samples, and needs {MIN_JOBS} of each"
        fix = "write `mining` in the column `label` for a miner, and anything else for another job"
        raise InputError(Problem(str(request.series), None, cause, fix))
    series = _series_of(jobs)
    features = [feature(name, aspect) for name in series for aspect in (LEVEL, *SHAPES)]
    report = [f"Trained on {counts}, of {len(everything):,} in the file."]
    report += _validate(miners + others, series, features)
    if CPUS not in series:
        report.append(f"With no `{CPUS}` in the file, this model is for `forewarn score`: the alerter will not use it.")
    return Trained(fit(jobs, features), report)


def _series_of(jobs: Sequence[LabelledJob]) -> list[str]:
    return sorted({name for job in jobs for name in job.tracks if len(known(job.samples(), name)) >= MIN_SAMPLES})


def _validate(jobs: list[LabelledJob], series: list[str], features: list[str]) -> list[str]:
    """Report how a model of the earlier jobs does on the later ones, beside the baseline."""
    starts = [min(track.times[0] for track in job.tracks.values()) for job in jobs]
    earlier, later = split_by_time(starts, [is_miner(job) for job in jobs])
    model = MiningModel(fit([jobs[row] for row in sorted(earlier)], features))
    windows, are_miners = windows_of([jobs[row] for row in sorted(later)])
    load = CPUS if CPUS in series else next((name for name in series if "cpu" in name.lower()), series[0])
    results = {
        "Boosted trees": rates(model.likeness(windows), ALIKE, are_miners),
        f"Baseline: steady {load}": baseline_rates(windows, are_miners, load),
    }
    rows = [(name, f"{found:.0%}", f"{mistaken:.0%}", f"{auc:.2f}") for name, (found, mistaken, auc) in results.items()]
    title = f"On short windows of {held_out_jobs(len(later), starts)}, by a model trained on the others:"
    return [title, *aligned(("", "Miners found", "Others mistaken", "AUC"), rows)]


def rates(scores: Floats, threshold: float, are_miners: NDArray[np.bool_]) -> tuple[float, float, float]:
    """Return the true positive rate, the false positive rate and the AUC. No score counts as a low one."""
    scores = np.nan_to_num(scores, nan=threshold - 1000)
    flagged = scores >= threshold
    return float(flagged[are_miners].mean()), float(flagged[~are_miners].mean()), roc_auc_score(are_miners, scores)


def baseline_rates(windows: list[JobWindow], are_miners: NDArray[np.bool_], series: str) -> tuple[float, float, float]:
    variation = features_of(windows, [feature(series, "variation")])[:, 0]
    return rates(-variation, -STEADY, are_miners)


def fit(jobs: Sequence[LabelledJob], features: Sequence[str]) -> bytes:
    """Return the ONNX file. The jobs must have enough samples, and be of both kinds."""
    windows, are_miners = windows_of(jobs)
    rows = features_of(windows, features).astype(np.float32)
    # A split between two neighbouring 32-bit numbers cannot be exported, so the last bits go.
    rows = (rows.view(np.uint32) & 0xFFFFFF00).view(np.float32)
    usable, kept = ~np.isnan(rows).all(axis=1), ~np.isnan(rows).all(axis=0)
    rows, truth, names = rows[usable][:, kept], are_miners[usable], np.array(features)[kept].tolist()
    trees = HistGradientBoostingClassifier(
        max_iter=60,
        max_depth=3,
        l2_regularization=1.0,
        class_weight="balanced",
        monotonic_cst=[-1] * len(names) if features == PORTABLE else None,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1):
        probabilities = trees.fit(rows, truth).predict_proba(rows)[:, 1]
    # Scale the odds so that the share RECALL of the miners' windows is over a half.
    edge = min(0.5, 0.999 * float(np.quantile(probabilities[truth], 1 - RECALL)))
    graph = Graph(names)
    probability = graph.pick(graph.estimator(trees, FEATURES), [1])
    scaled = graph.op("Mul", probability, 1 - edge)
    likeness = graph.op("Div", scaled, graph.linear(probability, [[1 - 2 * edge]], [edge]))
    expected = probabilities * (1 - edge) / (probabilities * (1 - 2 * edge) + edge)
    return graph.checked(BaseCard(kind=KIND), {FEATURES: rows}, {LIKENESS: (likeness, expected[:, None])})


def windows_of(jobs: Sequence[LabelledJob], seed: int = 0) -> tuple[list[JobWindow], NDArray[np.bool_]]:
    """Return each job's whole run and random windows of it, and whether each of those is a miner's."""
    random = np.random.default_rng(seed)
    count = min(_MAX_WINDOWS_PER_JOB, max(2, _WINDOWS // len(jobs)))
    windows = []
    for job in jobs:
        windows += [job.samples(), *(_random_window(job, random) for _ in range(count - 1))]
    return windows, np.repeat([is_miner(job) for job in jobs], count)


def _random_window(job: LabelledJob, random: np.random.Generator) -> JobWindow:
    times = max((track.times for track in job.tracks.values()), key=len)
    stride, size = int(random.choice([1, 1, 2, 4])), int(random.integers(MIN_SAMPLES, WINDOW_SAMPLES + 1))
    stride = max(1, min(stride, len(times) // size))
    first = int(random.integers(max(1, len(times) - size * stride + 1)))
    start, end = times[first], times[first : first + size * stride][-1]
    view = _VIEWS[random.integers(len(_VIEWS))] if CPUS in job.tracks else None
    window = {
        name: values[(at >= start) & (at <= end)][::stride]
        for name, (at, values) in job.tracks.items()
        if view is None or name in view
    }
    if CPUS in window and random.random() < 0.5:  # Let other work take a wandering share of the CPU.
        drift = np.cumsum(random.normal(0, random.uniform(0, 0.1), len(window[CPUS])))
        window[CPUS] = window[CPUS] * np.exp(drift)
    return window


def is_miner(job: LabelledJob) -> bool:
    return bool(_MINING.fullmatch(job.label))
