"""The job models that are in force."""

from functools import partial
from pathlib import Path
from typing import get_args

from forewarn_alerting.models.in_force import InForce
from forewarn_alerting.models.job_risk.estimating import Models
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_series.model import KIND, SeriesModel
from forewarn_alerting.models.kinds import JobKind


class ModelFolder:
    def __init__(self, data_dir: Path) -> None:
        self._models = [InForce(data_dir, kind, partial(JobModel, kind=kind)) for kind in get_args(JobKind)]
        self.series = InForce(data_dir, KIND, SeriesModel)

    def current(self) -> Models:
        return Models._make(model.current() for model in self._models)
