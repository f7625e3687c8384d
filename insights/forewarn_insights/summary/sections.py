"""The summary's figures and tables."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

from forewarn_common.durations import DAY, format_rounded
from forewarn_common.text import percent, shorten
from forewarn_insights.efficiency.report import Hours, hours_text
from forewarn_insights.rendering import day
from forewarn_insights.summary.capacity import HORIZON
from forewarn_insights.summary.facts import Facts, Period
from forewarn_insights.summary.figures import Chart, Figure, Row, Section, Unit, brief, duration, fine_percent, whole
from forewarn_insights.summary.periods import Span
from forewarn_insights.summary.usage import LARGEST, SIZES, Application, Totals, quantile

Measure = Callable[[Period], float | None]

MAX_APPLICATIONS = 100
_MAX_STEPS = 40
_CAUSES = {"TIMEOUT": "Ran into the time limit", "FAILED": "Failed", "OUT_OF_MEMORY": "Ran out of memory"}


def _figure(facts: Facts, key: str, title: str, unit: Unit, measure: Measure, *, compared: bool) -> Figure:
    figure = Figure(key, title, unit, measure(facts.main))
    if not (compared and facts.before):
        return figure
    return figure._replace(is_compared=True, before=measure(facts.before), later=measure(facts.later))


def _hours(period: Period, hours: float | None) -> float | None:
    """A history with no counts of CPUs has no core hours."""
    return hours if period.usage.knows_cores or not period.usage.groups else None


def _lost(period: Period) -> float | None:
    """With no lists of nodes, only Slurm's own verdict can tell, and a history with none may never give it."""
    usage = period.usage
    can_tell = usage.knows_nodes or usage.outcomes["lost"].jobs or not usage.groups
    return _hours(period, usage.total.cores.lost) if can_tell else None


def _share(part: float, of: float) -> float | None:
    return part / of if of else None


def overview(facts: Facts) -> list[Figure]:
    of_jobs, of_nodes = (partial(_figure, facts, compared=each) for each in (facts.compares_jobs, facts.compares_nodes))
    total, figures = facts.main.usage.total, []
    at_least = "" if total.cores.is_all_measured else ", at least"
    if total.jobs or facts.main.complete.seconds:
        figures += [
            of_jobs("jobs", "Jobs", whole, lambda p: p.usage.total.jobs),
            of_jobs("core_hours", "Core hours", hours_text, lambda p: _hours(p, p.usage.total.cores.held)),
            of_jobs("cores_in_use", "Cores in use, on average", hours_text, Period.in_use),
            of_jobs("utilisation", "Utilisation", percent, Period.utilisation),
            _figure(
                facts, "share_of_peak", "Use, as a share of its peak", percent, Period.share_of_peak, compared=False
            ),
            of_jobs("median_wait_seconds", "Median wait", format_rounded, lambda p: quantile(p.usage.waits.of(), 0.5)),
            of_jobs(
                "core_hours_wasted",
                f"Core hours wasted{at_least}",
                hours_text,
                lambda p: _hours(p, p.usage.total.cores.wasted),
            ),
            of_jobs("core_hours_lost_to_cluster", "Core hours lost to faults", hours_text, _lost),
        ]
    if total.gpus.held or facts.main.sizes.of("gpus"):
        at_least = "" if total.gpus.is_all_measured else ", at least"
        figures += [
            of_jobs("gpu_hours", "GPU hours", hours_text, lambda p: p.usage.total.gpus.held),
            of_jobs("gpu_utilisation", "GPUs allocated", percent, lambda p: p.utilisation(gpus=True)),
            of_jobs("gpu_hours_wasted", f"GPU hours wasted{at_least}", hours_text, lambda p: p.usage.total.gpus.wasted),
            of_jobs(
                "gpu_hours_lost_to_cluster",
                "GPU hours lost to faults",
                hours_text,
                lambda p: None if _lost(p) is None else p.usage.total.gpus.lost,
            ),
        ]
    figures.append(of_nodes("availability", "Availability of nodes", fine_percent, lambda p: p.health.availability))
    if is_watched := bool(facts.main.health.node_hours):
        figures += [
            of_nodes("outages", "Unplanned outages", whole, lambda p: len(p.health.all.breakdowns)),
            of_nodes("node_hours_out", "Node hours out, unplanned", hours_text, lambda p: p.health.all.hours),
            of_nodes("node_hours_planned", "Node hours out, planned", hours_text, lambda p: p.health.planned_hours),
        ]
    if is_watched or facts.main.incidents or facts.main.usage.knows_nodes:
        compared = (facts.compares_nodes or not is_watched) and (facts.compares_jobs or not total.jobs)
        figures.append(_figure(facts, "incidents", "Incidents", whole, lambda p: len(p.incidents), compared=compared))
    return figures


