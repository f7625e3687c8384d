"""What the local and SSH transports share: one lasting shell, and one exchange with it for each poll."""

import asyncio
import shlex
from abc import ABC, abstractmethod
from importlib.resources import files
from typing import Protocol

from forewarn_common.transport import Reply, Request, TransportError
from forewarn_exporter.transports.framing import Exchange

_FUNCTIONS = files(__package__).joinpath("session.sh").read_bytes()


class Shell(Protocol):
    """A running `sh`. Once it has gone, `read` gives empty bytes and `write` does nothing."""

    def write(self, data: bytes) -> None: ...

    async def read(self) -> bytes: ...

    async def close(self) -> None: ...


class ShellTransport(ABC):
    def __init__(self, timeout: float, root: str = "/") -> None:
        """`timeout` limits each probe. Paths are read below `root`, which tests point at a fixture tree."""
        self._timeout = timeout
        self._root = root
        self._shell: Shell | None = None

    @abstractmethod
    async def _open(self) -> Shell: ...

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
        exchange = Exchange(request, self._timeout)
        script = exchange.script()
        if self._shell is None:
            self._shell = await self._open()
            script = f"cd {shlex.quote(self._root)} || exit\n".encode() + _FUNCTIONS + script
        try:
            async with asyncio.timeout(exchange.deadline):
                self._shell.write(script)
                while not exchange.receive(await self._shell.read()):
                    pass
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise TransportError(f"no reply within {exchange.deadline:g}s") from None
            raise
        return exchange.reply()
