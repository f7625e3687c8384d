"""The exporter as a service: polls in the background, and answers scrapes from memory."""

import asyncio
import gzip
import logging
import re
import time
from collections.abc import Callable

from aiohttp import web

from forewarn_common.config.addresses import Address
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.exposition import CONTENT_TYPE
from forewarn_common.net.callers import Audience, open_to
from forewarn_common.net.serving import health_routes
from forewarn_common.service import wait_at_most
from forewarn_common.slurm import events
from forewarn_exporter.feed.feed import Feed
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import Chunks, assemble
from forewarn_exporter.report import describe_targets
from forewarn_exporter.shards import EXECUTABLES_ROUTE, INVENTORY, INVENTORY_ROUTE, take_inventory
from forewarn_exporter.targets import Hosts

log = logging.getLogger(__name__)

FIRST_POLLS_WAIT = 3.0
# After rebuilding the body, rest this many times as long as that took, or half an interval if that is less.
REST_RATIO = 1000

_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))")

TARGETS_ROUTE = "/api/v1/targets"


class Exporter:
    section = "exporter"

    def __init__(self, config: Config, hosts: Hosts | None = None) -> None:
        self._poller = Poller(config, hosts=hosts)
        self.feed = Feed(self._poller)
        self._changed, self._all_polled, self._ready = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._body = self._gzipped = b""

    def prepare(self, config: Config) -> Callable[[], None]:
        check_exporter_config(config)
        return lambda: self._poller.reconfigure(config)

    def routes(self) -> list[web.RouteDef]:
        feed = web.get(events.ROUTE, self.feed.handle)
        metrics = open_to(Audience.MONITORING, web.get("/metrics", self._metrics))
        return [metrics, feed, *shard_routes(self._poller), *health_routes(self._ready.is_set)]

    async def exposition(self) -> bytes:
        """Return what /metrics serves. In the first seconds, wait for the first polls rather than give nothing."""
        await self._ready.wait()
        return self._body

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poller.run(self._on_change))
            await wait_at_most(FIRST_POLLS_WAIT, self._all_polled)
            for line in describe_targets(self._poller.targets.values()):
                log.info("%s", line)
            for line in self._poller.describe_unused_checks():
                log.warning("%s", line)
            self._poller.log_first_polls = True
            while True:
                started = time.monotonic()
                self._changed.clear()
                self._body, self._gzipped, cost = await asyncio.to_thread(_encode, self._poller.results())
                self._ready.set()
                rest = min(cost * REST_RATIO, self._poller.config.exporter.interval / 2)
                await asyncio.sleep(started + rest - time.monotonic())
                await self._changed.wait()

    def _on_change(self) -> None:
        self._changed.set()
        if not self._ready.is_set() and self._poller.all_polled():
            self._all_polled.set()

    async def _metrics(self, request: web.Request) -> web.Response:
        body = await self.exposition()
        headers = {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if _ACCEPTS_GZIP.search(request.headers.get("Accept-Encoding", "")):
            return web.Response(body=self._gzipped, headers=headers | {"Content-Encoding": "gzip"})
        return web.Response(body=body, headers=headers)


def _encode(results: list[Chunks]) -> tuple[bytes, bytes, float]:
    """Return the body, the same compressed, and the CPU time that took."""
    started = time.thread_time()
    body = assemble(results)
    return body, gzip.compress(body, compresslevel=1), time.thread_time() - started


def shard_routes(poller: Poller) -> list[web.RouteDef]:
    """Return the routes for the other shards, and for Prometheus' service discovery."""

    async def targets(request: web.Request) -> web.Response:
        alone = {"targets": [request.host], "labels": {"__scheme__": request.scheme}}
        return web.json_response([_target_group(shard) for shard in poller.config.exporter.shards] or [alone])

    async def inventory(request: web.Request) -> web.Response:
        config, cluster, pseudonymize = poller.config, poller.cluster, poller.renderer.pseudonymize
        if shard := config.exporter.shard:
            raise web.HTTPNotFound(text=f"This is shard {shard}. Shard 0 must come first in `exporter.shards`.\n")
        if request.query.get("known") == repr(max(cluster.nodes_read_at, cluster.queue_read_at)):
            return web.Response(status=204)
        body = await asyncio.to_thread(lambda: INVENTORY.dump_json(take_inventory(cluster, config, pseudonymize)))
        return web.Response(body=body, content_type="application/json")

    async def executables(_: web.Request) -> web.Response:
        return web.json_response(poller.cluster.tracker.executables.by_job())

    return [
        open_to(Audience.MONITORING, web.get(TARGETS_ROUTE, targets)),
        web.get(INVENTORY_ROUTE, inventory),
        web.get(EXECUTABLES_ROUTE, executables),
    ]


def _target_group(shard: Endpoint) -> dict[str, object]:
    address, base = str(Address(shard.url.host or "", shard.url.port)), shard.base_path
    # Shards behind one proxy differ only in their paths.
    labels = {"__scheme__": shard.url.scheme, "__metrics_path__": f"{base}/metrics", "instance": address + base}
    return {"targets": [address], "labels": labels}
