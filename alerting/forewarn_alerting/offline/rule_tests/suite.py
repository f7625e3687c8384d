"""Test files: their format, and loading them with their rules. What is wrong or too large is refused before any runs.

A key that promtool lets one leave out has promtool's default.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, NoReturn

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from forewarn_alerting.rules.files import expand
from forewarn_alerting.rules.model import SCORE
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.series.embedded.promql import OutsideSubsetError, compile_query
from forewarn_alerting.series.expressions import parse_series
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.schema import Duration, OneOrMore, Section, text_of, validate
from forewarn_common.config.settings import BUILTIN, Config
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.problems import BadValueError, InputError, Problem, Problems, closest
from forewarn_common.text import shorten

DEFAULT_INTERVAL = 60.0
_YEAR_10000 = 253_402_300_800

# For one test. A file may have FILE_FACTOR times as many.
MAX_SAMPLES = 1_000_000
MAX_EVALUATIONS = 100_000
FILE_FACTOR = 10

_NUMBER = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|nan))"
_RUN = re.compile(rf"([-+]?{_NUMBER}|_|stale)(?:([-+]{_NUMBER})?x(\d{{1,18}}))?", re.ASCII)


@dataclass(frozen=True)
class ValueRun:
    """`count` values from position `start` on. It is expanded only as far as a test looks."""

    start: int
    count: int
    first: float | None
    """None marks the series stale."""
    step: float = 0.0

    def expand(self, last: int) -> Iterator[tuple[int, float | None]]:
        value = self.first
        for position in range(self.start, min(self.start + self.count, last + 1)):
            yield position, value
            # Added up and not multiplied, to round as promtool does.
            value = value + self.step if value is not None and self.step else value


def parse_values(text: str) -> tuple[ValueRun, ...]:
    if "{{" in text:
        _no_histogram(text)
    runs, position = [], 0
    for word in text.split():
        match = _RUN.fullmatch(word)
        if match is None or (match[1] == "_" and match[2]) or (match[1] == "stale" and match[3]):
            fix = "separate values with spaces, and write each like `1.5`, `7x3`, `10+5x3`, `_`, `_x3` or `stale`"
            raise BadValueError(f"`{shorten(word)}` is not a value or a run of values", fix)
        first, step, repeats = match.groups()
        if first == "_":
            position += int(repeats or 1)
            continue
        count = int(repeats or 0) + 1
        runs.append(ValueRun(position, count, None if first == "stale" else _number(first), _number(step or "0")))
        position += count
    return tuple(runs)


def _no_histogram(_: object) -> NoReturn:
    raise BadValueError("native histograms are not supported", "use plain series, or test this rule with promtool")


def _number(text: str) -> float:
    # As in PromQL, a whole number that starts with 0 is octal.
    return float(int(text, 8)) if re.fullmatch(r"[-+]?0[0-7]{1,21}", text) else float(text)


def _check_subset(expr: str) -> str:
    """Refuse what the embedded source cannot run. Its usual advice is no help here, as tests never ask Prometheus."""
    try:
        compile_query(expr)
    except OutsideSubsetError as error:
        fix = "keep to the subset in docs/sources.md, or test this with `promtool test rules`"
        raise BadValueError(error.cause, fix) from None
    return expr


def _yaml_float(value: object) -> str:
    return re.sub(r"(?i)^([-+]?)\.(inf|nan)$", r"\1\2", text_of(value))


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
Interval = Annotated[Duration, AfterValidator(lambda seconds: seconds or DEFAULT_INTERVAL)]
Texts = dict[str, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]]


class InputSeries(Section):
    series: Series
    values: Annotated[tuple[ValueRun, ...], PlainValidator(lambda value: parse_values(text_of(value)))] = ()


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
    expr: Annotated[str, AfterValidator(_check_subset)]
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
    evaluation_interval: Interval = DEFAULT_INTERVAL
    group_eval_order: OneOrMore[str] = ()
    fuzzy_compare: bool = False
    tests: tuple[TestSpec, ...] = ()


def steps_in(span: float, interval: float) -> int:
    """Divide in whole milliseconds, where no rounding can lose the last step."""
    return round(span * 1000) // round(interval * 1000)


@dataclass(frozen=True)
class Suite:
    document: Document
    spec: TestFileSpec
    groups: list[Group]
    """In the order of evaluation, and never evaluated themselves: each test takes a copy."""
    cluster: str

    @property
    def warnings(self) -> list[Problem]:
        """What is probably a mistake, though promtool accepts it."""
        return [self.document.problem(place, f"warning: {cause}", fix) for place, cause, fix in _warnings(self)]


def load_suites(paths: Iterable[Path], config: Config) -> list[Suite]:
    suites, problems = [], Problems()
    for path in paths:
        with problems.gathering():
            suites.append(_load(path, config))
    problems.raise_if_any()
    return suites


def _load(path: Path, config: Config) -> Suite:
    document, problems = read_yaml(path), Problems()
    if isinstance(document.data, dict) and "groups" in document.data:
        fix = "give a test file, which names this one under `rule_files`"
        raise InputError(document.problem(("groups",), "this is a rule file, not a test file", fix))
    spec, files = validate(document, TestFileSpec), []
    for index, entry in enumerate(spec.rule_files):
        found = expand(entry, path.parent) if entry else []
        files += found
        if not found:
            fix = f"paths start at {path.parent.absolute()}; `{BUILTIN}` names the bundled rules"
            problems.add(document.problem(("rule_files", index), f"no rule file matches `{shorten(entry)}`", fix))
    if not any(test.cases for test in spec.tests):
        fix = "add `tests`, each with `alert_rule_test` or `promql_expr_test`"
        problems.add(document.problem(("tests",), "the file holds no tests", fix))
    order: dict[str, int] = {}
    for index, name in enumerate(spec.group_eval_order):
        if order.setdefault(name, index) != index:
            problems.add(document.problem(("group_eval_order", index), f"`{name}` is listed twice", "keep one"))
    with problems.gathering():
        _check_size(document, spec)
    with problems.gathering():
        alerter = config.alerter.model_copy(update={"prometheus": None, "interval": spec.evaluation_interval})
        groups = load_groups(config.model_copy(update={"alerter": alerter}), files, _check_subset)
    problems.raise_if_any()
    return Suite(document, spec, sorted(groups, key=lambda group: order.get(group.name, 0)), config.cluster)


def _check_size(document: Document, spec: TestFileSpec) -> None:
    samples = [sum(run.count for series in test.input_series for run in series.values) for test in spec.tests]
    evaluations = [test.evaluations(spec.evaluation_interval) for test in spec.tests]
    for counts, noun, limit, fix in (
        (samples, "samples", MAX_SAMPLES, "write shorter series, with a longer `interval`"),
        (evaluations, "evaluations", MAX_EVALUATIONS, "set a longer `evaluation_interval`, or an earlier `eval_time`"),
    ):
        for index, count in enumerate(counts):
            if count > limit:
                cause = f"the test has {count:,} {noun}, and the limit is {limit:,}"
                raise InputError(document.problem(("tests", index), cause, fix))
        if sum(counts) > limit * FILE_FACTOR:
            cause = f"the file has {sum(counts):,} {noun}, and the limit is {limit * FILE_FACTOR:,}"
            raise InputError(document.problem(("tests",), cause, f"split it, or {fix}"))


def _warnings(suite: Suite) -> Iterator[tuple[Location, str, str]]:
    rules = [rule for group in suite.groups for rule in group.alerts]
    alerts, groups = {rule.name for rule in rules}, {group.name for group in suite.groups}
    models = {rule.name for rule in rules if SCORE in rule.condition.gauges}
    for index, name in enumerate(suite.spec.group_eval_order):
        yield from _unknown(("group_eval_order", index), "group", name, groups)
    for number, test in enumerate(suite.spec.tests):
        for index, case in enumerate(test.alert_rule_test):
            place: Location = ("tests", number, "alert_rule_test", index, "alertname")
            yield from _unknown(place, "alert", case.alertname, alerts)
        seen = set()
        for index, given in enumerate(test.input_series):
            place, labels = ("tests", number, "input_series", index), to_labels(given.series)
            if labels in seen:
                yield place, "this series replaces an earlier one with the same labels", "give it once"
            seen.add(labels)
            if given.series.get(NAME) == SCORE.name:
                yield from _unknown(place, "model rule", given.series.get("rule", ""), models)


def _unknown(place: Location, kind: str, name: str, known: set[str]) -> Iterator[tuple[Location, str, str]]:
    if name not in known:
        match = closest(name, sorted(known))
        fix = f"did you mean `{match}`?" if match else "check the name, and that `rule_files` has its file"
        yield place, f"no {kind} is called `{shorten(name)}`", fix
