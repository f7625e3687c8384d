"""A rule with two forms: one on the exporter's counters, and one on the job history, which knows whose fault it was.

A comment in the expression marks where the counters' form ends. For a cluster whose jobs are recorded, a measure of the
history takes the place of all that comes before it. To Prometheus, and with no alerter running, it is only a comment.
"""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from forewarn_alerting.rules.condition import NUMBER, Finding, Threshold
from forewarn_alerting.rules.state import Breach
from forewarn_alerting.series.embedded.storage import LabelFilter
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.series.labels import Labels, only, to_labels
from forewarn_alerting.series.source import Source
from forewarn_common.problems import BadValueError, suggest
from forewarn_common.text import shorten

MARK = re.compile(r"#[ \t]*or from the job history:[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_COMPARISON = re.compile(rf"(>=?)[ \t]*({NUMBER})[ \t,)]*#[ \t]*threshold\b")


class Measure(NamedTuple):
    """A number that the job history gives for each node or user."""

    subject: str
    """The label that names them."""
    series: str
    """Has a series for each of them, to which the rest of the expression is applied."""


NODE_VICTIMS = Measure("node", "last_over_time(hpc_slurm_node_jobs_finished_total[15m])")
USER_FAILURES = Measure("user", "last_over_time(hpc_slurm_user_jobs_finished_total[2h])")
MEASURES = {"node-victims": NODE_VICTIMS, "user-failures": USER_FAILURES}


class Verdict(NamedTuple):
    """What the history says of one cluster."""

    findings: Sequence[Finding] | None
    """Whatever their value, and with only the subject's label. None if it cannot tell."""
    is_overdue: bool = False
    """It has not been able to tell for so long that the counters may start alerts, rather than nobody."""


Verdicts = Mapping[str | None, Verdict]
"""By cluster. None stands for all others, while a feed has not said which cluster it is of."""
History = Callable[[Measure], Verdicts]


def no_history(_: Measure) -> Verdicts:
    return {}


class HistoryCondition(Threshold):
    def __init__(self, expr: str, history: History) -> None:
        """`expr` has the mark. Raises BadValueError."""
        super().__init__(expr)
        counters, name, rest = MARK.split(expr, maxsplit=1)
        if name not in MEASURES:
            raise BadValueError(f"the job history has no measure `{shorten(name)}`", suggest(name, MEASURES))
        if (comparison := _COMPARISON.search(counters)) is None:
            raise BadValueError(f"`{name}` is compared with nothing", "end an earlier line with `> 10  # threshold`")
        self._measure, self._history = MEASURES[name], history
        self._exceeds, self._threshold = operator.ge if comparison[1] == ">=" else operator.gt, float(comparison[2])
        self._subjects = f"max by (cluster, {self._measure.subject}) ({self._measure.series})\n{rest}"
        try:
            parse_expression(self._subjects)
        except BadValueError:
            cause = "the comment on the job history does not follow a whole expression"
            raise BadValueError(cause, "move it out of all brackets, and put only `and` or `unless` after it") from None
        self.other_queries = (self._subjects,)
        self._held: Collection[Labels] = ()

    async def find(self, source: Source, now: float, wanted: LabelFilter | None = None) -> list[Finding]:
        counted, self._held = await super().find(source, now), ()
        verdicts = {cluster: self._over_threshold(each) for cluster, each in self._history(self._measure).items()}
        if not verdicts or not (counted or any(each.findings != [] for each in verdicts.values())):
            return counted
        subjects = await source.instant(self._subjects, now)
        clusters = {_cluster_of(labels) for labels in (*subjects, *(each.labels for each in counted))}
        recorded = {name: verdict for name in clusters if (verdict := _verdict_on(name, clusters, verdicts))}
        unknown = {name for name, verdict in recorded.items() if verdict.findings is None}
        self._held = {labels for labels in subjects if _cluster_of(labels) in unknown}
        judged = (
            replace(finding, labels=to_labels({**dict(finding.labels), "cluster": name}))
            for name, verdict in recorded.items()
            for finding in verdict.findings or ()
        )
        replaced = {name for name, verdict in recorded.items() if not verdict.is_overdue}
        return [
            *(each for each in counted if _cluster_of(each.labels) not in replaced),
            *(each for each in judged if each.labels in subjects),
        ]

    def cannot_tell(self, breach: Breach) -> bool:
        return only(breach.labels, ("cluster", self._measure.subject)) in self._held

    def _over_threshold(self, verdict: Verdict) -> Verdict:
        if verdict.findings is None:
            return verdict
        return Verdict([each for each in verdict.findings if self._exceeds(each.value, self._threshold)])


def _cluster_of(labels: Labels) -> str:
    return dict(labels).get("cluster", "")


def _verdict_on(cluster: str, clusters: Collection[str], verdicts: Verdicts) -> Verdict | None:
    """Prometheus may add the cluster's name, or drop it. The two are then the same if neither side has another."""
    if len(clusters) == len(verdicts) == 1 and "" in (cluster, *verdicts):
        return next(iter(verdicts.values()))
    return verdicts.get(cluster) or verdicts.get(None)
