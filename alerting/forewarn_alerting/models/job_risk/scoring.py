"""Scoring the store's jobs: all the current ones in a round, or for a hint, one that has not been submitted yet."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.checkpoints import MAX_PAUSE, may_continue
from forewarn_alerting.models.job_risk.bad_nodes import NodeRisk, node_risk, suspected_victims
from forewarn_alerting.models.job_risk.estimate import OUTCOME_PHRASES, Estimate
from forewarn_alerting.models.job_risk.features import FeatureBatch, feature_batches
from forewarn_alerting.models.job_risk.history import USER_JOBS, JobHistoryIndex, Reach, load_history_slice
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD, JobKind, JobModels, estimates, risks, run_times
from forewarn_alerting.models.job_risk.reasons import impersonal
from forewarn_alerting.models.job_risk.table import Floats, Indices, Moments, submitter
from forewarn_alerting.models.job_series.live import LiveSeries
from forewarn_alerting.models.job_series.model import SeriesModel, add_evidence
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.store.jobs import Attempt, GivenRisk
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.durations import DAY, HOUR, format_rounded
from forewarn_common.slurm.jobs import Job, count_tasks, verdicts

MAX_DELAY = HOUR
"""A submission or start that is heard of later than this is given no risk of its own."""
LINGER = 300
"""A job that has failed is scored for this long. Otherwise jobs that fail at once would never be seen."""
CLOCK_SKEW = 600
"""Times further ahead than this are wrong, as after an import in another time zone."""
MIN_FAILURES, RISK_CAP = 3, 0.5
"""Everyone's job fails now and then. With fewer failures than this behind it, a risk from the history is capped."""
MAX_RUN_TIME = 30 * DAY
TRACKED_JOBS = 10_000
MAX_NAMED = 100

_UNKNOWN_USER = ":"  # No account can have this name.
_USER_DEFAULTS = ("account", "partition")
_SCRIPT_DEFAULTS = ("time_limit", "requested_cpus", "requested_memory_bytes", "requested_nodes")


class UserOutlook(NamedTuple):
    """One model's scores for all of a user's current jobs. Rules see one score, so an array is one alert."""

    cluster: str
    user: str
    scores: list[float]
    counts: list[int]
    """How many waiting or running jobs each score stands for. 0 for that of a job which has just failed."""
    job_id: int
    """One of the worst, which `estimate` is of."""
    estimate: Estimate
    job_ids: list[int]
    """The job that each score is of."""
    own_scores: list[float]
    """The scores without what bad nodes add. Rules see these, since a user cannot mend a node."""

    def score(self) -> Score:
        labels = to_labels({"cluster": self.cluster, "user": self.user})
        return Score(labels, max(self.own_scores), "; ".join(self.estimate.reasons), self._variables)

    def _variables(self, threshold: float) -> dict[str, str]:
        count = sum(count for score, count in zip(self.own_scores, self.counts, strict=True) if score > threshold)
        low, _, high = map(format_rounded, self.estimate.run_time)
        span = f"about {low}" if low == high else f"{low} to {high}"
        few = {0: f"more jobs like {self.job_id}", 1: f"job {self.job_id}"}
        jobs = zip(self.job_ids, self.own_scores, self.counts, strict=True)
        ids = [str(job_id) for job_id, score, count in jobs if count and score > threshold]
        return {
            "job_ids": " ".join(ids[:MAX_NAMED]),
            "jobs": few.get(count, f"{count:,} jobs, such as {self.job_id}"),
            "outlook": f"most likely to {OUTCOME_PHRASES[self.estimate.outcome]}, after a run of {span}",
        }


Outlooks = dict[JobKind, list[UserOutlook]]


class Risks(NamedTuple):
    outlooks: Outlooks
    unknown_because: str
    """If this is set, there are no outlooks, which does not mean that no job is at risk."""


@dataclass
class Round:
    outlooks: Outlooks
    given: list[GivenRisk]
    """The risks of new jobs at their submission and start, for the store."""


