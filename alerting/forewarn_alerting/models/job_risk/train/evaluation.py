"""`forewarn evaluate`: scoring a test period's jobs with the serving code, and reporting how well that went."""

import csv
import io
import json
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.job_risk.bad_nodes import node_risk
from forewarn_alerting.models.job_risk.features import feature_batches
from forewarn_alerting.models.job_risk.history import JobHistoryIndex
from forewarn_alerting.models.job_risk.model import STAGES, JobKind, JobModel, load_model, outcome_chances
from forewarn_alerting.models.job_risk.table import OUTCOMES, Floats, Indices, Mask, Moments
from forewarn_alerting.models.job_risk.train.command import read_history, train_until
from forewarn_alerting.models.job_risk.train.groups import MIN_USERS, TITLES, GroupFigures, group_figures, groups_in
from forewarn_alerting.training.export import reporting_export_errors
from forewarn_alerting.training.request import require_torch
from forewarn_alerting.training.split import InsufficientDataError
from forewarn_common.config.settings import BUILTIN, JobRiskConfig
from forewarn_common.plots import picture_of
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import aligned, counted, printable, spreadsheet_cell

log = logging.getLogger(__name__)

TEST_PERCENT = 30
ENSEMBLE = "ensemble"
BASELINES = {"user's recent failure rate": "user_medium_rate", "partition's recent failure rate": "partition_rate"}
BINS = 10
PROGRESS_EVERY = 10.0


class ModelMetrics(NamedTuple):
    """A line of the report. NaN is for what the test period cannot show."""

    model: str
    role: str
    weight: float
    auc: float
    precision: float
    recall: float
    calibration_error: float
    recall_by_outcome: dict[str, float]


