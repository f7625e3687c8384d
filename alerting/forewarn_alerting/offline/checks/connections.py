"""Trying the servers that a config names, for `check --connect`."""

import asyncio
import json
import time
from collections.abc import Awaitable

from forewarn_alerting.jobs.feed import FeedError, read_page
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.pair.model_files import MODELS_PATH
from forewarn_alerting.server.wiring import SCRAPE_TIMEOUT, ExporterAccess, exporters_of
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, HttpError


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
