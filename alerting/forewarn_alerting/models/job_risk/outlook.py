"""What live scoring hands to the rules."""

from collections.abc import Sequence
from typing import NamedTuple

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.kinds import JobKind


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


Outlooks = dict[JobKind, list[UserOutlook]]


class Risks(NamedTuple):
    outlooks: Outlooks
    unknown_because: str
    """If this is set, there are no outlooks, which does not mean that no job is at risk."""
