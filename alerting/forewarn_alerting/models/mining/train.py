"""Training the mining model on short windows of labelled jobs, as the alerter sees them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.mining.features import (
    CPUS,
    GPU,
    IMBALANCE,
    LEVEL,
    LIVE_SERIES,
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
    sample_count,
)
from forewarn_alerting.models.mining.model import ALIKE, KIND, LIKENESS, Card, MiningModel, Range
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_alerting.training.split import held_out_jobs, split_by_time
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import aligned, counted, shorten

MIN_JOBS = 2
MAX_MISTAKEN = 0.05
MIN_FOUND = 0.95
"""The alerter's plain rule, that a suspect is busy, finds every miner. To replace it, a model must come close."""
STEADY = 0.2
"""The baseline takes a job for a miner if the deviation of its load is under this share of the mean."""

_WINDOWS = 12_000
_MAX_WINDOWS_PER_JOB = 100
_MINING = re.compile(r"(?:crypto[-_ ]?)?min(?:er|ing)(?:[-_:/ ].*)?|crypto|1|true|yes", re.IGNORECASE)
_AIMED_MISTAKEN = 0.03
"""Under MAX_MISTAKEN, to leave room for chance."""
_FOLDS = 5
_MIN_WINDOW_SAMPLES = 8
"""In fewer, most programs look steady."""


class Rates(NamedTuple):
    found: float
    mistaken: float
    auc: float

    @property
    def earn_weight(self) -> bool:
        return self.found >= MIN_FOUND and self.mistaken <= MAX_MISTAKEN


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
    validation, results = _validate(miners + others, series)
    report = [f"Trained on {counts}, of {len(everything):,} in the file.", *validation]
    if CPUS not in series:
        report.append(f"With no `{CPUS}` in the file, this model is for `forewarn score`: the alerter will not use it.")
    elif unread := [name for name in series if name not in LIVE_SERIES]:
        names = shorten(", ".join(unread), 200)
        report.append(f"The alerter does not give it {names}, and without those it may answer `unknown`.")
    if CPUS in series and not results.earn_weight:
        bar = f"find {MIN_FOUND:.0%} of the miners, and mistake at most {MAX_MISTAKEN:.0%} of the others"
        report.append(f"The alerter will give this model no weight. For that it must {bar}.")
    return Trained(fit(jobs, series, has_weight=results.earn_weight), report)


def _series_of(jobs: Sequence[LabelledJob]) -> list[str]:
    return sorted({name for job in jobs for name in job.tracks if len(known(job.samples(), name)) >= MIN_SAMPLES})


def _validate(jobs: list[LabelledJob], series: list[str]) -> tuple[list[str], Rates]:
    """Report how a model of the earlier jobs does on the later ones, beside the baseline."""
    starts = [min(track.times[0] for track in job.tracks.values()) for job in jobs]
    earlier, later = split_by_time(starts, [is_miner(job) for job in jobs])
    model = MiningModel(fit([jobs[row] for row in sorted(earlier)], series))
    windows, are_miners = windows_of([jobs[row] for row in sorted(later)])
    load = CPUS if CPUS in series else next((name for name in series if "cpu" in name.lower()), series[0])
    own = rates(model.likeness(windows), ALIKE, are_miners)
    results = {"Boosted trees": own, f"Baseline: steady {load}": baseline_rates(windows, are_miners, load)}
    rows = [(name, f"{found:.0%}", f"{mistaken:.0%}", f"{auc:.2f}") for name, (found, mistaken, auc) in results.items()]
    title = f"On short windows of {held_out_jobs(len(later), starts)}, by a model trained on the others:"
    return [title, *aligned(("", "Miners found", "Others mistaken", "AUC"), rows)], own


def rates(scores: Floats, threshold: float, are_miners: NDArray[np.bool_]) -> Rates:
    """No score counts as a low one."""
    scores = np.nan_to_num(scores, nan=threshold - 1000)
    flagged = scores >= threshold
    found, mistaken = float(flagged[are_miners].mean()), float(flagged[~are_miners].mean())
    return Rates(found, mistaken, roc_auc_score(are_miners, scores))


def baseline_rates(windows: list[JobWindow], are_miners: NDArray[np.bool_], series: str) -> Rates:
    variation = features_of(windows, [feature(series, "variation")])[:, 0]
    return rates(-variation, -STEADY, are_miners)


