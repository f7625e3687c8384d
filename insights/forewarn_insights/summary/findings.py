"""What is most worth acting on. Each finding has a weight, which is about the share of the cluster that is at stake."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from forewarn_alerting.incidents.breakdowns import RECENT_REPAIR, end_of
from forewarn_common.durations import DAY, format_rounded
from forewarn_common.text import counted, listed, percent, shorten
from forewarn_insights.rendering import day
from forewarn_insights.summary.facts import Facts
from forewarn_insights.summary.figures import in_words
from forewarn_insights.summary.health import NO_REASON
from forewarn_insights.summary.periods import length_of
from forewarn_insights.summary.usage import LARGEST, SIZES, Group, Totals, quantile

MAX_FINDINGS = 5
MIN_WEIGHT = 0.001
MIN_JOBS = 20
LONG_WAIT = 3600

_FAILURES = {
    "TIMEOUT": (
        "ran into their time limit",
        "Unless they save checkpoints, that work was lost. `forewarn explain JOB` suggests a longer limit.",
    ),
    "FAILED": ("failed", "Offer help with these jobs, and suggest a short test before each large run."),
    "OUT_OF_MEMORY": ("ran out of memory", "They need a larger request, which `forewarn explain JOB` works out."),
}


class Finding(NamedTuple):
    kind: str
    weight: float
    headline: str
    detail: str
    action: str


def findings_of(facts: Facts) -> list[Finding]:
    finders = [_filling]
    if facts.main.usage.total.cores.held:
        finders += [_failures, _idle, _wasters, _lost, _time_limits]
        finders += [_waits, _longer_waits, _large_jobs, _underuse, _largest_account]
    if facts.main.health.node_hours and facts.main.health.all.hours:
        finders += [_worst_reasons, _still_out, _repeaters, _repairs, _widest_incident, _availability]
    found = [finding for finder in finders for finding in finder(facts) if finding.weight >= MIN_WEIGHT]
    return sorted(found, key=lambda finding: -finding.weight)[:MAX_FINDINGS]


def _owner(groups: Sequence[Group]) -> str:
    """Name the user of some jobs with their accounts, or the account alone if users are hidden."""
    if not (user := groups[0].user):
        return groups[0].account and f"the account {groups[0].account}"
    accounts = sorted({group.account for group in groups} - {"", user})
    if len(accounts) > 1:
        return f"{user} ({len(accounts):,} accounts)"
    return f"{user} (account {accounts[0]})" if accounts else user


def _later(facts: Facts) -> str:
    """The period may lie in the past, so it is not called the last so many days."""
    return "in this period" if facts.later is facts.main else "lately"


def _lately(facts: Facts, later: str, before: str, *, what: str = "it") -> str:
    length = length_of(facts.later.span)
    if facts.later is facts.main:
        return f"In the {length} before, {what} was {before}."
    return f"Lately {what} was {later}, against {before} in the {length} before."


def _who(facts: Facts, amount: Callable[[Totals], float], outcome: str = "") -> str:
    """Name the owners who have most of an amount. A user with several accounts is one owner."""
    sums, groups = facts.main.usage.groups, defaultdict[tuple[str, str], list[Group]](list)
    for group, totals in sums.items():
        if group.outcome == outcome and amount(totals):
            groups[group.user, "" if group.user else group.account].append(group)
    amounts = Counter({key: sum(amount(sums[group]) for group in own) for key, own in groups.items()})
    whole, named = amounts.total(), list[str]()
    for key, part in amounts.most_common():
        if not (owner := _owner(groups[key])):
            continue
        if len(groups) == 1:
            return f"All of that belongs to {owner}."
        if len(named) == 3 or (named and part < 0.1 * whole):
            break
        jobs = f" in {counted(sum(sums[group].jobs for group in groups[key]), 'job')}" if outcome else ""
        named.append(f"{owner} has {percent(part / whole)}{jobs}")
    return f"Of that, {listed(named)}." if named else ""


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _failures(facts: Facts) -> Iterator[Finding]:
    usage = facts.main.usage
    for state, totals in list(usage.outcomes.items()):
        if not totals.cores.failed:
            continue
        what, action = _FAILURES.get(state, (f"ended as {state}", "Ask their owners what went wrong."))
        share, trend = totals.cores.failed / usage.total.cores.held, ""
        if (
            facts.compares_jobs
            and facts.before
            and all(each.usage.total.cores.held for each in (facts.before, facts.later))
        ):
            shares = (
                each.usage.outcomes[state].cores.failed / each.usage.total.cores.held
                for each in (facts.later, facts.before)
            )
            trend = _lately(facts, *map(percent, shares), what="the share of such jobs")
        headline = f"Jobs that {what} took {percent(share)} of all core hours."
        size = f"That is {in_words(totals.cores.failed)} core hours, in {counted(totals.jobs, 'job')}."
        detail = _sentences(size, _who(facts, lambda each: each.cores.failed, state), trend)
        yield Finding(state.lower(), share, headline, detail, action)


def _idle(facts: Facts) -> Iterator[Finding]:
    total = facts.main.usage.total
    kinds: dict[str, Callable[[Totals], float]] = {"core": lambda t: t.cores.idle, "GPU": lambda t: t.gpus.idle}
    for (kind, idle), hours in zip(kinds.items(), (total.cores, total.gpus), strict=True):
        # No program keeps its cores busy all the time.
        if hours.idle > 0.15 * hours.measured:
            share, bound = hours.idle / hours.held, "" if hours.is_all_measured else "at least "
            headline = f"Jobs left {bound}{percent(share)} of their {kind} hours idle."
            detail = _sentences(f"That is {in_words(hours.idle)} {kind} hours.", _who(facts, idle))
            action = f"Ask them to request only the {kind}s that they use. `forewarn explain JOB` gives the lines."
            yield Finding(f"idle_{kind.lower()}s", share, headline, detail, action)


def _wasters(facts: Facts) -> Iterator[Finding]:
    usage = facts.main.usage
    kind, owners = ("account", usage.accounts) if any(usage.accounts) else ("user", usage.users)
    least = 0.01 * usage.total.cores.held
    worst = {
        name: each.cores
        for name, each in owners.items()
        if name and each.cores.wasted > max(each.cores.held / 2, least)
    }
    if not worst or len(owners) < 5:  # Among a few, the findings by cause have named them.
        return
    ranked = sorted(worst, key=lambda name: -worst[name].wasted)
    named = [
        f"{n} ({percent(worst[n].wasted / worst[n].held)} of {in_words(worst[n].held)} core hours)" for n in ranked
    ]
    wasted = sum(each.wasted for each in worst.values())
    # Name only the kinds of waste that were seen: a history with no CPU times shows no idle cores.
    kinds = ["failures or timeouts"] if any(each.failed for each in worst.values()) else []
    kinds += ["idle cores"] if any(each.idle for each in worst.values()) else []
    headline = f"Over half of the hours of {counted(len(worst), f'large {kind}')} went on {' or on '.join(kinds)}."
    detail = f"That is {percent(wasted / usage.total.cores.wasted)} of all waste: {listed(named, 3)}."
    option = "--account" if kind == "account" else "--users"
    action = f"Talk to them first. `forewarn report {option} NAME` has the details."
    yield Finding("wasters", wasted / usage.total.cores.held / 2, headline, detail, action)


def _lost(facts: Facts) -> Iterator[Finding]:
    usage = facts.main.usage
    if not (hours := usage.total.cores.lost):
        return
    share, jobs, detail = hours / usage.total.cores.held, usage.outcomes["lost"].jobs, ""
    headline = f"The cluster's own faults ended {counted(jobs, 'job')}, with {in_words(hours)} core hours."
    if (worst := max(facts.main.incidents, key=lambda each: each.core_hours or 0, default=None)) and worst.core_hours:
        detail = f"The costliest incident, with {in_words(worst.core_hours)} core hours: {worst.summary}."
    action = "`forewarn incidents --users` lists whom to tell or refund."
    action += " `forewarn nodes` lists the nodes to repair." if usage.knows_nodes else ""
    # These hours are the centre's own to save, and they cost it its users' trust.
    yield Finding("lost", 3 * share, headline, _sentences(f"That is {percent(share)} of all.", detail), action)


def _waits(facts: Facts) -> Iterator[Finding]:
    usage, found = facts.main.usage, []
    for name in list(usage.waits.by_key):
        waits = usage.waits.of(name)
        if len(waits) < MIN_JOBS or (median := quantile(waits, 0.5) or 0) < LONG_WAIT:
            continue
        weight = 0.1 * min(median / DAY, 4) * usage.partitions[name].cores.held / usage.total.cores.held
        detail = f"Of {counted(len(waits), 'job')}, one in ten waited over {format_rounded(quantile(waits, 0.9) or 0)}."
        if facts.compares_jobs and facts.before:
            both = [each.usage.waits.of(name) for each in (facts.later, facts.before)]
            if min(map(len, both)) >= MIN_JOBS:
                later, before = (quantile(each, 0.5) or 0 for each in both)
                detail += " " + _lately(facts, format_rounded(later), format_rounded(before), what="the median")
        used = facts.main.utilisation(name or None)
        if used is None:
            action = "See whether its nodes were full, or limits held the jobs back: `squeue -t PD` gives the reasons."
        elif max(used, facts.main.utilisation(name or None, gpus=True) or 0) >= 0.8:
            action = "It was nearly full, so only more nodes or less waste will shorten the waits."
        else:
            action = f"Its jobs used only {percent(used)} of its cores, so look at limits, reservations and memory."
        headline = f"The median wait{f' in the partition {name}' if name else ''} was {format_rounded(median)}."
        found.append(Finding("waits", weight, headline, detail, action))
    yield from sorted(found, key=lambda finding: -finding.weight)[:1]


def _longer_waits(facts: Facts) -> Iterator[Finding]:
    if not (facts.compares_jobs and facts.before):
        return
    both = [each.usage.waits.of() for each in (facts.later, facts.before)]
    later, before = (quantile(each, 0.5) or 0 for each in both)
    if min(map(len, both)) >= MIN_JOBS and later >= max(2 * before, LONG_WAIT):
        length, when = length_of(facts.later.span), _later(facts).capitalize()
        headline = f"The median wait rose from {format_rounded(before)} to {format_rounded(later)}."
        hours, earlier = (in_words(each.usage.total.cores.held) for each in (facts.later, facts.before))
        detail = (
            f"{when}, {len(both[0]):,} jobs started and {hours} core hours were used, "
            f"against {len(both[1]):,} and {earlier} in the {length} before."
        )
        action = "See below which jobs waited and whose use grew, and review their limits and priorities."
        yield Finding("longer_waits", 0.02 + 0.1 * min(later / DAY, 1), headline, detail, action)


def _large_jobs(facts: Facts) -> Iterator[Finding]:
    waits = {name: facts.main.usage.waits_by_size.of(name) for name in (*SIZES.values(), LARGEST)}
    medians = [(name, quantile(each, 0.5) or 0) for name, each in waits.items() if len(each) >= MIN_JOBS]
    if len(medians) < 2:
        return
    large, long = medians[-1]
    usual, short = max(medians[:-1], key=lambda each: len(waits[each[0]]))
    if long >= max(4 * short, 6 * LONG_WAIT):
        headline = f"Jobs on {large} waited a median of {format_rounded(long)}."
        detail = f"There were {len(waits[large]):,} of them. Those on {usual} waited {format_rounded(short)}."
        action = "If large jobs matter here, give them more priority, or a regular reservation."
        yield Finding("large_jobs", 0.05 * min(long / DAY, 2), headline, detail, action)


def _underuse(facts: Facts) -> Iterator[Finding]:
    main, sizes = facts.main, facts.main.sizes
    if sizes.is_assumed or facts.hole or main.complete.seconds < DAY or not (whole := sizes.of("cpus")):
        return
    # A partition that shares its nodes can be empty while they are full.
    names: list[str | None] = [None] if sizes.partitions_overlap or not sizes.partitions else [*sizes.partitions]
    found = []
    for name in names:
        cores, gpus = main.utilisation(name), main.utilisation(name, gpus=True)
        if cores is not None and (used := max(cores, gpus or 0)) < 0.5:
            size, subject = sizes.of("cpus", name or "") or 0, f"The partition {name}" if name else "The cluster"
            headline = f"{subject} had only {percent(cores)} of its cores allocated."
            detail = f"It has {in_words(size)} cores."
            detail += "" if gpus is None else f" Of its GPUs, {percent(gpus)} were allocated."
            action = "Open it to more jobs, or power idle nodes down."
            found.append(Finding("underuse", (0.5 - used) * size / whole, headline, detail, action))
    yield from sorted(found, key=lambda finding: -finding.weight)[:1]


def _time_limits(facts: Facts) -> Iterator[Finding]:
    total = facts.main.usage.total
    if total.early >= MIN_JOBS and (share := total.early / total.ended) >= 0.1:
        headline = f"{percent(share).capitalize()} of jobs completed in under a quarter of their time limit."
        detail = _sentences(f"That is {counted(total.early, 'job')}.", _who(facts, lambda each: each.early))
        action = "Ask for closer limits, so that Slurm can fit these jobs into gaps. `forewarn hint` suggests one."
        yield Finding("time_limits", 0.1 * total.early_hours / total.cores.held, headline, detail, action)


def _largest_account(facts: Facts) -> Iterator[Finding]:
    def share(period_totals: dict[str, Totals], whole: Totals) -> float:
        return period_totals[name].cores.held / (whole.cores.held or 1)

    accounts = {name: totals for name, totals in facts.main.usage.accounts.items() if name and totals.jobs}
    if len(accounts) < 5:
        return
    name = max(accounts, key=lambda each: accounts[each].cores.held)
    if (part := share(accounts, facts.main.usage.total)) >= max(0.25, 2 / len(accounts)):
        detail = f"The other {len(accounts) - 1:,} accounts shared the rest."
        if facts.compares_jobs and facts.before:
            shares = (share(each.usage.accounts, each.usage.total) for each in (facts.later, facts.before))
            detail = f"{_lately(facts, *map(percent, shares))} {detail}"
        headline = f"The account {name} used {percent(part)} of all core hours."
        yield Finding(
            "largest_account", part / 20, headline, detail, "Check that against its allocation or fair share."
        )


def _worst_reasons(facts: Facts) -> Iterator[Finding]:
    health = facts.main.health
    repeated = [(key, outages) for key, outages in health.by_reason.items() if len(outages.breakdowns) > 1]
    for key, outages in sorted(repeated, key=lambda item: -item[1].hours)[:2]:
        what = "with no reason given" if key == NO_REASON else f'for "{shorten(health.reason_text(key))}"'
        headline = f"Outages {what} cost {in_words(outages.hours)} node hours."
        count = f"{counted(len(outages.breakdowns), 'outage')} on {counted(len(outages.nodes), 'node')}"
        detail = f"That is {percent(outages.hours / health.all.hours)} of all unplanned downtime, in {count}."
        action = "Look for a common cause, and take it up with the vendor if it is hardware."
        if key == NO_REASON or "unknown" in key.lower():
            action = "Have the cause found and noted in each drain's reason, so that what recurs can be mended."
        yield Finding("drain_reason", 3 * outages.hours / health.node_hours, headline, detail, action)


def _still_out(facts: Facts) -> Iterator[Finding]:
    health = facts.main.health
    end = health.span.end
    if out := [each for each in health.all.breakdowns if end_of(each) > end and each.start < end - DAY]:
        named = [f"{each.node} since {day(each.start)} ({shorten(each.reason, 60) or 'no reason'})" for each in out]
        headline = f"{counted(len(out), 'node')} had been out of service for over a day when the period ended."
        action = "Repair or resume them. If that is planned work, give it a planned reason."
        yield Finding("still_out", 3 * len(out) / health.node_count, headline, f"{listed(named, 3)}.", action)


def _repeaters(facts: Facts) -> Iterator[Finding]:
    health = facts.main.health
    least = max(3, 2 * len(health.all.breakdowns) / health.node_count)
    often = {node: each for node, each in health.by_node.items() if len(each.breakdowns) >= least}
    if ranked := sorted(often, key=lambda node: -len(often[node].breakdowns)):
        count = sum(len(each.breakdowns) for each in often.values())
        headline = (
            f"{counted(len(often), 'node')} had {count:,} of the {len(health.all.breakdowns):,} unplanned outages."
        )
        named = listed([f"{node} ({len(often[node].breakdowns):,} times)" for node in ranked], 3)
        weight = 3 * sum(each.hours for each in often.values()) / health.node_hours + 0.01
        action = "Find the cause before the next return to service. `forewarn node NAME` gives a node's history."
        yield Finding("repeaters", weight, headline, f"Out most often: {named}.", action)


def _repairs(facts: Facts) -> Iterator[Finding]:
    health = facts.main.health
    repairs = sum(end_of(each) <= health.span.end for each in health.all.breakdowns)
    pairs = (pair for outages in health.by_node.values() for pair in pairwise(outages.breakdowns))
    again = [second for first, second in pairs if second.start - end_of(first) <= RECENT_REPAIR]
    if len(again) >= 5 and (share := len(again) / repairs) >= 0.15:
        hours = sum(map(health.hours_of, again))
        headline = f"After {percent(share)} of repairs, the node was out again within a week."
        detail = f"That is {len(again):,} of {repairs:,}, and those outages cost {in_words(hours)} node hours."
        action = "Test nodes under load before they go back into service."
        yield Finding("repairs", 3 * hours / health.node_hours, headline, detail, action)


def _widest_incident(facts: Facts) -> Iterator[Finding]:
    health, widest = facts.main.health, max(facts.main.incidents, key=lambda each: len(each.nodes), default=None)
    if widest and len(widest.nodes) >= 5:
        headline = f"One incident hit {len(widest.nodes):,} nodes at once."
        action = "Find what they share, such as power or a switch. `forewarn incidents --details` has the evidence."
        yield Finding("incident", 0.1 * len(widest.nodes) / health.node_count, headline, f"{widest.summary}.", action)


def _availability(facts: Facts) -> Iterator[Finding]:
    if not (facts.compares_nodes and facts.before):
        return
    later, before = (each.health.availability or 0 for each in (facts.later, facts.before))
    if before - later >= 0.005:
        hours, earlier = (in_words(each.health.all.hours) for each in (facts.later, facts.before))
        headline = f"Availability fell from {before:.1%} to {later:.1%}."
        detail = f"Unplanned outages cost {hours} node hours {_later(facts)}, against {earlier} before."
        yield Finding(
            "availability", before - later, headline, detail, "`forewarn nodes` lists the nodes to repair first."
        )


def _filling(facts: Facts) -> Iterator[Finding]:
    action = "Purge it or add space now: once it is full, every job that writes there fails."
    shared = [each for each in facts.filling if each.source]
    soon = [each for each in facts.filesystems if each.seconds_left is not None or each.used >= 0.95]
    if shared:
        others = f" Also: {'; '.join(each.text for each in shared[1:3])}." if shared[1:] else ""
        yield Finding(
            "filesystem", 2, f"{shared[0].text}.", f"The alert began on {day(shared[0].since)}.{others}", action
        )
    elif soon:
        first = soon[0]
        when = f"will be full in about {format_rounded(first.seconds_left)}" if first.seconds_left else "is nearly full"
        was = (
            ""
            if first.used_before is None
            else f", and was {percent(first.used_before)} full when the period before ended"
        )
        yield Finding("filesystem", 1, f"{first.title} {when}.", f"It is {percent(first.used)} full{was}.", action)
    if limits := [each.text for each in facts.filling if each.name.startswith(("Account", "Quota"))]:
        others = f"{counted(len(limits) - 1, 'other quota or allocation alert')} fired too." if limits[1:] else ""
        yield Finding(
            "limits", 0.05, f"{limits[0]}.", others, "Raise the limit, or warn those who will be stopped by it."
        )
