"""The exporter as a service: polls in the background, and answers scrapes from memory."""

import asyncio
import gzip
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from forewarn_common.config import Config
from forewarn_common.exposition import CONTENT_TYPE
from forewarn_common.serving import health_routes
from forewarn_exporter.exposition import assemble
from forewarn_exporter.metrics import Chunks
from forewarn_exporter.poller import Poller
from forewarn_exporter.report import describe_targets
from forewarn_exporter.transports.ssh_connector import check_ssh_files

log = logging.getLogger(__name__)

FIRST_POLLS_WAIT = 3.0
# After rebuilding the body, rest this many times as long as that took.
REST_RATIO = 50

_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))")


class Exporter:
    section = "exporter"

    def __init__(self, config: Config) -> None:
        self._poller = Poller(config)
        self._interval = config.exporter.interval
        self._changed, self._all_polled, self._ready = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._body = self._gzipped = b""

    def prepare(self, config: Config) -> Callable[[], None]:
        check_ssh_files(config)

        def apply() -> None:
            self._interval = config.exporter.interval
            self._poller.reconfigure(config)

        return apply

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics), *health_routes(self._ready.is_set)]

    async def exposition(self) -> bytes:
        """Give what /metrics serves. In the first seconds, wait for the first polls rather than give nothing."""
        await self._ready.wait()
        return self._body

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poller.run(self._on_change))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_polled.wait(), FIRST_POLLS_WAIT)
            for line in describe_targets(self._poller.targets.values()):
                log.info("%s", line)
            self._poller.log_first_polls = True
            while True:
                took = await self._rebuild()
                await asyncio.sleep(min(took * REST_RATIO, self._interval / 2))
                await self._changed.wait()

    def _on_change(self) -> None:
        self._changed.set()
        if not self._ready.is_set() and self._poller.all_polled():
            self._all_polled.set()

    async def _rebuild(self) -> float:
        started = time.monotonic()
        self._changed.clear()
        self._body, self._gzipped = await asyncio.to_thread(self._encode, self._poller.results())
        self._ready.set()
        return time.monotonic() - started

    @staticmethod
    def _encode(results: list[Chunks]) -> tuple[bytes, bytes]:
        body = assemble(results)
        return body, gzip.compress(body, compresslevel=1)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = await self.exposition()
        headers = {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if _ACCEPTS_GZIP.search(request.headers.get("Accept-Encoding", "")):
            return web.Response(body=self._gzipped, headers=headers | {"Content-Encoding": "gzip"})
        return web.Response(body=body, headers=headers)