def score_round(
    store: Store,
    models: JobModels,
    settings: JobRiskConfig,
    now: float,
    series: SeriesModel | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    planned_reasons: str | None = None,
) -> Round:
    """Score new jobs at their submission and start, and every current job as of now. Rules alert over `threshold`."""
    result = Round({"job-failure": [], "runtime": []}, [])
    live_series, since = LiveSeries(store.usage, series, now), now - MAX_DELAY - HOUR
    for cluster in store.jobs.clusters():
        wanted = _Wanted(store, cluster, settings, now)
        jobs = wanted.noting(store.jobs.not_ended_by(cluster, since))
        history = load_history_slice(
            store, cluster, since, jobs, wanted.users, settings.failure_states, planned_reasons
        )
        if wanted.users:
            scorer = _ClusterScorer(cluster, wanted, history, models, live_series, settings, threshold)
            result.given += scorer.score_new(wanted.submitted, wanted.started)
            # Even a job that is scored as of its start is not to suffer for what has since proved a node's doing.
            table, rows = history.table, np.array(list(wanted.current), np.intp)
            excused = (table.clusters_fault_at < now) | table.is_checkpoint | suspected_victims(history, rows, now)
            if current := {row: count for row, count in sorted(wanted.current.items()) if not excused[row]}:
                history.leave_out(excused)
                scorer.score_current(current, now, result.outlooks)
    return result


class _Wanted:
    """Picks the rows to score as a cluster's jobs go by. Keeping the jobs themselves would take too much memory.

    A job whose end was never heard of must not alert for ever. So one counts only up to its limit, or if it is
    waiting, while its user has submitted or started another within a day.
    """

    def __init__(self, store: Store, cluster: str, settings: JobRiskConfig, now: float) -> None:
        self._risks, self._cluster, self._failure_states, self._now = store.risks, cluster, settings.failure_states, now
        self._checkpoints = store.chains.latest(cluster, now - MAX_RUN_TIME)
        self.submitted: list[int] = []
        self.started: list[int] = []
        """Both are the rows that have not been given that risk yet."""
        self.current: dict[int, int] = {}
        """By row, how many jobs yet to end it stands for. Of waiting jobs that are alike, one does for all."""
        self.suspended: set[int] = set()
        self.user_of: list[str] = []
        """By row."""
        self.users: dict[str, Reach] = {}
        """Those who have a row to score."""

    def noting(self, jobs: Iterable[Job]) -> Iterator[Job]:
        now, active = self._now, set()
        waiting: dict[tuple[object, object], list[int]] = {}
        for row, job in enumerate(jobs):
            self.user_of.append(intern(job.user))
            if (latest := job.start or job.submit) >= now - DAY:
                active.add(submitter(job))
            if now - MAX_DELAY <= latest <= now + CLOCK_SKEW:
                self._note_if_new(row, job)
            if job.end:
                if job.start and now - LINGER <= job.end <= now + CLOCK_SKEW and job.state in self._failure_states:
                    self._note_current(row, 0, job.start, job.submit)
            elif self._continues_chain(job):
                pass  # It is meant to reach its limit.
            elif job.start:
                if now < job.start + (job.suspended or 0) + (job.time_limit or MAX_RUN_TIME) + HOUR:
                    self._note_current(row, 1, now, job.submit)
                if job.state == "SUSPENDED":
                    self.suspended.add(row)
            else:
                kind = job.partition, job.name, job.array_job_id, job.time_limit, job.cpus, job.memory_bytes
                waiting.setdefault((submitter(job), kind), [row, 0, job.submit])[1] += count_tasks(job)
            yield job
        for (who, _), (row, count, submit) in waiting.items():
            if who in active:
                self._note_current(row, count, now, submit)

    def _continues_chain(self, job: Job) -> bool:
        return may_continue(self._checkpoints.get((job.user, job.account, job.name), ()), job)

    def _note_if_new(self, row: int, job: Job) -> None:
        at_submit, at_start = self._risks.given((self._cluster, *job.key))
        if at_submit is None and job.submit >= self._now - MAX_DELAY:
            self.submitted.append(row)
            self._note_user(row, job.submit, job.submit)
        if at_start is None and job.start is not None:
            self.started.append(row)
            self._note_user(row, job.start, job.start)

    def _note_current(self, row: int, count: int, time: float, submit: float) -> None:
        self.current[row] = count
        self._note_user(row, time, submit)

    def _note_user(self, row: int, time: float, submit: float) -> None:
        old = self.users.get(self.user_of[row])
        if old is None or time < old.scored_at or submit < old.submitted_at:
            self.users[self.user_of[row]] = Reach(*map(min, (time, submit), old or (time, submit)))


