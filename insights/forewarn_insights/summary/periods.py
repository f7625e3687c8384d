"""The period that a summary covers, the two that it compares, and how much of them the store has."""

import math
import time
from typing import NamedTuple

from forewarn_alerting.store.store import Store
from forewarn_common.durations import DAY, format_rounded
from forewarn_insights.efficiency.report import ReportSettings, run_of
from forewarn_insights.rendering import day

SLACK = 0.03
"""A history may lack this share of a period and still cover it. A store's edges are known only from its jobs."""
RECENT = (28 * DAY, 7 * DAY, DAY)
"""A whole history's last weeks are compared with those before. Whole weeks have the same days of the week."""
_MIN_TAIL = 20


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))

    def covers(self, other: "Span") -> bool:
        return other.seconds > 0 and self.within(other).seconds >= (1 - SLACK) * other.seconds

    def preceding(self) -> "Span":
        return Span(self.start - self.seconds, self.start)


NEVER = Span(math.inf, -math.inf)


class Coverage(NamedTuple):
    """The times that the store knows of."""

    jobs: Span
    """From here to there it has every job. Before and after, it has only those that reach into this span."""
    nodes: Span
    end: float
    is_live: bool


class Periods(NamedTuple):
    main: Span
    before: Span | None
    recent: Span | None
    """What `before` is compared with, if that is not `main`."""


def coverage_of(store: Store, cluster: str, settings: ReportSettings, now: float) -> Coverage:
    is_live = bool(settings.recorded_until) and (cluster in store.history.live_clusters() or len(store.clusters()) == 1)
    first, last = store.jobs.first_and_last_end(cluster)
    running = [run_of(record.job, settings, now) for record in store.usage.running_records(cluster)]
    end = max([last or 0, settings.recorded_until if is_live else 0, *(run.end for run in running)])
    jobs = Span(first or min((run.start for run in running), default=math.inf), end)
    if first and not (is_live or running):
        # sacct lists the jobs of a period to their ends, but none that was submitted after it.
        submitted, ended_later = store.jobs.last_submission(cluster)
        if ended_later >= _MIN_TAIL and submitted > first:
            jobs = Span(first, submitted)
    nodes = NEVER
    if (watched_from := store.nodes.first_recorded(cluster)) is not None:
        end = max(end, min(store.nodes.last_recorded(cluster) or now, now))
        nodes = Span(watched_from, end)
    return Coverage(jobs, nodes, end, is_live)


def periods_for(known: Coverage, since: float, until: float, now: float) -> Periods:
    """`since` is 0 for the whole history, which then starts at minus infinity."""
    end = min(until, max(now, known.end))
    if not (since and Span(since, known.end).covers(Span(since, end))):
        end = min(end, known.end)
    if since:
        return Periods(Span(since, end), Span(since, end).preceding(), None)
    main = Span(-math.inf, end)
    whole = (known.jobs if known.jobs.seconds else known.nodes).within(main)
    # A history's first days can lack the jobs that were waiting when it began.
    if length := next((length for length in RECENT if 2.2 * length <= whole.seconds), 0):
        recent = Span(whole.end - length, whole.end)
        return Periods(main, recent.preceding(), recent)
    return Periods(main, None, None)


def length_of(span: Span) -> str:
    """Spell it to follow "the", as in "the 7 days before" and "the day before"."""
    return format_rounded(span.seconds).removeprefix("1 ")


def dates(span: Span) -> str:
    if span.seconds > 6 * DAY:  # A week that ends at midnight ends on Sunday.
        return f"{day(span.start)} to {day(span.end - 1)}"
    return " to ".join(time.strftime("%Y-%m-%d %H:%M", time.localtime(each)) for each in span)
