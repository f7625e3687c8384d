"""A cluster's summary, with what its history cannot tell."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config
from forewarn_common.durations import format_rounded
from forewarn_common.privacy import Mentions, load_pseudonymizer
from forewarn_common.text import counted, listed, percent
from forewarn_insights.rendering import TEMPLATES, day
from forewarn_insights.summary import sections
from forewarn_insights.summary.facts import Facts, Progress, read_facts
from forewarn_insights.summary.figures import Chart, Figure, Section
from forewarn_insights.summary.findings import Finding, findings_of
from forewarn_insights.summary.periods import Span, dates, length_of


class Summary(NamedTuple):
    cluster: str
    span: Span
    intro: str
    before: Span | None = None
    """The period before, if any figure is compared with it."""
    recent: Span | None = None
    """What that is compared with, in the summary of a whole history."""
    findings: Sequence[Finding] = ()
    overview: Sequence[Figure] = ()
    charts: Sequence[Chart] = ()
    sections: Sequence[Section] = ()
    limits: Sequence[str] = ()

    @property
    def title(self) -> str:
        period = f", {dates(self.span)}" if self.span.seconds else ""
        return f"Summary of {self.cluster or 'the cluster'}{period}"

    @property
    def known_figures(self) -> list[Figure]:
        return [figure for figure in self.overview if figure.value is not None]


def summarise_store(
    store: Store, config: Config, asked: Span, clusters: Sequence[str] | None = None, progress: Progress = iter
) -> list[Summary]:
    """Return one for each cluster, since their hours and histories do not add up. `asked` may start at 0."""
    now = time.time()
    found = [
        _summary(read_facts(store, name, config, asked, now, progress), config) for name in clusters or store.clusters()
    ]
    return [each for each in found if each.overview] or found


def as_html(summaries: Sequence[Summary]) -> str:
    """The page is drawn with tables, so that mail clients show its charts too."""
    html = TEMPLATES.get_template("summary.html").render(summaries=summaries)
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _summary(facts: Facts, config: Config) -> Summary:
    main, known = facts.main, facts.known
    if not (main.usage.groups or main.health.span.seconds or main.complete.seconds or main.incidents):
        history = Span(min(known.jobs.start, known.nodes.start), known.end)
        has = f" Its history runs from {dates(history)}." if history.start <= history.end else ""
        return Summary(facts.cluster, Span(0, 0), f"The store has nothing from this period.{has}")
    is_compared = facts.compares_jobs or facts.compares_nodes
    return Summary(
        facts.cluster,
        main.span,
        _intro(facts),
        facts.before.span if facts.before and is_compared else None,
        facts.later.span if facts.later is not main and is_compared else None,
        findings_of(facts),
        sections.overview(facts),
        list(sections.charts(facts)),
        sections.sections(facts, _hider(facts, config)),
        list(_limits(facts)),
    )


def _hider(facts: Facts, config: Config) -> Callable[[str], str]:
    """People name jobs after themselves."""
    if (pseudonymize := load_pseudonymizer(config)) is None:
        return str
    mentions = Mentions(pseudonymize)

    def hide(name: str) -> str:
        mentions.learn_from_pseudonyms([name], facts.main.usage.users)
        return mentions.hide_people(name)

    return hide


def _intro(facts: Facts) -> str:
    main, before = facts.main, facts.before
    whole = "" if facts.asked.start else "the whole history, "
    text, length = f"This covers {whole}{format_rounded(main.span.seconds)}.", length_of(facts.later.span)
    if main.usage.groups and not main.complete.covers(main.span):
        text += f" The store has every job only from {dates(main.complete)}, and means and charts are of that time."
    if before is None:
        return f"{text} The history is too short to compare one part with another."
    if not (facts.compares_jobs or facts.compares_nodes):
        return f"{text} Nothing is compared with the {length} before, as the store does not have all of both periods."
    if facts.later is main:
        text += f' "Before" is the {length} from {dates(before.span)}.'
    else:
        text += f' To show change, "lately" is the {length} from {dates(facts.later.span)},'
        text += f' and "before" the {length} before that.'
    if main.usage.groups and not facts.compares_jobs:
        text += " Jobs are not compared, as the store does not have all those of both periods."
    if main.health.node_hours and not facts.compares_nodes:
        text += " Outages are not compared, as the store does not have all those of both periods."
    return text


def _limits(facts: Facts) -> Iterator[str]:
    main, health = facts.main, facts.main.health
    if facts.asked.start and main.span.end < min(facts.asked.end, time.time()) - 3600:
        yield f"The store's history ends on {day(main.span.end)}, so the period ends there."
    if main.usage.groups:
        yield from _limits_of_jobs(facts)
    elif not main.complete.seconds:
        yield "It has no jobs from this period, so use, waits and waste are not known. Import the output of sacct."
    if not health.node_hours:
        yield "Availability and the reasons for drains are not known. Import `sacctmgr -P show event` to add them."
    else:
        if not health.span.covers(main.span):
            yield f"Outages are on record only from {dates(health.span)}, and availability is of that time."
        if not facts.known.is_live:
            nodes = counted(health.node_count, "node")
            yield f"Availability is of the {nodes} that the history names. If the cluster has more, it was higher."
    if not facts.filesystems and not facts.filling:
        yield "What fills next is not known: that needs a running alerter that sees a shared file system."


def _limits_of_jobs(facts: Facts) -> Iterator[str]:
    main, usage, cores = facts.main, facts.main.usage, facts.main.usage.total.cores
    if facts.hole:
        yield f"Jobs seem to be missing from {dates(facts.hole)}, unless the cluster stood still. Import that time."
    if not main.sizes.of("cpus"):
        yield (
            "Utilisation is not known until a running alerter has noted the cluster's size. "
            "Use is compared with its own peak instead, so cores that never work do not show."
        )
    elif main.sizes.is_assumed:
        yield f"Utilisation assumes that the cluster was as large before {day(main.sizes.known_from)} as it was then."
    missing = {
        "partitions": any(usage.partitions),
        "accounts": any(usage.accounts),
        "job names": any(usage.applications),
        "counts of CPUs": usage.knows_cores,
    }
    if lacks := [name for name, is_known in missing.items() if not is_known]:
        yield f"The history has no {listed(lacks).replace(' and ', ' or ')}, so figures by those are left out."
    if usage.waits.by_key and not usage.knows_eligible:
        yield "Waits count from submission. With no Eligible times, they include time held or waiting for other jobs."
    if not cores.is_all_measured:
        how = f"for only {percent(cores.measured / cores.held)} of the core hours" if cores.measured else "for no job"
        yield f"The use of CPUs is on record {how}, so there may be more waste in idle cores."
    if not usage.total.gpus.is_all_measured:
        yield "The use of GPUs is not on record for every job, so there may be more waste in idle GPUs."
    if not usage.knows_nodes:
        yield "The history names no job's nodes, so some failures that count as waste may be the cluster's faults."
