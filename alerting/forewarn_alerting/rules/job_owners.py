"""The user and account of the job that an alert is about.

They are looked up after a rule has found its series, so no rule needs `hpc_job_info` in order to fire.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from forewarn_alerting.rules.health import Health
from forewarn_alerting.rules.inputs import JOB_INFO
from forewarn_alerting.rules.matching import KEEP_FOR
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.labels import Labels, only, to_labels
from forewarn_alerting.series.source import QueryError
from forewarn_common.durations import format_duration

OWNER_LABELS = ("user", "account")
RECENTLY_LISTED = f"last_over_time({JOB_INFO}[{format_duration(KEEP_FOR)}])"
"""This bridges a gap in `hpc_job_info`, as while slurmctld restarts."""


class JobKey(NamedTuple):
    cluster: str
    job_id: str


FindOwners = Callable[[Collection[JobKey]], Awaitable[dict[JobKey, Labels]]]
"""Returns the labels of those jobs' owners that are known. It never raises."""


def job_of(labels: Labels) -> JobKey:
    named = dict(labels)
    return JobKey(named.get("cluster", ""), named.get("job_id", ""))


async def find_owners(health: Health, jobs: Collection[JobKey]) -> dict[JobKey, Labels]:
    """The first query costs nothing: `health` runs it anyway, to learn when an alert's job has ended."""
    health.expect([to_labels(job._asdict()) for job in jobs])
    owners = await _listed(health, JOB_INFO, jobs)
    return owners | await _listed(health, RECENTLY_LISTED, [job for job in jobs if job not in owners])


async def _listed(health: Health, query: str, jobs: Collection[JobKey]) -> dict[JobKey, Labels]:
    owners = {}
    with suppress(QueryError):
        for job in jobs:
            rows = await health.find(query, job._asdict(), job._fields)
            # A series with no cluster may fit jobs of several.
            if len(found := {only(to_labels(row.labels), OWNER_LABELS) for row in rows}) == 1:
                owners[job] = found.pop()
    return owners


def owners_in(alerts: Alerts) -> dict[JobKey, list[Labels]]:
    """Return the owner that each job's active alerts name, the fullest first. It is empty if an alert names none."""
    owners = defaultdict(set)
    for labels, alert in alerts.items():
        if alert.state != "resolved":
            owners[job_of(labels)].add(only(labels, OWNER_LABELS))
    return {job: sorted(found, key=len, reverse=True) for job, found in owners.items() if job.job_id}
