"""What `train application --plot` draws: each application's precision-recall curve, and the SHAP summary."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.application.model import Answers
from forewarn_common.files import write_output
from forewarn_common.plots import picture_of
from forewarn_common.text import counted, printable, shorten

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

_COLUMNS, _INCHES = 5, 2.4
_DRAWN_METRICS = 20


class Curve(NamedTuple):
    """One application against all others, as the score that a job needs to be called so falls."""

    jobs: int
    recall: Floats
    precision: Floats
    average_precision: float
    chance: float
    """The precision of guessing."""
    chosen: tuple[float, float] | None
    """The recall and precision of the model's own answers, if it gave this one at all."""


def curves_of(classes: Sequence[str], truth: NDArray[np.str_], answers: Answers) -> dict[str, Curve]:
    """Return a curve for each of the model's classes that has a job in `truth`."""
    curves = {}
    for label, scores in zip(classes, answers.class_scores.T, strict=True):
        is_own, is_named = truth == label, np.array(answers.labels) == label
        if is_own.any():
            precision, recall, _ = precision_recall_curve(is_own, scores)
            chosen = (is_named[is_own].mean(), is_own[is_named].mean()) if is_named.any() else None
            average = average_precision_score(is_own, scores)
            curves[label] = Curve(int(is_own.sum()), recall, precision, average, is_own.mean(), chosen)
    return curves


def draw(
    path: Path, classes: Sequence[str], curves: dict[str, Curve], metrics: Sequence[str], weights: Floats | None
) -> None:
    """`weights` are the SHAP values, metrics by classes."""
    from matplotlib.figure import Figure

    columns = min(max(len(classes), 3), _COLUMNS * math.ceil(len(classes) / 50))
    heights = [1 + _INCHES * math.ceil(len(classes) / columns)]
    heights += [] if weights is None else [2.5 + 0.35 * min(len(metrics), _DRAWN_METRICS)]
    figure = Figure(figsize=(1 + _INCHES * columns, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _draw_curves(parts[0], classes, curves, columns)
    if weights is not None:
        _draw_shap(parts[1], classes, metrics, weights)
    write_output(path, picture_of(figure, path.suffix[1:].lower()))


def _draw_curves(figure: "SubFigure", classes: Sequence[str], curves: dict[str, Curve], columns: int) -> None:
    figure.suptitle(
        "Precision against recall, on held-out jobs\nThe dot is the model's answers, and the dashes are chance."
    )
    for place, label in enumerate(classes):
        axes = figure.add_subplot(math.ceil(len(classes) / columns), columns, place + 1)
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        axes.set(xlabel="Recall", ylabel="" if place % columns else "Precision")
        detail = "no held-out job"
        if curve := curves.get(label):
            axes.step(curve.recall, curve.precision, where="post")
            axes.axhline(curve.chance, color="grey", linestyle="--", linewidth=1)
            if curve.chosen:
                axes.plot(*curve.chosen, "o")
            detail = f"AP {curve.average_precision:.2f}, {counted(curve.jobs, 'job')}"
        axes.set_title(f"{shorten(printable(label), 24)}\n{detail}", fontsize="medium", parse_math=False)


def _draw_shap(figure: "SubFigure", classes: Sequence[str], metrics: Sequence[str], weights: Floats) -> None:
    top, axes = np.argsort(-weights.sum(axis=1))[:_DRAWN_METRICS], figure.subplots()
    figure.colorbar(axes.imshow(weights[top], cmap="Blues", vmin=0, aspect="auto"), label="Mean |SHAP value|")
    labels = [shorten(printable(label), 24) for label in classes]
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(top)), [shorten(printable(metrics[row]), 40) for row in top], parse_math=False)
    axes.set_title("What moves each probability")
