"""Run the benchmarks named, or all. Exits with 1 if a target is missed. Needs root, and what .ci/run installs."""

import sys

from benchmarks import (
    accuracy,
    advice,
    anomalies,
    applications,
    black_holes,
    careless_week,
    factors,
    forecast,
    growth,
    hint,
    job_accuracy,
    job_history,
    job_scale,
    job_series,
    large_store,
    leak_mail,
    like_jobs,
    maintenance,
    mining,
    nodes,
    pack,
    queries,
    quiet_week,
    repairs,
    scrape,
    slurm,
    soak,
)

BENCHMARKS = {
    "slurm": slurm.run,
    "scrape": scrape.run,
    "nodes": nodes.run,
    "forecast": forecast.run,
    "pack": pack.run,
    "queries": queries.run,
    "accuracy": accuracy.run,
    "hint": hint.run,
    "advice": advice.run,
    "job-accuracy": job_accuracy.run,
    "job-scale": job_scale.run,
    "large-store": large_store.run,
    "like-jobs": like_jobs.run,
    "job-history": job_history.run,
    "job-series": job_series.run,
    "applications": applications.run,
    "anomalies": anomalies.run,
    "mining": mining.run,
    "black-holes": black_holes.run,
    "repairs": repairs.run,
    "factors": factors.run,
    "growth": growth.run,
    "maintenance": maintenance.run,
    "leak-mail": leak_mail.run,
    "careless-week": careless_week.run,
    "quiet-week": quiet_week.run,
    "soak": soak.run,
}

names = sys.argv[1:] or list(BENCHMARKS)
if not set(names) <= BENCHMARKS.keys():
    sys.exit(f"usage: python -m benchmarks [{'] ['.join(BENCHMARKS)}]")
results = [BENCHMARKS[name]() for name in names]
sys.exit(0 if all(results) else 1)
