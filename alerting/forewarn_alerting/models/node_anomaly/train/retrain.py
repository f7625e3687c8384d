"""The alerter's child process. With no labels to hold a contest on, the new model always takes over."""

from pathlib import Path

from forewarn_alerting.models.kinds import site_model_path
from forewarn_alerting.models.node_anomaly.history import KIND
from forewarn_alerting.models.node_anomaly.train.command import from_store, learn_from
from forewarn_alerting.store.store import FILE_NAME
from forewarn_alerting.training.child import run_as_child
from forewarn_common.files import write_output


def retrain(data_dir: Path, budget: str) -> list[str]:
    store = data_dir / FILE_NAME
    trained = learn_from(str(store), from_store(store, 0), float(budget))
    write_output(site_model_path(data_dir, KIND), trained.raw)
    return [f"a new {KIND} model is in force", *trained.report]


if __name__ == "__main__":
    run_as_child(retrain)
