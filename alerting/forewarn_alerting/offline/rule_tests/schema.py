"""The test file format. A key that promtool lets one leave out has promtool's default."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from forewarn_alerting.offline.rule_tests.notation import Run, histograms_refused, parse_values
from forewarn_alerting.series.embedded.promql import OutsideSubsetError, compile_query
from forewarn_alerting.series.expressions import parse_series
from forewarn_common.config.schema import Duration, OneOrMore, Section, text_of
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

DEFAULT_INTERVAL = 60.0
_YEAR_10000 = 253_402_300_800


def check_subset(expr: str) -> str:
    """Refuse what the embedded source cannot run. Its usual advice is no help here, as tests never ask Prometheus."""
    try:
        compile_query(expr)
    except OutsideSubsetError as error:
        fix = "keep to the subset in docs/sources.md, or test this with `promtool test rules`"
        raise BadValueError(error.cause, fix) from None
    return expr


def _yaml_float(value: object) -> str:
    return re.sub(r"(?i)^([-+]?)\.(inf|nan)$", r"\1\2", text_of(value))


def _no_histogram(_: object) -> None:
    raise histograms_refused()


def _timestamp(value: object) -> float:
    text = text_of(value)
    try:
        if re.fullmatch(r"-?[\d.]+", text):
            seconds = float(text)
        else:
            time = datetime.fromisoformat(text)
            seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        seconds = math.inf
    if abs(seconds) >= _YEAR_10000:
        raise BadValueError(f"`{shorten(text)}` is not a time", "write epoch seconds, or `2025-01-31T12:00:00Z`")
    return seconds


Series = Annotated[dict[str, str], PlainValidator(lambda value: parse_series(text_of(value)))]
Texts = dict[str, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]]


class InputSeries(Section):
    series: Series
    values: Annotated[tuple[Run, ...], PlainValidator(lambda value: parse_values(text_of(value)))] = ()


class ExpectedAlert(Section):
    exp_labels: Texts = Field(default_factory=dict)
    exp_annotations: Texts = Field(default_factory=dict)


class AlertCase(Section):
    alertname: str = Field(min_length=1)
    eval_time: Duration = 0.0
    # A bare `-` expects one alert with no labels of its own.
    exp_alerts: tuple[Annotated[ExpectedAlert, BeforeValidator(lambda value: value or {})], ...] = ()


class ExpectedSample(Section):
    labels: Series = Field(default_factory=dict)
    value: Annotated[float, BeforeValidator(_yaml_float)] = 0.0
    histogram: Annotated[None, PlainValidator(_no_histogram)] = None


class ExpressionCase(Section):
    expr: Annotated[str, AfterValidator(check_subset)]
    eval_time: Duration = 0.0
    exp_samples: tuple[ExpectedSample, ...] = ()


class TestSpec(Section):
    name: str = ""
    interval: Duration = 0.0
    start_timestamp: Annotated[float, PlainValidator(_timestamp)] = 0.0
    external_labels: Texts = Field(default_factory=dict)
    external_url: str = ""
    input_series: tuple[InputSeries, ...] = ()
    alert_rule_test: tuple[AlertCase, ...] = ()
    promql_expr_test: tuple[ExpressionCase, ...] = ()

    @property
    def cases(self) -> tuple[AlertCase | ExpressionCase, ...]:
        return (*self.alert_rule_test, *self.promql_expr_test)

    def evaluations(self, interval: float) -> int:
        """Count the evaluations from the start up to the last case."""
        return max((steps_in(case.eval_time, interval) + 1 for case in self.cases), default=1)


class TestFileSpec(Section):
    rule_files: OneOrMore[str] = ()
    evaluation_interval: Annotated[Duration, AfterValidator(lambda seconds: seconds or DEFAULT_INTERVAL)] = (
        DEFAULT_INTERVAL
    )
    group_eval_order: OneOrMore[str] = ()
    fuzzy_compare: bool = False
    tests: tuple[TestSpec, ...] = ()


def steps_in(span: float, interval: float) -> int:
    """Divide in whole milliseconds, where no rounding can lose the last step."""
    return round(span * 1000) // round(interval * 1000)
