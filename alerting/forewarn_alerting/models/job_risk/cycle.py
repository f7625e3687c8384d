"""One round of live scoring: new jobs at their submission and start, and every waiting or running job as of now."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.job_risk.estimating import Models, Seen, estimates, risks, run_times
from forewarn_alerting.models.job_risk.features import View, views
from forewarn_alerting.models.job_risk.history import Slice, past_around
from forewarn_alerting.models.job_risk.lookback import DAY, HOUR
from forewarn_alerting.models.job_risk.outlook import USUAL_THRESHOLD, Outlooks, UserOutlook
from forewarn_alerting.models.job_risk.past import Past
from forewarn_alerting.models.job_risk.table import Floats, Indices, Moments, submitter
from forewarn_alerting.models.job_series.live import LiveSeries
from forewarn_alerting.models.job_series.model import SeriesModel, joined
from forewarn_alerting.store.jobs import Attempt, GivenRisk
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import JobRiskConfig
from forewarn_common.slurm.jobs import Job, count_tasks, verdicts

LATEST = HOUR
"""A submission or start that is heard of later than this is given no risk of its own."""
LINGER = 300
"""A job that has failed is judged for this long. Otherwise jobs that fail at once would never be seen."""
CLOCK_SKEW = 600
"""Times further ahead than this are wrong, as after an import in another time zone."""
FEWEST_FAILURES, UNPROVEN = 3, 0.5
"""Everyone's job fails now and then. With fewer failures behind it than this, the history scores UNPROVEN at most."""
LONGEST_RUN = 30 * DAY

LATEST_JOBS = 10_000


@dataclass
class Round:
    outlooks: Outlooks = field(default_factory=lambda: {"job-failure": [], "runtime": []})
    given: list[GivenRisk] = field(default_factory=list)


def score_round(
    store: Store,
    models: Models,
    settings: JobRiskConfig,
    now: float,
    series: SeriesModel | None = None,
    threshold: float = USUAL_THRESHOLD,
) -> Round:
    """`threshold` is the risk above which a rule alerts."""
    result, live = Round(), LiveSeries(store.usage, series, now)
    for cluster in store.jobs.clusters():
        part = Slice(store, cluster, now - LATEST - HOUR)
        jobs = part.recent()
        (submitted, started), current = _not_yet_scored(part, jobs, now), _current(jobs, settings, now)
        if users := {jobs[row].user for row in (*submitted, *started, *current)}:
            past = past_around(part, jobs, users, settings.failure_states)
            scoring = _Scoring(cluster, jobs, past, models, live, settings, threshold)
            result.given += scoring.given(submitted, started)
            scoring.look_ahead(current, now, result.outlooks)
    return result


def _not_yet_scored(part: Slice, jobs: Sequence[Job], now: float) -> tuple[list[int], list[int]]:
    submitted, started = [], []
    for row, job in enumerate(jobs):
        if now - LATEST <= (job.start or job.submit) <= now + CLOCK_SKEW:
            at_submit, at_start = part.store.risks.given((part.cluster, *job.key))
            submitted += [row] * (at_submit is None and job.submit >= now - LATEST)
            started += [row] * (at_start is None and job.start is not None)
    return submitted, started


def _current(jobs: Sequence[Job], settings: JobRiskConfig, now: float) -> dict[int, int]:
    """Give the rows to judge, and how many jobs yet to end each stands for.

    Of waiting jobs that are alike, one does for all.
    A job whose end was never heard of must not alert for ever. So one counts only up to its limit, or if it is
    waiting, while its user has submitted or started another within a day.
    """
    active = {submitter(job) for job in jobs if (job.start or job.submit) >= now - DAY}
    counts = Counter[int]()
    first_of_kind: dict[tuple[object, ...], int] = {}
    for row, job in enumerate(jobs):
        if job.end:
            if job.start and now - LINGER <= job.end <= now + CLOCK_SKEW and job.state in settings.failure_states:
                counts[row] = 0
        elif job.start:
            if now < job.start + (job.suspended or 0) + (job.time_limit or LONGEST_RUN) + HOUR:
                counts[row] = 1
        elif (who := submitter(job)) in active:
            kind = (who, job.partition, job.name, job.array_job_id, job.time_limit, job.cpus, job.memory_bytes)
            counts[first_of_kind.setdefault(kind, row)] += count_tasks(job)
    return counts


def _is_proven(view: View) -> NDArray[np.bool_]:
    return np.asarray(np.maximum(view.user.failed, view.on_worst_node[0]) >= FEWEST_FAILURES)


