"""The rule file format: Prometheus' own, with the keys `forecast` and `model`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, PlainValidator, ValidationInfo, model_validator

from forewarn_alerting.rules.forecast.condition import DEFAULT_CONFIDENCE, FORECAST_VARIABLES
from forewarn_alerting.rules.forecast.job_memory import JOB_MEMORY_VARIABLES
from forewarn_alerting.rules.guards import guards_of
from forewarn_alerting.rules.model import MODEL_VARIABLES, Model
from forewarn_alerting.series.labels import NAME
from forewarn_common.config.schema import Duration, PositiveDuration, RelativePath, Section, Text, label_name, text_of
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten


def _metric_name(name: str, info: ValidationInfo) -> str:
    if not re.fullmatch(r"[A-Za-z_:][A-Za-z0-9_:]*", name) and not _source_takes(name, info):
        raise BadValueError(f"`{shorten(name)}` is not a metric name", "write it like `node:load:ratio`")
    return name


def _label_name(name: str, info: ValidationInfo) -> str:
    return name if name != NAME and _source_takes(name, info) else label_name(name)


def _source_takes(name: str, info: ValidationInfo) -> bool:
    """Prometheus 3 takes names such as `host.name`, which a query has to quote. The embedded source does not."""
    try:
        _expression('{"quoted.name"}', info)
    except BadValueError:
        return False
    return bool(re.fullmatch(r"[^\s{}]+", name)) and name.isprintable()


def _expression(text: str, info: ValidationInfo) -> str:
    assert info.context is not None
    for query in (text, *guards_of([text])):
        info.context["check_expression"](query)
    return text


def _model(name: object, info: ValidationInfo) -> object:
    assert info.context is not None
    return info.context["resolve_model"](text_of(name))


Expression = Annotated[str, AfterValidator(_expression)]
Texts = dict[Annotated[str, AfterValidator(_label_name)], Text]


class ForecastSpec(Section):
    within: PositiveDuration
    reaches: FiniteFloat | None = None
    falls_to: FiniteFloat | None = None
    window: PositiveDuration | None = None
    confidence: float = Field(DEFAULT_CONFIDENCE, gt=0, lt=1)
    like_jobs: Literal["memory"] | None = None

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if (self.reaches is None) == (self.falls_to is None):
            raise BadValueError("needs exactly one limit", "set either `reaches` or `falls_to`")
        if self.like_jobs and self.reaches is None:
            raise BadValueError("`like_jobs` is for a job's rising share of its memory", "set `reaches`, or remove it")
        return self


class ModelSpec(Section):
    built_in: Annotated[Model, PlainValidator(_model)] | None = Field(None, alias="name")
    path: RelativePath | None = None
    inputs: dict[str, Expression] = Field(default_factory=dict)
    above: FiniteFloat

    @property
    def scores_to_one(self) -> bool:
        return self.built_in is not None and self.built_in.is_probability

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if bool(self.built_in) == bool(self.path):
            raise BadValueError("needs exactly one model", "set either `name`, or an ONNX file's `path` and `inputs`")
        if self.built_in and self.inputs:
            raise BadValueError(f"{self.built_in.name} finds its own inputs", "remove `inputs`")
        if self.built_in and self.scores_to_one and not 0 <= self.above < 1:
            raise BadValueError(f"{self.built_in.name} scores from 0 to 1", "write `above` like 0.8")
        if self.path and not self.inputs:
            raise BadValueError("`inputs` is empty", "write `name: expression` for each of the model's columns")
        return self


class RuleSpec(Section):
    alert: str = ""
    record: Annotated[str, AfterValidator(_metric_name)] = ""
    expr: Expression = ""
    hold: Duration = Field(0.0, alias="for")
    keep_firing_for: Duration = 0.0
    forecast: ForecastSpec | None = None
    model: ModelSpec | None = None
    labels: Texts = Field(default_factory=dict)
    annotations: Texts = Field(default_factory=dict)

    @property
    def variables(self) -> tuple[str, ...]:
        """What its templates get besides Prometheus' own."""
        if self.model:
            return (*MODEL_VARIABLES, *(self.model.built_in.variables if self.model.built_in else ()))
        if self.forecast:
            return tuple(JOB_MEMORY_VARIABLES if self.forecast.like_jobs else FORECAST_VARIABLES)
        return ()

    @model_validator(mode="before")
    @classmethod
    def _no_empty_forecast(cls, data: object) -> object:
        """Taken as left out, like other empty keys, it would leave a rule that fires for every series."""
        if isinstance(data, dict) and data.get("forecast", {}) is None:
            raise BadValueError("`forecast` is empty", "write it like `forecast: {reaches: 1, within: 7d}`")
        return data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.alert) == bool(self.record):
            raise BadValueError("a rule needs exactly one name", "set either `alert` or `record`")
        if self.record and self.model_fields_set - {"record", "expr", "labels"}:
            raise BadValueError("a recording rule takes only `expr` and `labels`", "remove the other keys")
        if self.model and (self.expr or self.forecast):
            raise BadValueError("a model rule has no `expr` or `forecast`", "put its expressions under `inputs`")
        if not self.model and not self.expr:
            raise BadValueError("`expr` is missing", "add one, as in `expr: hpc_node_up == 0`")
        return self


class GroupSpec(Section):
    name: str
    rules: tuple[RuleSpec, ...] = ()
    interval: Duration = 0.0
    query_offset: Duration = 0.0
    limit: int = Field(0, ge=0)
    labels: Texts = Field(default_factory=dict)


class RuleFileSpec(Section):
    groups: tuple[GroupSpec, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _no_bare_rules(cls, data: object) -> object:
        if isinstance(data, list):
            fix = "start it with the three lines `groups:`, `- name: site` and `  rules:`, and indent the rules below"
            raise BadValueError("the file is a list, and rules must be in a group", fix)
        return data
