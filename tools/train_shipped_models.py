"""Train the job models that forewarn ships. Each file is one cluster's `sacct -P` output.

.venv/bin/python tools/train_shipped_models.py graham.sacct.gz mira.sacct.gz
"""

import logging
import os
import sys
import tempfile
import time
from pathlib import Path

from forewarn_alerting.jobs.importing.command import import_files
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.job_risk.history import load_history
from forewarn_alerting.models.job_risk.train.dataset import make_dataset
from forewarn_alerting.models.job_risk.train.fitting import fit
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.settings import Config


def main(files: list[Path]) -> None:
    config = Config()
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, FILE_NAME)
        for path in files:
            import_files([path], store, config, None, path.name)
        with read_store(store) as opened:
            past = load_history(opened, config.alerter.job_risk.failure_states)
    examples = make_dataset(past, float("inf"), config.alerter.job_risk.similarity)
    for kind in ("job-failure", "runtime"):
        # Trained until 0: it has seen none of any site's jobs.
        shipped_path(kind).write_bytes(fit(kind, examples, 0))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    os.environ["TZ"] = "UTC"
    time.tzset()
    main([Path(name) for name in sys.argv[1:]] or sys.exit(__doc__))
