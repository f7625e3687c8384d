"""Reading this machine. A child shell does it, so that a hung mount never blocks the exporter."""

import asyncio
import fcntl
import subprocess
from contextlib import suppress
from typing import cast

from forewarn_common.service import wait_at_most
from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Listener, Shell, ShellTransport

# squeue writes a large queue in thousands of small blocks. Waking for each costs more CPU than parsing them all, so
# after one the pipe is left to fill for a moment.
_BLOCK_BYTES, _PIPE_BYTES, _PAUSE = range(1 << 12, 1 << 16), 1 << 20, 0.01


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
        self._stdout = cast(asyncio.ReadTransport, self._process.get_pipe_transport(1))
        with suppress(AttributeError, OSError):  # Only Linux has large pipes, and only so many for an account.
            fcntl.fcntl(self._stdout.get_extra_info("pipe"), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._listener(data)
        if len(data) in _BLOCK_BYTES:
            self._stdout.pause_reading()
            asyncio.get_running_loop().call_later(_PAUSE, self._stdout.resume_reading)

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
