"""What `forewarn check` tries besides loading: models, templates, servers, and the metrics that rules read."""

import asyncio
import json
import os
import re
import time
from collections.abc import Awaitable, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from forewarn_alerting.inference import read_model
from forewarn_alerting.jobs.feed import FeedError, read_page
from forewarn_alerting.mail.due import mail_sections
from forewarn_alerting.mail.smtp import ServerError, try_server
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.forecast.job_memory import JOB_MEMORY_VARIABLES
from forewarn_alerting.rules.guards import guards_of
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import AlertRule, Group, RecordingRule
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import metric_names, parse_expression
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server import own_metrics, predictions
from forewarn_alerting.server.pair import MODELS_PATH
from forewarn_alerting.server.wiring import SCRAPE_TIMEOUT, ExporterAccess, exporters_of
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.mail import MailConfig
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Document, Location, read_yaml
from forewarn_common.net.http import HttpClient, HttpError
from forewarn_common.problems import InputError, Problem, Problems, closest

_NUMBERS = (*JOB_MEMORY_VARIABLES, "score")

ALERTER_METRICS = frozenset(("up", ALERTS, ALERT_STARTS)).union(
    gauge.name for gauge in (*own_metrics.GAUGES, *predictions.GAUGES)
)

LOOK_BACK = 30 * 86400

_NAME = re.compile(rb"^(?:# TYPE )?([A-Za-z_:][\w:]*)", re.MULTILINE)
_NOT_THE_API = (ValueError, LookupError, TypeError, RecursionError)


def check_data_folder(config: Config) -> list[Path]:
    """Return the model files that were tried. Raises InputError."""
    data_dir = config.alerter.data_dir
    # Path's own methods would raise for an account that may not enter the folder.
    if os.path.isfile(data_dir):  # noqa: PTH113
        raise InputError(config.problem(("alerter", "data_dir"), f"{data_dir} is a file", "name a folder"))
    tried, problems = [], Problems()
    for kind in KINDS.values():
        if kind.check_config:
            with problems.gathering():
                kind.check_config(config)
        path = site_model_path(data_dir, kind.name)
        if os.path.exists(path):  # noqa: PTH110
            tried.append(path)
            with problems.gathering():
                read_model(path, kind.load_model)
    problems.raise_if_any()
    return tried


class _RuleLines:
    """Finds a loaded rule's line in its file, or in the config for what an override has set."""

    def __init__(self, config: Config, groups: list[Group]) -> None:
        self._config, self._groups = config, groups
        self._documents: dict[str, Document] = {}

    def problem(self, group: Group, rule: AlertRule | RecordingRule, keys: Location, cause: str, fix: str) -> Problem:
        if isinstance(rule, AlertRule) and keys in rule.places:
            return self._config.problem(rule.places[keys], cause, fix)
        if group.file not in self._documents:
            self._documents[group.file] = read_yaml(Path(group.file))
        index = [each.name for each in self._groups if each.file == group.file].index(group.name)
        return self._documents[group.file].problem(("groups", index, "rules", rule.position, *keys), cause, fix)


def check_templates(config: Config, groups: list[Group]) -> None:
    """Refuse templates that would put an error in an alert. The alerter loads them: a poor text beats no alert."""
    check_query, lines = parse_expression if config.alerter.prometheus else compile_query, _RuleLines(config, groups)
    if problems := [
        lines.problem(group, rule, keys, f"{keys[-1]}: {fault.cause}", fault.fix)
        for group in groups
        for alert in group.alerts
        for rule in alert.variants
        for keys, template in _templates_of(rule)
        for fault in template.faults(check_query, _NUMBERS)
    ]:
        raise InputError(*dict.fromkeys(problems))


def _templates_of(rule: AlertRule) -> Iterator[tuple[tuple[str, str], Template]]:
    for part, templates in (("labels", rule.labels), ("annotations", rule.annotations)):
        yield from (((part, name), template) for name, template in templates.items())


def unknown_metrics(config: Config, groups: list[Group], given: Set[str], off: Mapping[str, str]) -> list[Problem]:
    """Find the metrics that rules read and that are not `given`. `off` names the disabled collector of some."""
    recorded = {rule.name for group in groups for rule in group.recordings}
    known = ALERTER_METRICS.union(given, () if config.alerter.prometheus else recorded)

    def fix(metric: str) -> str:
        if metric in recorded:
            return "forewarn leaves recording rules to Prometheus: add this one to its `rule_files`"
        if metric in off:
            return f"turn on the collector `{off[metric]}` under `exporter.collectors`"
        if match := closest(metric, known):
            return f"did you mean `{match}`?"
        if config.alerter.prometheus:
            return "check the name, and that Prometheus scrapes what provides it"
        return "take a name from docs/metrics.md, or set `alerter.prometheus` to read other exporters"

    # A site that turns a collector off need not disable the bundled rules on it.
    bundled, lines = set(map(str, builtin_rule_files())), _RuleLines(config, groups)
    return [
        lines.problem(group, rule, keys, f"{rule.name} reads `{metric}`, which nothing provides", fix(metric))
        for group in groups
        for rule in group.rules
        for keys, metrics in (() if group.file in bundled else _metrics_of(rule, known))
        for metric in sorted(metrics - known)
    ]