def charts(facts: Facts) -> Iterator[Chart]:
    main = facts.main
    if main.usage.total.cores.held and (steps := _steps(main.complete)):
        yield Chart("Cores in use", brief, [(step, main.usage.load().mean(step) or 0) for step in steps])
    if main.health.all.hours and (steps := _steps(main.health.span)):
        yield Chart("Nodes out of service, unplanned", brief, [(step, main.health.mean_out(step)) for step in steps])


def _steps(span: Span) -> list[Span]:
    lengths = (3600, 6 * 3600, DAY, 7 * DAY, 14 * DAY, 28 * DAY, span.seconds / _MAX_STEPS)
    length = next(length for length in lengths if span.seconds <= _MAX_STEPS * length + 1)
    count = round(span.seconds / length)
    steps = [Span(span.start + i * length, span.start + (i + 1) * length).within(span) for i in range(count)]
    return steps if count > 2 else []


def sections(facts: Facts, hide: Callable[[str], str]) -> list[Section]:
    """`hide` takes users' names out of a job's name."""
    found = []
    if facts.main.usage.total.jobs:
        found += [*_partitions(facts), *_owners(facts), *_applications(facts, hide), _causes(facts)]
    found += [_reasons(facts), _filesystems(facts)]
    return [section for section in found if section.rows or section.alerts]


def _partitions(facts: Facts) -> Iterator[Section]:
    usage, sizes = facts.main.usage, facts.main.sizes
    compared, plain = (partial(_figure, facts, compared=each) for each in (facts.compares_jobs, False))

    def use(name: str) -> Row:
        has_gpus = usage.partitions[name].gpus.held or sizes.of("gpus", name)
        has_size = bool(sizes.partitions)
        figures = [
            (plain if has_size else compared)(
                "core_hours", "Core hours", brief, lambda p: _hours(p, p.usage.partitions[name].cores.held)
            ),
            plain("cores_in_use", "Mean cores", brief, lambda p: p.in_use(name)),
            compared("utilisation", "Utilisation", percent, lambda p: p.utilisation(name)),
            plain("share_of_peak", "Of its peak", percent, lambda p: p.share_of_peak(name)),
            plain("gpu_hours", "GPU hours", brief, lambda p: p.usage.partitions[name].gpus.held if has_gpus else None),
            plain("gpu_utilisation", "GPUs allocated", percent, lambda p: p.utilisation(name, gpus=True)),
        ]
        return Row(name or "(unknown)", figures)

    def waits(name: str, kind: str) -> Row:
        numbers = attrgetter(f"usage.{kind}")
        figures = [
            compared("median_wait_seconds", "Median wait", duration, lambda p: quantile(numbers(p).of(name), 0.5)),
            plain("wait_90_seconds", "90% within", duration, lambda p: quantile(numbers(p).of(name), 0.9)),
            plain("jobs_started", "Jobs started", whole, lambda p: len(numbers(p).of(name))),
        ]
        return Row(name or "(unknown)", figures)

    ran = {name for name, totals in usage.partitions.items() if totals.cores.held} | usage.waits.by_key.keys()
    names = sorted(ran | set(sizes.partitions), key=lambda name: (-usage.partitions[name].cores.held, name))
    if any(names):
        shared = "Some partitions share nodes. Each one's utilisation counts only its own jobs."
        notes = [shared] if sizes.partitions and sizes.partitions_overlap else []
        yield Section("partitions", "Use by partition", "Partition", list(map(use, names)), notes)
        rows = [waits(name, "waits") for name in names if name in usage.waits.by_key]
        yield Section("waits", "Waits by partition", "Partition", rows)
    if len(classes := [name for name in (*SIZES.values(), LARGEST) if name in usage.waits_by_size.by_key]) > 1:
        yield Section("waits_by_size", "Waits by size of job", "Size", [waits(n, "waits_by_size") for n in classes])


