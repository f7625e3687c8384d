"""The store as one reader may see it. Pages have no other way into it."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from forewarn_alerting.incidents.black_holes import LOOK_BACK
from forewarn_alerting.incidents.incident import Incident
from forewarn_alerting.incidents.search import find_incidents
from forewarn_alerting.models.job_risk.features import FeatureBatch
from forewarn_alerting.models.job_risk.history import Reach, load_history_slice
from forewarn_alerting.series.labels import NAME
from forewarn_alerting.store.episodes import Episode
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.net.callers import Caller
from forewarn_common.problems import InputError
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job
from forewarn_insights.efficiency.explanation import Explanation, explain_stored
from forewarn_insights.efficiency.facts import label_of
from forewarn_insights.efficiency.lookup import JobId, parse_job
from forewarn_insights.efficiency.report import ReportRow, ReportSettings, summarise
from forewarn_insights.nodes.events import NodeEvent
from forewarn_insights.nodes.repairs import NodeRecord, repair_list
from forewarn_insights.nodes.timeline import timeline

_OF_THE_JOB = ("cluster", "job_id", "user", "account", "partition", "node", "gpu", "allocated")
_OF_THE_QUOTA = ("kind", "name", "filesystem", "resource", "origin")
_SAFE_LABELS = frozenset((*_OF_THE_JOB, "alertname", "severity", "job", "instance", NAME))
ADMIN_ONLY_ALERTS = ("CryptoMiningSuspected", "JobUnlikeItsName")
"""These are for an administrator to judge. They must not tip off an abuser or accuse an innocent user."""
ENDED_SECONDS = 3600
"""An alert may outlast its job by this long."""

MAX_JOBS_READ = 2000
MAX_EPISODES_READ = 20_000
MAX_ATTEMPTS = 20


def job_id_in(text: str) -> JobId | None:
    """A phone's keyboard adds spaces around punctuation."""
    try:
        return parse_job(re.sub(r" ?([_+.]) ?", r"\1", " ".join(text.split())))
    except InputError:
        return None


def user_in(labels: Mapping[str, str]) -> str:
    """Return the user whom an alert's labels name, if any. A quota's is its `name`."""
    return labels.get("user") or (labels.get("name", "") if labels.get("kind") == "user" else "")


def safe_labels(labels: Mapping[str, str], user: str) -> dict[str, str]:
    """Keep the labels that a user may see of their own alert. Any other might name somebody else."""
    of_quota = _OF_THE_QUOTA if (labels.get("kind"), labels.get("name")) == ("user", user) else ()
    return {name: value for name, value in labels.items() if name in _SAFE_LABELS or name in of_quota}


class StoredJob(NamedTuple):
    cluster: str
    job: Job

    @property
    def label(self) -> str:
        return label_of(self.job)


class SampledJob(NamedTuple):
    job_id: int
    state: str
    user: str
    means: list[float | None]


