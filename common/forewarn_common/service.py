"""Running the exporter, the alerter or both until they are stopped, and reporting to systemd."""

import asyncio
import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from aiohttp import web

from forewarn_common.config.settings import Config, load_config
from forewarn_common.net.serving import check_server, serve
from forewarn_common.problems import InputError, Problems, describe_error

log = logging.getLogger(__name__)

GARBAGE_INTERVAL = 60.0
# A large heap is searched less often: the pause is at least this many times as long as the search.
GARBAGE_PAUSE_RATIO = 1000
# More than the two that systemd suggests, so that nearly all of the time limit is left for a long evaluation.
PINGS_PER_LIMIT = 10
_READY = "READY=1\nSTATUS=Running"

T = TypeVar("T", bound=Hashable)


class Service(Protocol):
    section: str
    """The service's key in the config file."""

    def routes(self) -> list[web.RouteDef]: ...

    def prepare(self, config: Config) -> Callable[[], None]:
        """Check a config and the files it names, and return the function that applies it."""

    async def run(self) -> None:
        """Work until cancelled. Whatever should fail the start must raise before the first wait."""


class LastReload:
    """Whether this process runs on the config that is in its files. Each of its services reports that."""

    METRIC = "forewarn_config_up"
    HELP = "0 if the last reload was refused, so that a restart would fail."
    was_refused = False


class Supervisor:
    """Reports the process's state to systemd, as sd_notify(3) describes. With no systemd, nothing is sent."""

    def __init__(self) -> None:
        """Take systemd's variables out of the environment, so that no child process inherits them."""
        address = os.environ.pop("NOTIFY_SOCKET", "")
        limit, pid = os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._limit = int(limit) / 1e6 if limit.isdecimal() and pid in ("", str(os.getpid())) else 0.0
        self._has_failed = False

    def keep_pinging(self) -> None:
        """Feed systemd's watchdog while the event loop runs. A restart would not mend Slurm or Prometheus."""
        if self._limit:
            self.notify("WATCHDOG=1")
            asyncio.get_running_loop().call_later(self._limit / PINGS_PER_LIMIT, self.keep_pinging)

    def notify(self, message: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1)
                channel.sendto(message.encode(), self._address)
        except OSError as error:
            if not self._has_failed:
                log.warning("Cannot notify systemd at NOTIFY_SOCKET: %s", describe_error(error))
            self._has_failed = True


async def run_services(services: Sequence[Service], config: Config, config_path: Path | None) -> None:
    """Serve until SIGINT or SIGTERM, reloading on SIGHUP."""
    supervisor = Supervisor()
    configure(services, config)
    gc.freeze()  # Nothing answers while garbage is collected, so spare that the modules and the rules.
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    loop.add_signal_handler(signal.SIGINT, stopped.set)
    loop.add_signal_handler(signal.SIGTERM, stopped.set)
    current = config

    def reload() -> None:
        nonlocal current
        current = _reload(services, config, config_path, supervisor) or current

    loop.add_signal_handler(signal.SIGHUP, reload)
    async with AsyncExitStack() as stack:
        urls = [
            await stack.enter_async_context(serve(s.routes(), config, s.section, lambda: current)) for s in services
        ]
        for service, url in zip(services, urls, strict=True):
            log.info("The %s serves %s/metrics", service.section, url)
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(service.run()) for service in services]
        tasks += [asyncio.create_task(stopped.wait()), asyncio.create_task(keep_collecting_garbage())]
        # One turn lets the alerter open its store, which can fail the start. Its first evaluation is not waited for.
        await asyncio.sleep(0)
        if not any(task.done() for task in tasks):
            supervisor.notify(_READY)
            supervisor.keep_pinging()
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loop.add_signal_handler(signal.SIGHUP, lambda: None)  # A reload would report the process ready again.
        supervisor.notify("STOPPING=1\nSTATUS=Stopping")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            with suppress(asyncio.CancelledError):
                task.result()
    log.info("Stopped")


def configure(services: Sequence[Service], config: Config) -> None:
    """Apply a config to every service, or to none."""
    steps, problems = [], Problems()
    for service in services:
        with problems.gathering():
            steps.append(service.prepare(config))
        with problems.gathering():
            check_server(config, service.section)
    problems.raise_if_any()
    for step in steps:
        step()


async def keep_collecting_garbage() -> None:
    """Collect the cycles that closed connections leave. Python does so only as objects pile up, which can take days."""
    cost = 0.0
    while True:
        await asyncio.sleep(max(GARBAGE_INTERVAL, cost * GARBAGE_PAUSE_RATIO))
        started = time.thread_time()
        gc.collect()
        cost = time.thread_time() - started


def _reload(
    services: Sequence[Service], at_start: Config, config_path: Path | None, supervisor: Supervisor
) -> Config | None:
    """Load and apply the config again. Return it, or None if it was refused."""
    supervisor.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
    try:
        config = load_config(config_path)
        configure(services, config)
    except InputError as error:
        LastReload.was_refused = True
        log.error("Reload refused; the config and rules in use stay as they are")
        for line in str(error).splitlines():
            log.error("%s", line)
        supervisor.notify(f"{_READY}, but the last reload was refused; the log says why")
        return None
    LastReload.was_refused = False
    for service in services:
        for key in ("listen", "web_config", "data_dir"):
            old, new = (getattr(getattr(c, service.section), key, None) for c in (at_start, config))
            if old != new:
                log.warning("The change to `%s.%s` takes effect at the next start", service.section, key)
    log.info("Reloaded")
    supervisor.notify(_READY)
    return config


async def keep_running(
    members: Callable[[], Iterable[T]], work: Callable[[T], Coroutine[Any, Any, None]], changed: asyncio.Event
) -> None:
    """Run `work` for every member, starting and cancelling tasks to match each time `changed` is set."""
    tasks: dict[T, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            changed.clear()
            wanted = dict.fromkeys(members())
            for member in tasks.keys() - wanted.keys():
                tasks.pop(member).cancel()
            tasks |= {member: group.create_task(work(member)) for member in wanted if member not in tasks}
            await changed.wait()


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """Wait for an event or a timeout. Python 3.11's `wait_for` can swallow a cancellation as the event is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
