"""`forewarn demo`: the real exporter and alerter, watching a synthetic cluster."""

import asyncio
import logging
import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from yarl import URL

from forewarn import options
from forewarn.commands.run import serve_both
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.store.store import FILE_NAME, Store, write_store
from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import Config, load_config
from forewarn_common.net.serving import serve
from forewarn_exporter.exporter import Exporter
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_insights.demo.cluster import Cluster
from forewarn_insights.demo.faults import Faults
from forewarn_insights.demo.folder import fresh_folder, write_config
from forewarn_insights.demo.guide import NOTICE, guide
from forewarn_insights.demo.history import write_history
from forewarn_insights.demo.rehearsal import Rehearsal
from forewarn_insights.demo.transport import SyntheticTransport

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)


async def run(arguments: Namespace) -> int:
    given = load_config(arguments.config)
    listen = await _free_addresses(given)
    with fresh_folder(given) as folder:
        path = write_config(folder, listen)
        config, cluster = load_config(path), Cluster(int(time.time()), Faults())
        with write_store(folder / FILE_NAME) as store:
            log.info("Making four weeks of synthetic jobs in %s", folder)
            write_history(cluster, store, cluster.start)
            log.info("Running the collectors and rules through the last ten days")
            await rehearse(cluster, config, store, time.time)
        logging.getLogger().setLevel(logging.WARNING)  # The start-up log would push the guide off the screen.
        exporter = Exporter(config, partial(SyntheticTransport, cluster, time.time))
        text = guide(cluster, f"http://{listen['alerter'].reachable}", folder, _program())
        announcing = asyncio.create_task(_announce(exporter, text))
        await serve_both(config, path, exporter, NOTICE)
        announcing.cancel()
    return 0


async def rehearse(cluster: Cluster, config: Config, store: Store, until: Callable[[], float]) -> dict[str, Alerts]:
    rehearsal = Rehearsal(config, str(config.exporter.listen.reachable), until)
    poller = Poller(config, hosts=partial(SyntheticTransport, cluster, lambda: rehearsal.now))

    async def scrape() -> bytes:
        await poller.poll_once()
        return assemble(poller.results())

    return await rehearsal.run(store, scrape)


async def _free_addresses(given: Config) -> dict[str, Address]:
    """Fail before the long start if a port is taken. Port 0 becomes the one that the system chose."""
    found = {}
    async with AsyncExitStack() as stack:
        for section in ("alerter", "exporter"):
            settings = getattr(given, section).model_copy(update={"web_config": None})
            url = await stack.enter_async_context(serve([], given.model_copy(update={section: settings}), section))
            found[section] = Address(settings.listen.host, URL(url).port)
    return found


def _program() -> list[str]:
    """`make demo` runs a forewarn that is not on PATH."""
    own = Path(sys.argv[0]).absolute()
    if own.name == "__main__.py":
        return [sys.executable, "-m", "forewarn"]
    return ["forewarn" if shutil.which("forewarn") == str(own) else str(own)]


async def _announce(exporter: Exporter, text: str) -> None:
    await exporter.exposition()  # Both servers listen by then.
    print(text, flush=True)
