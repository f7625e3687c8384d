"""The node-anomaly model."""

from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.node_anomaly import live
from forewarn_alerting.models.node_anomaly.history import KIND
from forewarn_alerting.models.node_anomaly.model import load
from forewarn_alerting.models.node_anomaly.replay import ReplayedNodeAnomaly
from forewarn_alerting.models.node_anomaly.scoring import score_file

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
    replay=ReplayedNodeAnomaly,
    needs="`hpc_node_memory_bytes` and the other series of a node that is in service",
)