@dataclass
class _Scoring:
    cluster: str
    jobs: Sequence[Job]
    past: Past
    models: Models
    series: LiveSeries
    settings: JobRiskConfig
    threshold: float

    def given(self, submitted: list[int], started: list[int]) -> list[GivenRisk]:
        table = self.past.table
        moments = table.at_submit(np.array(submitted, np.intp)), table.at_start(np.array(started, np.intp))
        at_submit, at_start = (dict(zip(m.rows.tolist(), self._risks(m), strict=True)) for m in moments)
        return [
            GivenRisk(self.cluster, self.jobs[row].job_id, self.jobs[row].submit, at_submit.get(row), at_start.get(row))
            for row in at_submit | at_start
        ]

    def look_ahead(self, current: dict[int, int], now: float, outlooks: Outlooks) -> None:
        if not current:
            return
        table, rows, counts = self.past.table, np.array(list(current)), np.array(list(current.values()))
        has_ended = table.end[rows] < np.inf
        # A clock that is ahead of this one must not keep a running job waiting.
        latest = np.where(table.start[rows] < np.inf, table.start[rows], table.submit[rows])
        moments = table.at(rows, np.where(has_ended, table.start[rows], np.maximum(np.ceil(now), latest)))
        scores = [
            (risks(self.models.failure, view), run_times(self.models.runtime, view).at_limit, _is_proven(view))
            for view in views(self.past, moments, self.settings.similarity)
        ]
        risk, at_limit, is_proven = map(np.concatenate, zip(*scores, strict=True))
        running, evidence = moments.started & ~has_ended, np.zeros(len(rows))
        evidence[running] = self.series.evidence([self._attempt(row) for row in rows[running].tolist()], risk[running])
        risk = np.minimum(joined(risk, evidence), np.where(is_proven | (evidence > 0), 1, UNPROVEN))
        outlooks["job-failure"] += self._by_user(moments, risk, counts, evidence)
        # A suspended job gets no nearer to its limit.
        timed = running & np.array([self.jobs[row].state != "SUSPENDED" for row in rows.tolist()])
        outlooks["runtime"] += self._by_user(moments.part(timed), at_limit[timed], counts[timed])

    def _attempt(self, row: int) -> Attempt:
        return self.cluster, self.jobs[row].job_id, self.jobs[row].submit

    def _risks(self, moments: Moments) -> list[float]:
        each = (risks(self.models.failure, view) for view in views(self.past, moments, self.settings.similarity))
        return [risk for part in each for risk in part.tolist()]

    def _by_user(
        self, moments: Moments, scores: Floats, counts: Indices, evidence: Floats | None = None
    ) -> list[UserOutlook]:
        places = defaultdict(list)
        for place, row in enumerate(moments.rows.tolist()):
            places[self.jobs[row].user].append(place)
        # A job that can still be saved is the better example.
        rank = scores + (counts > 0) * np.where(scores > self.threshold, 1, 0.1)
        chosen = np.array([own[rank[own].argmax()] for own in places.values()], np.intp)
        worst = moments.part(chosen)
        seen = {
            row: Seen(amount, self.series.signs(self._attempt(row)))
            for row, amount in zip(worst.rows.tolist(), () if evidence is None else evidence[chosen], strict=False)
            if amount
        }
        told = [
            estimate
            for view in views(self.past, worst, self.settings.similarity)
            for estimate in estimates(self.models, view, self.settings.failure_states, seen)
        ]
        ids = self.past.table.job_id[moments.rows]
        return [
            UserOutlook(
                self.cluster, user, scores[own].tolist(), counts[own].tolist(), job_id, estimate, ids[own].tolist()
            )
            for (user, own), job_id, estimate in zip(places.items(), ids[chosen].tolist(), told, strict=True)
        ]


class TrackRecord(NamedTuple):
    at: str
    jobs: int
    precision: float | None
    recall: float | None


def track_records(store: Store, failures: Collection[str], threshold: float) -> list[TrackRecord]:
    """Count how the risks that were given live have turned out."""
    has_failed, counts = verdicts(failures), {"submit": Counter[tuple[bool, bool]](), "start": Counter()}
    for cluster in store.jobs.clusters():
        for state, *given in store.risks.of_last_ended(cluster, LATEST_JOBS):
            for count, risk in zip(counts.values(), given, strict=True):
                if risk is not None and state in has_failed:
                    count[risk > threshold, has_failed[state]] += 1
    records = []
    for at, count in counts.items():
        caught = count[True, True]
        flagged, failed = caught + count[True, False], caught + count[False, True]
        records.append(
            TrackRecord(at, count.total(), caught / flagged if flagged else None, caught / failed if failed else None)
        )
    return records
