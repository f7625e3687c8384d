"""A job model's ONNX file: loading it, checking it, and running it on views."""

from pathlib import Path

from pydantic import Field

from forewarn_alerting.inference import FEATURES, Arrays, BaseCard, TrainedModel, read_model
from forewarn_alerting.models.job_risk import relatives
from forewarn_alerting.models.job_risk.features import View, feature_names, sample_view
from forewarn_alerting.models.job_risk.outlook import JobKind
from forewarn_alerting.models.job_risk.table import OUTCOMES
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

STAGES = ("waiting", "at start", "running")
QUANTILES = (0.1, 0.5, 0.9)


class Card(BaseCard):
    kind: JobKind
    jobs: int
    trained_until: float
    """It has seen no job that ended at or after this time. 0 for a shipped model."""
    weights: dict[str, list[float]] = Field(default_factory=dict)
    """Each member's share, in each of STAGES."""
    typical: list[float | None] = Field(default_factory=list)
    """The features of an ordinary job that succeeds."""


class JobModel(TrainedModel[Card]):
    def __init__(self, raw: bytes, kind: JobKind) -> None:
        super().__init__(raw, kind, Card)
        self._inputs = [name for name in self.input_names if name != FEATURES]
        if unknown := {*self.features, *self._inputs} - {*feature_names(), *relatives.INPUTS}:
            cause = f"the model takes `{shorten(min(unknown))}`, which this forewarn does not compute"
            raise BadValueError(cause, f"upgrade forewarn, or {self.remedy}")
        if not self.features:
            raise BadValueError("the model names no features", self.remedy)
        self.check_outputs(self.inputs(sample_view()), self._expected_shapes())

    @property
    def is_deep(self) -> bool:
        return bool(self._inputs)

    def inputs(self, view: View) -> Arrays:
        return {FEATURES: view.matrix(self.features)} | {name: relatives.INPUTS[name](view) for name in self._inputs}

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        if self.card.kind == "runtime":
            return {"log_seconds": (len(QUANTILES),), "at_limit": (1,)}
        return {"risk": (1,), "members": (len(self.card.weights),), "outcomes": (len(OUTCOMES),)}


def load_model(path: Path, kind: JobKind) -> JobModel:
    """Raises InputError."""
    return read_model(path, lambda raw: JobModel(raw, kind))
