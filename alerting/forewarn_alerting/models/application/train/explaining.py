"""The SHAP summary: how much each metric moves each class's probability. It needs the extra `explain`."""

import logging
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.application.features import USED
from forewarn_alerting.models.application.train.comparison import Outcome
from forewarn_alerting.models.application.train.examples import Examples
from forewarn_common.plots import picture_of
from forewarn_common.text import printable, shorten

_EXPLAINED_JOBS, _BACKGROUND_JOBS = 40, 10
_LISTED_METRICS, _DRAWN_METRICS = 3, 20


class Summary(NamedTuple):
    metrics: list[str]
    classes: list[str]
    weights: Floats
    """Metrics by classes: the mean size of the metric's SHAP value."""

    def lines(self) -> Iterator[str]:
        yield from ("", "SHAP summary, the metrics that move each probability most, and by how much on average:")
        for label, weights in zip(self.classes, self.weights.T, strict=True):
            top = np.argsort(-weights)[:_LISTED_METRICS]
            yield f"{label}: {', '.join(f'{self.metrics[row]} {weights[row]:.3f}' for row in top)}"

    def picture(self, file_format: str) -> bytes:
        from matplotlib.figure import Figure

        top = np.argsort(-self.weights.sum(axis=1))[:_DRAWN_METRICS]
        figure = Figure(figsize=(5 + 0.5 * len(self.classes), 2.5 + 0.35 * len(top)), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(self.weights[top], cmap="Blues", vmin=0, aspect="auto"), label="Mean |SHAP value|")
        classes = [shorten(printable(label), 24) for label in self.classes]
        axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(top)), [shorten(printable(self.metrics[row]), 40) for row in top], parse_math=False)
        axes.set_title("What moves each probability")
        return picture_of(figure, file_format)


def summarise(outcome: Outcome, jobs: Examples) -> Summary:
    import shap

    logging.getLogger("shap").setLevel(logging.ERROR)
    rows = np.random.default_rng(0).permutation(outcome.lesson.inputs(jobs.views[0]))[:_EXPLAINED_JOBS]
    if isinstance(outcome.classifier, RandomForestClassifier):
        values = shap.TreeExplainer(outcome.classifier).shap_values(rows, check_additivity=False)
    else:
        explainer = shap.KernelExplainer(outcome.classifier.predict_proba, rows[-_BACKGROUND_JOBS:])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Percentiles of a steady series are the same column twice.
            values = explainer.shap_values(rows, nsamples=300, silent=True)
    count = len(jobs.metrics)
    by_metric = values[:, :-count].reshape(len(rows), count, len(USED), -1).sum(axis=2) + values[:, -count:]
    return Summary(jobs.metrics, outcome.lesson.classes, abs(by_metric).mean(axis=0))
