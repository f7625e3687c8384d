"""The node-anomaly model."""

from collections.abc import Iterator
from pathlib import Path

from forewarn_alerting.inference import check_file_metrics, read_model
from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.node_anomaly import live
from forewarn_alerting.models.node_anomaly.features import KIND
from forewarn_alerting.models.node_anomaly.model import AnomalyModel, load
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.tracker import score_histories


def score_file(model_path: Path, series: Path) -> Iterator[tuple[object, ...]]:
    """Yield the header and the rows of `forewarn score`. A file of several clusters gets a column for them."""
    model, file = read_model(model_path, AnomalyModel), NodeFile(series)
    check_file_metrics(series, file.metrics, model.features)
    histories = file.histories(model.features, model.card.counters, model.card.step)
    width = 4 if len({cluster for cluster, _ in histories}) > 1 else 3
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
    labels=("node",),
    expressions=live.expressions,
    is_probability=False,
    gauges=(live.LEARNED,),
    replay=live.ReplayedNodeAnomaly,
    needs="`hpc_node_memory_bytes` and the other series of a node that is in service",
)
