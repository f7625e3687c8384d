"""The current job models of a data folder, for use outside the alerter."""

from functools import partial
from pathlib import Path
from typing import get_args

from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.job_risk.estimating import Models
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_risk.outlook import JobKind
from forewarn_alerting.models.job_series.model import KIND, SeriesModel


class ModelFolder:
    def __init__(self, data_dir: Path) -> None:
        self._models = [ModelFile(data_dir, kind, partial(JobModel, kind=kind)) for kind in get_args(JobKind)]
        self.series = ModelFile(data_dir, KIND, SeriesModel)

    def current(self) -> Models:
        return Models._make(model.current() for model in self._models)
