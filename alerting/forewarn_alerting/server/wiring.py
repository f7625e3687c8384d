"""What a config means for the alerter: its rules, its source and its scrape targets."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from forewarn_alerting.delivery.channels import Channel, load_channels
from forewarn_alerting.jobs.feed import AskFeed, ask_over_http
from forewarn_alerting.jobs.sampling.queries import JobQuery, window_of
from forewarn_alerting.mail.due import MailSetup, load_mail
from forewarn_alerting.mail.notice import MailContent
from forewarn_alerting.models.registry import kind_for_rule, resolve_unscored
from forewarn_alerting.rules import health
from forewarn_alerting.rules.files import configured_rule_files
from forewarn_alerting.rules.forecast.job_memory import LikeJobs, no_like_jobs
from forewarn_alerting.rules.guards import guards_of
from forewarn_alerting.rules.history import History, no_history
from forewarn_alerting.rules.inputs import longest_lag
from forewarn_alerting.rules.job_owners import RECENTLY_LISTED
from forewarn_alerting.rules.loading import load_rules
from forewarn_alerting.rules.model import Model, Resolver
from forewarn_alerting.rules.overrides import Overrides
from forewarn_alerting.rules.rule import Group, alert_rules
from forewarn_alerting.rules.templates import External
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.source import Fetch, Need
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.server.links import with_links
from forewarn_common.config.addresses import Address
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Location
from forewarn_common.net.http import HttpClient, check_credentials
from forewarn_common.problems import BadValueError, Problems
from forewarn_common.slurm import events
from forewarn_common.text import hide_tokens

SCRAPE_TIMEOUT = 10.0


class ExporterAccess(NamedTuple):
    """How to read an exporter: over HTTP, or directly if it is in this process."""

    exposition: Fetch
    feed: AskFeed


class Setup(NamedTuple):
    """A config, with all that has been loaded and checked for it."""

    config: Config
    groups: list[Group]
    channels: list[Channel]
    exporters: dict[str, ExporterAccess]
    links: dict[str, str]
    """By rule key, where Prometheus graphs the rule's expression."""
    mail: MailSetup | None = None


def load_setup(
    config: Config,
    resolve_model: Resolver,
    history: History,
    like_jobs: LikeJobs,
    exporters: dict[str, ExporterAccess],
    mail_content: MailContent | None = None,
) -> Setup:
    """Raises InputError with everything that is wrong."""
    problems = Problems()
    with problems.gathering():
        channels = check_access(config)
    with problems.gathering():
        loaded = load_groups(config, resolve_model=resolve_model, history=history, like_jobs=like_jobs)
        groups = with_links(loaded, config)
    with problems.gathering():
        mail = load_mail(config, mail_content) if mail_content else None
    problems.raise_if_any()
    return Setup(config, groups, channels, exporters, _graph_links(config, groups), mail)


def load_groups(
    config: Config,
    files: Iterable[Path] | None = None,
    check: Callable[[str], object] | None = None,
    resolve_model: Resolver = resolve_unscored,
    history: History = no_history,
    like_jobs: LikeJobs = no_like_jobs,
) -> list[Group]:
    """Load rule files, by default the config's, with the site's overrides.

    `check` refuses expressions, by default those that the configured source cannot run.
    """
    check = check or (parse_expression if config.alerter.prometheus else compile_query)

    def resolve_checked(name: str) -> Model:
        for expr in kind_for_rule(name).expressions(config):
            check(expr)
        return resolve_model(name)

    overrides = Overrides(config, check)
    paths = configured_rule_files(config) if files is None else files
    groups = load_rules(paths, config.alerter.interval, check, resolve_checked, overrides, history, like_jobs)
    if files is None:
        overrides.check_all_applied()
    return groups


def keep_forecasts(old: Iterable[Group], new: Iterable[Group]) -> None:
    """Hand what rules know of the past on to their reloaded selves."""
    conditions = {rule.key: rule.conditions for rule in alert_rules(old)}
    for rule in alert_rules(new):
        for condition, before in product(rule.conditions, conditions.get(rule.key, ())):
            condition.take_over(before)


