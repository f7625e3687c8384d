"""A simulated Prometheus: the embedded source behind the query API, so that it can be slow or answer in part."""

import asyncio
import time
from collections import defaultdict

from aiohttp import web

from drills.cluster import Cluster
from forewarn_alerting.rules.scans import MAX_PERIOD
from forewarn_alerting.series.embedded.source import EmbeddedSource, Fetch
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.server import wiring
from forewarn_common.config.settings import Config

SCRAPE_INTERVAL = 30


class Prometheus:
    def __init__(self, cluster: Cluster, config: Config, scrape: Fetch) -> None:
        self._cluster, self._source, groups = cluster, EmbeddedSource(), wiring.load_groups(config)
        needs = [*wiring.queries_of(groups), *wiring.job_queries_of(config)]
        # A real one keeps the past, which the alerter asks about when a scan finds something new.
        needs = [need._replace(offset=need.offset + MAX_PERIOD) for need in needs]
        self._source.configure({str(config.exporter.listen): scrape}, needs)

    async def run(self) -> None:
        while True:
            await self._source.scrape(time.time())
            await asyncio.sleep(SCRAPE_INTERVAL)

    async def answer(self, request: web.Request) -> web.Response:
        if "prometheus" in self._cluster.stopped:
            raise web.HTTPBadGateway
        form = {name: str(value) for name, value in (await request.post()).items()}
        await asyncio.sleep(self._cluster.query_seconds)
        data = await (self._range(form) if "step" in form else self._instant(form))
        if self._cluster.lacks_series and "hpc_filesystem" in form["query"]:
            warnings = ["remote read: a store did not answer"]
            return web.json_response({"status": "success", "data": data | {"result": []}, "warnings": warnings})
        return web.json_response({"status": "success", "data": data})

    async def _instant(self, form: dict[str, str]) -> dict[str, object]:
        at = float(form.get("time", time.time()))
        vector = await self._source.instant(form["query"], at)
        result = [{"metric": dict(labels), "value": [at, str(value)]} for labels, value in vector.items()]
        return {"resultType": "vector", "result": result}

    async def _range(self, form: dict[str, str]) -> dict[str, object]:
        series: dict[Labels, list[object]] = defaultdict(list)
        span = (float(form[name]) for name in ("start", "end", "step"))
        for at, vector in (await self._source.range(form["query"], *span)).items():
            for labels, value in vector.items():
                series[labels].append([at, str(value)])
        result = [{"metric": dict(labels), "values": values} for labels, values in series.items()]
        return {"resultType": "matrix", "result": result}