@dataclass
class _ClusterScorer:
    cluster: str
    wanted: _Wanted
    history: JobHistoryIndex
    models: JobModels
    series: LiveSeries
    settings: JobRiskConfig
    threshold: float

    def score_new(self, submitted: list[int], started: list[int]) -> list[GivenRisk]:
        at_submit = self._risks_by_row(self.history.table.at_submit(np.array(submitted, np.intp)))
        at_start = self._risks_by_row(self.history.table.at_start(np.array(started, np.intp)))
        return [GivenRisk(*self._attempt(row), at_submit.get(row), at_start.get(row)) for row in at_submit | at_start]

    def score_current(self, current: dict[int, int], now: float, outlooks: Outlooks) -> None:
        table, rows, counts = self.history.table, np.array(list(current)), np.array(list(current.values()))
        has_ended = table.end[rows] < np.inf
        # A clock that is ahead of this one must not keep a running job waiting.
        latest = np.where(table.start[rows] < np.inf, table.start[rows], table.submit[rows])
        moments = table.at(rows, np.where(has_ended, table.start[rows], np.maximum(np.ceil(now), latest)))
        parts = []
        for batch in self._batches(moments):
            failures = np.maximum(batch.user.failed, batch.on_worst_node[0])
            at_limit = run_times(self.models.runtime, batch).at_limit
            parts.append((risks(self.models.failure, batch), at_limit, failures, *node_risk(batch)))
        risk, at_limit, failures, *of_node = map(np.concatenate, zip(*parts, strict=True))
        running, evidence = moments.started & ~has_ended, np.zeros(len(rows))
        evidence[running] = self.series.evidence([self._attempt(row) for row in rows[running].tolist()], risk[running])
        is_proven = (failures >= MIN_FAILURES) | (evidence > 0)
        risk = np.minimum(add_evidence(risk, evidence), np.where(is_proven, 1, RISK_CAP))
        outlooks["job-failure"] += self._by_user(moments, NodeRisk(*of_node).added_to(risk), risk, counts, evidence)
        # A suspended job gets no nearer to its limit.
        timed = running & ~np.isin(rows, list(self.wanted.suspended))
        at_limit = at_limit[timed]
        outlooks["runtime"] += self._by_user(
            moments.part(timed), at_limit, at_limit, counts[timed], np.zeros(timed.sum())
        )

    def _attempt(self, row: int) -> Attempt:
        return self.cluster, int(self.history.table.job_id[row]), int(self.history.table.submit[row])

    def _batches(self, moments: Moments) -> Iterator[FeatureBatch]:
        return feature_batches(self.history, moments, self.settings.similarity)

    def _risks_by_row(self, moments: Moments) -> dict[int, float]:
        parts = (node_risk(batch).added_to(risks(self.models.failure, batch)) for batch in self._batches(moments))
        found = [risk for part in parts for risk in part.tolist()]
        return dict(zip(moments.rows.tolist(), found, strict=True))

    def _by_user(
        self, moments: Moments, scores: Floats, own_scores: Floats, counts: Indices, evidence: Floats
    ) -> Iterator[UserOutlook]:
        places = defaultdict(list)
        for place, row in enumerate(moments.rows.tolist()):
            places[self.wanted.user_of[row]].append(place)
        # The example must be one that the rule alerts on. A job that can still be saved is the better one.
        rank = np.where(own_scores > self.threshold, 1 + own_scores + (counts > 0), scores + 0.1 * (counts > 0))
        worst = np.array([theirs[rank[theirs].argmax()] for theirs in places.values()], np.intp)
        from_series = {
            row: (amount, self.series.symptoms(self._attempt(row)))
            for row, amount in zip(moments.rows[worst].tolist(), evidence[worst], strict=True)
            if amount
        }
        examples = []
        for batch in self._batches(moments.part(worst)):
            examples += estimates(self.models, batch, self.settings.failure_states, from_series)
        ids = self.history.table.job_id[moments.rows]
        for (user, theirs), job_id, estimate in zip(places.items(), ids[worst].tolist(), examples, strict=True):
            yield UserOutlook(
                self.cluster,
                user,
                scores[theirs].tolist(),
                counts[theirs].tolist(),
                job_id,
                estimate,
                ids[theirs].tolist(),
                own_scores[theirs].tolist(),
            )


