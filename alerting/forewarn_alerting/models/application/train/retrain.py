"""The alerter's child process: train the application model on the store, and put it in force."""

import json
from collections import Counter
from pathlib import Path

from threadpoolctl import threadpool_limits

from forewarn_alerting.models.application.model import KIND
from forewarn_alerting.models.application.train.comparison import UnteachableError, compare_and_train
from forewarn_alerting.models.application.train.examples import from_store
from forewarn_alerting.models.kinds import site_model_path
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.child import run_as_child
from forewarn_common.config.applications import Patterns
from forewarn_common.files import write_output
from forewarn_common.text import printable

FEWEST_PER_CLASS = 10
"""From fewer jobs, nearly every new input would look unlike its name."""


def retrain(data_dir: Path, settings: str) -> list[str]:
    with read_store(data_dir / FILE_NAME) as store:
        jobs = from_store(store, Patterns(json.loads(settings)["applications"])).labelled()
    sizes = Counter(jobs.labels)
    ready = jobs.part([row for row, label in enumerate(jobs.labels) if sizes[label] >= FEWEST_PER_CLASS])
    try:
        with threadpool_limits(1):
            outcome = compare_and_train(ready)
    except UnteachableError as error:
        return [printable(f"no new application model: of the applications with {FEWEST_PER_CLASS} jobs, {error}")]
    write_output(site_model_path(data_dir, KIND), outcome.raw)
    return [f"a new application model is in force. {outcome.report[0]}"]


if __name__ == "__main__":
    run_as_child(retrain)
