"""The node-anomaly model."""

import logging
from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.node_anomaly import live
from forewarn_alerting.models.node_anomaly.features import KIND
from forewarn_alerting.models.node_anomaly.model import AnomalyModel, load, score_histories
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

log = logging.getLogger(__name__)


def score_file(model_path: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`. A file of several clusters gets a column for them."""
    model, file = read_model(model_path, AnomalyModel), NodeFile(series)
    missing = [metric for metric in model.features if metric not in file.metrics]
    if missing == model.features:
        cause = f"has none of the model's metrics: {shorten(', '.join(missing), 200)}"
        raise InputError(Problem(str(series), None, cause, "name them as in the history that the model learnt from"))
    if missing:
        log.warning("Scoring without what the file lacks: %s", shorten(", ".join(missing), 200))
    histories = file.histories(model.features, model.card.counters, model.card.step)
    width = 3 + (len({cluster for cluster, _ in histories}) > 1)
    yield ("node", "timestamp", "score", "cluster")[:width]
    for (cluster, name), scores in score_histories(model, histories):
        for time, score in zip(histories[cluster, name].times.tolist(), scores.tolist(), strict=True):
            yield (name, int(time) if time.is_integer() else time, round(score, 6), cluster)[:width]


NODE_ANOMALY = ModelKind(
    name=KIND,
    load=load,
    trainer=f"{__package__}.train.command",
    train_options=("db", "series", "since"),
    score_file=score_file,
    live=live.LiveNodeAnomaly,
    expressions=live.expressions,
    is_probability=False,
    gauges=(live.LEARNED,),
    replay=live.ReplayedNodeAnomaly,
    needs="`hpc_node_memory_bytes` and the other series of a node that is in service",
)
