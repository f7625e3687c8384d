"""For `check --connect`: trying the servers that a config names, and asking which metrics they have."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from forewarn_alerting.jobs.feed import FeedError, read_page
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.pair import MODELS_PATH
from forewarn_alerting.server.wiring import SCRAPE_TIMEOUT, ExporterAccess, exporters_of
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, HttpError

LOOK_BACK = 30 * 86400

_NAME = re.compile(rb"^(?:# TYPE )?([A-Za-z_:][\w:]*)", re.MULTILINE)
_NOT_THE_API = (ValueError, LookupError, TypeError, RecursionError)


async def try_connections(config: Config) -> list[tuple[bool, str]]:
    """Give, for each server, whether it works and a line that says so."""
    http, settings = HttpClient(), config.alerter
    attempts = [_attempt(f"Alertmanager {peer}", _alertmanager(peer, http)) for peer in settings.alertmanagers]
    if settings.prometheus:
        attempts.append(_attempt(f"Prometheus {settings.prometheus}", _prometheus(settings.prometheus, http)))
    elif settings.exporters or config.exporter.shards:
        attempts += [
            _attempt(f"Exporter {name}", _exporter(access)) for name, access in exporters_of(config, http).items()
        ]
    if settings.models_from:
        attempts.append(_attempt(f"Alerter {settings.models_from}", _alerter(settings.models_from, http)))
    try:
        return await asyncio.gather(*attempts)
    finally:
        await http.close()


async def _attempt(title: str, probe: Awaitable[str]) -> tuple[bool, str]:
    try:
        return True, f"{title}: {await probe}"
    except (FeedError, HttpError, QueryError) as error:
        return False, f"{title}: failed: {error}"


async def _alertmanager(server: Endpoint, http: HttpClient) -> str:
    body = await http.request("GET", server / "api/v2/status", SCRAPE_TIMEOUT)
    try:
        return f"answers, version {json.loads(body)['versionInfo']['version']}"
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HttpError("it does not answer like Alertmanager's API v2") from None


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
    """Name those of Prometheus, or of exporters in other processes. Raises HttpError."""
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
        return json.loads(await http.request("GET", server / "api/v1" / route, SCRAPE_TIMEOUT, params=parameters))[
            "data"
        ]

    try:
        names = set(map(str, await ask("label/__name__/values", start=f"{time.time() - LOOK_BACK:.0f}")))
    except _NOT_THE_API:
        raise HttpError(f"{server} does not answer like Prometheus' query API") from None
    # A recording rule may have had no result yet. Not every server that answers queries has rules.
    with suppress(HttpError, *_NOT_THE_API):
        groups = (await ask("rules", type="record"))["groups"]
        names.update(str(rule["name"]) for group in groups for rule in group["rules"])
    return names