def fit(jobs: Sequence[LabelledJob], series: Sequence[str], *, has_weight: bool = False) -> bytes:
    """Return the ONNX file. The jobs must have enough samples, and be of both kinds."""
    windows, are_miners = windows_of(jobs)
    features = [feature(name, aspect) for name in series for aspect in (LEVEL, *SHAPES)]
    if READ in series and WRITTEN in series:
        features.append(feature(IMBALANCE, LEVEL))
    rows = features_of(windows, features).astype(np.float32)
    # A split between two neighbouring 32-bit numbers cannot be exported, so the last bits go.
    rows = (rows.view(np.uint32) & 0xFFFFFF00).view(np.float32)
    usable, kept = ~np.isnan(rows).all(axis=1), ~np.isnan(rows).all(axis=0)
    rows, truth, names = rows[usable][:, kept], are_miners[usable], np.array(features)[kept].tolist()
    programs = np.repeat(_programs_of(jobs), len(windows) // len(jobs))[usable]
    with threadpool_limits(1):
        trees, edge = _trees(rows, truth), _threshold(rows, truth, programs)
        probabilities = trees.predict_proba(rows)[:, 1]
    whole_runs = features_of([job.samples() for job in jobs], names)
    card = Card(
        kind=KIND,
        ranges={
            name: _range_of(values, may_be_missing=bool(np.isnan(of_runs).any()))
            for name, values, of_runs in zip(names, rows.T, whole_runs.T, strict=True)
            if name.endswith(LEVEL)
        },
        min_samples=min(_MIN_WINDOW_SAMPLES, *(sample_count(job.samples(), series) for job in jobs)),
        knows_gpus=GPU in series,
        has_weight=has_weight,
    )
    # Scale the odds so that the threshold is at a half.
    graph = Graph(names)
    probability = graph.pick(graph.estimator(trees, FEATURES), [1])
    scaled = graph.op("Mul", probability, 1 - edge)
    likeness = graph.op("Div", scaled, graph.linear(probability, [[1 - 2 * edge]], [edge]))
    expected = probabilities * (1 - edge) / (probabilities * (1 - 2 * edge) + edge)
    return graph.checked(card, {FEATURES: rows}, {LIKENESS: (likeness, expected[:, None])})


def _trees(rows: NDArray[np.float32], truth: NDArray[np.bool_]) -> HistGradientBoostingClassifier:
    trees = HistGradientBoostingClassifier(
        max_iter=60, max_depth=3, l2_regularization=1.0, class_weight="balanced", early_stopping=False, random_state=0
    )
    return trees.fit(rows, truth)


def _programs_of(jobs: Sequence[LabelledJob]) -> list[str]:
    """Take a label for a program's name if the honest jobs have several, and otherwise each job for a program."""
    has_names = len({job.label for job in jobs if not is_miner(job)}) >= _FOLDS
    return [job.label if has_names else str(index) for index, job in enumerate(jobs)]


def _threshold(rows: NDArray[np.float32], truth: NDArray[np.bool_], programs: NDArray[np.str_]) -> float:
    """Return the probability that few windows of honest programs reach, in trees that have not seen those programs."""
    honest, scores = np.flatnonzero(~truth), []
    if (folds := min(_FOLDS, len(set(programs[honest])))) < 2:
        return 0.5
    for _, left_out in GroupKFold(folds).split(honest, groups=programs[honest]):
        seen = np.delete(np.arange(len(rows)), honest[left_out])
        columns = rows[:, ~np.isnan(rows[seen]).all(axis=0)]
        scores.append(_trees(columns[seen], truth[seen]).predict_proba(columns[honest[left_out]])[:, 1])
    return float(np.clip(np.quantile(np.concatenate(scores), 1 - _AIMED_MISTAKEN) + 0.001, 0.5, 0.999))


def _range_of(values: NDArray[np.float32], *, may_be_missing: bool) -> Range:
    """Allow from half the lowest value that was seen to twice the highest."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return Range(low=low - abs(low) / 2, high=high + abs(high), may_be_missing=may_be_missing)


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
    stride, size = int(random.choice([1, 1, 2, 4])), int(random.integers(_MIN_WINDOW_SAMPLES, WINDOW_SAMPLES + 1))
    stride = max(1, min(stride, len(times) // size))
    first = int(random.integers(max(1, len(times) - size * stride + 1)))
    start, end = times[first], times[first : first + size * stride][-1]
    window = {name: values[(at >= start) & (at <= end)][::stride] for name, (at, values) in job.tracks.items()}
    if CPUS in window and random.random() < 0.5:  # Let other work take a wandering share of the CPU.
        drift = np.cumsum(random.normal(0, random.uniform(0, 0.1), len(window[CPUS])))
        window[CPUS] = window[CPUS] * np.exp(drift)
    return window


def is_miner(job: LabelledJob) -> bool:
    return bool(_MINING.fullmatch(job.label))
