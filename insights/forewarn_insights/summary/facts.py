"""Reading all that a summary is made from. It reads the jobs of the periods once, and few others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from forewarn_alerting.incidents.breakdowns import find_breakdowns
from forewarn_alerting.incidents.incident import Incident
from forewarn_alerting.incidents.search import find_incidents
from forewarn_alerting.store.store import Store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.applications import Patterns
from forewarn_common.config.settings import Config
from forewarn_common.durations import DAY
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_insights.efficiency.report import settings_for
from forewarn_insights.summary.capacity import Filesystem, Filling, Sizes, filesystems_at, filling_now, levels_of
from forewarn_insights.summary.health import Health, incidents_in
from forewarn_insights.summary.periods import NEVER, SLACK, Coverage, Periods, Span, coverage_of, periods_for
from forewarn_insights.summary.usage import Usage, add_up, longest_silence

Progress = Callable[[Iterable[JobRecord]], Iterable[JobRecord]]

# On a cluster with so many jobs, so long with none running is more likely a hole between two imports.
_BUSY, _SILENCE = 100, 3 * DAY


@dataclass
class Period:
    """What is known of one period."""

    span: Span
    usage: Usage
    complete: Span
    """The part for which the store has every job. Means are taken over this."""
    health: Health
    incidents: list[Incident]
    sizes: Sizes

    def in_use(self, partition: str | None = None, *, gpus: bool = False) -> float | None:
        load = self.usage.load(partition, gpus=gpus)
        return load.mean(self.complete) if self.usage.knows_cores or gpus or not self.usage.groups else None

    def utilisation(self, partition: str | None = None, *, gpus: bool = False) -> float | None:
        size = None if partition == "" else self.sizes.of("gpus" if gpus else "cpus", partition or "")
        if not size or (used := self.in_use(partition, gpus=gpus)) is None:
            return None
        return None if self.sizes.is_assumed and used > size else used / size  # It must have been larger then.

    def share_of_peak(self, partition: str | None = None) -> float | None:
        """What stands in for utilisation where the size is unknown."""
        if self.sizes.of("cpus") or not (used := self.in_use(partition)):
            return None
        return min(used / self.usage.load(partition).peak(), 1)


class Facts(NamedTuple):
    cluster: str
    asked: Span
    known: Coverage
    main: Period
    before: Period | None
    later: Period
    """What `before` is compared with: `main`, or the end of a whole history."""
    compares_jobs: bool
    compares_nodes: bool
    hole: Span | None
    """A time whose jobs seem to be missing."""
    filesystems: list[Filesystem]
    filling: list[Filling]


def read_facts(store: Store, cluster: str, config: Config, asked: Span, now: float, progress: Progress) -> Facts:
    """`asked` starts at 0 for the whole history."""
    settings, planned = settings_for(store, config), config.alerter.planned_reasons
    known = coverage_of(store, cluster, settings, now)
    periods = periods_for(known, *asked, now)
    spans = [span for span in periods if span]
    # The jobs at the history's very end count too, and so do any that a wrong clock has put after it.
    usages = [
        Usage(span, config.exporter.user_labels != "none") for span in (Span(spans[0].start, asked.end), *spans[1:])
    ]
    first, until = min(span.start for span in spans), asked.end
    records = chain(store.usage.ended_records(cluster, first, until), store.usage.running_records(cluster))
    node_lists = add_up(progress(records), usages, settings, Patterns(config.alerter.applications), now)
    if not asked.start:
        spans[0] = Span(min(usages[0].first_start, known.nodes.start, periods.main.end), periods.main.end)

    outages = [each for each in store.outages.between(first, until) if each.cluster == cluster]
    breakdowns = find_breakdowns(outages, planned)
    nodes = store.nodes.with_states(cluster).union(*map(hosts_in, node_lists)) - {""}
    incidents = find_incidents(store, cluster, first, until, planned_reasons=planned)

    def period(span: Span, usage: Usage) -> Period:
        complete = span.within(known.jobs)
        if usage.groups and not complete.seconds:
            complete = span
        health = Health(span.within(known.nodes), outages, breakdowns, len(nodes))
        return Period(
            span, usage, complete, health, incidents_in(incidents, span), Sizes(levels_of(store, cluster, span), span)
        )

    main, *others = map(period, spans, usages)
    before, later = others[0] if others else None, others[1] if periods.recent else main
    compared = Span(before.span.start, later.span.end) if before else NEVER
    hole = _hole(store, known, periods, [each.usage for each in (main, *others)], Span(min(spans)[0], main.span.end))
    is_whole = not (hole and hole.within(compared).seconds > SLACK * later.span.seconds)
    is_current = known.is_live and main.span.end >= known.end - DAY
    return Facts(
        cluster,
        asked,
        known,
        main,
        before,
        later,
        bool(before and is_whole and known.jobs.covers(before.span) and known.jobs.covers(later.span)),
        bool(before and known.nodes.covers(before.span) and known.nodes.covers(later.span)),
        hole,
        filesystems_at(store, cluster, main.span.end, before.span.end if before else None),
        filling_now(store, cluster) if is_current else [],
    )


def _hole(store: Store, known: Coverage, periods: Periods, usages: list[Usage], span: Span) -> Span | None:
    """Return the longest time that the feed lost, or in which a busy cluster ran no job."""
    span = span.within(known.jobs)
    if not span.seconds:
        return None
    least = SLACK * (periods.recent or periods.main).within(span).seconds
    holes = [Span(gap.start, gap.end).within(span) for gap in store.history.gaps()] if known.is_live else []
    if (
        sum(usage.total.jobs for usage in usages) >= _BUSY
        and (silence := longest_silence(usages, span)).seconds > _SILENCE
    ):
        holes.append(silence)
    return max((hole for hole in holes if hole.seconds > least), key=lambda hole: hole.seconds, default=None)
