"""Asking the config's source which metrics it has."""

import json
import re
import time
from contextlib import suppress
from typing import Any

from forewarn_alerting.server.wiring import SCRAPE_TIMEOUT, exporters_of
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, HttpError

LOOK_BACK = 30 * 86400

_NAME = re.compile(rb"^(?:# TYPE )?([A-Za-z_:][\w:]*)", re.MULTILINE)
_NOT_THE_API = (ValueError, LookupError, TypeError, RecursionError)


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
