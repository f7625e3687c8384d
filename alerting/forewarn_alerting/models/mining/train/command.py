"""`forewarn train mining`."""

from collections.abc import Sequence

from forewarn_alerting.models.mining.features import CPUS, LEVEL, MIN_SAMPLES, SHAPES, Job, feature, jobs_in, known
from forewarn_alerting.models.mining.model import ALIKE, MiningModel
from forewarn_alerting.models.mining.train.examples import is_miner
from forewarn_alerting.models.mining.train.fitting import Examples, Figures, baseline, fit
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_alerting.training.split import VALIDATION_SHARE, held_out_jobs
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import aligned, counted

MIN_JOBS = 2


async def train(request: TrainRequest) -> Trained:
    if request.series is None:
        fix = "give --series a file whose `label` is `mining` for the miners"
        raise InputError(Problem("train mining", None, "needs jobs that are known to be miners", fix))
    everything = jobs_in(request.series)
    jobs = [job for job in everything if job.label and _series_of([job])]
    miners, others = [job for job in jobs if is_miner(job)], [job for job in jobs if not is_miner(job)]
    counts = f"{counted(len(miners), 'miner')} and {counted(len(others), 'other job')}"
    if min(len(miners), len(others)) < MIN_JOBS:
        cause = f"has {counts} with a label and {MIN_SAMPLES} samples, and needs {MIN_JOBS} of each"
        fix = "write `mining` in the column `label` for a miner, and anything else for another job"
        raise InputError(Problem(str(request.series), None, cause, fix))
    series = _series_of(jobs)
    features = [feature(name, aspect) for name in series for aspect in (LEVEL, *SHAPES)]
    trial, raw = _trial(miners, others, series, features), fit(jobs, features)
    report = [f"Learnt from {counts}, of {len(everything):,} in the file.", *trial]
    if CPUS not in series:
        report.append(f"With no `{CPUS}` in the file, this model is for `forewarn score`: the alerter will not use it.")
    return Trained(raw, report)


def _series_of(jobs: Sequence[Job]) -> list[str]:
    return sorted({name for job in jobs for name in job.tracks if len(known(job.samples(), name)) >= MIN_SAMPLES})


def _trial(miners: list[Job], others: list[Job], series: list[str], features: list[str]) -> list[str]:
    earlier, later = [], []
    for jobs in (miners, others):
        split = len(jobs) - max(1, round(VALIDATION_SHARE * len(jobs)))
        earlier += jobs[:split]
        later += jobs[split:]
    examples = Examples.of(later)
    load = CPUS if CPUS in series else next((name for name in series if "cpu" in name.lower()), series[0])
    likeness = MiningModel(fit(earlier, features)).likeness(examples.samples)
    results = {"Boosted trees": Figures.of(likeness, ALIKE, examples.are_miners)}
    results[f"Baseline: steady {load}"] = baseline(examples, load)
    rows = [(name, f"{found:.0%}", f"{mistaken:.0%}", f"{auc:.3f}") for name, (found, mistaken, auc) in results.items()]
    starts = [min(track.times[0] for track in job.tracks.values()) for job in (*earlier, *later)]
    title = f"On stretches of {held_out_jobs(len(later), starts)}, by a model of the others:"
    return [title, *aligned(("", "Miners found", "Others mistaken", "AUC"), rows)]
