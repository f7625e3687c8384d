"""Running both job models on a view, and putting their outputs together."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from forewarn_alerting.inference import Arrays
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.job_risk.features import FEW, View
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_risk.outlook import JobKind
from forewarn_alerting.models.job_risk.past import SHORTEST
from forewarn_alerting.models.job_risk.reasons import MOST_REASONS, reasons
from forewarn_alerting.models.job_risk.steady_kin import with_steady_kin
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats
from forewarn_alerting.models.job_series.model import KIND, SeriesModel, joined
from forewarn_alerting.models.job_series.signs import Sign

NEAR_LIMIT = 0.9
TREES_WORTH = 6
"""In jobs of the same kin, when it comes to the kind of end."""


class Models(NamedTuple):
    failure: JobModel
    runtime: JobModel


class Seen(NamedTuple):
    """What the job-series model makes of a running job."""

    evidence: float
    signs: list[Sign]


class RunTimes(NamedTuple):
    seconds: Floats
    """A column for each of QUANTILES."""
    at_limit: Floats


def risks(model: JobModel, view: View) -> Floats:
    return model.run(model.inputs(view))["risk"][:, 0].astype(float)


def outcome_chances(outputs: Arrays, view: View, failures: Collection[str]) -> Floats:
    """The ensemble's risk is shared out among the ways of failing, by the trees and by how the job's kin ended.

    The kin are counted because the trees know little of an ending that was rare where they learnt.
    """
    chances, risk = outputs["outcomes"].astype(float), outputs["risk"]
    latest = view.kin.newest(FEW)
    endings = np.where(latest.present, view.table.outcome[latest.rows], NONE)
    seen = (endings[:, :, None] == np.arange(len(OUTCOMES))).sum(axis=1)
    fails = np.array([state in failures for state in OUTCOMES])
    succeeds = ~fails & (np.array(OUTCOMES) != "CANCELLED")
    judged = chances[:, fails | succeeds].sum(axis=1, keepdims=True)
    for side, share in ((fails, risk), (succeeds, 1 - risk)):
        chances[:, side] = judged * share * _shares(TREES_WORTH * _shares(chances[:, side]) + seen[:, side])
    return chances


def _shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-9))


def run_times(model: JobModel, view: View) -> RunTimes:
    outputs, limit = model.run(model.inputs(view)), view.request[:, :1].astype(float)
    seconds = np.sort(np.exp(outputs["log_seconds"].astype(float).clip(0, 20)) - SHORTEST)
    seconds = with_steady_kin(seconds, view)
    seconds = np.maximum(np.fmin(seconds, limit), view.elapsed[:, None]).round()
    # A job that is expected to end well before its limit, or that has none, is in no danger of it.
    return RunTimes(seconds, np.where(seconds[:, -1] >= NEAR_LIMIT * limit[:, 0], outputs["at_limit"][:, 0], 0))


def estimates(
    models: Models, view: View, failures: Collection[str], seen: Mapping[int, Seen] | None = None
) -> list[Estimate]:
    """`seen` is by row of the table."""
    failure, series = models.failure, [(seen or {}).get(row, Seen(0, [])) for row in view.rows.tolist()]
    outputs, times = failure.run(failure.inputs(view)), run_times(models.runtime, view)
    evidence = np.array([[each.evidence] for each in series], float)
    outputs["risk"] = joined(outputs["risk"].astype(float), evidence).astype(np.float32)
    chances = outcome_chances(outputs, view, failures)
    chances[times.at_limit == 0, OUTCOMES.index("TIMEOUT")] = 0
    columns = (
        outputs["risk"][:, 0].tolist(),
        [_likeliest(row, each.signs, failures) for row, each in zip(chances, series, strict=True)],
        [
            (*(sign.reason for sign in each.signs), *others)[:MOST_REASONS]
            for each, others in zip(series, reasons(failure, view), strict=True)
        ],
        *(counts.tolist() for counts in view.neighbour_counts),
        map(tuple, times.seconds.tolist()),
        times.at_limit.tolist(),
    )
    return [Estimate(*row) for row in zip(*columns, strict=True)]


def _likeliest(chances: Floats, signs: list[Sign], failures: Collection[str]) -> str:
    """The history cannot see a leak or a stall, so where the series show one, the failure is of its kind."""
    by_state = dict(zip(OUTCOMES, chances.tolist(), strict=True))
    if pointed := [state for sign in signs for state in sign.endings if state in failures]:
        likeliest = max(pointed, key=by_state.__getitem__)
        by_state[likeliest] = sum(by_state.pop(state, 0) for state in failures)
    return max(by_state, key=by_state.__getitem__)


class ModelFolder:
    """The current job models of a data folder, for use outside the alerter."""

    def __init__(self, data_dir: Path) -> None:
        self._models = [ModelFile(data_dir, kind, partial(JobModel, kind=kind)) for kind in get_args(JobKind)]
        self.series = ModelFile(data_dir, KIND, SeriesModel)

    def current(self) -> Models:
        return Models._make(model.current() for model in self._models)
