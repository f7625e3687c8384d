"""Reading this machine. A child shell does it, so that a hung mount never blocks the exporter."""

import asyncio
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress

from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Shell, ShellTransport


class LocalTransport(ShellTransport):
    async def _open(self) -> Shell:
        try:
            # In a session of its own, Ctrl-C reaches only the exporter, which then closes the shell.
            process = await asyncio.create_subprocess_exec(
                "/bin/sh", stdin=PIPE, stdout=PIPE, stderr=STDOUT, start_new_session=True
            )
        except OSError as error:
            raise TransportError(f"cannot start /bin/sh: {error.strerror}") from None
        return _ChildShell(process)


class _ChildShell:
    def __init__(self, process: Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout

    def write(self, data: bytes) -> None:
        self._stdin.write(data)

    async def read(self) -> bytes:
        return await self._stdout.read(1 << 20)

    async def close(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        self._stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 1)
        # A hung probe may hold the pipe open for ever, and Process has no public way to let go of it.
        self._process._transport.close()  # type: ignore[attr-defined]
