"""Running the exporter, the alerter or both until told to stop."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Protocol

from aiohttp import web

from forewarn_common.config.settings import Config, load_config
from forewarn_common.config.web_config import check_web_configs
from forewarn_common.net.serving import serve
from forewarn_common.problems import InputError, Problems
from forewarn_common.reloads import LastReload
from forewarn_common.systemd import Supervisor

log = logging.getLogger(__name__)

GARBAGE_INTERVAL = 60.0
# A large heap is searched less often: the rest is at least this many times as long as the search.
GARBAGE_REST_RATIO = 1000


class Service(Protocol):
    section: str
    """The service's key in the config file."""

    def routes(self) -> list[web.RouteDef]: ...

    def prepare(self, config: Config) -> Callable[[], None]:
        """Check a config and the files it names, and return the step that puts it in force."""

    async def run(self) -> None:
        """Work until cancelled. Whatever should fail the start must raise before the first wait."""


async def run_services(services: Sequence[Service], config: Config, config_path: Path | None) -> None:
    """Serve until SIGINT or SIGTERM, reloading on SIGHUP."""
    supervisor = Supervisor()
    configure(services, config)
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGINT, stopped.set)
    loop.add_signal_handler(signal.SIGTERM, stopped.set)
    in_force = config

    def reload() -> None:
        nonlocal in_force
        in_force = _reload(services, config, config_path, supervisor) or in_force

    loop.add_signal_handler(signal.SIGHUP, reload)
    async with AsyncExitStack() as stack:
        urls = [
            await stack.enter_async_context(serve(s.routes(), config, s.section, lambda: in_force)) for s in services
        ]
        for service, url in zip(services, urls, strict=True):
            log.info("The %s serves %s/metrics", service.section, url)
        tasks = [asyncio.create_task(service.run()) for service in services]
        tasks += map(asyncio.create_task, (_wait(stopped), keep_collecting_garbage()))
        # One turn lets the alerter open its store, which can fail the start. Its first evaluation is not waited for.
        await asyncio.sleep(0)
        if not any(task.done() for task in tasks):
            supervisor.ready()
            supervisor.keep_pinging()
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loop.add_signal_handler(signal.SIGHUP, lambda: None)  # A reload would report the process ready again.
        supervisor.stopping()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            with suppress(asyncio.CancelledError):
                task.result()
    log.info("Stopped")


def configure(services: Sequence[Service], config: Config) -> None:
    """Put a config in force for every service, or for none."""
    steps, problems = [], Problems()
    for service in services:
        with problems.gathering():
            steps.append(service.prepare(config))
    with problems.gathering():
        check_web_configs(config, [service.section for service in services])
    problems.raise_if_any()
    for step in steps:
        step()


async def keep_collecting_garbage() -> None:
    """Closed connections leave cycles. Python seeks those only as objects pile up, which can take days here."""
    cost = 0.0
    while True:
        await asyncio.sleep(max(GARBAGE_INTERVAL, cost * GARBAGE_REST_RATIO))
        started = time.thread_time()
        gc.collect()
        cost = time.thread_time() - started


def _reload(
    services: Sequence[Service], at_start: Config, config_path: Path | None, supervisor: Supervisor
) -> Config | None:
    """Give the new config, unless it was refused."""
    supervisor.reloading()
    try:
        config = load_config(config_path)
        configure(services, config)
    except InputError as error:
        LastReload.was_refused = True
        log.error("Reload refused; the config and rules in force stay as they are")
        for line in str(error).splitlines():
            log.error("%s", line)
        supervisor.ready("Running, but the last reload was refused; the log says why")
        return None
    LastReload.was_refused = False
    for service in services:
        for key in ("listen", "web_config", "data_dir"):
            old, new = (getattr(getattr(c, service.section), key, None) for c in (at_start, config))
            if old != new:
                log.warning("The change to `%s.%s` takes effect at the next start", service.section, key)
    log.info("Reloaded")
    supervisor.ready()
    return config


async def _wait(event: asyncio.Event) -> None:
    await event.wait()