class Evaluation:
    """The scores that the baselines, the members and the ensemble give to some rows of a history."""

    def __init__(
        self,
        model: JobModel,
        history: JobHistoryIndex,
        settings: JobRiskConfig,
        rows: Indices,
        at: str,
        threshold: float,
    ) -> None:
        """`at` is `submit` or `start`. At start, a job that has not started has its score at submission."""
        table, parts, logged_at = history.table, [], time.monotonic()
        started = (table.start[rows] < np.inf) & (at == "start")
        moments = Moments(rows, np.where(started, table.start[rows], table.submit[rows]), started)
        for batch in feature_batches(history, moments, settings.similarity):
            outputs, baselines = model.predict(batch), batch.matrix(list(BASELINES.values()))
            outcomes = outcome_chances(outputs, batch, settings.failure_states).argmax(axis=1)
            risk = node_risk(batch).added_to(outputs["risk"][:, 0].astype(float))
            parts.append(np.column_stack([outcomes, baselines, outputs["members"], risk]))
            if time.monotonic() > logged_at + PROGRESS_EVERY:
                logged_at = time.monotonic()
                log.info("Scored %d%% of the test jobs", 100 * sum(map(len, parts)) // len(rows))
        self._predicted_outcomes, *columns = np.concatenate(parts).T
        named = zip((*BASELINES, *model.card.weights, ENSEMBLE), columns, strict=True)
        self.scores = {name: column for name, column in named if not np.isnan(column).any()}
        self.job_ids, self._outcomes = table.job_id[rows], table.outcome[rows]
        self._cluster_names, self._clusters = table.cluster_names, table.keys["cluster"][rows]
        self._labelled = table.failed[rows] >= 0
        self._failed = table.failed[rows][self._labelled] == 1
        self._users = table.keys["user"][rows][self._labelled]
        self._groups = {name: chosen[rows][self._labelled] for name, chosen in groups_in(table).items()}
        self._has_both_classes = self._failed.any() and not self._failed.all()
        stage = STAGES.index("at start" if at == "start" else "waiting")
        self._weights = {name: shares[stage] for name, shares in model.card.weights.items()}
        self._threshold = threshold

    def metrics(self) -> Iterator[ModelMetrics]:
        failed, outcomes = self._failed, self._outcomes[self._labelled]
        ways_of_failing = [code for code in np.unique(outcomes[failed]) if code >= 0]
        for name, every in self.scores.items():
            scores = every[self._labelled]
            flagged = scores > self._threshold
            sizes, predicted, observed = self._calibration(scores)
            yield ModelMetrics(
                model=name,
                role="baseline" if name in BASELINES else "member" if name in self._weights else ENSEMBLE,
                weight=self._weights.get(name, math.nan),
                auc=float(roc_auc_score(failed, scores)) if self._has_both_classes else math.nan,
                precision=_share(failed[flagged]),
                recall=_share(flagged[failed]),
                calibration_error=float(sizes @ np.abs(predicted - observed) / sizes.sum()) if len(sizes) else math.nan,
                recall_by_outcome={OUTCOMES[code]: _share(flagged[outcomes == code]) for code in ways_of_failing},
            )

    def by_group(self, model: str) -> dict[str, GroupFigures]:
        scores = self.scores[model][self._labelled]
        return {
            name: group_figures(self._failed[own], scores[own], self._users[own], self._threshold)
            for name, own in self._groups.items()
        }

    def confusion(self) -> dict[str, dict[str, int]]:
        """Count the jobs by their real end state, and then by the one that was most likely."""
        return {
            real: {said: int((self._predicted_outcomes[own] == code).sum()) for code, said in enumerate(OUTCOMES)}
            for real in OUTCOMES
            if (own := self._outcomes == OUTCOMES.index(real)).any()
        }

    def tables(self) -> Iterator[str]:
        tested = counted(len(self.job_ids), "test job")
        neither = len(self.job_ids) - len(self._failed)
        others = f" The other {neither:,} count as neither, as cancelled jobs do." if neither else ""
        yield f"{tested}: {self._failed.sum():,} failed and {(~self._failed).sum():,} did not.{others}"
        if len(names := self._cluster_names) > 1:
            sizes = (f"{(self._clusters == code).sum():,} of {name or '(no name)'}" for code, name in enumerate(names))
            yield printable(f"The figures are for all clusters together: {', '.join(sizes)}.")
        yield f"For precision and recall, a job is flagged if its score is over {self._threshold:g}."
        yield "A column that is named after an end state gives the recall of the jobs that ended in that way.\n"
        metrics = list(self.metrics())
        header = ("MODEL", "ROLE", "WEIGHT", "AUC", "PRECISION", "RECALL", "CALIBRATION_ERROR")
        rows = [(name, role, *_cells(*numbers, *recalls.values())) for name, role, *numbers, recalls in metrics]
        yield from aligned((*header, *metrics[0].recall_by_outcome), rows)
        yield from self._group_table()
        yield from self._confusion_table()

    def _group_table(self) -> Iterator[str]:
        yield "\nBursts of failures are easy to foresee. After a success, only a burst's first failure counts."
        yield f"A row with at least {MIN_USERS} users has 95% intervals in brackets, from resampling users:\n"
        by_model = {model: self.by_group(model) for model in (ENSEMBLE, next(iter(BASELINES)))}
        rows = [
            (title, model, *(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in groups[name]))
            for name, title in TITLES.items()
            for model, groups in by_model.items()
        ]
        yield from aligned(("TEST_JOBS", "MODEL", "JOBS", "FAILED", "USERS", "AUC", "PRECISION", "RECALL"), rows)

    def _confusion_table(self) -> Iterator[str]:
        yield "\nHow well the most likely end state (in the last columns) matched the real one:\n"
        confusion, rows = self.confusion(), []
        for outcome, counts in confusion.items():
            real, said = sum(counts.values()), sum(others[outcome] for others in confusion.values())
            shares = _cells(counts[outcome] / real, counts[outcome] / said if said else math.nan)
            rows.append((outcome, f"{real:,}", *shares, *(f"{count:,}" for count in counts.values())))
        yield from aligned(("OUTCOME", "JOBS", "RECALL", "PRECISION", *OUTCOMES), rows)

    def json_lines(self) -> Iterator[str]:
        for metrics in self.metrics():
            fields = metrics._asdict()
            unknown = {name: None for name, value in fields.items() if isinstance(value, float) and math.isnan(value)}
            groups = {name: figures.to_json() for name, figures in self.by_group(metrics.model).items()}
            confusion = self.confusion() if metrics.model == ENSEMBLE else None
            yield json.dumps(fields | unknown | {"groups": groups, "confusion": confusion})

    def predictions_csv(self) -> bytes:
        """Clusters number their jobs alike, so with several a third column tells them apart."""
        columns = {"job_id": self.job_ids.tolist(), "score": [f"{score:.9f}" for score in self.scores[ENSEMBLE]]}
        if len(self._cluster_names) > 1:
            columns["cluster"] = [spreadsheet_cell(self._cluster_names[code]) for code in self._clusters.tolist()]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
        return text.getvalue().encode()

    def picture(self, file_format: str) -> bytes:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(15, 5.6), layout="constrained")
        ranking, precision, calibration = figure.subplots(1, 3)
        for name, every in self.scores.items():
            style = {"color": "black", "linewidth": 2.5} if name == ENSEMBLE else {"linewidth": 1.2}
            line, scores = "--" if name in BASELINES else "-", every[self._labelled]
            if self._has_both_classes:
                false_rates, true_rates, _ = roc_curve(self._failed, scores)
                ranking.plot(false_rates, true_rates, line, **style)
                precisions, recalls, _ = precision_recall_curve(self._failed, scores)
                precision.plot(recalls, precisions, line, **style)
            _, predicted, observed = self._calibration(scores)
            calibration.plot(predicted, observed, line, marker=".", label=name, **style)
        calibration.plot((0, 1), (0, 1), ":", color="grey")
        for axes, title, across, up in (
            (ranking, "Ranking", "Share of successes flagged", "Share of failures flagged"),
            (precision, "Precision", "Share of failures flagged", "Share of flagged jobs that failed"),
            (calibration, "Calibration", "Risk given", "Share that failed"),
        ):
            axes.set(title=title, xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.01))
        figure.legend(loc="outside lower center", ncols=5)
        return picture_of(figure, file_format)

    def _calibration(self, scores: Floats) -> tuple[Indices, Floats, Floats]:
        """For each tenth of the scale that has jobs, return their number, mean score and failure rate."""
        _, bins = np.unique(np.minimum(scores * BINS, BINS - 1).astype(int), return_inverse=True)
        sizes = np.bincount(bins)
        return sizes, np.bincount(bins, scores) / sizes, np.bincount(bins, self._failed) / sizes


