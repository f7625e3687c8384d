"""The model in force, and what it makes of the nodes. Importing this loads onnxruntime."""

from collections.abc import Iterable, Iterator

import numpy as np

from forewarn_alerting.models.node_anomaly.history import Values
from forewarn_alerting.models.node_anomaly.model import SPANS, AnomalyModel
from forewarn_alerting.models.node_anomaly.signals import SIGNALS
from forewarn_alerting.models.node_anomaly.tracker import Tracker, scores_of
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.store.node_samples import Sample
from forewarn_common.problems import BadValueError

REPLAYED_SAMPLES = 2 * max(SPANS)
"""Enough to bring the running levels back to about where they were."""
MOST_REASONS = 3
LEAST_SHARE = 0.1


def load(raw: bytes) -> AnomalyModel:
    model = AnomalyModel(raw)
    if model.features != list(SIGNALS):
        cause = "the model has not learnt the signals that this alerter samples"
        raise BadValueError(cause, "train it with --config or --db, not --series")
    return model


class Live:
    def __init__(self, model: AnomalyModel, earlier: Iterable[Sample]) -> None:
        self.model, self._tracker = model, Tracker(model)
        for sample in earlier:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        if sample.nodes:
            rows = self._tracker.rows_of(sample.nodes)
            self._tracker.advance(rows, np.full(len(rows), sample.time), sample.values)

    def verdicts(self, now: float) -> list[Verdict]:
        """Give one for each node that has been judged lately."""
        nodes = list(self._tracker.rows)
        surprises = self._tracker.surprises(np.arange(len(nodes)), np.full(len(nodes), now))
        scores = scores_of(surprises).tolist()
        return [
            Verdict(
                to_labels({"cluster": nodes[row][0], "node": nodes[row][1]}),
                scores[row],
                "; ".join(_reasons(np.nan_to_num(surprises[row]), *self._tracker.evidence(row))),
            )
            for row in np.flatnonzero(~np.isnan(surprises).all(axis=1)).tolist()
        ]


def _reasons(surprises: Values, values: Values, usual: Values) -> Iterator[str]:
    """The most surprising signal is named, and others only if they are high in themselves."""
    signals = list(SIGNALS.values())
    for rank, column in enumerate(np.argsort(-surprises)[:MOST_REASONS]):
        wording, spelling, noise = signals[column]
        is_off = surprises[column] >= LEAST_SHARE * surprises.sum() and values[column] - usual[column] > noise
        if surprises[column] > 0 and (is_off or rank == 0):
            reached, usually = spelling.format(values[column]), spelling.format(max(0, usual[column]))
            yield f"{wording} reached {reached}, and is usually {usually}"
