"""Answering the other shards, and Prometheus' service discovery."""

import asyncio

from aiohttp import web

from forewarn_common.config.addresses import Address
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.net.callers import Audience, open_to
from forewarn_exporter.poller import Poller
from forewarn_exporter.shards.inventory import INVENTORY, take_inventory
from forewarn_exporter.shards.peers import EXECUTABLES_ROUTE, INVENTORY_ROUTE

TARGETS_ROUTE = "/api/v1/targets"


class ShardRoutes:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller

    def routes(self) -> list[web.RouteDef]:
        return [
            open_to(Audience.MONITORING, web.get(TARGETS_ROUTE, self._targets)),
            web.get(INVENTORY_ROUTE, self._inventory),
            web.get(EXECUTABLES_ROUTE, self._executables),
        ]

    async def _targets(self, request: web.Request) -> web.Response:
        alone = {"targets": [request.host], "labels": {"__scheme__": request.scheme}}
        return web.json_response([_target_group(shard) for shard in self._poller.config.exporter.shards] or [alone])

    async def _inventory(self, request: web.Request) -> web.Response:
        config, cluster, pseudonymize = self._poller.config, self._poller.cluster, self._poller.renderer.pseudonymize
        if shard := config.exporter.shard:
            raise web.HTTPNotFound(text=f"This is shard {shard}. Shard 0 must come first in `exporter.shards`.\n")
        if request.query.get("known") == repr(max(cluster.nodes_read_at, cluster.queue_read_at)):
            return web.Response(status=204)
        body = await asyncio.to_thread(lambda: INVENTORY.dump_json(take_inventory(cluster, config, pseudonymize)))
        return web.Response(body=body, content_type="application/json")

    async def _executables(self, _: web.Request) -> web.Response:
        return web.json_response(self._poller.cluster.ledger.executables())


def _target_group(shard: Endpoint) -> dict[str, object]:
    address, base = str(Address(shard.url.host or "", shard.url.port)), shard.base_path
    # Shards behind one proxy differ only in their paths.
    labels = {"__scheme__": shard.url.scheme, "__metrics_path__": f"{base}/metrics", "instance": address + base}
    return {"targets": [address], "labels": labels}