def _owners(facts: Facts) -> Iterator[Section]:
    usage = facts.main.usage
    compared, plain = (partial(_figure, facts, compared=each) for each in (facts.compares_jobs, False))

    def used(kind: str, name: str) -> Row:
        def of(period: Period) -> Totals:
            totals: Totals = getattr(period.usage, kind)[name]
            return totals

        figures = [
            compared("core_hours", "Core hours", brief, lambda p: _hours(p, of(p).cores.held)),
            plain("share", "Share", percent, lambda p: _share(of(p).cores.held, p.usage.total.cores.held)),
            plain("gpu_hours", "GPU hours", brief, lambda p: of(p).gpus.held if p.usage.total.gpus.held else None),
            plain("share_wasted", "Wasted", percent, lambda p: _share(of(p).cores.wasted, of(p).cores.held)),
            plain("jobs", "Jobs", whole, lambda p: of(p).jobs),
        ]
        return Row(name or "(unknown)", figures)

    def wasted(name: str) -> Row:
        figures = [
            compared("core_hours_wasted", "Core hours", brief, lambda p: p.usage.users[name].cores.wasted),
            plain(
                "share_wasted",
                "Of their hours",
                percent,
                lambda p: _share(p.usage.users[name].cores.wasted, p.usage.users[name].cores.held),
            ),
        ]
        return Row(name, figures)

    kind = "accounts" if any(usage.accounts) else "users"
    if any(owners := getattr(usage, kind)):
        names = sorted(
            (name for name in owners if owners[name].jobs),
            key=lambda name: (-owners[name].cores.held, -owners[name].jobs, name),
        )
        yield Section(kind, f"Top {kind}", kind[:-1].capitalize(), [used(kind, name) for name in names])
    wasters = sorted(
        ((-totals.cores.wasted, name) for name, totals in usage.users.items() if name and totals.cores.wasted)
    )
    yield Section("waste_by_user", "Who wasted most", "User", [wasted(name) for _, name in wasters], limit=5)


def _applications(facts: Facts, hide: Callable[[str], str]) -> Iterator[Section]:
    usage, found = facts.main.usage, facts.main.usage.applications
    compared = partial(_figure, facts, compared=facts.compares_jobs)

    def row(name: str) -> Row:
        def held(period: Period) -> float | None:
            return _hours(period, period.usage.applications.get(name, Application()).cores.held)

        own = found[name]
        figures = [
            compared("core_hours", "Core hours", brief, held),
            Figure("cpu_efficiency", "Efficiency", percent, _efficiency(own.cores)),
            Figure("failure_rate", "Failed", percent, _share(own.failed, own.judged)),
            Figure("jobs", "Jobs", whole, own.jobs),
            Figure("share", "Share", percent, _share(own.cores.held, usage.total.cores.held)),
            Figure("share_wasted", "Wasted", percent, _share(own.cores.wasted, own.cores.held)),
        ]
        return Row(hide(name), figures)

    def gpu_row(name: str) -> Row:
        def held(period: Period) -> float:
            return (period.usage.applications.get(name, Application()).gpus or Hours()).held

        hours = on_gpus[name]
        figures = [
            compared("gpu_hours", "GPU hours", brief, held),
            Figure("gpu_efficiency", "Efficiency", percent, _efficiency(hours)),
            Figure("failure_rate", "Failed", percent, _share(found[name].failed, found[name].judged)),
            Figure("share", "Share", percent, _share(hours.held, usage.total.gpus.held)),
        ]
        return Row(hide(name), figures)

    names = heapq.nlargest(MAX_APPLICATIONS, filter(None, found), key=lambda n: (found[n].cores.held, found[n].jobs))
    notes = ["A job goes by alerter.applications, else by the one program that it was seen to run, else by its name."]
    if usage.total.cores.measured:
        notes += ["Efficiency is how busy the cores were, in the jobs that did not fail and whose use is on record."]
    else:
        notes += ["Efficiency is not known: that needs sacct's TotalCPU, or a running alerter."]
    notes += ["The share that failed leaves out cancelled jobs, and those that the cluster ended."]
    rows, total = list(map(row, names)), len(found) - ("" in found)
    yield Section("applications", "Top applications", "Application", rows, [" ".join(notes)], total=total)
    on_gpus = {name: own.gpus for name, own in found.items() if name and own.gpus and own.gpus.held}
    rows = list(map(gpu_row, heapq.nlargest(MAX_APPLICATIONS, on_gpus, key=lambda name: on_gpus[name].held)))
    yield Section("gpu_applications", "Top applications on GPUs", "Application", rows, limit=5, total=len(on_gpus))