def external_of(config: Config) -> External:
    prometheus = config.alerter.prometheus
    return External({"cluster": config.cluster} if config.cluster else {}, str(prometheus or ""))


def check_access(config: Config) -> list[Channel]:
    """Try every secret, certificate and notify URL, without connecting. Return the channels, or raise InputError.

    This is no part of loading the config, as an exporter that shares the file need not have the secrets.
    """
    settings, problems = config.alerter, Problems()
    endpoints: dict[Location, Endpoint] = {("prometheus",): settings.prometheus} if settings.prometheus else {}
    endpoints |= {("models_from",): settings.models_from} if settings.models_from else {}
    endpoints |= {("exporters", index): exporter for index, exporter in enumerate(settings.exporters)}
    endpoints |= {("alertmanagers", index): peer for index, peer in enumerate(settings.alertmanagers)}
    with problems.gathering():
        check_credentials(config, {("alerter", *place): endpoint for place, endpoint in endpoints.items()})
    with problems.gathering():
        channels = load_channels(config)
    problems.raise_if_any()
    return channels


def exporters_of(config: Config, http: HttpClient, own: ExporterAccess | None = None) -> dict[str, ExporterAccess]:
    """Return the exporters by their `instance` label. By default, this config's."""
    endpoints = config.alerter.exporters or config.exporter.shards
    if not endpoints:
        address = config.exporter.listen.reachable
        if own:
            return {str(address): own}
        endpoints = (Endpoint(url=URL(f"http://{address}")),)
    exporters = {}
    for endpoint in endpoints:
        url = endpoint.url
        base = endpoint.base_path
        exporters[f"{Address(url.host or '', url.port)}{hide_tokens(base)}"] = ExporterAccess(
            partial(http.request, "GET", endpoint.at(url.with_path(f"{base}/metrics")), SCRAPE_TIMEOUT),
            partial(ask_over_http, http, endpoint.at(url.with_path(base + events.ROUTE))),
        )
    return exporters


def queries_of(groups: Iterable[Group]) -> Iterator[Need]:
    groups = list(groups)
    expressions = [rule.expr for group in groups for rule in group.recordings]
    lag = longest_lag(expressions + [expr for rule in alert_rules(groups) for expr in rule.condition.expressions])
    for group in groups:
        offset = group.query_offset
        yield from (Need(query, offset) for query in health.QUERIES)
        yield from (Need(query, offset + lag) for query in health.SILENCE_QUERIES)
        yield from (Need(rule.expr, offset) for rule in group.recordings)
        for rule in group.alerts:
            yield from (Need(expr, offset, each.history) for each in rule.conditions for expr in each.expressions)
            yield from (Need(query, offset) for each in rule.conditions for query in each.other_queries)
            yield from (Need(guard, offset) for each in rule.conditions for guard in guards_of(each.expressions))
            yield from (Need(query) for each in rule.lookups for query in (each.query, each.silence_query))
            yield from map(Need, rule.template_expressions)
            if rule.names_owner:
                yield Need(RECENTLY_LISTED, offset)


def job_queries_of(config: Config) -> list[Need]:
    return [Need(query.over(window_of(config))) for query in JobQuery]


def runnable(queries: Iterable[str]) -> Iterator[Need]:
    """Leave out what the embedded source refuses. Whoever runs such a query is told why."""
    for query in queries:
        with suppress(BadValueError):
            compile_query(query)
            yield Need(query)


def _graph_links(config: Config, groups: Iterable[Group]) -> dict[str, str]:
    if config.alerter.prometheus is None:
        return {}
    page = config.alerter.prometheus.url.with_user(None) / "graph"
    return {
        rule.key: str(page.with_query({"g0.expr": rule.condition.expressions[0], "g0.tab": "0"}))
        for group in groups
        for rule in group.alerts
        if rule.condition.expressions
    }
