"""What the local and SSH transports share: one persistent shell, and one exchange with it for each poll."""

import asyncio
import shlex
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Protocol

from forewarn_common.transport import Reply, Request, TransportError
from forewarn_exporter.transports.background import BackgroundRuns
from forewarn_exporter.transports.framing import Exchange

_FUNCTIONS = files(__package__).joinpath("session.sh").read_bytes()

# A bad login script makes every node's reply endless at once.
LARGE_REPLY_BYTES = 1 << 20
MAX_BYTES_OF_LARGE_REPLIES = 256 << 20
_large_replies: set[Exchange] = set()

Listener = Callable[[bytes], None]
"""Takes a shell's output as it comes, and empty bytes once the shell has gone."""


class Shell(Protocol):
    """A running `sh`."""

    def write(self, data: bytes) -> None: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class ShellSettings:
    timeout: float
    """The limit for connecting, and for each probe."""
    environment: Mapping[str, str] = field(default_factory=dict)
    root: str = "/"
    """Where paths start. Tests point it at a fixture tree."""

    def prologue(self) -> bytes:
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.environment.items())
        return f"cd {shlex.quote(self.root)} || exit\n".encode() + _FUNCTIONS + exports.encode()


class _Inbox:
    """Passes one shell's output to the exchange under way, and wakes the poll only when that is over."""

    def __init__(self, timeout: float) -> None:
        self.background = BackgroundRuns(timeout)
        self._exchange: Exchange | None = None
        self._done: asyncio.Future[None] | None = None
        self._early: deque[bytes] = deque(maxlen=16)

    def expect(self, exchange: Exchange) -> asyncio.Future[None]:
        self._exchange, done = exchange, asyncio.get_running_loop().create_future()
        self._done, early = done, list(self._early)
        self._early.clear()
        for data in early:
            self._pass_on(data)
        return done

    def receive(self, data: bytes) -> None:
        if not data or (data := self.background.without_reports(data)):
            self._pass_on(data)

    def _pass_on(self, data: bytes) -> None:
        if self._exchange is None or self._done is None or self._done.done():
            self._early.append(data)  # A login script's output, or the shell's end.
            return
        try:
            if self._exchange.receive(data):
                self._done.set_result(None)
                self._exchange = None
            elif self._exchange.size > LARGE_REPLY_BYTES:
                _make_room_for(self._exchange)
        except (EOFError, TransportError) as error:
            self._done.set_exception(error)


def _make_room_for(exchange: Exchange) -> None:
    _large_replies.add(exchange)
    if sum(each.size for each in _large_replies) > MAX_BYTES_OF_LARGE_REPLIES:
        _large_replies.remove(exchange)
        exchange.discard()
        limit = MAX_BYTES_OF_LARGE_REPLIES >> 20
        raise TransportError(f"this reply and the others under way are larger than the limit of {limit} MiB")


class _Reminder:
    """Tells the shell, again and again, that its reply is overdue. `attempt` in session.sh waits for that."""

    def __init__(self, shell: Shell, seconds: float) -> None:
        self._shell, self._seconds = shell, seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._remind)

    def cancel(self) -> None:
        self._timer.cancel()

    def _remind(self) -> None:
        self._shell.write(b"\n")
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._remind)


class ShellTransport(ABC):
    def __init__(self, settings: ShellSettings) -> None:
        self._settings = settings
        self._shell: Shell | None = None
        self._inbox = _Inbox(settings.timeout)

    @abstractmethod
    async def _open(self, listener: Listener) -> Shell: ...

    async def fetch(self, request: Request) -> Reply:
        # A shell that ended between polls, at an idle timeout say, does not mean that the host is down.
        may_retry = self._shell is not None
        try:
            return await self._exchange(request)
        except EOFError as error:
            if not may_retry:
                raise TransportError(str(error)) from None
        return await self.fetch(request)

    async def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            await shell.close()

    async def _exchange(self, request: Request) -> Reply:
        exchange = Exchange(request, self._settings.timeout)
        prologue = b""
        if self._shell is None:
            self._inbox = _Inbox(self._settings.timeout)
            self._shell = await self._open(self._inbox.receive)
            prologue = self._settings.prologue()
        background = self._inbox.background
        script = prologue + background.script(request.background) + exchange.script()
        sent_at = time.time()
        reminder = _Reminder(self._shell, exchange.probe_timeout)
        try:
            async with asyncio.timeout(exchange.deadline):
                self._shell.write(script)
                await self._inbox.expect(exchange)
        except BaseException as error:
            exchange.discard()
            await self.close()
            if isinstance(error, TimeoutError):
                raise TransportError(f"no reply within {exchange.deadline:g}s") from None
            raise
        finally:
            reminder.cancel()
            _large_replies.discard(exchange)
        reply = exchange.reply(sent_at, time.time())
        if request.waits_for_background:
            await background.wait()
        return replace(reply, commands={**reply.commands, **background.take_results()}, running=background.running)
