"""The job models' ONNX files, and turning their outputs into risks, run times and whole estimates."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from pydantic import Field

from forewarn_alerting.inference import FEATURES, Arrays, BaseCard, TrainedModel, read_model
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.job_risk.bad_nodes import node_risk
from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.job_risk.features import DEEP_INPUTS, FEW, FeatureBatch, dummy_batch, feature_names
from forewarn_alerting.models.job_risk.history import RUN_TIME_OFFSET
from forewarn_alerting.models.job_risk.reasons import GROUPS, node_reasons, reasons_for
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats, Mask, Matrix
from forewarn_alerting.models.job_series import model as job_series
from forewarn_alerting.models.job_series.live import Symptom
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

JobKind = Literal["job-failure", "runtime"]

STAGES = ("waiting", "at start", "running")
QUANTILES = (0.1, 0.5, 0.9)
DEFAULT_THRESHOLD = 0.8
MAX_REASONS = 3
NEAR_LIMIT = 0.9
TREES_WEIGHT = 6
"""In predicting a job's end state, the trees count for as much as this many of its peers."""
STEADY_SPREAD, STEADY_MARGIN = 1.1, 1.05
"""Factors: between the shortest and longest of run times that agree, and beyond them."""
MIN_STEADY_PEERS = 3


class JobCard(BaseCard):
    kind: JobKind
    jobs: int
    trained_until: float
    """It has seen no job that ended at or after this time. 0 for a shipped model."""
    weights: dict[str, list[float]] = Field(default_factory=dict)
    """Each member's share, in each of STAGES."""
    typical: list[float | None] = Field(default_factory=list)
    """The features of an ordinary job that succeeds."""


class JobModel(TrainedModel[JobCard]):
    def __init__(self, raw: bytes, kind: JobKind) -> None:
        super().__init__(raw, kind, JobCard)
        self.deep_inputs = [name for name in self.input_names if name != FEATURES]
        if unknown := {*self.features, *self.deep_inputs} - {*feature_names(), *DEEP_INPUTS}:
            cause = f"the model takes `{shorten(min(unknown))}`, which this forewarn does not compute"
            raise BadValueError(cause, f"upgrade forewarn, or {self.remedy}")
        if not self.features:
            raise BadValueError("the model names no features", self.remedy)
        shapes = {
            "job-failure": {"risk": (1,), "members": (len(self.card.weights),), "outcomes": (len(OUTCOMES),)},
            "runtime": {"log_seconds": (len(QUANTILES),), "at_limit": (1,)},
        }
        self.check_outputs(self.inputs(dummy_batch()), shapes[kind])

    def inputs(self, batch: FeatureBatch) -> Arrays:
        return {FEATURES: batch.matrix(self.features)} | {name: batch.deep_input(name) for name in self.deep_inputs}

    def predict(self, batch: FeatureBatch) -> Arrays:
        return self.run(self.inputs(batch))


def load_model(path: Path, kind: JobKind) -> JobModel:
    """Raises InputError."""
    return read_model(path, partial(JobModel, kind=kind))


class JobModels(NamedTuple):
    failure: JobModel
    runtime: JobModel


class ModelFolder:
    """The current job models of a data folder, for use outside the alerter."""

    def __init__(self, data_dir: Path) -> None:
        self._files = [ModelFile(data_dir, kind, partial(JobModel, kind=kind)) for kind in get_args(JobKind)]
        self.series = ModelFile(data_dir, job_series.KIND, job_series.SeriesModel)

    def current(self) -> JobModels:
        return JobModels._make(file.current() for file in self._files)


def risks(model: JobModel, batch: FeatureBatch) -> Floats:
    """Return the chance that each job fails through a fault of its own. `node_risk` gives the rest."""
    return model.predict(batch)["risk"][:, 0].astype(float)


def outcome_chances(outputs: Arrays, batch: FeatureBatch, failures: Collection[str]) -> Floats:
    """Return a column for each of OUTCOMES. The trees and the job's peers share out the ensemble's risk among them.

    The peers are counted because the trees know little of an end state that was rare in their training.
    A job that is likelier to fail than not gets no chance of success, which could beat each single way of failing.
    """
    chances, risk = outputs["outcomes"].astype(float), outputs["risk"]
    of_peers = batch.peers.newest(FEW).values(batch.table.outcome, NONE)
    seen = (of_peers[:, :, None] == np.arange(len(OUTCOMES))).sum(axis=1)
    fails = np.array([state in failures for state in OUTCOMES])
    succeeds = ~fails & (np.array(OUTCOMES) != "CANCELLED")
    not_cancelled = chances[:, fails | succeeds].sum(axis=1, keepdims=True)
    for side, share in ((fails, risk), (succeeds, np.where(risk > 0.5, 0, 1 - risk))):
        votes = TREES_WEIGHT * normalize(chances[:, side]) + seen[:, side]
        chances[:, side] = not_cancelled * share * normalize(votes)
    return chances


def normalize(amounts: Floats) -> Floats:
    """Scale each row to a sum of 1."""
    return np.asarray(amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-9))


class RunTimes(NamedTuple):
    seconds: Floats
    """A column for each of QUANTILES."""
    at_limit: Floats