def evaluate_store(
    store: Path,
    settings: JobRiskConfig,
    at: str,
    test_from: float | None,
    model_name: str | None,
    threshold: float,
    planned_reasons: str | None = None,
) -> Evaluation:
    """Test the named model, or else one that is trained on the jobs before the test period."""
    kind: JobKind = "job-failure"
    model = load_model(shipped_path(kind) if model_name == BUILTIN else Path(model_name), kind) if model_name else None
    if settings.deep and model is None:
        require_torch("deep")
    history = read_history(store, settings, planned_reasons)
    submits = history.table.submit
    cut = float(submits[len(submits) * (100 - TEST_PERCENT) // 100]) if test_from is None else test_from
    if submits[-1] < cut:
        last = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(submits[-1]))
        raise InputError(Problem("--test-from", None, "no job was submitted from then on", f"the last was at {last}"))
    try:
        with reporting_export_errors(store):
            model = model or JobModel(train_until(kind, history, cut, settings, settings.deep), kind)
    except InsufficientDataError as error:
        log.warning("Using the shipped model, since too few jobs had ended by then: %s", error)
        model = load_model(shipped_path(kind), kind)
    if model.card.trained_until > cut:
        log.warning("The model was trained on jobs of the test period, so these figures are too optimistic")
    return Evaluation(model, history, settings, np.flatnonzero(submits >= cut), at, threshold)


def _share(flags: Mask) -> float:
    return float(flags.mean()) if len(flags) else math.nan


def _cells(*values: float) -> list[str]:
    return ["-" if math.isnan(value) else f"{value:.3f}" for value in values]
