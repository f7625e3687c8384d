"""What a config means for the alerter: its rules, its source and its scrape targets."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from forewarn_alerting.feed.client import AskFeed, ask_over_http
from forewarn_alerting.http import HttpClient
from forewarn_alerting.rules.loading import load_rules
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.rules.witnesses import WITNESSES
from forewarn_alerting.sources.embedded.promql import compile_query
from forewarn_alerting.sources.embedded.source import Fetch
from forewarn_alerting.sources.expressions import parse_expression
from forewarn_common import events
from forewarn_common.addresses import Address
from forewarn_common.config import Config

SCRAPE_TIMEOUT = 10.0


def load_groups(config: Config, files: Iterable[Path]) -> list[Group]:
    """Load rule files, refusing any expression that the configured source cannot run."""
    check = parse_expression if config.alerter.prometheus else compile_query
    return load_rules(files, config.alerter.interval, check)


class ExporterAccess(NamedTuple):
    """How to read an exporter: over HTTP, or directly if it is in this process."""

    exposition: Fetch
    feed: AskFeed


def exporters_of(config: Config, http: HttpClient, own: ExporterAccess | None = None) -> dict[str, ExporterAccess]:
    """Give the exporters by their `instance` label. By default, this config's."""
    urls = config.alerter.exporters
    if not urls:
        listen = config.exporter.listen
        host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen.host, listen.host)
        if own:
            return {str(Address(host, listen.port)): own}
        urls = (URL(f"http://{Address(host, listen.port)}"),)
    exporters = {}
    for url in urls:
        base = url.path.rstrip("/").removesuffix("/metrics")
        exporters[f"{Address(url.host or '', url.port)}{base}"] = ExporterAccess(
            partial(http.request, "GET", url.with_path(f"{base}/metrics"), SCRAPE_TIMEOUT),
            partial(ask_over_http, http, url.with_path(base + events.ROUTE)),
        )
    return exporters


def queries_of(groups: Iterable[Group]) -> Iterator[tuple[str, float]]:
    """Give every expression that will be run, with how many seconds into the past."""
    for group in groups:
        past = group.query_offset
        yield from ((witness, past) for witness in WITNESSES)
        yield from ((rule.expr, past) for rule in group.recordings)
        for rule in group.alerts:
            yield from ((expr, past + rule.condition.history) for expr in rule.condition.expressions)


def graph_links(config: Config, groups: Iterable[Group]) -> dict[str, str]:
    """Give, by rule key, where Prometheus graphs the rule's expression."""
    if config.alerter.prometheus is None:
        return {}
    page = config.alerter.prometheus.with_user(None) / "graph"
    return {
        rule.key: str(page.with_query({"g0.expr": rule.condition.expressions[0], "g0.tab": "0"}))
        for group in groups
        for rule in group.alerts
    }