def _efficiency(hours: Hours) -> float | None:
    return _share(hours.measured - hours.idle, hours.measured)


def _causes(facts: Facts) -> Section:
    usage = facts.main.usage

    def row(name: str, hours: Measure, jobs: int | None) -> Row:
        figures = [
            _figure(
                facts, "core_hours", "Core hours", brief, lambda p: _hours(p, hours(p)), compared=facts.compares_jobs
            ),
            Figure("share", "Of all hours", percent, _share(hours(facts.main) or 0, usage.total.cores.held)),
            Figure("jobs", "Jobs", whole, jobs),
        ]
        return Row(name, figures)

    def failed(state: str) -> Row:
        name = _CAUSES.get(state, f"Ended as {state}")
        return row(name, lambda p: p.usage.outcomes[state].cores.failed, usage.outcomes[state].jobs)

    rows = [
        failed(state) for state, totals in list(usage.outcomes.items()) if state not in ("", "lost") and totals.jobs
    ]
    if usage.total.cores.measured:
        rows.append(row("Idle cores in other jobs", lambda p: p.usage.total.cores.known_idle, None))
    rows.sort(key=lambda each: -(each.figures[0].value or 0))
    if _lost(facts.main) is not None:
        rows.append(row("The cluster's faults", _lost, usage.outcomes["lost"].jobs))
    return Section("causes", "Hours wasted or lost", "Cause", rows)


def _reasons(facts: Facts) -> Section:
    health = facts.main.health
    compared, plain = (partial(_figure, facts, compared=each) for each in (facts.compares_nodes, False))

    def row(key: str) -> Row:
        figures = [
            compared("outages", "Outages", whole, lambda p: len(p.health.by_reason[key].breakdowns)),
            plain("nodes", "Nodes", whole, lambda p: len(p.health.by_reason[key].nodes)),
            plain("node_hours", "Node hours", brief, lambda p: p.health.by_reason[key].hours),
        ]
        return Row(health.reason_text(key), figures)

    keys = sorted(
        health.by_reason, key=lambda key: (-len(health.by_reason[key].breakdowns), -health.by_reason[key].hours)
    )
    return Section("drain_reasons", "Why nodes were drained or down", "Reason", list(map(row, keys)))


def _filesystems(facts: Facts) -> Section:
    rows = [
        Row(
            each.title,
            [
                Figure("used", "Used", percent, each.used, each.used_before is not None, each.used_before, each.used),
                Figure("seconds_left", "Full in", duration, each.seconds_left),
            ],
        )
        for each in facts.filesystems
    ]
    alerts = [f"{shorten(each.text, 200)} (alerting since {day(each.since)})." for each in facts.filling[:5]]
    notes = [f"{len(facts.filling) - 5:,} more such alerts are firing."] if facts.filling[5:] else []
    if rows and not alerts and all(each.seconds_left is None for each in facts.filesystems):
        notes.append(f"The readings so far show none filling within {format_rounded(HORIZON)}.")
    return Section("filesystems", "What fills next", "File system", rows, notes, 5, alerts)
