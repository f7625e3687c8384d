"""An evaluation as tables, JSON lines, CSV and a picture."""

import csv
import io
import json
import math
from collections.abc import Iterator

from sklearn.metrics import precision_recall_curve, roc_curve

from forewarn_alerting.models.job_risk.train.evaluation import BASELINES, ENSEMBLE, Evaluation
from forewarn_common.plots import picture_of
from forewarn_common.text import aligned, counted, printable, spreadsheet_cell


def tables(evaluation: Evaluation) -> Iterator[str]:
    every, judged = list(evaluation.figures()), evaluation.failed[evaluation.judged]
    tested = counted(len(evaluation.failed), "test job")
    yield f"{tested}: {judged.sum():,.0f} failed and {(judged == 0).sum():,} did not."
    if len(names := evaluation.cluster_names) > 1:
        sizes = (f"{(evaluation.clusters == code).sum():,} of {name or '(no name)'}" for code, name in enumerate(names))
        yield printable(f"The figures are for all clusters together: {', '.join(sizes)}.")
    yield f"Precision, recall and the recall of each way of failing are of scores over {evaluation.threshold:g}.\n"
    header = ("MODEL", "ROLE", "WEIGHT", "AUC", "PRECISION", "RECALL", "CALIBRATION_ERROR", *every[0].recall_by_outcome)
    yield from aligned(header, [(*f[:2], *map(_cell, (*f[2:-1], *f.recall_by_outcome.values()))) for f in every])
    yield "\nThe likeliest end, beside the real one:\n"
    rows = [(outcome, f"{jobs:,}", *map(_cell, shares)) for outcome, jobs, *shares in evaluation.endings()]
    yield from aligned(("OUTCOME", "JOBS", "RECALL", "PRECISION"), rows)


def json_lines(evaluation: Evaluation) -> Iterator[str]:
    for figures in evaluation.figures():
        yield json.dumps({name: None if value != value else value for name, value in figures._asdict().items()})


def predictions(evaluation: Evaluation) -> bytes:
    """Clusters number their jobs alike, so with several a third column tells them apart."""
    columns = {
        "job_id": evaluation.job_ids.tolist(),
        "score": [f"{score:.9f}" for score in evaluation.scores[ENSEMBLE].tolist()],
    }
    if len(names := evaluation.cluster_names) > 1:
        columns["cluster"] = [spreadsheet_cell(names[code]) for code in evaluation.clusters.tolist()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue().encode()


def picture(evaluation: Evaluation, file_format: str) -> bytes:
    from matplotlib.figure import Figure

    figure, failed = Figure(figsize=(15, 5.6), layout="constrained"), evaluation.failed[evaluation.judged]
    ranking, precision, calibration = figure.subplots(1, 3)
    for name, every in evaluation.scores.items():
        style = {"color": "black", "linewidth": 2.5} if name == ENSEMBLE else {"linewidth": 1.2}
        line, scores = "--" if name in BASELINES else "-", every[evaluation.judged]
        if 0 < failed.sum() < len(failed):
            ranking.plot(*roc_curve(failed, scores)[:2], line, **style)
            precision.plot(*precision_recall_curve(failed, scores)[1::-1], line, **style)
        calibration.plot(*evaluation.calibration(name)[2:], line, marker=".", label=name, **style)
    calibration.plot((0, 1), (0, 1), ":", color="grey")
    for axes, title, across, up in (
        (ranking, "Ranking", "Share of successes flagged", "Share of failures flagged"),
        (precision, "Precision", "Share of failures flagged", "Share of flagged jobs that failed"),
        (calibration, "Calibration", "Risk given", "Share that failed"),
    ):
        axes.set(title=title, xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.01))
    figure.legend(loc="outside lower center", ncols=5)
    return picture_of(figure, file_format)


def _cell(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"
