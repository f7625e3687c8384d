"""Scores and waste, summed up by user, account or partition."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from forewarn_alerting.store.store import Store, read_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError, Problem
from forewarn_common.progress import with_progress
from forewarn_common.slurm.jobs import FAILURES, Job, count_tasks
from forewarn_common.text import counted, listed, percent, printable
from forewarn_insights.efficiency.facts import elapsed, was_clusters_fault
from forewarn_insights.efficiency.scores import GOOD, NOT_MEASURED, TITLES, Score, score_job
from forewarn_insights.efficiency.trends import Trajectory, Trend

_MAX_NAMED = 10

Grouping = Literal["user", "account", "partition"]


class ReportSettings(NamedTuple):
    failure_states: Collection[str] = FAILURES
    since: float = 0
    recorded_until: float = 0
    """How far an alerter has followed the jobs, or 0 for a store that was only imported."""
    last_end: float = 0
    """Of any job in the store."""
    until: float = math.inf
    by: Grouping = "user"


class Run(NamedTuple):
    """When a job got and released its resources, and for how many of those seconds it ran."""

    start: float
    end: float
    seconds: float

    def seconds_within(self, since: float, until: float) -> float | None:
        """Return None if it lies outside the span."""
        if self.end < since or self.start < self.end == since or self.start >= until:
            return None
        if (since <= self.start and self.end <= until) or self.end <= self.start:
            return self.seconds
        return self.seconds * (min(self.end, until) - max(self.start, since)) / (self.end - self.start)


@dataclass(slots=True)
class Hours:
    """Core hours or GPU hours. No hour counts as more than one of failed, lost and idle."""

    held: float = 0
    running: float = 0
    failed: float = 0
    lost: float = 0
    """Those of the jobs that the cluster ended. They are nobody's waste."""
    node_failed: float = 0
    """Those of `lost` whose jobs ended as NODE_FAIL."""
    measured: float = 0
    """Those of the jobs that did not fail, and whose use is known."""
    idle: float = 0

    def add(self, job: Job, hours: float, use: Score, *, has_failed: bool) -> None:
        self.held += hours
        if job.end is None:
            self.running += hours
        if was_clusters_fault(job):
            self.lost += hours
            if job.state == "NODE_FAIL":
                self.node_failed += hours
        elif has_failed:
            self.failed += hours
        elif use.efficiency is not None and not use.is_beyond_allocation:
            self.measured += hours
            self.idle += hours * max(1 - use.efficiency, 0)

    def merge(self, other: "Hours") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))

    @property
    def wasted(self) -> float:
        return self.failed + self.idle

    @property
    def known_idle(self) -> float | None:
        return self.idle if self.measured or not self._of_other_jobs else None

    @property
    def _of_other_jobs(self) -> float:
        return round(self.held - self.failed - self.lost, 6)

    @property
    def is_all_measured(self) -> bool:
        return self.measured >= 0.99 * self._of_other_jobs

    def wasted_text(self, at_least: str) -> str:
        return ("" if self.is_all_measured else at_least) + hours_text(self.wasted)

    def describe(self, kind: str) -> str:
        if not self.held:
            return f"{kind} hours: none on record."
        idle = f"{hours_text(self.idle)} idle in others"
        if self.known_idle is None:
            idle = f"idle time {NOT_MEASURED}"
        elif not self.is_all_measured:
            idle += f" (measured for {percent(self.measured / self._of_other_jobs)} of their hours)"
        wasted = f"{self.wasted_text('at least ')} of {hours_text(self.held)}"
        return f"{kind} hours wasted: {wasted}; {hours_text(self.failed)} in failed jobs, {idle}."


@dataclass
class ReportRow:
    name: str | None = None
    """Of the user, account or partition. None for all together."""
    jobs: int = 0
    failed: int = 0
    lost: int = 0
    """Jobs that the cluster ended, which are not among `failed`."""
    running: int = 0
    cores: Hours = field(default_factory=Hours)
    gpus: Hours = field(default_factory=Hours)
    means: dict[str, float | None] = field(default_factory=dict)
    trends: list[Trend] = field(default_factory=list)
    weakness: str | None = None

    def going(self, way: str) -> list[str]:
        return [trend.score for trend in self.trends if trend.trend == way]


