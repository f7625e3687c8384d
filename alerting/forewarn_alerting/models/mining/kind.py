"""The mining model."""

from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.mining import live
from forewarn_alerting.models.mining.model import KIND, load
from forewarn_alerting.models.mining.scoring import score_file

MINING = ModelKind(
    name=KIND,
    load=load,
    trainer=f"{__package__}.train.command",
    score_file=score_file,
    live=live.LiveMining,
    expressions=live.expressions,
    history=live.history,
    needs="`hpc_job_mining_evidence` or `hpc_stray_process_mining_evidence`",
    may_score_nothing=True,
)