def run_times(model: JobModel, batch: FeatureBatch) -> RunTimes:
    outputs, limit = model.predict(batch), batch.request["time_limit"].astype(float)
    seconds = np.sort(np.exp(outputs["log_seconds"].astype(float).clip(0, 20)) - RUN_TIME_OFFSET)
    seconds = _follow_steady_peers(seconds, batch)
    seconds = np.maximum(np.fmin(seconds, limit[:, None]), batch.elapsed[:, None]).round()
    # A job that is expected to end well before its limit, or that has none, is in no danger of it.
    return RunTimes(seconds, np.where(seconds[:, -1] >= NEAR_LIMIT * limit, outputs["at_limit"][:, 0], 0))


def _follow_steady_peers(seconds: Floats, batch: FeatureBatch) -> Floats:
    """Correct the quantiles where a job's peers all took the same time, which trees fitted to all jobs doubt too much.

    The range widens to take in a few peers that agree, and narrows to many.
    """

    def agree(runs: Floats) -> Mask:
        """They must all be known."""
        return np.asarray(runs.max(axis=1) + RUN_TIME_OFFSET <= STEADY_SPREAD * (runs.min(axis=1) + RUN_TIME_OFFSET))

    table, peers = batch.table, batch.peers.newest(FEW)
    runs = np.where(peers.values(table.failed) >= 0, table.run_time[peers.rows], np.nan)
    few = runs[:, :MIN_STEADY_PEERS]
    low, median, high = seconds.T
    widened = np.column_stack([np.fmin(low, few.min(axis=1)), median, np.fmax(high, few.max(axis=1))])
    seconds = np.where(agree(few)[:, None], widened, seconds)

    shortest, longest = runs.min(axis=1), runs.max(axis=1)
    low = (shortest + RUN_TIME_OFFSET) / STEADY_MARGIN - RUN_TIME_OFFSET
    high = (longest + RUN_TIME_OFFSET) * STEADY_MARGIN - RUN_TIME_OFFSET
    # Of jobs that run side by side the shortest end first, and say little of the others.
    came_in_turns = table.end[peers.rows[:, 0]] >= table.end[peers.rows[:, -1]] + 2 * longest
    keys, events = batch.key("request"), batch.history.events
    started_long_ago = events["request", "started"].before(keys, batch.now - np.nan_to_num(shortest))
    none_outlasts_them = started_long_ago <= events["request", "ended"].before(keys, batch.now)
    is_steady = agree(runs) & (batch.elapsed <= longest) & (came_in_turns | (batch.started & none_outlasts_them))
    return np.where(is_steady[:, None], np.column_stack([low, np.median(runs, axis=1), high]), seconds)


def estimates(
    models: JobModels,
    batch: FeatureBatch,
    failures: Collection[str],
    from_series: Mapping[int, tuple[float, list[Symptom]]] | None = None,
) -> list[Estimate]:
    """`from_series` has the job-series model's evidence and symptoms, by row of the table."""
    evidence, symptoms = zip(*((from_series or {}).get(row, (0, [])) for row in batch.rows.tolist()), strict=True)
    outputs, times = models.failure.predict(batch), run_times(models.runtime, batch)
    of_node, own_risk = (
        node_risk(batch),
        job_series.add_evidence(outputs["risk"][:, 0].astype(float), np.array(evidence)),
    )
    risk = of_node.added_to(own_risk).astype(np.float32)
    chances = outcome_chances(outputs | {"risk": risk[:, None]}, batch, failures)
    chances[times.at_limit == 0, OUTCOMES.index("TIMEOUT")] = 0
    similar, similar_failed = batch.neighbour_counts
    return [
        Estimate(
            risk=risk[job].item(),
            outcome=_most_likely(chances[job], symptoms[job], failures),
            reasons=(
                *node_reasons(of_node, job),
                *(each.reason for each in symptoms[job]),
                *reasons_for(batch, job, effects),
            )[:MAX_REASONS],
            similar=similar[job].item(),
            similar_failed=similar_failed[job].item(),
            run_time=tuple(times.seconds[job].tolist()),
            at_limit=times.at_limit[job].item(),
        )
        for job, effects in enumerate(_group_effects(models.failure, batch))
    ]


def _most_likely(chances: Floats, symptoms: list[Symptom], failures: Collection[str]) -> str:
    """Pick the end state. The history cannot see a leak or a stall, so where the series show one, it decides how."""
    by_state = dict(zip(OUTCOMES, chances.tolist(), strict=True))
    if suspected := [state for symptom in symptoms for state in symptom.states if state in failures]:
        chosen = max(suspected, key=by_state.__getitem__)
        by_state[chosen] = sum(by_state.pop(state, 0) for state in failures)
    return max(by_state, key=by_state.__getitem__)


def _group_effects(model: JobModel, batch: FeatureBatch) -> Floats:
    """Return, by job and feature group, the mean effect of adding it to a typical job and removing it from this one.

    The second alone would be near 0 for groups that say the same thing.
    """
    inputs, names = model.inputs(batch), np.array(model.features)
    own = inputs[FEATURES]
    typical = np.where(names == "stage", own, np.array(model.card.typical, np.float32))

    def odds(features: Matrix) -> Floats:
        return job_series.logit(model.run(inputs | {FEATURES: features})["risk"][:, 0].astype(float), margin=1e-6)

    groups = [np.char.startswith(names, f"{name}_") for name in GROUPS]
    swings = [odds(np.where(group, own, typical)) - odds(np.where(group, typical, own)) for group in groups]
    return np.asarray((np.array(swings) + odds(own) - odds(typical)).T / 2)