@dataclass
class Report:
    by: Grouping
    rows: list[ReportRow]
    """The most wasteful first."""
    total: ReportRow
    start: int
    end: int

    def cells(self, row: ReportRow) -> dict[str, object]:
        """Return a row's cells for JSON and CSV, with the period that they cover."""
        cells: dict[str, object] = {self.by: row.name, "jobs": row.jobs, "failed_jobs": row.failed}
        trends = {trend.score: trend.trend for trend in row.trends}
        for name in TITLES:
            cells |= {f"{name}_score": row.means[name], f"{name}_trend": trends.get(name)}
        cells["weakness"] = row.weakness
        for kind, hours in (("core", row.cores), ("gpu", row.gpus)):
            amounts = {"": hours.held, "_wasted": hours.wasted, "_failed": hours.failed}
            for part, amount in (*amounts.items(), ("_idle", hours.known_idle)):
                cells[f"{kind}_hours{part}"] = None if amount is None else round(amount, 3)
        cells["running_jobs"] = row.running
        for kind, hours in (("core", row.cores), ("gpu", row.gpus)):
            cells[f"{kind}_hours_running"] = round(hours.running, 3)
            cells[f"{kind}_hours_node_failed"] = round(hours.node_failed, 3)
        cells |= {"period_start": self.start, "period_end": self.end, "jobs_lost_to_cluster": row.lost}
        for kind, hours in (("core", row.cores), ("gpu", row.gpus)):
            cells[f"{kind}_hours_lost_to_cluster"] = round(hours.lost, 3)
        return cells

    def findings(self) -> list[str]:
        return [
            self._period(),
            self._who("Improved", "improving"),
            self._who("Declined", "declining"),
            self._weakness(),
            self.total.cores.describe("Core"),
            self.total.gpus.describe("GPU"),
            *([self._lost()] if self.total.lost else []),
        ]

    def _lost(self) -> str:
        total = self.total
        gpus = f" and {hours_text(total.gpus.lost)} GPU hours" if total.gpus.lost else ""
        hours = f", with {hours_text(total.cores.lost)} core hours{gpus}" if total.cores.lost else ""
        return f"Lost to the cluster: {counted(total.lost, 'job')}{hours}, through no fault of their owners."

    def _period(self) -> str:
        start, end = (time.strftime("%Y-%m-%d %H:%M", time.localtime(when)) for when in (self.start, self.end))
        running = (
            f", with the hours so far of {counted(self.total.running, 'running job')}" if self.total.running else ""
        )
        return f"Period: {start} to {end}{running}."

    def _who(self, title: str, way: str) -> str:
        names = [
            f"{row.name or '(unknown)'} ({', '.join(TITLES[name] for name in row.going(way))})"
            for row in self.rows
            if row.going(way)
        ]
        is_judged = any(trend.lately is not None for row in self.rows for trend in row.trends)
        return f"{title}: {listed(names, _MAX_NAMED) or ('no one' if is_judged else 'too few jobs to tell')}."

    def _weakness(self) -> str:
        unknown = [TITLES[name] for name, mean in self.total.means.items() if mean is None]
        caveat = f" Not measured: {', '.join(unknown)}." if unknown else ""
        if (name := self.total.weakness) is None:
            return f"Common weakness: none found.{caveat}"
        means = [mean for row in self.rows if (mean := row.means[name]) is not None]
        share = f"{sum(mean < GOOD for mean in means):,} of {counted(len(means), self.by)}"
        return f"Common weakness: {TITLES[name]}, under {GOOD} for {share}.{caveat}"


