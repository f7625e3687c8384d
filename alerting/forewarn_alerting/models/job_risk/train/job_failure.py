"""Training the job-failure model: an ensemble for the risk, and trees for the kind of end."""

import logging

import numpy as np

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import feature_names
from forewarn_alerting.models.job_risk.model import Card
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats
from forewarn_alerting.models.job_risk.train.examples import Examples
from forewarn_alerting.models.job_risk.train.members import ALWAYS, Member
from forewarn_alerting.models.job_risk.train.stacking import Stack
from forewarn_alerting.models.job_risk.train.trees import BoostedTrees
from forewarn_alerting.training.graph import Graph

log = logging.getLogger(__name__)


def train_job_failure(examples: Examples, trained_until: float) -> bytes:
    """Give the ONNX file. It has the deep members if the examples have their inputs. Raises TooFewJobsError."""
    judged, kinds = examples.judged(), dict(ALWAYS)
    if len(examples.inputs) > 1:
        from forewarn_alerting.models.job_risk.train.deep import DEEP

        kinds |= DEEP
    judged.require_enough("the finished jobs")
    earlier, later = judged.split()
    earlier.require_enough("the earlier jobs, to learn from,")
    later.require_enough("the later jobs, to weigh the members on,")
    log.info("Weighing the members: learning from %d jobs, and trying on %d later", earlier.job_count, later.job_count)
    stack = Stack(_predictions([kind(earlier) for kind in kinds.values()], later), later)
    log.info("Learning from all %d", judged.job_count)
    members, endings = [kind(judged) for kind in kinds.values()], _Endings(examples)

    graph, sample = Graph(feature_names()), later.sample()
    each, expected = graph.op("Concat", *(m.emit(graph) for m in members), axis=1), _predictions(members, sample)
    card = Card(
        kind="job-failure",
        jobs=judged.job_count,
        trained_until=trained_until,
        weights=dict(zip(kinds, stack.shares.round(3).tolist(), strict=True)),
        typical=_typical(judged.part(judged.failed == 0)),
    )
    outputs = {
        "risk": (stack.emit(graph, each), stack.predict(expected, sample)),
        "members": (each, expected),
        "outcomes": (endings.emit(graph), endings.predict(sample)),
    }
    return graph.checked(card, sample.inputs, outputs)


def _predictions(members: list[Member], examples: Examples) -> Floats:
    return np.column_stack([member.predict(examples) for member in members])


def _typical(examples: Examples) -> list[float | None]:
    columns = (column[column == column] for column in examples.inputs[FEATURES].T)
    return [float(f"{np.median(known):.4g}") if len(known) else None for known in columns]


class _Endings:
    def __init__(self, examples: Examples) -> None:
        examples = examples.part(examples.outcome != NONE).sample(50_000)
        self._trees = BoostedTrees(examples, examples.outcome, 50)
        # An outcome that the history does not have gets a column of zeros.
        self._spread = np.eye(len(OUTCOMES))[self._trees.estimator.classes_]

    def predict(self, examples: Examples) -> Floats:
        return np.asarray(self._trees.predict(examples) @ self._spread)

    def emit(self, graph: Graph) -> str:
        return graph.op("MatMul", self._trees.emit(graph), self._spread)
