"""Train the mining model that forewarn ships, on stand-ins for miners and on real applications.

.venv/bin/python tools/train_mining_model.py
"""

from pathlib import Path

from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.mining.features import CPUS, MEMORY, READ, WRITTEN, jobs_of
from forewarn_alerting.models.mining.model import KIND
from forewarn_alerting.models.mining.train import fit

TRACES = Path(__file__).parents[1] / "benchmarks/traces"
SERIES = (CPUS, MEMORY, READ, WRITTEN)

if __name__ == "__main__":
    jobs = [job for name in ("stand_ins", "applications") for job in jobs_of(read_jobs(TRACES / f"{name}.csv.gz"))]
    # `python -m benchmarks mining` fails if the model's results would earn it a weight.
    shipped_path(KIND).write_bytes(fit(jobs, SERIES, has_weight=False))
