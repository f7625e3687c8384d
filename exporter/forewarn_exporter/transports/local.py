"""Reading this machine. A child shell does it, so that a hung mount never blocks the exporter."""

import asyncio
import subprocess
from contextlib import suppress
from typing import cast

from forewarn_common.service import wait_at_most
from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Listener, Shell, ShellTransport


class LocalTransport(ShellTransport):
    async def _open(self, listener: Listener) -> Shell:
        try:
            # In a session of its own, Ctrl-C reaches only the exporter, which then closes the shell.
            _, shell = await asyncio.get_running_loop().subprocess_exec(
                lambda: _ChildShell(listener), "/bin/sh", stderr=subprocess.STDOUT, start_new_session=True
            )
        except OSError as error:
            raise TransportError(f"cannot start /bin/sh: {error.strerror}") from None
        return shell


class _ChildShell(asyncio.SubprocessProtocol):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._exited = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._listener(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._listener(b"")

    def process_exited(self) -> None:
        self._exited.set()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def close(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        self._stdin.close()
        await wait_at_most(1, self._exited)
        self._process.close()
