"""Loading test files with their rules, and refusing what is wrong or too large before any test runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from forewarn_alerting.offline.rule_tests.schema import TestFileSpec, check_subset
from forewarn_alerting.rules.files import expand
from forewarn_alerting.rules.model import SCORE
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.series.labels import NAME, to_labels
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.schema import validate
from forewarn_common.config.settings import BUILTIN, Config
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.problems import InputError, Problem, Problems, closest
from forewarn_common.text import shorten

# For one test. A file may have FILE_FACTOR times as many.
MAX_SAMPLES = 1_000_000
MAX_EVALUATIONS = 100_000
FILE_FACTOR = 10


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
        return [self.document.problem(place, f"warning: {cause}", fix) for place, cause, fix in _oddities(self)]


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
        groups = load_groups(config.model_copy(update={"alerter": alerter}), files, check_subset)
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


def _oddities(suite: Suite) -> Iterator[tuple[Location, str, str]]:
    rules = [rule for group in suite.groups for rule in group.alerts]
    alerts, groups = {rule.name for rule in rules}, {group.name for group in suite.groups}
    models = {rule.name for rule in rules if SCORE in rule.condition.gauges}
    for index, name in enumerate(suite.spec.group_eval_order):
        yield from _unknown(("group_eval_order", index), "group", name, groups)
    for number, test in enumerate(suite.spec.tests):
        for index, case in enumerate(test.alert_rule_test):
            yield from _unknown(
                ("tests", number, "alert_rule_test", index, "alertname"), "alert", case.alertname, alerts
            )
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
