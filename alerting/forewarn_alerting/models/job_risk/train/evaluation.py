"""Scoring a test period's jobs with the serving code, and the figures that say how well that went."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from forewarn_alerting.models.job_risk.estimating import outcome_chances
from forewarn_alerting.models.job_risk.features import views
from forewarn_alerting.models.job_risk.model import STAGES, JobModel
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import OUTCOMES, Floats, Indices
from forewarn_common.config.settings import JobRiskConfig

log = logging.getLogger(__name__)

ENSEMBLE = "ensemble"
BASELINES = {"user's recent failure rate": "user_medium_rate", "partition's recent failure rate": "partition_rate"}
BINS = 10
PROGRESS_EVERY = 10.0


class Figures(NamedTuple):
    """NaN for what the test period cannot show."""

    model: str
    role: str
    weight: float
    auc: float
    precision: float
    recall: float
    calibration_error: float
    recall_by_outcome: dict[str, float]


@dataclass
class Evaluation:
    cluster_names: list[str]
    """All that the store has."""
    clusters: Indices
    job_ids: Indices
    failed: Floats
    outcomes: Indices
    likeliest: Indices
    scores: dict[str, Floats]
    weights: dict[str, float]
    threshold: float

    @cached_property
    def judged(self) -> NDArray[np.bool_]:
        return self.failed >= 0

    def figures(self) -> Iterator[Figures]:
        failed, outcomes = self.failed[self.judged] == 1, self.outcomes[self.judged]
        for name, every in self.scores.items():
            scores = every[self.judged]
            flagged = scores > self.threshold
            _, sizes, said, true = self.calibration(name)
            yield Figures(
                name,
                "baseline" if name in BASELINES else "member" if name in self.weights else ENSEMBLE,
                self.weights.get(name, math.nan),
                float(roc_auc_score(failed, scores)) if 0 < failed.sum() < len(failed) else math.nan,
                _share(failed[flagged]),
                _share(flagged[failed]),
                float(sizes @ np.abs(said - true) / sizes.sum()) if len(sizes) else math.nan,
                {
                    OUTCOMES[code]: _share(flagged[outcomes == code])
                    for code in np.unique(outcomes[failed])
                    if code >= 0
                },
            )

    def calibration(self, name: str) -> tuple[Indices, Indices, Floats, Floats]:
        """For each tenth of the scale that has jobs: its number, its size, the mean score and the share that failed."""
        scores = self.scores[name][self.judged]
        bins, own = np.unique(np.minimum(scores * BINS, BINS - 1).astype(int), return_inverse=True)
        sizes = np.bincount(own)
        return bins, sizes, np.bincount(own, scores) / sizes, np.bincount(own, self.failed[self.judged]) / sizes

    def endings(self) -> Iterator[tuple[str, int, float, float]]:
        """For each outcome: its jobs, and the recall and precision of naming it as the likeliest."""
        for code, outcome in enumerate(OUTCOMES):
            if (own := self.outcomes == code).any():
                named = (self.likeliest == code) & (self.outcomes >= 0)
                yield outcome, int(own.sum()), _share(named[own]), _share(own[named])


def evaluate(
    model: JobModel, past: Past, settings: JobRiskConfig, rows: Indices, at: str, threshold: float
) -> Evaluation:
    """At start, a job that has not started has its score at submission."""
    table, parts, shown_at = past.table, [], time.monotonic()
    started = (table.start[rows] < np.inf) & (at == "start")
    moments = table.at_submit(rows)._replace(
        times=np.where(started, table.start[rows], table.submit[rows]), started=started
    )
    for view in views(past, moments, settings.similarity):
        outputs = model.run(model.inputs(view))
        likeliest = outcome_chances(outputs, view, settings.failure_states).argmax(axis=1)
        parts.append(
            np.column_stack([likeliest, view.matrix(list(BASELINES.values())), outputs["members"], outputs["risk"]])
        )
        if time.monotonic() > shown_at + PROGRESS_EVERY:
            shown_at = time.monotonic()
            log.info("Scored %d%% of the test jobs", 100 * sum(map(len, parts)) // len(rows))
    likeliest, *columns = np.concatenate(parts).T
    scores = dict(zip((*BASELINES, *model.card.weights, ENSEMBLE), columns, strict=True))
    stage = STAGES.index("at start" if at == "start" else "waiting")
    return Evaluation(
        table.cluster_names,
        table.keys["cluster"][rows],
        table.job_id[rows],
        table.failed[rows],
        table.outcome[rows],
        likeliest.astype(np.intp),
        {name: column for name, column in scores.items() if not np.isnan(column).any()},
        {name: shares[stage] for name, shares in model.card.weights.items()},
        threshold,
    )


def _share(marks: NDArray[np.bool_]) -> float:
    return float(marks.mean()) if len(marks) else math.nan
