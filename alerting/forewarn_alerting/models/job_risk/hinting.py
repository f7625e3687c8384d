"""The estimate for a job that has not been submitted yet."""

import statistics

import numpy as np

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.job_risk.estimating import Models, estimates
from forewarn_alerting.models.job_risk.features import FEW, View
from forewarn_alerting.models.job_risk.history import Slice, past_around
from forewarn_alerting.models.job_risk.lookback import HOUR
from forewarn_alerting.models.job_risk.reasons import impersonal
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job

_STRANGER = ":"  # No account can have this name.
_OF_THE_USER = ("account", "partition")
_OF_THE_SCRIPT = ("time_limit", "requested_cpus", "requested_memory_bytes", "requested_nodes")


def estimate_for(store: Store, models: Models, settings: JobRiskConfig, cluster: str, job: Job, now: float) -> Estimate:
    if not job.user:
        # Where names are not kept, everybody's jobs have the empty one. None of them is known to be this user's.
        estimate = estimate_for(store, models, settings, cluster, job._replace(user=_STRANGER), now)
        return estimate._replace(reasons=impersonal(estimate.reasons))
    cluster = _stored_name(store, cluster)
    # A second on, so that a job that has just ended counts.
    job, part = job._replace(job_id=0, submit=int(now) + 1), Slice(store, cluster, now - HOUR)
    latest = part.last_of(job.user)
    jobs = [_with_defaults(job, latest), *part.recent(job.user)]
    past = past_around(part, jobs, [job.user], settings.failure_states)
    view = View(past, past.table.at_submit(np.arange(1)), settings.similarity)
    return estimates(models, view, settings.failure_states)[0]._replace(warning=_short_limit(job, latest))


def _stored_name(store: Store, cluster: str) -> str:
    """A script names a cluster as Slurm does, and the config often not at all."""
    imported, stored = store.history.imported_clusters(), store.jobs.clusters()
    if cluster in imported:
        return imported[cluster]
    return stored[0] if len(stored) == 1 and "" in (cluster, *stored) else cluster


def _with_defaults(job: Job, latest: list[Job]) -> Job:
    """What a script leaves to Slurm is taken to be what it got the last time."""
    namesakes = [other for other in latest if other.name == job.name]
    for earlier, names in ((namesakes, _OF_THE_USER + _OF_THE_SCRIPT), (latest, _OF_THE_USER)):
        if earlier:
            job = job._replace(**{name: getattr(earlier[0], name) for name in names if not getattr(job, name)})
    return job


def _short_limit(job: Job, latest: list[Job]) -> str:
    """To the models a new time limit makes a new kind of job, of which they know nothing until one has timed out."""
    completed = [other for other in latest if other.name == job.name and other.state == "COMPLETED"][:FEW]
    runs = [other.run_time for other in completed if other.run_time is not None]
    longer = [run for run in runs if job.time_limit and run > job.time_limit]
    # If the newest run fitted, the job has become shorter.
    if len(longer) <= len(runs) / 2 or longer[0] != runs[0]:
        return ""
    usual = format_rounded(statistics.median(longer))
    which = "the last completed job" if len(runs) == 1 else f"{len(longer)} of the last {len(runs)} completed jobs"
    return f"{which} of this name took longer than this time limit: about {usual}"
