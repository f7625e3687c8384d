"""What live scoring hands to the rules and the pages. All of a user's jobs are one score, so an array is one alert."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import to_labels
from forewarn_common.durations import format_rounded

JobKind = Literal["job-failure", "runtime"]

USUAL_THRESHOLD = 0.8
ENDINGS = {
    "COMPLETED": "complete",
    "FAILED": "exit with an error",
    "TIMEOUT": "run into its time limit",
    "OUT_OF_MEMORY": "run out of memory",
    "NODE_FAIL": "lose its node",
    "CANCELLED": "be cancelled",
}


class UserOutlook(NamedTuple):
    """One model's scores for all of a user's current jobs."""

    cluster: str
    user: str
    scores: list[float]
    counts: list[int]
    """How many waiting or running jobs each score stands for. 0 for that of a job which has just failed."""
    job_id: int
    """One of the worst, which `estimate` is of."""
    estimate: Estimate
    job_ids: Sequence[int] = ()
    """The job that each score is of."""

    def score(self) -> Score:
        labels = to_labels({"cluster": self.cluster, "user": self.user})
        return Score(labels, max(self.scores), "; ".join(self.estimate.reasons), self._variables)

    def _variables(self, limit: float) -> dict[str, str]:
        count = sum(count for score, count in zip(self.scores, self.counts, strict=True) if score > limit)
        low, _, high = map(format_rounded, self.estimate.run_time)
        span = f"about {low}" if low == high else f"{low} to {high}"
        few = {0: f"more jobs like {self.job_id}", 1: f"job {self.job_id}"}
        return {
            "jobs": few.get(count, f"{count:,} jobs, such as {self.job_id}"),
            "outlook": f"likeliest to {ENDINGS[self.estimate.outcome]}, after a run of {span}",
        }


Outlooks = dict[JobKind, list[UserOutlook]]


class Risks(NamedTuple):
    outlooks: Outlooks
    unknown_because: str
    """If this is set, there are no outlooks, which does not mean that no job is at risk."""
