"""What the mails about jobs share: finding the jobs that alerts are about, and what may excuse them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from forewarn_alerting.incidents.signs import ALERTS
from forewarn_alerting.mail.notice import MailContext
from forewarn_alerting.rules.state import Alert
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job, without_numbers
from forewarn_common.text import shorten
from forewarn_insights.efficiency.advice import PartitionLimits, limits_for
from forewarn_insights.efficiency.facts import label_of

MAX_NAME = 60
MAX_LISTED = 10
STALE_AFTER = 900
"""What the store or an alert says of a job is not passed on once it is this old."""
AFTERMATH = 900
"""For this long after a fault, a job may still be suffering from it."""

_FAULTS = {"NodeEatingJobs", *(name for name, meaning in ALERTS.items() if meaning.is_sure)}


class Warned(NamedTuple):
    """A running job, and the alert about it."""

    cluster: str
    job: Job
    alert: Alert

    @property
    def key(self) -> str:
        return key_of(self.cluster, self.job)

    def number(self, variable: str) -> float | None:
        value = self.alert.breach.variables.get(variable)
        return None if value is None or isinstance(value, str) else value

    def limits(self, context: MailContext) -> PartitionLimits:
        return limits_for(context.store, self.cluster, self.job.partition)


def key_of(cluster: str, job: Job) -> str:
    """An array is one matter, and so are a job's attempts. Ids wrap around, but hardly to the same user."""
    return f"{cluster}/{job.user}/{job.array_job_id or job.het_job_id or job.job_id}"


def habit_of(job: Job) -> str:
    return shorten(without_numbers(job.name), MAX_NAME) or "#"


def name_of(job: Job) -> str:
    return shorten(job.name, MAX_NAME)


def is_history_current(context: MailContext) -> bool:
    """Tell whether a job that the store has as running or waiting still is."""
    history = context.store.history
    return history.recorded_until() > context.now - STALE_AFTER and not history.has_open_gap()


def current_alerts(context: MailContext, names: Collection[str]) -> Iterator[tuple[dict[str, str], Alert]]:
    for alert in context.alerts:
        labels = dict(alert.breach.labels)
        if labels["alertname"] in names and alert.seen_at > context.now - STALE_AFTER:
            yield labels, alert


def warned_jobs(context: MailContext, names: Collection[str]) -> Iterator[Warned]:
    """Yield the jobs that these alerts are about, if they still run and their owners are yet to be told."""
    for labels, alert in current_alerts(context, names):
        cluster = cluster_of(context, labels)
        for job_id in (labels.get("job_id") or str(alert.breach.variables.get("job_ids", ""))).split():
            for job in context.store.jobs.last_attempts(cluster, int(job_id), 1) if job_id.isdecimal() else ():
                is_running = job.state == "RUNNING" and job.end is None and (job.start or 0) <= alert.seen_at
                if is_running and job.user and not (context.is_exempt(job) or context.is_told(key_of(cluster, job))):
                    yield Warned(cluster, job, alert)


def cluster_of(context: MailContext, labels: dict[str, str]) -> str:
    return context.store.cluster_of(labels.get("cluster", context.config.cluster))


def by_script(warned: Iterable[Warned]) -> list[list[Warned]]:
    """Group the jobs that one mail can speak of, keeping their order. A job with an alert on each node counts once."""
    groups: dict[tuple[str, str, str], dict[int, Warned]] = defaultdict(dict)
    for each in warned:
        groups[each.cluster, each.job.user, habit_of(each.job)].setdefault(each.job.job_id, each)
    return [list(group.values()) for group in groups.values()]


def keys_of(group: Iterable[Warned]) -> list[str]:
    return list(dict.fromkeys(each.key for each in group))


def about(group: Sequence[Warned]) -> dict[str, object]:
    """Return the template variables that name the first job of a group, and the others."""
    (cluster, job, _), others = group[0], [label_of(each.job) for each in group[1:]]
    names = {"cluster": cluster, "job": label_of(job), "name": name_of(job)}
    return names | {"others": others, "is_array": job.array_job_id is not None}


class Troubles:
    """Where the cluster has a fault, may be about to show one, or has just had one. No owner is to answer for it."""

    def __init__(self, context: MailContext) -> None:
        self._context = context
        self._places: set[tuple[str, str]] | None = None

    def touch(self, cluster: str, jobs: Iterable[Job]) -> bool:
        if self._places is None:
            context = self._context
            lately = [each.labels for each in context.store.episodes.between(context.now - AFTERMATH)]
            alerts = [*lately, *(dict(alert.breach.labels) for alert in context.pending)]
            faults = {(each.get("cluster"), each.get("node", "")) for each in alerts if each["alertname"] in _FAULTS}
            self._places = {(cluster_of(context, {"cluster": name} if name else {}), node) for name, node in faults}
        # An alert that names no node is about a shared file system.
        nodes = {"", *(node for job in jobs for node in hosts_in(job.nodes))}
        return any((cluster, node) in self._places for node in nodes)