def hours_text(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{round(hours, 3):.3g}"


def summarise(records: Iterable[JobRecord], settings: ReportSettings) -> Report:
    """Sum up attempts that have ended or are running. They must come in the order of submission."""
    rows: dict[str, ReportRow] = defaultdict(ReportRow)
    trajectories: dict[str, Trajectory] = defaultdict(Trajectory)
    total = ReportRow()
    now = time.time()
    first, last = math.inf, settings.since
    for record in records:
        job, run = record.job, run_of(record.job, settings, now)
        if (seconds := run.seconds_within(settings.since, settings.until)) is None:
            continue
        first, last = min(first, run.start), max(last, min(run.end, settings.until))
        scores, name, has_ended = score_job(record), getattr(job, settings.by), run.end <= settings.until
        is_lost, has_failed = was_clusters_fault(job), is_own_failure(job, settings)
        if job.state == "TIMEOUT" and not has_failed:  # It was meant to run to its limit, or the cluster held it up.
            scores = scores._replace(time=Score())
        if job.end and has_ended and not is_lost:
            trajectories[name].add(record.cluster, job, scores)
        for row in (rows[name], total):
            row.jobs += count_tasks(job)
            row.failed += count_tasks(job) * (has_failed and has_ended)
            row.lost += count_tasks(job) * (is_lost and has_ended)
            row.running += job.end is None
            row.cores.add(job, (job.cpus or 0) * seconds / 3600, scores.cpu, has_failed=has_failed)
            row.gpus.add(job, job.gpus * seconds / 3600, scores.gpu, has_failed=has_failed)
    weak: Counter[str] = Counter()
    for key, row in rows.items():
        row.name, row.trends = key, trajectories[key].trends()
        row.means = {trend.score: trend.mean for trend in row.trends}
        low = {name: mean for name, mean in row.means.items() if mean is not None and mean < GOOD}
        row.weakness = min(low, key=low.__getitem__, default=None)
        weak.update(low.keys())
    for name in TITLES:
        means = [mean for row in rows.values() if (mean := row.means[name]) is not None]
        total.means[name] = round(fmean(means), 1) if means else None
    total.weakness = min(weak, key=lambda name: (-weak[name], total.means[name]), default=None)
    ranked = sorted(rows.values(), key=lambda row: (-row.cores.wasted, row.name))
    return Report(settings.by, ranked, total, int(settings.since or min(first, last)), int(last))


def is_own_failure(job: Job, settings: ReportSettings) -> bool:
    return job.state in settings.failure_states and not (was_clusters_fault(job) or job.is_checkpoint)


def run_of(job: Job, settings: ReportSettings, now: float) -> Run:
    limit = job.time_limit or math.inf
    if job.end:
        seconds = elapsed(job)
        return Run(job.start or job.end, job.end, min(job.run_time or 0, limit) if seconds is None else seconds)
    start = job.start or job.submit
    if settings.recorded_until or job.elapsed is not None:
        until = max(settings.recorded_until, start + (job.elapsed or 0))
    else:  # A file need not be fresh. A job that should be over by now is known to have run only as long as others.
        until = now if now < start + (job.time_limit or 86400) else settings.last_end
    suspended = job.suspended or 0
    so_far = max(min(until - start - suspended, limit), 0)  # If its end was missed, that came by its limit.
    return Run(start, start + suspended + so_far, so_far)


def settings_for(store: Store, config: Config) -> ReportSettings:
    failure_states = config.alerter.job_risk.failure_states
    return ReportSettings(failure_states, 0, store.history.recorded_until(), store.jobs.last_end())


def read_report(
    db: Path,
    config: Config,
    start: float,
    subject: str,
    account: str | None,
    names: dict[str, str] | None,
    *,
    until: float = math.inf,
    by: Grouping = "user",
) -> Report:
    """Sum up the store's jobs since `start`: an account's, those of the users in `names`, or else everyone's."""
    accounts = None
    if account is not None:
        # An account that is named after its user is stored under the user's pseudonym.
        pseudonym = (load_pseudonymizer(config) or str)(printable(account))
        accounts = [printable(account), pseudonym] if pseudonym else [printable(account)]
    with read_store(db) as store:
        records = _named(store.usage.records_running_or_ended_since(start, accounts, names), names or {})
        report = summarise(records, settings_for(store, config)._replace(since=start, until=until, by=by))
    if not report.rows:
        fix = "check the name and the period; `forewarn jobs` lists the jobs"
        whose = "" if account is None and names is None else f" of {subject}"
        when = " in that period" if start > 0 or until < math.inf else ""
        raise InputError(Problem(str(db), None, f"has no ended job{whose}{when}, and no running one", fix))
    return report


def _named(records: Iterable[JobRecord], names: dict[str, str]) -> Iterator[JobRecord]:
    for record in with_progress(records, "Scoring jobs"):
        name = names.get(record.job.user, record.job.user)
        yield record if name == record.job.user else record._replace(job=record.job._replace(user=name))


def stored_names(users: Iterable[str], config: Config) -> dict[str, str]:
    """Map what the store may call each user to the name that was given, which can itself be a pseudonym."""
    if config.exporter.user_labels == "none":
        cause, fix = "user_labels is `none`, so the store names no user", "use `forewarn report --account`"
        raise InputError(config.problem(("exporter", "user_labels"), cause, fix))
    pseudonymize = load_pseudonymizer(config) or str
    return {stored: user for user in map(printable, users) for stored in (user, pseudonymize(user))}
