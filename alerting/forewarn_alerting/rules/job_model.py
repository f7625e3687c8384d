"""The rule on a job model. All of a user's jobs are one finding, so a doomed array is one alert."""

from collections.abc import Awaitable, Callable, Iterable

from forewarn_alerting.models.job_risk.outlook import UserOutlook
from forewarn_alerting.models.kinds import JobKind
from forewarn_alerting.rules.model import Scored
from forewarn_alerting.rules.rule import Finding, Group
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.source import Source
from forewarn_common.durations import format_rounded

USUAL_THRESHOLD = 0.8
JOB_VARIABLES = {"jobs": "jobs", "outlook": ""}
"""With what each reads where only the score is at hand."""

ENDINGS = {
    "COMPLETED": "complete",
    "FAILED": "exit with an error",
    "TIMEOUT": "run into its time limit",
    "OUT_OF_MEMORY": "run out of memory",
    "NODE_FAIL": "lose its node",
    "CANCELLED": "be cancelled",
}


class JobScore(Scored):
    def __init__(self, kind: JobKind, above: float) -> None:
        super().__init__((), above)
        self.kind = kind
        self.outlooks: Callable[[JobKind], Awaitable[list[UserOutlook]]] | None = None
        """Set by a live alerter. A test or a backtest has no jobs."""

    async def find(self, source: Source, now: float) -> list[Finding]:
        self.latest = {}
        every = await self.outlooks(self.kind) if self.outlooks else []
        by_labels = {to_labels({"cluster": each.cluster, "user": each.user}): each for each in every}
        self.latest = {labels: max(each.scores) for labels, each in by_labels.items()}
        return [
            Finding(labels, score, {"score": score} | self._told(by_labels[labels]))
            for labels, score in self.latest.items()
            if score > self.above
        ]

    def _told(self, outlook: UserOutlook) -> dict[str, float | str]:
        count = sum(count for score, count in zip(outlook.scores, outlook.counts, strict=True) if score > self.above)
        estimate = outlook.estimate
        low, _, high = map(format_rounded, estimate.run_time)
        span = f"about {low}" if low == high else f"{low} to {high}"
        few = {0: f"more jobs like {outlook.job_id}", 1: f"job {outlook.job_id}"}
        return {
            "jobs": few.get(count, f"{count:,} jobs, such as {outlook.job_id}"),
            "outlook": f"likeliest to {ENDINGS[estimate.outcome]}, after a run of {span}",
            "reasons": "; ".join(estimate.reasons),
        }


def job_scores(groups: Iterable[Group]) -> list[JobScore]:
    return [rule.condition for group in groups for rule in group.alerts if isinstance(rule.condition, JobScore)]


def risk_threshold(groups: Iterable[Group]) -> float:
    """Give the lowest risk of failure at which a rule alerts."""
    return min((each.above for each in job_scores(groups) if each.kind == "job-failure"), default=USUAL_THRESHOLD)