class TrackRecord(NamedTuple):
    """How the risks that were given live, `at` submit or start, have turned out."""

    at: str
    jobs: int
    precision: float | None
    recall: float | None


def track_records(store: Store, failures: Collection[str], threshold: float) -> list[TrackRecord]:
    has_failed = verdicts(failures)
    ended = [job for cluster in store.jobs.clusters() for job in store.risks.of_last_ended(cluster, TRACKED_JOBS)]
    by_moment = {
        "submit": [(state, risk) for state, risk, _ in ended],
        "start": [(state, risk) for state, _, risk in ended],
    }
    records = []
    for at, jobs in by_moment.items():
        known = [(has_failed[state], risk) for state, risk in jobs if risk is not None and state in has_failed]
        precision = _mean([failed for failed, risk in known if risk > threshold])
        recall = _mean([risk > threshold for failed, risk in known if failed])
        records.append(TrackRecord(at, len(known), precision, recall))
    return records


def _mean(flags: list[bool]) -> float | None:
    return statistics.fmean(flags) if flags else None


def estimate_for(
    store: Store, models: JobModels, settings: JobRiskConfig, cluster: str, job: Job, now: float
) -> Estimate:
    """Score a job that has not been submitted yet."""
    if not job.user:
        # Where names are not kept, everybody's jobs have the empty one. None of them is known to be this user's.
        estimate = estimate_for(store, models, settings, cluster, job._replace(user=_UNKNOWN_USER), now)
        return estimate._replace(reasons=impersonal(estimate.reasons))
    cluster, since = stored_name(store, cluster), now - HOUR
    job = job._replace(job_id=0, submit=int(now) + 1)  # A second on, so that a job that has just ended counts.
    latest = list(store.jobs.last_run(cluster, USER_JOBS, job.user))
    job = _with_defaults(job, latest)
    jobs = [job, *store.jobs.not_ended_by(cluster, since, job.user)]
    history = load_history_slice(store, cluster, since, jobs, {job.user: Reach(now, now)}, settings.failure_states)
    history.leave_out(history.table.is_checkpoint)
    batch = FeatureBatch(history, history.table.at_submit(np.arange(1)), settings.similarity)
    checkpoints = store.chains.checkpoints_like(cluster, job, now - MAX_PAUSE)
    estimate = estimates(models, batch, settings.failure_states)[0]
    return estimate._replace(continues_chain=may_continue(checkpoints, job))


def stored_name(store: Store, cluster: str) -> str:
    """Find the cluster in the store. A script names it as Slurm does, and the config often not at all."""
    imported, stored = store.history.imported_clusters(), store.jobs.clusters()
    if cluster in imported:
        return imported[cluster]
    return stored[0] if len(stored) == 1 and "" in (cluster, *stored) else cluster


def _with_defaults(job: Job, latest: list[Job]) -> Job:
    """Fill in what a script leaves to Slurm with what it got the last time."""
    same_name = [other for other in latest if other.name == job.name]
    for earlier, names in ((same_name, _USER_DEFAULTS + _SCRIPT_DEFAULTS), (latest, _USER_DEFAULTS)):
        if earlier:
            job = job._replace(**{name: getattr(earlier[0], name) for name in names if not getattr(job, name)})
    return job
