"""Running a file's tests, and wording the outcome."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass

from forewarn_alerting.offline.rule_tests.comparing import compare_alerts, compare_samples
from forewarn_alerting.offline.rule_tests.replay import Replay
from forewarn_alerting.offline.rule_tests.schema import AlertCase, TestSpec, steps_in
from forewarn_alerting.offline.rule_tests.suite import Suite
from forewarn_alerting.series.source import QueryError
from forewarn_common.config.yamlfile import Location
from forewarn_common.durations import format_duration
from forewarn_common.text import counted, printable, shorten


@dataclass(frozen=True)
class Failure:
    place: Location
    """Within its test."""
    subject: str
    offset: float
    details: list[str]


@dataclass(frozen=True)
class Outcome:
    suite: Suite
    failures: list[tuple[int, Failure]]
    """Each with the index of its test."""

    def __str__(self) -> str:
        document, tests, lines = self.suite.document, self.suite.spec.tests, []
        for index, failure in self.failures:
            line = document.problem(("tests", index, *failure.place), "", "").line
            name = f' (test "{tests[index].name}")' if tests[index].name else ""
            lines.append(f"{document.file}:{line}: {failure.subject} at {format_duration(failure.offset)}{name}")
            lines += [f"  {detail}" for detail in failure.details]
        if failed := len({index for index, _ in self.failures}):
            lines.append(f"{document.file}: FAILED, {failed:,} of {counted(len(tests), 'test')}")
        else:
            cases = counted(sum(len(test.cases) for test in tests), "case")
            lines.append(f"{document.file}: passed, {counted(len(tests), 'test')} with {cases}")
        return "\n".join(map(printable, lines))


async def run_suite(suite: Suite) -> Outcome:
    tests = enumerate(suite.spec.tests)
    return Outcome(suite, [(index, failure) for index, test in tests async for failure in _run(suite, test)])


async def _run(suite: Suite, test: TestSpec) -> AsyncIterator[Failure]:
    replay, interval = Replay(suite, test), suite.spec.evaluation_interval
    # A case sees the last evaluation at or before its time.
    cases: dict[int, list[tuple[int, AlertCase]]] = defaultdict(list)
    for index, case in enumerate(test.alert_rule_test):
        cases[steps_in(case.eval_time, interval)].append((index, case))
    for step in range(test.evaluations(interval)):
        await replay.evaluate(step)
        if errors := replay.engine.failures():
            for name, error in errors:
                yield Failure((), f"rule {name} cannot be evaluated", step * interval, [error])
            return
        for index, case in cases.get(step, ()):
            if details := compare_alerts(case, replay.alerts(case.alertname), test.start_timestamp):
                yield Failure(("alert_rule_test", index), f"alert {case.alertname}", case.eval_time, details)
    for index, query in enumerate(test.promql_expr_test):
        try:
            vector = await replay.source.instant(query.expr, replay.time(query.eval_time))
            details = compare_samples(query, vector, fuzzy=suite.spec.fuzzy_compare)
        except QueryError as error:
            details = [f"cannot be evaluated: {error}"]
        if details:
            subject = f"`{shorten(' '.join(query.expr.split()))}`"
            yield Failure(("promql_expr_test", index), subject, query.eval_time, details)