def _metrics_of(rule: AlertRule | RecordingRule, known: frozenset[str]) -> Iterator[tuple[Location, frozenset[str]]]:
    if isinstance(rule, RecordingRule):
        yield ("expr",), metric_names(rule.expr, known)
        return
    queries = *rule.condition.expressions, *guards_of(rule.condition.expressions)
    yield (rule.condition.key,), frozenset().union(*(metric_names(query, known) for query in queries))
    yield from ((keys, template.metrics()) for keys, template in _templates_of(rule))


async def try_connections(config: Config) -> list[tuple[bool, str]]:
    """Return, for each server, whether it works and a line that says so."""
    http, settings = HttpClient(), config.alerter
    probes = [(f"Alertmanager {peer}", _alertmanager(peer, http)) for peer in settings.alertmanagers]
    if settings.prometheus:
        probes.append((f"Prometheus {settings.prometheus}", _prometheus(settings.prometheus, http)))
    if settings.exporters or config.exporter.shards:  # The job history comes from them, whatever the source.
        probes += [(f"Exporter {name}", _exporter(access)) for name, access in exporters_of(config, http).items()]
    if settings.models_from:
        probes.append((f"Alerter {settings.models_from}", _alerter(settings.models_from, http)))
    servers = {each.smtp: each for each in mail_sections(config).values()}
    probes += [(f"Mail server {address}", asyncio.to_thread(_mail_server, each)) for address, each in servers.items()]
    try:
        return await asyncio.gather(*(_attempt(title, probe) for title, probe in probes))
    finally:
        await http.close()


async def _attempt(title: str, probe: Awaitable[str]) -> tuple[bool, str]:
    try:
        return True, f"{title}: {await probe}"
    except (FeedError, HttpError, QueryError, ServerError) as error:
        return False, f"{title}: failed: {error}"


async def _alertmanager(server: Endpoint, http: HttpClient) -> str:
    body = await http.request("GET", server / "api/v2/status", SCRAPE_TIMEOUT)
    try:
        return f"answers, version {json.loads(body)['versionInfo']['version']}"
    except _NOT_THE_API:
        raise HttpError("it does not answer like Alertmanager's API v2") from None


def _mail_server(settings: MailConfig) -> str:
    try_server(settings)
    return f"accepts {'the login and ' if settings.username else ''}the sender"


async def _alerter(server: Endpoint, http: HttpClient) -> str:
    await http.request("GET", server / MODELS_PATH / next(iter(KINDS)), SCRAPE_TIMEOUT)
    return "answers"


async def _prometheus(server: Endpoint, http: HttpClient) -> str:
    source = PrometheusSource(server, http)
    await source.compare_clocks(time.time())
    exporters = await source.instant("forewarn_exporter_info", time.time())
    return "answers, and " + ("scrapes forewarn" if exporters else "has no metrics from forewarn's exporter yet")


async def _exporter(access: ExporterAccess) -> str:
    if b"\nforewarn_exporter_info{" not in await access.exposition():
        raise HttpError("it answers, but is not a forewarn exporter")
    await read_page(access.feed, limit=1)
    return "answers"


async def served_metrics(config: Config) -> set[str]:
    """Return the names of the metrics in Prometheus, or in exporters in other processes. Raises HttpError."""
    http = HttpClient()
    try:
        if config.alerter.prometheus:
            return await _of_prometheus(config.alerter.prometheus, http)
        exporters = exporters_of(config, http).values() if config.alerter.exporters or config.exporter.shards else ()
        return {name for exporter in exporters for name in names_in(await exporter.exposition())}
    finally:
        await http.close()


def names_in(exposition: bytes) -> set[str]:
    return {name.decode() for name in set(_NAME.findall(exposition))}


async def _of_prometheus(server: Endpoint, http: HttpClient) -> set[str]:
    async def ask(route: str, **parameters: str) -> Any:
        body = await http.request("GET", server / "api/v1" / route, SCRAPE_TIMEOUT, params=parameters)
        return json.loads(body)["data"]

    try:
        names = set(map(str, await ask("label/__name__/values", start=f"{time.time() - LOOK_BACK:.0f}")))
    except _NOT_THE_API:
        raise HttpError(f"{server} does not answer like Prometheus' query API") from None
    # A recording rule may have had no result yet. Not every server that answers queries has rules.
    with suppress(HttpError, *_NOT_THE_API):
        groups = (await ask("rules", type="record"))["groups"]
        names.update(str(rule["name"]) for group in groups for rule in group["rules"])
    return names