class VisibleHistory:
    """An ordinary account gets its own jobs, and the incidents and alerts that touched them, with nobody else's."""

    def __init__(self, store: Store, caller: Caller, planned_reasons: str | None) -> None:
        self._store, self._planned = store, planned_reasons
        self._user = None if caller.sees_everything else caller.user
        # A node's page asks twice: for its incidents, and for its timeline.
        self._search = cache(partial(find_incidents, store, planned_reasons=planned_reasons))

    def clusters(self) -> list[str]:
        return self._store.jobs.clusters()

    @cached_property
    def all_clusters(self) -> list[str]:
        """Also those that have only nodes' events or alerts."""
        return self._store.clusters()

    def clusters_of_node(self, node: str) -> list[str]:
        """An ordinary account knows only the nodes of its latest jobs, since Slurm may hide the others."""
        if self._user is None:
            return [cluster for cluster in self.all_clusters if self._store.nodes.has(cluster, node)]
        return [cluster for cluster, nodes in self._own_nodes.items() if node in nodes]

    def find_node(self, node: str, now: float) -> list[str]:
        """Return its clusters, even if it has only ever had a part in larger jobs. That takes longer to tell."""
        return self.clusters_of_node(node) or [
            cluster
            for cluster in self.clusters()
            if self.ended_on(cluster, node, -math.inf, math.inf, 1) or self.running_on(cluster, node, now)
        ]

    @cached_property
    def _own_nodes(self) -> dict[str, set[str]]:
        return {
            cluster: nodes_of_jobs(
                self._store.latest.running(cluster, 0, self._user)
                + self._store.jobs.last_ended(cluster, MAX_JOBS_READ, self._user)
            )
            for cluster in self.clusters()
        }

    def has_user(self, user: str) -> bool:
        return self._may_see(user) and any(self._store.latest.has_user(name, user) for name in self.all_clusters)

    def users(self) -> set[str]:
        if self._user is not None:
            return {self._user}
        return {user for cluster in self.clusters() for user in self._store.latest.users(cluster)}

    def has_job(self, text: str) -> bool:
        wanted, latest = job_id_in(text), self._store.latest
        return bool(wanted and any(latest.has_job(name, wanted.job_id, self._user) for name in self.all_clusters))

    def explanations(self, text: str) -> dict[str, list[Explanation]]:
        """Return what `explain` says of this id, in each cluster that has it. The newest is first."""
        if (wanted := job_id_in(text)) is None:
            return {}
        found = filter(
            None, (explain_stored(self._store, name, wanted, self._user, self._planned) for name in self.clusters())
        )
        return {parts[0].cluster: parts for parts in sorted(found, key=lambda parts: -parts[0].job.submit)}

    def given_risks(self, stored: StoredJob) -> tuple[float | None, ...]:
        return self._store.risks.given((stored.cluster, *stored.job.key))

    def last_attempt(self, cluster: str, job_id: int) -> StoredJob | None:
        jobs = self._store.jobs.last_attempts(cluster, job_id, 1, self._user)
        return StoredJob(cluster, jobs[0]) if jobs else None

    def current(self, user: str, since: float) -> list[tuple[str, int]]:
        """Return the cluster and id of each of the user's jobs that had not ended by then."""
        return [
            (cluster, job.job_id)
            for cluster in self._clusters_for(user)
            for job in self._store.jobs.latest_not_ended_by(cluster, since, user)
        ]

    def running(self, cluster: str, now: float, user: str | None = None) -> list[StoredJob]:
        jobs = self._store.latest.running(cluster, now, self._user or user)
        return [StoredJob(cluster, job) for job in jobs if user in (None, job.user)]

    def running_on(self, cluster: str, node: str, now: float) -> list[StoredJob]:
        jobs = self._store.jobs.on_node(cluster, node, now, math.inf)
        return [StoredJob(cluster, job) for job in jobs if job.end is None and self._may_see(job.user)]

    def unended_of(self, user: str, now: float, count: int) -> list[StoredJob]:
        """Return the user's running jobs, and then the first `count` of those that wait."""
        latest, clusters = self._store.latest, self._clusters_for(user)
        running = [StoredJob(name, job) for name in clusters for job in latest.running(name, now, user)]
        return running + [StoredJob(name, job) for name in clusters for job in latest.waiting(name, user, count)]

    def ended_of(self, user: str, since: float, until: float, count: int) -> list[StoredJob]:
        jobs = [
            StoredJob(cluster, job)
            for cluster in self._clusters_for(user)
            for job in self._store.latest.ended(cluster, user, since, until, count)
        ]
        return sorted(jobs, key=lambda stored: -(stored.job.end or 0))[:count]

    def ended_on(self, cluster: str, node: str, since: float, until: float, count: int) -> list[StoredJob]:
        jobs = self._store.latest.ended_on(cluster, node, since, until, count, self._user)
        return [StoredJob(cluster, job) for job in jobs]

    def scores_of(self, user: str, since: float, until: float, settings: JobRiskConfig) -> ReportRow | None:
        """Sum up the user's last jobs to end within a span."""
        records = [
            record
            for cluster in self._clusters_for(user)
            for record in self._store.usage.last_records(cluster, user, since, until, MAX_JOBS_READ)
        ]
        records.sort(key=lambda record: record.job.submit)
        return next(iter(summarise(records, ReportSettings(settings.failure_states)).rows), None)

    def recently_ended(self, count: int, user: str = "") -> list[StoredJob]:
        jobs = [
            StoredJob(cluster, job)
            for cluster in (self._clusters_for(user) if user else self.clusters())
            for job in self._store.jobs.last_ended(cluster, count, user or self._user)
        ]
        return sorted(jobs, key=lambda stored: -(stored.job.end or 0))[:count]

    def sampled(self, cluster: str, series: Iterable[str], count: int) -> list[SampledJob]:
        """Return those of the last `count` jobs to end that have series, or sacct's totals of I/O."""
        rows = self._store.usage.last_means(cluster, series, count, self._user)
        return [SampledJob(job_id, state, user, means) for job_id, _, state, user, *means in rows]

    def similar_to(self, stored: StoredJob, settings: JobRiskConfig, now: float) -> list[tuple[StoredJob, float]]:
        """Return the risk model's neighbours of a job, with their similarity, among the jobs that ended before it."""
        cluster, job = stored
        moment = job.end or max(int(now), job.start or job.submit)
        past = load_history_slice(
            self._store, cluster, moment, [job], {job.user: Reach(moment, moment)}, settings.failure_states
        )
        table = past.table
        moments = table.at(np.arange(1), np.array([float(moment)]))
        rows, cosines = FeatureBatch(past, moments, settings.similarity).neighbours
        similar = []
        for row, cosine in zip(rows[0].tolist(), cosines[0].tolist(), strict=True):
            if cosine > 0:
                attempt = cluster, int(table.job_id[row]), int(table.submit[row])
                if other := self._store.jobs.attempt(attempt, self._user):
                    similar.append((StoredJob(cluster, other), cosine))
        return similar

    def incidents(
        self, cluster: str, since: float, until: float, nodes: Collection[str] | None = None, user: str | None = None
    ) -> list[Incident]:
        """With a user, or for an ordinary account, leave everybody else's jobs out of the incidents."""
        if user is not None and not self._may_see(user):
            return []
        if (user := self._user or user) is None:
            return self._search(cluster, since, until, None if nodes is None else tuple(nodes))
        # An incident that overlaps the span may have ended jobs before it.
        ended = self._store.latest.ended(cluster, user, since - LOOK_BACK, until, MAX_JOBS_READ)
        running = self._store.latest.running(cluster, since, user)
        if not (ended or running):
            return []
        # A shared file system's incident may not list the nodes of the jobs that it has yet to hit.
        if nodes is None and not running and len(ended) < MAX_JOBS_READ:
            nodes = nodes_of_jobs(ended)
        found = find_incidents(self._store, cluster, since, until, nodes, planned_reasons=self._planned)
        return [self._narrowed(each, user) for each in found]

    def _narrowed(self, incident: Incident, user: str) -> Incident:
        return replace(
            incident,
            victims=tuple(victim for victim in incident.victims if victim.job.user == user),
            bystanders=tuple(job for job in incident.bystanders if job.user == user),
            episodes=incident.episodes if self._user is None else (),
            black_holes=(),
        )

    def ended_alerts(self, since: float, until: float, name: str = "", user: str | None = None) -> Iterator[Episode]:
        """Yield the newest first. An ordinary account gets no text, since nothing says any more what that may name."""
        if user is not None and not self._may_see(user):
            return
        user = self._user or user
        for episode in islice(self._store.episodes.last_ended(since, until, name), MAX_EPISODES_READ):
            if user is not None and not self._is_about(user, episode):
                continue
            if self._user is None:
                yield episode
            elif episode.name not in ADMIN_ONLY_ALERTS:
                yield episode._replace(labels=safe_labels(episode.labels, self._user), summary="", description="")

    def _is_about(self, user: str, episode: Episode) -> bool:
        named, job_id = user_in(episode.labels), job_id_in(episode.labels.get("job_id", ""))
        if "job_id" not in episode.labels or named not in ("", user):
            return named == user
        if job_id is None:
            return False
        # Ids wrap around, and another cluster may have the same one. An ordinary account gets no benefit of that doubt.
        clusters = [episode.cluster]
        if named or self._user is None:
            clusters = [name for name in self.all_clusters if name in (episode.cluster, "") or not episode.cluster]
        attempts = (
            job for name in clusters for job in self._store.jobs.last_attempts(name, job_id.job_id, MAX_ATTEMPTS)
        )
        owners = {
            job.user
            for job in attempts
            if job.submit <= episode.fired_at and (job.end is None or job.end + ENDED_SECONDS >= episode.starts_at)
        }
        return owners == {user}

    def timeline(self, cluster: str, node: str, since: float, until: float) -> list[NodeEvent]:
        """A node's reasons, kernel lines and alerts may name anybody, so an ordinary account gets none of it."""
        if self._user is not None:
            return []
        incidents = self.incidents(cluster, since, until, [node])
        return timeline(self._store, cluster, node, since, until, incidents=incidents, planned_reasons=self._planned)

    def repair_list(self, cluster: str, now: float) -> list[NodeRecord]:
        return repair_list(self._store, cluster, now, self._planned) if self._user is None else []

    def _may_see(self, user: str) -> bool:
        return self._user in (None, user)

    def _clusters_for(self, user: str) -> list[str]:
        return self.clusters() if self._may_see(user) else []


def nodes_of_jobs(jobs: Iterable[Job]) -> set[str]:
    return {node for nodes in {job.nodes for job in jobs} for node in hosts_in(nodes)}
